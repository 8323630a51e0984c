"""The linear member: an SVM for each class, on word and character n-grams."""

import logging
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, keys_like
from sentilab.data.corpus import first_equals
from sentilab.data.holdout import assign_to_folds
from sentilab.ensemble.linear.features import Features
from sentilab.ensemble.linear.lsa import fit_latent
from sentilab.ensemble.linear.one_vs_rest import fit_one_vs_rest
from sentilab.ensemble.linear.stacking import fit_weights
from sentilab.ensemble.wide import NgramClassifier
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps.budget import suit_lsa
from sentilab.recipes.steps.ensembling import FittedMember, LinearScores
from sentilab.recipes.steps.rounding import round_ngrams
from sentilab.recipes.store import Store, Tensors
from sentilab.tasks.imbalance import are_uneven
from sentilab.training.scoring import compute_logits

log = logging.getLogger(__name__)

LINEAR_SETTINGS = keys_like(
    "model.pair_window",
    "steps.topics.*",
    "steps.refit",
    "steps.linear_cost",
    "steps.calibration_rows",
    "trainer.class_weights",
    "data.unlabeled",
)
FOLDS = 5
RARE_ROWS = 300  # that are scored out of fold, to choose a decision rule on
SCALE_PRIOR = 2.0, 0.5  # a margin of 1 against -1 starts at odds of e^4
MIN_SCALE = 0.01  # labels that are noise would otherwise get a temperature without end
NEW_CLASS_MARGIN = -1.0


@dataclass(frozen=True)
class LinearMember(FittedMember):
    """Its model gives margins, and its weight turns them into logits."""

    folds: np.ndarray = field(kw_only=True)  # [training rows]: which fold holds each out, or -1
    fold_models: list[NgramClassifier] = field(kw_only=True)  # for a gate: each leaves one fold out

    def uncertainty(self) -> np.ndarray:
        """For each training row, 1 - its confidence out of fold. A row in no fold gets the mean."""
        if not (held_out := self.folds >= 0).any():
            return np.ones(len(held_out))
        logits = cast(LinearScores, self.linear).held_out_logits[: int(held_out.sum())]
        known = 1 - logits.softmax(dim=1).amax(dim=1).numpy()
        uncertainty = np.full(len(held_out), known.mean())
        uncertainty[held_out] = known
        return uncertainty


