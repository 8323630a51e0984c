"""This module plans the fine-tuning of a published encoder: which rows, and for how long.

It also measures this machine's speed, to tell the user how long the run will take.
"""

import logging
import math
import time
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import pad
from sentilab.ensemble.ensemble import MEMBERS
from sentilab.model.heads import SequenceClassifier
from sentilab.parallel import collectives
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages import linear_probe
from sentilab.recipes.stages.budget import (
    MIN_TUNING_BATCH,
    TUNING_STEPS,
    apply_tuning_budget,
    tokens_per_epoch,
)
from sentilab.recipes.stages.linear_member import LinearMember
from sentilab.recipes.store import Store
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device, to_device, uses_bf16

log = logging.getLogger(__name__)

# A cascade asks the encoder about a row whose uncertainty is roughly this or more. Only the time
# estimate uses this value.
CASCADE_UNCERTAINTY = 0.06
LEAST_UNCERTAINTY = 1e-4  # This is added to each uncertainty, so that any row may be drawn.
# The setting trainer.minutes chooses among these token budgets.
BUDGETS = [round(1.25**power) for power in range(100)]
STEP_OVERHEAD = 1.1  # The optimiser, checkpoints and curves add a tenth to the gradients' time.


@dataclass(frozen=True)
class TuningPlan:
    """A TuningPlan holds the rows and the trainer settings for fine-tuning an encoder."""

    data: TokenizedData  # This has only the chosen training rows, truncated to `model.context`.
    training: TrainerConfig
    record: Record


@dataclass(frozen=True)
class Speed:
    """A Speed holds the encoder's measured times on this machine, in seconds per token."""

    scoring: float  # This is the time of a forward pass.
    gradients: float  # This is the time of a forward and a backward pass through every layer.

    def seconds_for(self, plan: TuningPlan, asked_share: float) -> float:
        """Return an estimate of the seconds that training, validation and testing will take.

        `asked_share` is the share of the test rows that the encoder will be asked about.
        """
        data, training = plan.data, plan.training
        epochs, tokens = cast(float, training.epochs), tokens_per_epoch(training, data.train.tokens)
        backward = (1 - cast(float, training.frozen)) * max(0, self.gradients - self.scoring)
        rows = linear_probe.count_scored_rows(data) + math.ceil(epochs) * len(data.val)
        rows += math.ceil(asked_share * data.n_test)
        seconds = epochs * tokens * STEP_OVERHEAD * (self.scoring + backward)
        seconds += rows * tokens / len(data.train) * self.scoring
        return seconds / collectives.world_size()


def plan_lone_encoder(data: TokenizedData, config: Config, store: Store) -> TuningPlan:
    """Return the plan for an encoder that is the only member, and log its expected duration.

    Such an encoder trains on every row.
    """
    data = data.cut_to(config.model.context)
    plan = TuningPlan(data, apply_tuning_budget(config.trainer, data.train.tokens), Record())
    speed = Speed(*store.compute_once("speed", lambda: _measure_speed(data, config)))
    _announce(plan, len(data.train), speed.seconds_for(plan, asked_share=1))
    return plan


def plan_cascade_encoder(
    linear: LinearMember, data: TokenizedData, config: Config, store: Store, seconds_spent: float
) -> TuningPlan:
    """Return the plan for an encoder that joins the linear member, and log its expected duration.

    If the budget does not cover every row, the rows that the linear member is unsure of come first.
    `seconds_spent` is the time that the run has already taken, which counts towards
    `trainer.minutes`.
    """
    data, training = data.cut_to(config.model.context), config.trainer
    uncertainty = linear.uncertainty()
    asked_share = float((uncertainty > CASCADE_UNCERTAINTY).mean())
    order = _most_uncertain_first(uncertainty, data.strata(), config.seed)
    # Times are stored, so that a resumed run makes the same plan.
    *rates, spent = store.compute_once(
        "speed", lambda: [*_measure_speed(data, config), seconds_spent]
    )
    speed = Speed(*rates)

    def plan_for(budget: int) -> TuningPlan:
        return _plan_within_budget(replace(training, token_budget=budget), data, order)

    def minutes_for(budget: int) -> float:
        return (spent + speed.seconds_for(plan_for(budget), asked_share)) / 60

    plan = plan_for(training.token_budget)
    if training.minutes and training.epochs is None:
        if not (affordable := bisect_right(BUDGETS, training.minutes, key=minutes_for)):
            log.warning("trainer.minutes is too few, so the encoder trains as little as it can.")
        budget = BUDGETS[max(0, affordable - 1)]
        plan = replace(plan_for(budget), record=Record(resolved={"trainer.token_budget": budget}))
    _announce(plan, len(data.train), speed.seconds_for(plan, asked_share))
    return plan


