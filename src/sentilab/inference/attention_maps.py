"""What each token attends to."""

import numpy as np
import torch
from torch import Tensor

from sentilab.data.batches import pad
from sentilab.model.attention import SelfAttention
from sentilab.model.classifier import Classifier
from sentilab.model.fast.layout import Padded, attention_weights


@torch.no_grad()
def attention_maps(model: Classifier, row: np.ndarray) -> np.ndarray:
    """[layers, heads, query, key] for one row of tokens, through the plain definition."""
    maps = []

    def record(attention: SelfAttention, inputs: tuple[Tensor, Padded]) -> None:
        x, layout = inputs
        q, k, _ = attention.project(x, layout).permute(2, 0, 3, 1, 4)
        maps.append(attention_weights(q, k, layout.mask(attention.rules(), q.dtype))[0])

    layers = [module for module in model.modules() if isinstance(module, SelfAttention)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    skipping, model.encoder.skip_padding = model.encoder.skip_padding, False
    try:
        model.eval()(*pad([row]))
    finally:
        model.encoder.skip_padding = skipping
        for hook in hooks:
            hook.remove()
    return torch.stack(maps).numpy()
