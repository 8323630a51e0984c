"""This module rounds a model's large weight tables, which then take a tenth of the disk space.

runs/packed_tensors.py stores the rounded tables compactly. Most weights of a linear model round to
0, and many of its n-grams can then be dropped.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.ensemble.member import AnyMember, NgramModel
from sentilab.model.embedding import Embedding
from sentilab.recipes.recipe import TokenizedData
from sentilab.training.scoring import compute_logits

LARGE_TABLE = 250_000  # A table with fewer weights is not rounded.
# Rounding may change the log-odds between a text's two likeliest classes by this much, as a root
# mean square. The lost accuracy grows with the square of that error, and is about 0.02 points here.
TOLERANCE = 0.08
# The tolerance is this many times stricter if each logit counts by itself, as in regression.
STRICTER = 4
COARSEST, FINEST = 6, 14  # These are the fewest and the most bits for the largest weight.
# The error is measured on a sample of rows with about this many tokens.
CHECKED_TOKENS = 30_000


def round_ngrams(model: NgramModel, data: TokenizedData, scale: float) -> None:
    """Round a linear model's weights in place, and drop the n-grams whose weights are all 0.

    `scale` is the factor that turns the model's margins into logits.
    """
    table = model.table
    _round(table.weight, model, data, scale)
    useful = table.weight.any(dim=1)
    useful[:2] = True  # The table must never be empty.
    table.keys, table.weight.data = table.keys[useful], table.weight[useful]


def round_embeddings(model: AnyMember, data: TokenizedData) -> None:
    """Round the model's token embeddings in place, if their table is large."""
    for part in model.modules():
        if isinstance(part, Embedding):
            _round(part.tokens.weight, model, data, scale=1.0)


@torch.no_grad()
def _round(table: Tensor, model: nn.Module, data: TokenizedData, scale: float) -> None:
    """Round `table` in place, as coarsely as keeps the error in the logits within TOLERANCE.

    The weights become multiples of a power of two. The error is measured by running `model` on
    validation rows, or on training rows if there are none. The table stays exact if it is small, or
    if even the finest rounding has too large an error.
    """
    if table.numel() < LARGE_TABLE or not table.any():
        return
    rows = data.val.tokens or data.train.tokens
    rows = rows[:: max(1, sum(map(len, rows)) // CHECKED_TOKENS)]
    exact, logits = table.data, compute_logits(model, rows)
    top_two = np.argsort(logits)[:, -2:]
    _, exponent = math.frexp(exact.abs().max())
    for bits in range(COARSEST, FINEST + 1):
        spacing = 2.0 ** (exponent - bits)
        table.data = (exact / spacing).round_().mul_(spacing)
        changes = np.take_along_axis(compute_logits(model, rows) - logits, top_two, axis=1)
        errors = np.diff(changes) if data.task.is_single_label else STRICTER * changes
        if scale * np.sqrt(np.mean(errors**2)) <= TOLERANCE:
            return
    table.data = exact