def _most_uncertain_first(uncertainty: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    """Return the row indices in a random order in which uncertain rows tend to come first.

    This is weighted sampling without replacement (Efraimidis and Spirakis 2006). The weights ignore
    the labels, or else mislabelled rows would come first. The order does start with one row of each
    class.
    """
    draws = np.random.default_rng(seed).exponential(size=len(targets))
    order = np.argsort(draws / (uncertainty + LEAST_UNCERTAINTY))
    _, firsts = np.unique(targets[order], return_index=True)
    return np.concatenate([order[firsts], np.delete(order, firsts)])


def _plan_within_budget(
    training: TrainerConfig, data: TokenizedData, order: np.ndarray
) -> TuningPlan:
    """Return a plan that trains on all the rows, or on a subset if they exceed the token budget.

    A subset is used only if `trainer.epochs` is null. The plan then has a single epoch, on the rows
    that come first in `order`. The subset's size in tokens is the geometric mean of the budget and
    a full epoch's tokens.
    """
    tokens = tokens_per_epoch(training, data.train.tokens)
    if training.epochs is None and tokens > training.token_budget:
        ends = np.array([len(row) for row in data.train.tokens])[order].cumsum()
        affordable = int(ends.searchsorted(math.sqrt(training.token_budget * tokens)))
        count = max(affordable, len(data.labels), MIN_TUNING_BATCH)
        data = data.with_training_rows(np.sort(order[:count]))
        usual = cast(int, apply_tuning_budget(training, data.train.tokens).batch_size)
        small_batch = max(MIN_TUNING_BATCH, min(usual, count // TUNING_STEPS))
        training = replace(training, epochs=1, batch_size=training.batch_size or small_batch)
    return TuningPlan(data, apply_tuning_budget(training, data.train.tokens), Record())


def _measure_speed(data: TokenizedData, config: Config) -> list[float]:
    """Return the fields of `Speed`, by timing one batch through a model with random weights."""
    training, rows = apply_tuning_budget(config.trainer, data.train.tokens), data.train.tokens
    batch = rows[:: math.ceil(len(rows) / cast(int, training.batch_size))]
    device = choose_device(training.device)
    model = MEMBERS["transformer"](config.model, data.tokenizer, len(data.labels)).to(device)
    cast(SequenceClassifier, model).encoder.embedding.requires_grad_(False)

    def compute_gradients(rows: list[np.ndarray]) -> None:
        ids, lengths = pad(rows)
        with torch.autocast(device.type, torch.bfloat16, uses_bf16(training.precision, device)):
            total = model.train().fast_logits(to_device(ids, device), lengths).sum()
        total.backward()
        total.item()  # This waits until a GPU has finished.

    def seconds_per_token(work: Callable[[list[np.ndarray]], object]) -> float:
        # The first call is slow, so it is not timed. A GPU loads other kernels and reserves more
        # memory for a larger batch, so it warms up on the very batch that is timed.
        work(batch[:1] if device.type == "cpu" else batch)
        started = time.perf_counter()
        work(batch)
        return (time.perf_counter() - started) / max(1, sum(map(len, batch)))

    return [
        seconds_per_token(lambda rows: compute_logits(model, rows)),
        seconds_per_token(compute_gradients),
    ]


def _announce(plan: TuningPlan, rows: int, seconds: float) -> None:
    """Log how many of the `rows` the encoder trains on, and how long the run will take."""
    chosen = len(plan.data.train)
    which = f"{chosen:,} of the {rows:,} rows" if chosen < rows else f"all {rows:,} rows"
    duration = f"about {seconds / 60:,.0f} minutes" if seconds >= 90 else "a minute or less"
    log.info("The encoder trains on %s. With the test, that will take %s.", which, duration)
