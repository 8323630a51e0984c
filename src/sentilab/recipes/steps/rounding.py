"""Rounding a model's large tables, which then take a tenth of the room: see runs/packed_tensors.py.

Most weights of a linear model round to 0, and many of its n-grams go altogether.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.ensemble.member import AnyMember, NgramModel
from sentilab.model.embedding import Embedding
from sentilab.recipes.recipe import TokenizedData
from sentilab.training.scoring import compute_logits

LARGE_TABLE = 250_000  # weights
# Of the log-odds between a text's two likeliest classes, as a root mean square. An error of e
# costs accuracy in proportion to e^2, and this one about 0.02 points.
TOLERANCE = 0.08
STRICTER = 4  # where each logit counts on its own, as a score does
COARSEST, FINEST = 6, 14  # bits, for the largest weight
CHECKED_TOKENS = 30_000


def round_ngrams(model: NgramModel, data: TokenizedData, scale: float) -> None:
    """`scale` turns its margins into logits."""
    table = model.table
    _round(table.weight, model, data, scale)
    useful = table.weight.any(dim=1)
    useful[:2] = True  # a table is never empty
    table.keys, table.weight.data = table.keys[useful], table.weight[useful]


def round_embeddings(model: AnyMember, data: TokenizedData) -> None:
    for part in model.modules():
        if isinstance(part, Embedding):
            _round(part.tokens.weight, model, data, scale=1.0)


@torch.no_grad()
def _round(table: Tensor, model: nn.Module, data: TokenizedData, scale: float) -> None:
    """In place, to multiples of the largest power of two that the validation rows tolerate."""
    if table.numel() < LARGE_TABLE or not table.any():
        return
    rows = data.val.tokens or data.train.tokens
    rows = rows[:: max(1, sum(map(len, rows)) // CHECKED_TOKENS)]
    exact, logits = table.data, compute_logits(model, rows)
    top_two = np.argsort(logits)[:, -2:]
    _, exponent = math.frexp(exact.abs().max())
    for bits in range(COARSEST, FINEST + 1):
        step = 2.0 ** (exponent - bits)
        table.data = (exact / step).round_().mul_(step)
        changes = np.take_along_axis(compute_logits(model, rows) - logits, top_two, axis=1)
        errors = np.diff(changes) if data.task.exclusive else STRICTER * changes
        if scale * np.sqrt(np.mean(errors**2)) <= TOLERANCE:
            return
    table.data = exact
