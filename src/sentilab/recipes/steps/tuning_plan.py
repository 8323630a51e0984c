"""How much a published encoder trains, on which rows, and how long that takes on this machine."""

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
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps import linear_probe
from sentilab.recipes.steps.budget import (
    MIN_TUNING_BATCH,
    TUNING_UPDATES,
    tokens_a_pass,
    within_tuning_budget,
)
from sentilab.recipes.steps.linear_member import LinearMember
from sentilab.recipes.store import Store
from sentilab.training import collectives
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device, to_device, uses_bf16

log = logging.getLogger(__name__)

UNSURE = 0.06  # about where a cascade starts to ask, for an estimate of the time
LEAST_UNCERTAINTY = 1e-4  # so that any row may be drawn
BUDGETS = [round(1.25**step) for step in range(100)]  # which trainer.minutes chooses from
UPDATE_COST = 1.1  # the optimiser, checkpoints and curves, beside the gradients


@dataclass(frozen=True)
class Plan:
    data: TokenizedData  # with the rows that it trains on, cut to its context
    training: TrainerConfig
    record: Record


@dataclass(frozen=True)
class Speed:
    """In seconds a token."""

    scoring: float
    gradients: float  # with every layer trained

    def seconds_for(self, plan: Plan, asked_share: float) -> float:
        """To train, validate and test. `asked_share` is of the test rows."""
        data, training = plan.data, plan.training
        epochs, tokens = cast(float, training.epochs), tokens_a_pass(training, data.train.tokens)
        backward = (1 - cast(float, training.frozen)) * max(0, self.gradients - self.scoring)
        rows = linear_probe.rows_scored(data) + math.ceil(epochs) * len(data.val)
        rows += math.ceil(asked_share * data.n_test)
        seconds = epochs * tokens * UPDATE_COST * (self.scoring + backward)
        seconds += rows * tokens / len(data.train) * self.scoring
        return seconds / collectives.world_size()


def plan_alone(data: TokenizedData, config: Config, store: Store) -> Plan:
    """An encoder alone trains on every row."""
    data = data.cut_to(config.model.context)
    plan = Plan(data, within_tuning_budget(config.trainer, data.train.tokens), Record())
    speed = Speed(*store.once("speed", lambda: _measure_speed(data, config)))
    _announce(plan, len(data.train), speed.seconds_for(plan, asked_share=1))
    return plan


def plan_beside(
    linear: LinearMember, data: TokenizedData, config: Config, store: Store, seconds_spent: float
) -> Plan:
    """Beside the linear member, it trains first on the rows that that member is unsure of."""
    data, training = data.cut_to(config.model.context), config.trainer
    uncertainty = linear.uncertainty()
    asked_share = float((uncertainty > UNSURE).mean())
    order = _most_uncertain_first(uncertainty, data.strata(), config.seed)
    # Times are stored, so that a resumed run makes the same plan.
    *rates, spent = store.once("speed", lambda: [*_measure_speed(data, config), seconds_spent])
    speed = Speed(*rates)

    def plan_for(budget: int) -> Plan:
        return _within(replace(training, token_budget=budget), data, order)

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
    """A random order, weighted by uncertainty (Efraimidis and Spirakis 2006).

    Labels have no say, or wrong ones would come first. But each class has a row at the start.
    """
    draws = np.random.default_rng(seed).exponential(size=len(targets))
    order = np.argsort(draws / (uncertainty + LEAST_UNCERTAINTY))
    _, firsts = np.unique(targets[order], return_index=True)
    return np.concatenate([order[firsts], np.delete(order, firsts)])


def _within(training: TrainerConfig, data: TokenizedData, order: np.ndarray) -> Plan:
    """Where one pass is over the budget, it gets the geometric mean of the two."""
    tokens = tokens_a_pass(training, data.train.tokens)
    if training.epochs is None and tokens > training.token_budget:
        ends = np.array([len(row) for row in data.train.tokens])[order].cumsum()
        affordable = int(ends.searchsorted(math.sqrt(training.token_budget * tokens)))
        count = max(affordable, len(data.labels), MIN_TUNING_BATCH)
        data = data.with_training_rows(np.sort(order[:count]))
        usual = cast(int, within_tuning_budget(training, data.train.tokens).batch_size)
        for_enough_updates = max(MIN_TUNING_BATCH, min(usual, count // TUNING_UPDATES))
        training = replace(training, epochs=1, batch_size=training.batch_size or for_enough_updates)
    return Plan(data, within_tuning_budget(training, data.train.tokens), Record())


def _measure_speed(data: TokenizedData, config: Config) -> list[float]:
    """The fields of `Speed`, from one batch through a model with random weights."""
    training, rows = within_tuning_budget(config.trainer, data.train.tokens), data.train.tokens
    batch = rows[:: math.ceil(len(rows) / cast(int, training.batch_size))]
    device = choose_device(training.device)
    model = MEMBERS["transformer"](config.model, data.tokenizer, len(data.labels)).to(device)
    cast(SequenceClassifier, model).encoder.embedding.requires_grad_(False)

    def gradients(rows: list[np.ndarray]) -> None:
        ids, lengths = pad(rows)
        with torch.autocast(device.type, torch.bfloat16, uses_bf16(training.precision, device)):
            total = model.train().fast_logits(to_device(ids, device), lengths).sum()
        total.backward()
        total.item()  # a GPU has then finished

    def seconds_a_token(work: Callable[[list[np.ndarray]], object]) -> float:
        work(batch[:1])  # a first call is slow
        started = time.perf_counter()
        work(batch)
        return (time.perf_counter() - started) / max(1, sum(map(len, batch)))

    return [seconds_a_token(lambda rows: compute_logits(model, rows)), seconds_a_token(gradients)]


def _announce(plan: Plan, rows: int, seconds: float) -> None:
    chosen = len(plan.data.train)
    which = f"{chosen:,} of the {rows:,} rows" if chosen < rows else f"all {rows:,} rows"
    duration = f"about {seconds / 60:,.0f} minutes" if seconds >= 90 else "a minute or less"
    log.info("The encoder trains on %s. With the test, that will take %s.", which, duration)
