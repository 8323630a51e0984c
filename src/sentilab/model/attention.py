"""Multi-head self-attention."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.fast.layout import AttentionRules, Layout
from sentilab.model.positions import DistanceBias, rotate


class SelfAttention(nn.Module):
    """head_i = softmax(Q_i K_i^T / sqrt(d_k)) V_i, and output = concat(heads) W_O."""

    def __init__(self, config: ModelConfig, depth: int) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.qkv = nn.Linear(config.d_model, 3 * config.d_model)  # Q, K and V in one product
        self.output = nn.Linear(config.d_model, config.d_model)
        self.rotary = config.positions == "rotary"
        self.distance = DistanceBias(config.num_heads) if config.positions == "relative" else None
        self.dropout = config.attention_dropout
        self.causal, self.depth = config.causal, depth
        # Every other layer shifts its windows by half, which lets news cross their borders.
        self.shift = config.window // 2 if depth % 2 else 0

    def project(self, x: Tensor, layout: Layout) -> Tensor:
        qkv: Tensor = self.qkv(x).unflatten(-1, (3, self.num_heads, -1))  # [..., 3, H, d_k]
        if not self.rotary:
            return qkv
        q, k, v = qkv.unbind(-3)
        return torch.stack([rotate(q, layout.positions), rotate(k, layout.positions), v], dim=-3)

    def rules(self) -> AttentionRules:
        dropout = self.dropout if self.training else 0.0
        return AttentionRules(self.shift, dropout, self.distance, self.causal, self.depth)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        heads = layout.attend(self.project(x, layout), self.rules())  # [..., H, d_k]
        return self.output(heads.flatten(-2))
