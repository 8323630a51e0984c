"""This module fits a classifier's head as a linear probe, before the model is fine-tuned.

A linear probe is a regression on the frozen model's text vectors. A random head's first gradients
would distort what pretraining has learned. The method is LP-FT (Kumar et al. 2022).
"""

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config
from sentilab.data.tokens import TokenRows
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.store import Store, Tensors
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device, uses_bf16

# The first probe is fitted on a sample of limited size, since it is only a starting point.
FEW_ROWS, ROWS_PER_CLASS, MAX_ROWS = 1000, 100, 10_000
START_TOKENS = 50_000  # The sample may have fewer than FEW_ROWS rows if they hold this many tokens.
COST = 10.0  # This is the regression's C, the inverse of its regularisation strength.
# A probe fits a small data set perfectly, and would then send the encoder no gradient. Its weights
# are scaled down by this factor to prevent that.
FEW_ROWS_SCALE = 0.25


def has_few_rows(data: TokenizedData) -> bool:
    """Return whether the training rows are so few that the head is refitted after fine-tuning."""
    return len(data.train) <= FEW_ROWS


def count_scored_rows(data: TokenizedData) -> int:
    """Return how many rows `start_head` and `refit_head` pass through the model in all."""
    return _first_sample_size(data) + (len(data.train) if has_few_rows(data) else 0)


def _first_sample_size(data: TokenizedData) -> int:
    """Return the number of training rows that the first probe is fitted on."""
    length = max(1, sum(map(len, data.train.tokens))) / len(data.train)
    enough = max(min(FEW_ROWS, round(START_TOKENS / length)), ROWS_PER_CLASS * len(data.labels))
    return min(enough, MAX_ROWS, len(data.train))


def start_head(
    model: SequenceClassifier, data: TokenizedData, config: Config, store: Store
) -> None:
    """Initialise the model's head with a linear probe on a sample of the training rows."""
    bf16 = uses_bf16(config.trainer.precision, choose_device(config.trainer.device))
    count = _first_sample_size(data)
    head = store.prepare("linear_probe", lambda: _fit_probe(model, data, config, count, bf16))
    scale = FEW_ROWS_SCALE if has_few_rows(data) else 1
    model.head.load_state_dict({name: scale * tensor for name, tensor in head.items()})


def refit_head(
    model: SequenceClassifier, data: TokenizedData, config: Config, store: Store
) -> None:
    """Replace the model's head with a linear probe on the fine-tuned text vectors.

    In a short run the vectors move, and the head gets too few steps to follow them.
    """
    head = store.prepare("final_probe", lambda: _fit_probe(model, data, config, FEW_ROWS))
    model.head.load_state_dict(head)


def _fit_probe(
    model: SequenceClassifier, data: TokenizedData, config: Config, count: int, bf16: bool = False
) -> Tensors:
    """Return a head's weight and bias, from a regression on the vectors of `count` random rows.

    One row of each class is added to the sample, so that no class is missing.
    """
    # This import is delayed because it loads scikit-learn, which is slow.
    from sentilab.ensemble.linear.regression import WeightedTargets, fit_regression

    _, one_of_each = np.unique(data.strata(), return_index=True)
    drawn = np.random.default_rng(config.seed).permutation(len(data.train))[:count]
    sample = data.train.take(rows := np.union1d(drawn, one_of_each))

    vectors = text_vectors(model, sample.tokens, config, bf16)
    targets = data.task.standardise(sample.targets)
    labels = WeightedTargets(targets, data.row_weights(config)[rows], len(data.labels))
    weight, bias = fit_regression(vectors, labels, COST)
    return {"weight": weight.T, "bias": bias}


def text_vectors(
    model: SequenceClassifier, rows: TokenRows, config: Config, bf16: bool = False
) -> Tensor:
    """Return the vector [texts, D] that the model's head reads for each text."""

    def vectors(ids: Tensor, lengths: Tensor) -> Tensor:
        return model.hidden(model.embed(ids, lengths))

    model.to(choose_device(config.trainer.device))
    return torch.from_numpy(compute_logits(model, rows, "probe", vectors, bf16))
