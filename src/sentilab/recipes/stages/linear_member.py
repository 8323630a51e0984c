"""This module fits the linear member, which has an SVM for each class on n-gram features.

The features are word and character n-grams. An SVM's outputs are called margins, and one fitted
scale turns them into logits.
"""

import logging
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config, keys_like
from sentilab.data.corpus import first_occurrences
from sentilab.data.holdout import assign_to_folds
from sentilab.data.labels import ordered_values
from sentilab.ensemble.linear.features import Features
from sentilab.ensemble.linear.lsa import fit_lsa_kernel
from sentilab.ensemble.linear.one_vs_rest import fit_one_vs_rest
from sentilab.ensemble.linear.stacking import fit_weights
from sentilab.ensemble.matrix_scaling import apply_matrix, choose_matrix
from sentilab.ensemble.wide import NgramClassifier
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.budget import is_lsa_worthwhile
from sentilab.recipes.stages.ensembling import FittedMember, LinearScores
from sentilab.recipes.stages.rounding import round_ngrams
from sentilab.recipes.store import Store, Tensors
from sentilab.tasks.imbalance import are_imbalanced
from sentilab.training.scoring import compute_logits

log = logging.getLogger(__name__)

LINEAR_SETTINGS = keys_like(
    "model.pair_window",
    "steps.topics.*",
    "steps.refit",
    "steps.matrix_scaling",
    "steps.linear_cost",
    "steps.calibration_rows",
    "trainer.class_weights",
    "data.unlabeled",
)
FOLDS = 5
# With imbalanced classes, about this many rows of the rare classes are scored out of fold, so that
# a decision rule can be chosen on them.
RARE_ROWS = 300
RATING_ROWS = 5000  # With ordered classes, this many rows are held out to fit matrix scaling.
# The scale's prior has this mean and precision. At the mean, margins of 1 and -1 give odds of e^4.
SCALE_PRIOR = 2.0, 0.5
MIN_SCALE = 0.01  # Without this floor, random labels would give an infinite temperature.


@dataclass(frozen=True)
class LinearMember(FittedMember):
    """A LinearMember holds the fitted SVMs, and the folds that were held out to calibrate them.

    Its model outputs margins. Both entries of `weights` are the scale that turns them into logits.
    """

    # This holds the number of the fold that holds out each training row, or -1 for no fold.
    folds: np.ndarray = field(kw_only=True)
    # Model k was fitted without fold k. The list is empty without `keep_fold_models`.
    fold_models: list[NgramClassifier] = field(kw_only=True)

    def uncertainty(self) -> np.ndarray:
        """Return how unsure the linear model is about each training row, from 0 to 1.

        The value is 1 minus the out-of-fold probability of the row's likeliest class. A row that is
        in no fold gets the mean of the other rows' values. If no row is in a fold, every row gets
        1.
        """
        if not (held_out := self.folds >= 0).any():
            return np.ones(len(held_out))
        logits = cast(LinearScores, self.linear).held_out_logits[: int(held_out.sum())]
        known = 1 - logits.softmax(dim=1).amax(dim=1).numpy()
        uncertainty = np.full(len(held_out), known.mean())
        uncertainty[held_out] = known
        return uncertainty


