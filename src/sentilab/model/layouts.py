"""How a batch's tokens are arranged, and so which of them may attend to each other.

Every layer but attention and pooling treats each token alone, and so works on any layout.
`Padded` is the usual one. `packing.py` has others, which give the same numbers for less work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from sentilab.utils.devices import to_device

HIDDEN = -1e9  # added to a score, it makes the key's weight 0


class AttentionLayer(Protocol):
    """What a layout needs to know of the MultiHeadAttention that asks."""

    causal: bool  # a token sees only itself and those before it
    window: int  # tokens meet within windows of this size; 0 is the whole text
    shift: int  # windows start this many tokens before each multiple of their size
    distance: Callable[[Tensor], Tensor] | None  # what a key's distance adds to its score
    kernel: Callable[..., Tensor]
    group_size: int  # This many query heads in a row have copies of the same keys and values.
    is_fused: bool  # The fused kernel draws its own dropout masks.

    @property
    def dropout_rate(self) -> float: ...


def padding_mask(ids: Tensor, lengths: Tensor) -> Tensor:
    """By length, and not ids != pad: a text may contain "[PAD]"."""
    lengths = to_device(lengths, ids.device)
    return torch.arange(ids.shape[1], device=ids.device) < lengths.unsqueeze(1)


def text_lengths(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Return the number of real tokens [B] in each text of input_ids [B, L].

    `attention_mask` may be a mask [B, L], the lengths [B] themselves, or None for no padding.
    """
    if input_ids.ndim != 2:
        raise ValueError(f"input_ids must be [texts, tokens], but is {list(input_ids.shape)}.")
    if attention_mask is None:
        return torch.full((input_ids.shape[0],), input_ids.shape[1])
    if attention_mask.ndim == 1:
        return attention_mask
    lengths = attention_mask.bool().sum(dim=1)
    if torch.compiler.is_compiling():  # A traced graph cannot branch on the mask's values.
        return lengths
    if not torch.equal(attention_mask.bool(), padding_mask(input_ids, lengths)):
        raise ValueError(
            "attention_mask must have the shape of input_ids, with 1 on each text's tokens and "
            '0 on the padding after them. Tokenize with padding_side="right".'
        )
    return lengths


def truncate(ids: Tensor, lengths: Tensor, limit: int, tail: int) -> tuple[Tensor, Tensor]:
    """Cut each text in a batch to `limit` tokens: its last `tail` tokens, and its start."""
    positions = torch.arange(torch.sym_min(ids.shape[1], limit), device=lengths.device)
    skipped = (lengths - limit).clamp(min=0).unsqueeze(1) * (positions >= limit - tail)
    return ids.gather(1, to_device(positions + skipped, ids.device)), lengths.clamp(max=limit)


def causal_mask(length: int, like: Tensor) -> Tensor:
    """What to add to the scores so that no query sees a later key: [L, L]."""
    return like.new_full((length, length), HIDDEN).triu(diagonal=1)


def distances(length: int, like: Tensor) -> Tensor:
    """From each query to each key: [L, L]."""
    index = torch.arange(length, device=like.device)
    return index - index.unsqueeze(1)


def sliding_window(reach: int, distances: Tensor) -> Tensor:
    """What to add to the scores so that no query sees further (Beltagy et al. 2020): [1, L, L]."""
    return (distances.abs() > reach).unsqueeze(0).float() * HIDDEN


def group_mask(groups: Tensor, layer: AttentionLayer, dtype: torch.dtype) -> Tensor:
    """What to add to the scores so that tokens see their own group: [B, L] -> [B, 1|H, L, L].

    Padding forms a group too. Every token thus sees itself, and no softmax row is empty.
    """
    length = groups.shape[-1]
    groups = groups.float().unsqueeze(1)  # arithmetic is several times faster here than where()
    mask = (groups.unsqueeze(3) - groups.unsqueeze(2)).abs_().mul_(HIDDEN).to(dtype)
    if layer.causal:
        mask = mask + causal_mask(length, mask)
    if layer.distance is not None:
        mask = mask + layer.distance(distances(length, mask)).to(dtype)
    return mask


