"""Multi-head self-attention: how a token takes in the other tokens of its text."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import dropout
from sentilab.model.layouts import Layout, as_layout, causal_mask, sliding_window
from sentilab.model.positions import DistanceBias, rotate


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention, in H heads side by side:

    head_i = softmax(Q_i K_i^T / sqrt(d_k)) V_i
    output = concat(head_1, ..., head_H) W_O
    """

    def __init__(self, config: ModelConfig, depth: int = 0) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.qkv = nn.Linear(config.d_model, 3 * config.d_model)  # W_Q, W_K and W_V in one product
        self.output = nn.Linear(config.d_model, config.d_model)
        self.rotary = config.positions == "rotary"
        self.base = config.local_rotary_base if config.is_local(depth) else config.rotary_base
        self.dropout = config.attention_dropout

        # The layout reads these, to decide which tokens meet and how.
        self.causal = config.causal
        self.window = config.window_size
        # Shifted windows, as in Swin (Liu et al. 2021): every other layer moves them by half.
        self.shift = config.window_size // 2 if depth % 2 else 0
        self.distance: Callable[[Tensor], Tensor] | None = None
        if config.positions == "relative":
            self.distance = DistanceBias(config.num_heads)
        elif config.is_local(depth):
            self.distance = partial(sliding_window, config.reach)
        self.kernel = attend

    @property
    def dropout_rate(self) -> float:
        return self.dropout if self.training else 0.0

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """x [..., D] -> [..., D]. For x [B, L, D], a mask will do as the layout."""
        layout = as_layout(layout)
        q, k, v = self.qkv(x).unflatten(-1, (3, self.num_heads, -1)).unbind(-3)  # [..., H, d_k]
        if self.rotary:
            q = rotate(q, layout.positions, self.base)
            k = rotate(k, layout.positions, self.base)
        heads = layout.attend(q, k, v, self)  # it groups the tokens, and calls `attend` below
        return self.output(heads.flatten(-2))


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """softmax(Q K^T / sqrt(d_k) + mask): [B, H, L, d_k] -> [B, H, query, key].

    The mask is far below 0 where a query must not see a key.
    """
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-2, -1)
    if mask is not None:
        scores = scores + mask
    return scores.softmax(dim=-1)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_rate: float = 0.0,
    dropout_mask: Tensor | None = None,
    fused: bool = False,
    causal: bool = False,
) -> Tensor:
    """The kernel: each query's weighted mean of the values, [B, H, L, d_k].

    PyTorch's fused kernel gives the same numbers without ever holding the weights. It is quicker
    on a GPU, and on a CPU for one long text. A layout may bring a `dropout_mask` that it has drawn.
    `causal` takes the place of a mask that only hides later keys.
    """
    if fused or q.is_cuda:
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout_rate, causal)
    weights = attention_weights(q, k, causal_mask(q.shape[-2], q) if causal else mask)
    if dropout_mask is None:
        return dropout(weights, dropout_rate) @ v
    return (weights * dropout_mask) @ v
