"""Fitting a recipe to the size of the data, from a few hundred rows to a million."""

import math
from dataclasses import replace

import numpy as np

from sentilab.config import ModelConfig
from sentilab.data.tokens import TokenRows

ROW_COST = 64  # in tokens: however short a text is, an update has a fixed price
ENOUGH_EPOCHS, ENOUGH_UPDATES, MAX_EPOCHS = 3, 1000, 20
BUCKETS_PER_TOKEN = 16
MAX_NGRAM_WIDTH = 8


def costs(rows: TokenRows) -> np.ndarray:
    return np.array([max(len(row), ROW_COST) for row in rows], dtype=np.int64)


def affordable_epochs(token_budget: int, rows: TokenRows, batch_size: int) -> int:
    """At least one pass, and no more than a model can learn from."""
    useful = max(ENOUGH_EPOCHS, math.ceil(ENOUGH_UPDATES * batch_size / len(rows)))
    return max(1, min(round(token_budget / costs(rows).sum()), useful, MAX_EPOCHS))


def affordable_rows(token_budget: int, rows: TokenRows, seed: int) -> np.ndarray:
    """The indices of a random sample that costs at most the budget."""
    order = np.random.default_rng(seed).permutation(len(rows))
    return np.sort(order[costs(rows)[order].cumsum() <= token_budget])


def sized_for(config: ModelConfig, rows: TokenRows, classes: int) -> ModelConfig:
    """With an n-gram table no larger than this much text can use."""
    return replace(
        config,
        ngram_buckets=min(config.ngram_buckets, BUCKETS_PER_TOKEN * sum(map(len, rows))),
        ngram_width=config.ngram_width or min(classes, MAX_NGRAM_WIDTH),
    )