def fit_linear(
    data: TokenizedData, config: Config, store: Store, held_out: int | None = None
) -> LinearMember:
    """`held_out` is how many rows, validation rows first, should be scored out of fold."""
    held_out = config.steps.calibration_rows if held_out is None else held_out
    if config.steps.logit_adjustment is None and are_uneven(sizes := data.class_sizes()):
        held_out = max(held_out, RARE_ROWS * len(data.train) // sizes[sizes < sizes.mean()].sum())
    # A gate trains on these folds. Otherwise they are a split, which no `seed` may change.
    folds = _folds(data, config.seed if config.model.gate else config.data.seed, held_out)
    idle: list[str] = []
    if not _suits_lsa(data, config):
        idle = [f"steps.topics.{key}" for key in vars(config.steps.topics)]
        if data.unlabeled:
            log.warning("The unlabeled texts are too few or too short for LSA, and are not used.")
    elif not _suits_self_training(data):
        idle = ["steps.topics.rounds"]

    made = store.prepare("linear", lambda: _solve(data, config, folds))

    def model_with(weight: Tensor, bias: Tensor) -> NgramClassifier:
        model = NgramClassifier(len(data.labels), config.model.pair_window or 0)
        table = {"table.keys": made["keys"], "table.weight": weight}
        model.load_state_dict(table | {"edges": made["edges"], "bias": bias}, assign=True)
        return model

    scale, margins = float(made["scale"]), made["val_margins"]
    targets = np.concatenate([data.train.targets, data.val.targets])[folds >= 0]
    scores = {"train_loss": float(made["loss"])} if (folds >= 0).any() else {}
    model = model_with(made["weight"], made["bias"])
    round_ngrams(model, data, scale)
    return LinearMember(
        "linear",
        model,
        margins,
        Record({"linear": [scores]}, dict.fromkeys(idle)),
        weights=[scale, scale],
        is_calibrated=True,
        linear=LinearScores(scale * margins, scale * made["held_out_margins"], targets, scale),
        folds=folds[: len(data.train)],
        fold_models=[*map(model_with, made.get("fold_weights", []), made.get("fold_biases", []))],
    )


def _solve(data: TokenizedData, config: Config, folds: np.ndarray) -> Tensors:
    """Every SVM at once: those that leave a fold out, and the final one."""
    rows = data.train.tokens + data.val.tokens
    targets = np.concatenate([data.train.targets, data.val.targets])
    class_weights, with_lsa = data.class_weights(config), _suits_lsa(data, config)
    window, unlabeled = config.model.pair_window or 0, data.unlabeled if with_lsa else []
    features = Features(rows, data.tokenizer.spellings(), window, len(data.labels), unlabeled)
    topics = config.steps.topics
    if not _suits_self_training(data):
        topics = replace(topics, rounds=0)
    latent = fit_latent(features, topics, data.train.targets, class_weights) if with_lsa else None

    earlier = _parents_model(data, config)
    start = None if earlier is None else torch.from_numpy(compute_logits(earlier, rows))
    count = int(folds.max()) + 1  # no row is in this fold, so leaving it out fits on them all
    kept = [count if config.steps.refit or not data.val else 0]
    if config.model.gate:
        kept += range(count)
    costs = data.row_weights(config) * config.steps.linear_cost
    weights, biases, margins = fit_one_vs_rest(
        features,
        data.task.standardised(targets),
        len(data.labels),
        costs,
        folds,
        kept,
        latent,
        start,
    )
    keys, edges = features.keys, features.edges
    del features, latent
    if earlier is not None:
        keys, weights = _with_earlier(keys, weights, earlier)
        biases, edges = biases + earlier.bias, max(edges, earlier.edges, key=len)

    useful = weights.any(dim=2).any(dim=0)
    useful[:2] = True  # a table is never empty
    held_out, losses = (
        margins[torch.from_numpy(folds >= 0)],
        data.losses_against(targets[folds >= 0]),
    )
    scale = fit_weights([held_out], losses, [SCALE_PRIOR]).clamp(min=MIN_SCALE)
    return {
        "keys": keys[useful],
        "edges": edges,
        "weight": weights[0, useful],
        "bias": biases[0],
        "fold_weights": weights[1:, useful],
        "fold_biases": biases[1:],
        "scale": scale,
        "held_out_margins": held_out,
        "val_margins": margins[len(data.train) :].clone(),
        "loss": losses(scale * held_out).mean(),
    }


def _suits_lsa(data: TokenizedData, config: Config) -> bool:
    labelled = data.train.tokens + data.val.tokens
    return bool(config.steps.topics.width) and suit_lsa(labelled, data.unlabeled)


def _suits_self_training(data: TokenizedData) -> bool:
    """Its counts replace the labelled rows' own, so they must come from at least as many texts."""
    return len(data.labels) == 2 and len(data.unlabeled) >= len(data.train)


def _folds(data: TokenizedData, seed: int, held_out: int) -> np.ndarray:
    """Of the training rows and then the validation rows, which are fold 0. -1 is in none.

    While too few rows are held out, more folds help to calibrate. They are stratified, and keep
    near-duplicates together, as well as texts that have the same tokens.
    """
    train, first_fold = data.train.take(np.arange(len(data.originals))), 1 if data.val else 0
    originals = first_equals(ids.tobytes() for ids in train.tokens)[data.originals]
    folds = assign_to_folds(data.strata()[: len(train)], FOLDS, seed)[originals]
    needed = len(data.val) + folds * len(train) / FOLDS < held_out
    replayed = np.full(len(data.train) - len(train), -1)
    of_train = np.where(needed, first_fold + folds, -1)
    return np.concatenate([of_train, replayed, np.zeros(len(data.val), dtype=int)])


def _parents_model(data: TokenizedData, config: Config) -> NgramClassifier | None:
    """With a column for each of this run's classes."""
    if not data.parent:
        return None
    known, weights = data.parent.known_classes(data.labels), data.parent.linear_weights()
    if not (known and weights):
        return None
    columns = [known.index(label) if label in known else len(known) for label in data.labels]
    for name, of_new_class in (("table.weight", 0), ("bias", NEW_CLASS_MARGIN)):
        weights[name] = nn.functional.pad(weights[name], (0, 1), value=of_new_class)[..., columns]
    model = NgramClassifier(len(data.labels), config.model.pair_window or 0)
    model.load_state_dict(weights)
    return model


def _with_earlier(keys: Tensor, weights: Tensor, earlier: NgramClassifier) -> tuple[Tensor, Tensor]:
    """Each of the tables in weights [tables, keys, classes], plus the earlier model's."""
    both = torch.cat([keys, earlier.table.keys]).unique()
    total = torch.zeros(len(weights), len(both), weights.shape[2])
    total[:, torch.searchsorted(both, keys)] = weights
    total[:, torch.searchsorted(both, earlier.table.keys)] += earlier.table.weight
    return both, total
