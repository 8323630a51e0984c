"""What each token attends to."""

from typing import Any, cast

import numpy as np
import torch

from sentilab.data.batches import pad
from sentilab.model.fast.heads import GatedClassifier
from sentilab.model.heads import SequenceClassifier
from sentilab.model.transformer import padding_mask


@torch.no_grad()
def attention_maps(model: SequenceClassifier | GatedClassifier, row: np.ndarray) -> np.ndarray:
    """[layers, heads, query, key] for one row of tokens, through the plain definition."""
    ids, lengths = pad([row])
    mask, maps = padding_mask(ids, lengths), []
    x = model.eval().encoder.embedding(ids, mask)
    if isinstance(model, GatedClassifier):
        x = x + model.gate.embed(model.evidence(ids, lengths), lengths.expand_as(ids))
    for block in cast(list[Any], model.encoder.blocks):
        seen = block.attention_norm(x) if block.pre_norm else x
        maps.append(block.attention.weights_and_values(seen, mask)[0][0])
        x = block(x, mask)
    return torch.stack(maps).numpy()
