"""This module records a model's attention weights, which show what each token attends to."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.ensemble.member import first_with_transformer
from sentilab.errors import UserError
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.transformer import Transformer


@torch.no_grad()
def attention_maps(model: nn.Module, row: np.ndarray) -> dict[int, np.ndarray]:
    """Return each attention layer's weights [heads, query, key] for one text's token ids.

    The keys are the layers' depths, from 0. The weights are recorded during a forward pass of the
    model's first Transformer.
    """
    if (owner := first_with_transformer(model)) is None:
        raise UserError("This model has no Transformer, and so no attention maps.")
    if not cast(Transformer, owner.encoder).blocks:
        raise UserError("With model.num_layers=0 there is no attention, and so no attention maps.")
    member = copy.deepcopy(owner).cpu().eval()  # Other threads may be using the original.
    stack = cast(Transformer, member.encoder)
    maps = {}

    def record_and_attend(
        depth: int, kernel: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, *rest: Any
    ) -> Tensor:
        # Every kernel returns weights @ v, so passing the identity matrix as v returns the weights.
        identity = torch.eye(k.shape[-2]).expand(*k.shape[:-1], -1)
        maps[depth] = kernel(q, k, identity, *rest)[0].numpy()
        return kernel(q, k, v, *rest)

    for depth, block in enumerate(stack.blocks):
        for part in block.modules():
            if isinstance(part, MultiHeadAttention):
                part.kernel = partial(record_and_attend, depth, part.kernel)
    member(*pad([row]))
    if not maps:
        raise UserError(
            f"model.mixer={stack.config.mixer} has no attention maps. A class of yours gets them "
            "if it is a MultiHeadAttention and attends through its kernel: see docs/lab.md."
        )
    return maps