class Layout(ABC):
    """`...` is the layout's own shape: [B, L] when padded, and [N] tokens when packed."""

    positions: Tensor  # [...] each token's index in its text
    lengths: Tensor  # [...] the length of each token's text
    real: Tensor  # [...] False on padding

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
    def sum_by_text(self, x: Tensor) -> Tensor:
        """[..., D] -> [B, D]"""

    @abstractmethod
    def max_by_text(self, x: Tensor) -> Tensor:
        """[..., D] -> [B, D]"""

    @abstractmethod
    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        """Each [..., H, d_k] -> [..., H, d_k], through the layer's kernel."""


class Padded(Layout):
    """A row for each text, as long as the longest."""

    def __init__(self, mask: Tensor) -> None:
        self.real = mask
        self.positions = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
        self.lengths = mask.sum(dim=1, keepdim=True).expand_as(mask)

    def arrange(self, padded: Tensor) -> Tensor:
        return padded

    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, self.real

    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        return x[texts, positions]

    def sum_by_text(self, x: Tensor) -> Tensor:
        return x.sum(dim=1)

    def max_by_text(self, x: Tensor) -> Tensor:
        return x.amax(dim=1)

    def groups(self, layer: AttentionLayer) -> Tensor:
        """[B, L]: each token's window, or -1 on padding."""
        windows = (self.positions + layer.shift) // layer.window if layer.window else 0
        return torch.where(self.real, windows, -1)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [B, H, L, d_k]
        mask = group_mask(self.groups(layer), layer, q.dtype)
        return layer.kernel(q, k, v, mask, layer.dropout_rate).transpose(1, 2)


class RightPadded(Padded):
    """Padding that follows each text needs no [L, L] mask, and often no mask at all.

    Only without one can a GPU use flash attention (Dao et al. 2022).
    """

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        super().__init__(padding_mask(ids, lengths))
        self.has_padding = bool(lengths.min() < ids.shape[1])  # on the host, so no GPU waits

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        if layer.window or layer.distance is not None:
            return super().attend(q, k, v, layer)
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [B, H, L, d_k]
        mask = None
        if self.has_padding and not layer.causal:  # a causal text cannot see what follows it
            mask = (~self.real)[:, None, None, :].to(q.dtype) * HIDDEN
        return layer.kernel(q, k, v, mask, layer.dropout_rate, causal=layer.causal).transpose(1, 2)


def as_layout(layout: Layout | Tensor) -> Layout:
    """Return a layout as it is, and turn a mask [B, L] into the layout of a padded batch."""
    return Padded(layout.bool()) if isinstance(layout, Tensor) else layout


@dataclass
class KeyValueCache:
    """With it, a causal model computes each token of a text only once."""

    length: int = 0  # of the text so far
    # By layer: its keys and values, each [B, H, length, d_k]. A state-space layer keeps its state.
    layers: dict[object, tuple[Tensor, Tensor]] = field(default_factory=dict)


class Cached(Padded):
    """Only the tokens that the cache lacks pass through the model. They see it, and join it."""

    def __init__(self, mask: Tensor, cache: KeyValueCache) -> None:
        super().__init__(mask)
        self.cache = cache
        self.known = cache.length
        cache.length = mask.shape[1]
        self.positions = self.arrange(self.positions)
        self.lengths = self.arrange(self.lengths)
        self.real = self.arrange(self.real)

    def arrange(self, padded: Tensor) -> Tensor:
        return padded[:, self.known :]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [B, H, new tokens, d_k]
        k, v = k[:, :: layer.group_size], v[:, :: layer.group_size]  # The cache needs no copies.
        if self.known:
            old_k, old_v = self.cache.layers[layer]
            k = torch.cat([old_k, k], dim=2)
            v = torch.cat([old_v, v], dim=2)
        self.cache.layers[layer] = k, v
        if layer.group_size > 1:
            k, v = (part.repeat_interleave(layer.group_size, dim=1) for part in (k, v))

        # The last rows of the causal mask: [new tokens, L].
        keys = torch.arange(self.cache.length, device=q.device)
        queries = keys[self.known :, None]
        hidden = keys > queries
        if window := layer.window:
            hidden |= (keys + layer.shift) // window != (queries + layer.shift) // window
        mask = hidden.to(q.dtype) * HIDDEN
        return layer.kernel(q, k, v, mask, layer.dropout_rate).transpose(1, 2)
