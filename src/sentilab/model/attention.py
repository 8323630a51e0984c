"""Self-attention lets each token gather information from the other tokens of its text.

Each token makes a query, a key and a value. A token's output is a weighted mean of all the values,
and a value weighs more the better its key matches that token's query.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import dropout
from sentilab.model.fused_attention import fused_attend
from sentilab.model.layouts import Layout, as_layout, causal_mask, sliding_window
from sentilab.model.norms import RMSNorm
from sentilab.model.positions import DistanceBias, rotate


class MultiHeadAttention(nn.Module):
    """This layer runs scaled dot-product attention in H heads side by side.

    head_i = softmax(Q_i K_i^T / sqrt(d_k)) V_i
    output = concat(head_1, ..., head_H) W_O
    """

    def __init__(self, config: ModelConfig, depth: int | None = None) -> None:
        """Build the attention of the block at `depth`, where the first block is at depth 0."""
        super().__init__()
        if depth is None:  # A user's subclass gets its depth within its config.
            depth = getattr(config, "depth", 0)
        self.num_heads, self.head_width = config.num_heads, config.d_model // config.num_heads
        self.qkv_widths = [config.d_model, config.kv_width, config.kv_width]
        # One layer holds W_Q, W_K and W_V side by side, and another holds W_O.
        self.qkv = nn.Linear(config.d_model, sum(self.qkv_widths), config.bias)
        self.output = nn.Linear(config.d_model, config.d_model, config.bias)
        self.dropout = config.attention_dropout
        # The kernel is the function that computes the formula. It serves every text and device.
        self.is_fused = config.attention == "fused"
        self.kernel = fused_attend if self.is_fused else attend

        # The tutorial uses none of the variants below.
        # This many query heads share one key head.
        self.group_size = config.d_model // config.kv_width
        self.q_norm = RMSNorm(self.head_width, config.norm_eps) if config.qk_norm else None
        self.k_norm = RMSNorm(self.head_width, config.norm_eps) if config.qk_norm else None
        self.rotary = config.positions == "rotary"
        self.base = config.local_rotary_base if config.is_local(depth) else config.rotary_base
        self.causal = config.causal
        self.window = config.window_size
        # Every other layer shifts its windows by half their size, as in Swin (Liu et al. 2021).
        self.shift = config.window_size // 2 if depth % 2 else 0
        self.distance: Callable[[Tensor], Tensor] | None = None
        if config.positions == "relative":
            self.distance = DistanceBias(config.num_heads)
        elif config.is_local(depth):
            self.distance = partial(sliding_window, config.reach)

    @property
    def dropout_rate(self) -> float:
        """Return the share of the attention weights to drop, which is 0 outside training."""
        return self.dropout if self.training else 0.0

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return a new vector for each token in x [..., D], in the same shape.

        For x [B, L, D], `layout` can simply be a mask [B, L] that is True on real tokens.
        """
        layout = as_layout(layout)

        # 1. Project each token to a query, a key and a value.
        q, k, v = self.qkv(x).split(self.qkv_widths, dim=-1)

        # 2. Split each of them into H heads: [..., D] becomes [..., H, d_k].
        q, k, v = (part.unflatten(-1, (-1, self.head_width)) for part in (q, k, v))
        if self.q_norm is not None and self.k_norm is not None:
            q, k = self.q_norm(q), self.k_norm(k)
        if self.rotary:
            q = rotate(q, layout.positions, self.base)
            k = rotate(k, layout.positions, self.base)
        if self.group_size > 1:  # This is grouped-query attention (Ainslie et al. 2023).
            k, v = (part.repeat_interleave(self.group_size, dim=-2) for part in (k, v))

        # 3. Attend. The layout hides the padding, and calls `self.kernel`: see `attend` below.
        heads = layout.attend(q, k, v, self)

        # 4. Join the heads, and let W_O mix them.
        return self.output(heads.flatten(-2))


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_rate: float = 0.0,
    dropout_mask: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    """Return each query's weighted mean of the values. q, k, v and the result are [B, H, L, d_k].

    This function runs unless `model.attention=fused` replaces it with PyTorch's own version.
    The last two arguments only save time. `dropout_mask` holds random numbers drawn in advance,
    and `causal=True` stands in for a mask that hides every later key.
    """
    if causal:
        mask = causal_mask(q.shape[-2], q)
    weights = attention_weights(q, k, mask)
    weights = dropout(weights, dropout_rate) if dropout_mask is None else weights * dropout_mask
    return weights @ v


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """Return softmax(Q K^T / sqrt(d_k) + mask), whose shape is [B, H, queries, keys].

    The mask is far below 0 where a query must not see a key, so that key gets the weight 0.
    """
    # Dot products grow with d_k. Unscaled, they would push the softmax towards a single key.
    scale = q.shape[-1] ** -0.5
    scores = (q * scale) @ k.transpose(-2, -1)
    if mask is not None:
        scores = scores + mask
    return scores.softmax(dim=-1)
