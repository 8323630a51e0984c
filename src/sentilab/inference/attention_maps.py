"""What each token attends to."""

from typing import Any, cast

import numpy as np
import torch

from sentilab.data.batches import pad
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.fast.heads import GatedClassifier
from sentilab.model.heads import SequenceClassifier
from sentilab.model.transformer import padding_mask


@torch.no_grad()
def maps_by_depth(
    model: SequenceClassifier | GatedClassifier, row: np.ndarray
) -> dict[int, np.ndarray]:
    """[heads, query, key] for one row of tokens, by the depth of each layer that attends."""
    ids, lengths = pad([row])
    mask, maps = padding_mask(ids, lengths), {}
    x = model.eval().encoder.embedding(ids, mask)
    if isinstance(model, GatedClassifier):
        x = x + model.gate.embed(model.evidence(ids, lengths), lengths.expand_as(ids))
    for depth, block in enumerate(cast(list[Any], model.encoder.blocks)):
        if isinstance(block.attention, MultiHeadAttention):
            seen = block.attention_norm(x) if block.pre_norm else x
            maps[depth] = block.attention.weights_and_values(seen, mask)[0][0].numpy()
        x = block(x, mask)
    return maps


def attention_maps(model: SequenceClassifier | GatedClassifier, row: np.ndarray) -> np.ndarray:
    """[layers, heads, query, key]"""
    return np.stack([*maps_by_depth(model, row).values()])
