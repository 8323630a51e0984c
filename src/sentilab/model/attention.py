"""Multi-head self-attention: how a token takes in the other tokens of its text."""

import math

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import dropout
from sentilab.model.positions import DistanceBias, rotate


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention, in H heads side by side:

    head_i = softmax(Q_i K_i^T / sqrt(d_k)) V_i
    output = concat(head_1, ..., head_H) W_O
    """

    def __init__(self, config: ModelConfig, depth: int = 0) -> None:
        super().__init__()
        self.num_heads, self.causal, self.window = (
            config.num_heads,
            config.causal,
            config.window_size,
        )
        self.qkv = nn.Linear(config.d_model, 3 * config.d_model)  # W_Q, W_K and W_V in one product
        self.output = nn.Linear(config.d_model, config.d_model)
        self.rotary = config.positions == "rotary"
        self.distance = DistanceBias(config.num_heads) if config.positions == "relative" else None
        self.dropout = config.attention_dropout
        # Shifted windows, as in Swin (Liu et al. 2021): every other layer moves them by half.
        self.shift = config.window_size // 2 if depth % 2 else 0

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """x [B, L, D] -> [B, L, D]"""
        weights, v = self.weights_and_values(x, mask)
        heads = dropout(weights, self.dropout if self.training else 0) @ v  # [B, H, L, d_k]
        return self.output(heads.transpose(1, 2).flatten(2))

    def weights_and_values(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """softmax(Q K^T / sqrt(d_k)), which is [B, H, query, key], and V."""
        positions = torch.arange(x.shape[1], device=x.device)
        q, k, v = self.qkv(x).unflatten(-1, (3, self.num_heads, -1)).unbind(2)  # [B, L, H, d_k]
        if self.rotary:
            q, k = rotate(q, positions), rotate(k, positions)
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)  # [B, H, L, d_k]
        scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[-1])
        if self.distance is not None:
            scores = scores + self.distance(x.shape[1])
        return scores.masked_fill(~self.visible(mask, positions), -math.inf).softmax(dim=-1), v

    def visible(self, mask: Tensor, positions: Tensor) -> Tensor:
        """Which keys each query may see: [B, 1, query, key]."""
        queries, keys = positions[:, None], positions[None, :]
        # Text sees text, and padding sees padding, so that no row of the softmax is empty.
        visible = mask[:, None, :, None] == mask[:, None, None, :]
        if self.causal:
            visible &= keys <= queries
        if self.window:
            visible &= (keys + self.shift) // self.window == (queries + self.shift) // self.window
        return visible
