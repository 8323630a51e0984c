"""What each token attends to."""

import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.model.attention import MultiHeadAttention, attend, attention_weights
from sentilab.model.layouts import Padded, padding_mask
from sentilab.model.transformer import Transformer


@torch.no_grad()
def attention_maps(model: nn.Module, row: np.ndarray) -> dict[int, np.ndarray]:
    """[heads, query, key] for one row of tokens, by the depth of each layer that attends.

    They are of the model's first Transformer, as its forward pass runs.
    """
    model, maps = copy.deepcopy(model).eval(), {}  # other threads may be using the original

    def recording(depth: int, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, *rest: Any) -> Tensor:
        maps[depth] = attention_weights(q, k, mask)[0].numpy()
        return attend(q, k, v, mask, *rest)

    stack = next((part for part in model.modules() if isinstance(part, Transformer)), None)
    for depth, block in enumerate(stack.blocks if stack else []):
        for part in block.modules():
            if isinstance(part, MultiHeadAttention):
                part.kernel = partial(recording, depth)
    ids, lengths = pad([row])
    model(ids, lengths, Padded(padding_mask(ids, lengths)))
    return maps
