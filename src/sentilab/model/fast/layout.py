"""How a batch's tokens are arranged, and so which of them may attend to each other.

A layout stands in for the plain model's mask. Every layer but attention and pooling treats each
token alone, and so works on any layout.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sentilab.model.dropout import dropout
from sentilab.model.pooling import ByText
from sentilab.model.positions import DistanceBias


@dataclass
class AttentionRules:
    shift: int  # windows start this many tokens before each multiple of their size
    dropout: float
    bias: DistanceBias | None
    causal: bool = False  # a token sees only itself and those before it
    depth: int = 0  # which layer is asking


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """softmax(Q K^T / sqrt(d_k) + mask): [..., L, d_k] -> [..., L, L]."""
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-2, -1)
    return (scores if mask is None else scores + mask).softmax(dim=-1)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float) -> Tensor:
    if q.is_cuda:
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout_p=p)
    return dropout(attention_weights(q, k, mask), p) @ v


def causal_mask(length: int, like: Tensor) -> Tensor:
    """What to add to the scores so that no query sees a later key: [L, L]."""
    return like.new_full((length, length), -1e9).triu(diagonal=1)


def group_mask(
    groups: Tensor, bias: DistanceBias | None, dtype: torch.dtype, causal: bool = False
) -> Tensor:
    """What to add to the scores so that tokens see their own group: [B, L] -> [B, 1|H, L, L].

    Padding forms a group too. Every token thus sees itself, and no softmax row is empty.
    """
    groups = groups.float().unsqueeze(1)  # arithmetic is several times faster here than where()
    mask = (groups.unsqueeze(3) - groups.unsqueeze(2)).abs_().mul_(-1e9).to(dtype)
    if causal:
        mask = mask + causal_mask(groups.shape[-1], mask)
    return mask if bias is None else mask + bias(groups.shape[-1]).to(dtype)


class Layout(ByText, ABC):
    """`[...]` below is the layout's own shape: [B, L] when padded, [N] when packed."""

    positions: Tensor  # [...] each token's index in its text
    lengths: Tensor  # [...] the length of each token's text
    real: Tensor  # [...] False on padding

    def places(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.positions, self.lengths

    @abstractmethod
    def arrange(self, padded: Tensor) -> Tensor:
        """[B, L, *] -> [..., *]"""

    @abstractmethod
    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[..., D] -> [B, L, D], and its mask."""

    @abstractmethod
    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        """[..., D] -> [M, D]: the tokens at M pairs of text and position."""

    @abstractmethod
    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        """[..., 3, H, d_k] -> [..., H, d_k]"""


class Padded(Layout):
    def __init__(self, ids: Tensor, lengths: Tensor, window: int) -> None:
        self.window = window
        self.positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        # Only CUDA is sure to have read a host tensor before it is freed.
        self.lengths = lengths.to(ids.device, non_blocking=ids.is_cuda).unsqueeze(1).expand_as(ids)
        self.real = self.positions < self.lengths

    def arrange(self, padded: Tensor) -> Tensor:
        return padded

    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, self.real

    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        return x[texts, positions]

    def groups(self, rules: AttentionRules) -> Tensor:
        """[B, L]: each token's window, or -1 on padding."""
        windows = (self.positions + rules.shift) // self.window if self.window else 0
        return torch.where(self.real, windows, -1)

    def mask(self, rules: AttentionRules, dtype: torch.dtype) -> Tensor:
        return group_mask(self.groups(rules), rules.bias, dtype, rules.causal)

    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()  # each [B, H, L, d_k]
        return attention(q, k, v, self.mask(rules, q.dtype), rules.dropout).transpose(1, 2)
