"""A model's Transformer gives each text a vector, which suits clustering or a search."""

import numpy as np
from torch import nn

from sentilab.data.tokens import TokenRows
from sentilab.ensemble.member import first_with_transformer
from sentilab.errors import UserError
from sentilab.training.scoring import compute_logits


def text_vectors(model: nn.Module, rows: TokenRows) -> np.ndarray:
    """Return the vectors [rows, D] that the model's first Transformer gives rows of tokens."""
    if (member := first_with_transformer(model)) is None:
        raise UserError(
            "This model is linear, so it has no text vectors. "
            "Train one with a Transformer, such as recipe=transformer or recipe=pretrained."
        )
    if not rows:
        return np.empty((0, member.encoder.config.d_model), dtype=np.float32)
    return compute_logits(member, rows, forward=member.embed)
