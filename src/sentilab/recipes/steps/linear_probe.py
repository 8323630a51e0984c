"""A head that starts as a regression on the frozen model's vectors (LP-FT, Kumar et al. 2022).

A random head's first gradients would distort what pretraining has learned.
"""

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.store import Store, Tensors
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device, uses_bf16

FEW_ROWS, ROWS_A_CLASS, MAX_ROWS = 1000, 100, 10_000  # of a sample: it is only a start
START_TOKENS = 50_000  # fewer than FEW_ROWS will do for a start, if they hold so many
COST = 10.0
UNSURE = 0.25  # a head fits a few rows outright, and would then send the model no gradient


def is_short(data: TokenizedData) -> bool:
    return len(data.train) <= FEW_ROWS


def rows_scored(data: TokenizedData) -> int:
    """By `start_head` and `refit_head` together."""
    return _starting_rows(data) + (len(data.train) if is_short(data) else 0)


def _starting_rows(data: TokenizedData) -> int:
    length = max(1, sum(map(len, data.train.tokens))) / len(data.train)
    enough = max(min(FEW_ROWS, round(START_TOKENS / length)), ROWS_A_CLASS * len(data.labels))
    return min(enough, MAX_ROWS, len(data.train))


def start_head(
    model: SequenceClassifier, data: TokenizedData, config: Config, store: Store
) -> None:
    bf16 = uses_bf16(config.trainer.precision, choose_device(config.trainer.device))
    count = _starting_rows(data)
    head = store.prepare("linear_probe", lambda: _regression(model, data, config, count, bf16))
    scale = UNSURE if is_short(data) else 1
    model.head.load_state_dict({name: scale * tensor for name, tensor in head.items()})


def refit_head(
    model: SequenceClassifier, data: TokenizedData, config: Config, store: Store
) -> None:
    """In a short run the vectors move, and the head has no time to follow."""
    head = store.prepare("final_probe", lambda: _regression(model, data, config, FEW_ROWS))
    model.head.load_state_dict(head)


def _regression(
    model: SequenceClassifier, data: TokenizedData, config: Config, count: int, bf16: bool = False
) -> Tensors:
    from sentilab.ensemble.linear.regression import Labels, fit_regression  # and scikit-learn

    _, one_of_each = np.unique(data.strata(), return_index=True)
    drawn = np.random.default_rng(config.seed).permutation(len(data.train))[:count]
    sample = data.train.take(rows := np.union1d(drawn, one_of_each))

    def text_vectors(ids: Tensor, lengths: Tensor) -> Tensor:
        return model.hidden(model.embed(ids, lengths))

    model.to(choose_device(config.trainer.device))
    vectors = compute_logits(model, sample.tokens, "probe", text_vectors, bf16)
    targets = data.task.standardised(sample.targets)
    labels = Labels(targets, data.row_weights(config)[rows], len(data.labels))
    weight, bias = fit_regression(torch.from_numpy(vectors), labels, COST)
    return {"weight": weight.T, "bias": bias}