def fit_linear(
    data: TokenizedData,
    config: Config,
    store: Store,
    held_out: int | None = None,
    keep_fold_models: bool = False,
) -> LinearMember:
    """Fit the linear member, and calibrate it on rows that it held out.

    `held_out` is the number of rows that should be scored out of fold, and defaults to
    `steps.calibration_rows`. The validation rows count first, and folds of the training rows make
    up the remainder. With `keep_fold_models`, the result also holds the models that each left out
    one fold. The gate needs those models, since it trains on out-of-fold scores.
    """
    held_out = config.steps.calibration_rows if held_out is None else held_out
    if config.steps.matrix_scaling and ordered_values(data.labels, data.task.class_order):
        held_out = max(held_out, RATING_ROWS)
    elif config.steps.logit_adjustment is None and are_imbalanced(sizes := data.class_sizes()):
        held_out = max(held_out, RARE_ROWS * len(data.train) // sizes[sizes < sizes.mean()].sum())
    # Folds that a later stage trains on follow `seed`. Otherwise the folds are a split of the data,
    # which only `data.seed` may change.
    folds = _folds(data, config.seed if keep_fold_models else config.data.seed, held_out)
    unused: list[str] = []
    if not _suits_lsa(data, config):
        unused = [f"steps.topics.{key}" for key in vars(config.steps.topics)]
        if data.unlabeled:
            log.warning("The unlabeled texts are too few or too short for LSA, and are not used.")
    elif not _suits_self_training(data):
        unused = ["steps.topics.rounds"]

    solution = store.prepare("linear", lambda: _solve(data, config, folds, keep_fold_models))

    def build_model(weight: Tensor, bias: Tensor) -> NgramClassifier:
        model = NgramClassifier(len(data.labels), config.model.pair_window or 0)
        table = {"table.keys": solution["keys"], "table.weight": weight}
        model.load_state_dict(table | {"edges": solution["edges"], "bias": bias}, assign=True)
        return model

    if len(data.labels) < 3:  # The scores of two classes have nothing to mix.
        unused.append("steps.matrix_scaling")
    scale, margins = float(solution["scale"]), solution["val_margins"]
    targets = np.concatenate([data.train.targets, data.val.targets])[folds >= 0]
    scores = {"train_loss": float(solution["loss"])} if (folds >= 0).any() else {}
    model = build_model(solution["weight"], solution["bias"])
    model.class_matrix = solution.get("class_matrix")
    round_ngrams(model, data, scale)
    return LinearMember(
        "linear",
        model,
        margins,
        Record({"linear": [scores]}, dict.fromkeys(unused)),
        weights=[scale, scale],
        is_calibrated=True,
        linear=LinearScores(scale * margins, scale * solution["held_out_margins"], targets, scale),
        folds=folds[: len(data.train)],
        fold_models=[
            *map(build_model, solution.get("fold_weights", []), solution.get("fold_biases", []))
        ],
    )


def _solve(
    data: TokenizedData, config: Config, folds: np.ndarray, keep_fold_models: bool
) -> Tensors:
    """Fit the final SVMs and the SVMs that leave out each fold, and return the tensors to store.

    If the starting point has a linear model, the SVMs fit only a correction to that initial model.
    The stored weights are then the sum of the initial weights and the correction.
    """
    rows = data.train.tokens + data.val.tokens
    targets = np.concatenate([data.train.targets, data.val.targets])
    class_weights, with_lsa = data.class_weights(config), _suits_lsa(data, config)
    window, unlabeled = config.model.pair_window or 0, data.unlabeled if with_lsa else []
    features = Features(rows, data.tokenizer.spellings(), window, len(data.labels), unlabeled)
    topics = config.steps.topics
    if not _suits_self_training(data):
        topics = replace(topics, rounds=0)
    latent = (
        fit_lsa_kernel(features, topics, data.train.targets, class_weights) if with_lsa else None
    )

    initial = data.start.linear_model(data.labels, window)
    start, matrix = None, None
    if initial is not None:  # The SVMs go on from its margins before any scaling.
        matrix, initial.class_matrix = initial.class_matrix, None
        start = torch.from_numpy(compute_logits(initial, rows))
    # No row is in the fold with this number, so leaving it out fits on every row.
    count = int(folds.max()) + 1
    kept = [count if config.steps.refit or not data.val else 0]
    if keep_fold_models:
        kept += range(count)
    costs = data.row_weights(config) * config.steps.linear_cost
    weights, biases, margins = fit_one_vs_rest(
        features,
        data.task.standardise(targets),
        len(data.labels),
        costs,
        folds,
        kept,
        latent,
        start,
        data.soft_targets,
    )
    keys, edges = features.keys, features.edges
    del features, latent
    if initial is not None:
        keys, weights = _add_initial_weights(keys, weights, initial)
        biases, edges = biases + initial.bias, max(edges, initial.edges, key=len)

    useful = weights.any(dim=2).any(dim=0)
    useful[:2] = True  # The table must never be empty.
    is_held_out = torch.from_numpy(folds >= 0)
    losses = data.row_loss_function(targets[folds >= 0])
    margins = margins if matrix is None else apply_matrix(margins, matrix)
    scale = fit_weights([margins[is_held_out]], losses, [SCALE_PRIOR]).clamp(min=MIN_SCALE)
    # Matrix scaling would undo class weights, and would learn the skewed shares of added rows.
    may_scale = config.steps.matrix_scaling and not (config.trainer.class_weights or initial)
    if may_scale and (chosen := choose_matrix(scale * margins[is_held_out], targets[folds >= 0])):
        matrix, margins[is_held_out] = chosen[0], chosen[1] / scale
        matrix[-1] /= scale  # The model applies the matrix to its margins, and not to logits.
    held_out = margins[is_held_out]
    return {
        **({} if matrix is None else {"class_matrix": matrix}),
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
    """Return whether latent semantic analysis (LSA) is switched on and worthwhile for the texts."""
    labelled = data.train.tokens + data.val.tokens
    return bool(config.steps.topics.width) and is_lsa_worthwhile(labelled, data.unlabeled)


def _suits_self_training(data: TokenizedData) -> bool:
    """Return whether the data has two classes and enough unlabeled texts for self-training.

    Self-training labels the unlabeled texts with the model's own guesses. The n-gram counts of
    these texts then replace the counts of the labelled rows. There must therefore be at least as
    many unlabeled texts as training rows.
    """
    return len(data.labels) == 2 and len(data.unlabeled) >= len(data.train)


def _folds(data: TokenizedData, seed: int, held_out: int) -> np.ndarray:
    """Return the fold that holds out each training row and then each validation row, or -1.

    The validation rows are fold 0. Folds of the training rows are added until about `held_out` rows
    are held out. These folds are stratified. They keep near-duplicates together, as well as texts
    that have the same tokens.
    """
    train, first_fold = data.train.take(np.arange(len(data.originals))), 1 if data.val else 0
    originals = first_occurrences(ids.tobytes() for ids in train.tokens)[data.originals]
    folds = assign_to_folds(data.strata()[: len(train)], FOLDS, seed)[originals]
    needed = len(data.val) + folds * len(train) / FOLDS < held_out
    replayed = np.full(len(data.train) - len(train), -1)
    train_folds = np.where(needed, first_fold + folds, -1)
    return np.concatenate([train_folds, replayed, np.zeros(len(data.val), dtype=int)])


def _add_initial_weights(
    keys: Tensor, weights: Tensor, initial: NgramClassifier
) -> tuple[Tensor, Tensor]:
    """Add the initial model's n-gram weights to the corrections that were fitted on top of them.

    `keys` identifies the corrections' n-grams. `weights` [models, keys, classes] holds a table of
    corrections for the final model and for each out-of-fold model. The result is the union of
    `keys` and the initial model's keys, and the summed tables over that union.
    """
    both = torch.cat([keys, initial.table.keys]).unique()
    total = torch.zeros(len(weights), len(both), weights.shape[2])
    total[:, torch.searchsorted(both, keys)] = weights
    total[:, torch.searchsorted(both, initial.table.keys)] += initial.table.weight
    return both, total
