"""A layout says how a batch's tokens are arranged, and which tokens may attend to each other.

Every layer but attention and pooling treats each token alone, and so works on any layout. The usual
layout has a padded row for each text. `packing.py` has other layouts, which give the same numbers
for less work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from sentilab.utils.devices import to_device

MASKED_SCORE = -1e9  # Adding this to an attention score makes the key's weight 0.


class AttentionLayer(Protocol):
    """This protocol lists what a layout needs from the MultiHeadAttention that calls it."""

    causal: bool  # If true, a token sees only itself and the tokens before it.
    window: int  # Tokens attend within windows of this size. 0 means the whole text.
    shift: int  # Windows start this many tokens before each multiple of their size.
    # This function turns the distances from queries to keys into a bias on their scores.
    distance: Callable[[Tensor], Tensor] | None
    kernel: Callable[..., Tensor]  # This function computes attention, as `attention.attend` does.
    group_size: int  # This many query heads in a row have copies of the same keys and values.
    is_fused: bool  # The fused kernel draws its own dropout masks.

    @property
    def dropout_rate(self) -> float:
        """Return the share of the attention weights to drop."""
        ...


def padding_mask(ids: Tensor, lengths: Tensor) -> Tensor:
    """Return a mask [B, L] that is True on each text's real tokens, and False on padding.

    The mask comes from the lengths and not from the ids, since a text may contain "[PAD]".
    """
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
    """Cut each text to `limit` tokens, keeping its start and its last `tail` tokens.

    Return the new ids and the new lengths.
    """
    positions = torch.arange(torch.sym_min(ids.shape[1], limit), device=lengths.device)
    skipped = (lengths - limit).clamp(min=0).unsqueeze(1) * (positions >= limit - tail)
    return ids.gather(1, to_device(positions + skipped, ids.device)), lengths.clamp(max=limit)


def causal_mask(length: int, like: Tensor) -> Tensor:
    """Return a mask [L, L] to add to the scores, so that no query sees a later key.

    The mask has the dtype and the device of `like`.
    """
    return like.new_full((length, length), MASKED_SCORE).triu(diagonal=1)


def distances(length: int, like: Tensor) -> Tensor:
    """Return each key's position minus each query's position [L, L], on the device of `like`."""
    index = torch.arange(length, device=like.device)
    return index - index.unsqueeze(1)


def sliding_window(reach: int, distances: Tensor) -> Tensor:
    """Return a mask [1, L, L] to add to the scores, which hides keys over `reach` tokens away.

    This is the sliding window attention of Longformer (Beltagy et al. 2020).
    """
    return (distances.abs() > reach).unsqueeze(0).float() * MASKED_SCORE


def group_mask(groups: Tensor, layer: AttentionLayer, dtype: torch.dtype) -> Tensor:
    """Return a mask to add to the scores, so that each token sees only its own group.

    `groups` [B, L] gives each token's group number. The mask also applies the layer's causal rule
    and distance bias. Its shape is [B, 1, L, L], or [B, H, L, L] with a bias for each head.

    Padding forms a group too. Every token thus sees itself, and no softmax row is empty.
    """
    length = groups.shape[-1]
    # Arithmetic is several times faster here than torch.where.
    groups = groups.float().unsqueeze(1)
    mask = (groups.unsqueeze(3) - groups.unsqueeze(2)).abs_().mul_(MASKED_SCORE).to(dtype)
    if layer.causal:
        mask = mask + causal_mask(length, mask)
    if layer.distance is not None:
        mask = mask + layer.distance(distances(length, mask)).to(dtype)
    return mask


class Layout(ABC):
    """A Layout arranges the tokens of one batch, and runs attention and pooling over them.

    In a shape, `...` stands for [B, L] in a padded layout, and for [N] tokens in a packed layout.
    """

    positions: Tensor  # This holds each token's index in its text, in the shape [...].
    lengths: Tensor  # This holds the length of each token's text, in the shape [...].
    real: Tensor  # This mask is False on padding, and has the shape [...].

    @abstractmethod
    def arrange(self, padded: Tensor) -> Tensor:
        """Rearrange a padded tensor [B, L, *] into this layout's shape [..., *]."""

    @abstractmethod
    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return x [..., D] as a padded tensor [B, L, D], with its mask [B, L] of real tokens."""

    @abstractmethod
    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        """Return the vectors [M, D] in x [..., D] at M pairs of a text's index and a position."""

    @abstractmethod
    def sum_by_text(self, x: Tensor) -> Tensor:
        """Return each text's sum [B, D] over x [..., D]. The caller must set the padding to 0."""

    @abstractmethod
    def max_by_text(self, x: Tensor) -> Tensor:
        """Return each text's maximum [B, D] over x [..., D]. The caller must mask the padding."""

    @abstractmethod
    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        """Run the layer's attention kernel within each text, and return the heads' outputs.

        q, k, v and the result are [..., H, d_k].
        """


class Padded(Layout):
    """This layout has a row for each text, padded to the length of the longest text."""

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
        """Return the number of each token's attention window [B, L], or -1 on padding."""
        windows = (self.positions + layer.shift) // layer.window if layer.window else 0
        return torch.where(self.real, windows, -1)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [B, H, L, d_k]
        mask = group_mask(self.groups(layer), layer, q.dtype)
        return layer.kernel(q, k, v, mask, layer.dropout_rate).transpose(1, 2)


class RightPadded(Padded):
    """This padded layout builds no [L, L] mask, since each text's padding follows its tokens.

    A causal layer, or a batch without padding, needs no mask at all. A GPU can use flash attention
    (Dao et al. 2022) only if there is no mask.
    """

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        super().__init__(padding_mask(ids, lengths))
        # The lengths are on the CPU, so this test does not wait for a GPU.
        self.has_padding = bool(lengths.min() < ids.shape[1])

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        if layer.window or layer.distance is not None:
            return super().attend(q, k, v, layer)
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))  # [B, H, L, d_k]
        mask = None
        if self.has_padding and not layer.causal:  # The causal rule hides the padding already.
            mask = (~self.real)[:, None, None, :].to(q.dtype) * MASKED_SCORE
        return layer.kernel(q, k, v, mask, layer.dropout_rate, causal=layer.causal).transpose(1, 2)


def as_layout(layout: Layout | Tensor) -> Layout:
    """Return a layout as it is, and turn a mask [B, L] into the layout of a padded batch."""
    return Padded(layout.bool()) if isinstance(layout, Tensor) else layout


@dataclass
class KeyValueCache:
    """This cache keeps past keys and values, so that a causal model computes each token once."""

    length: int = 0  # This counts the tokens of the text so far.
    # This maps each attention layer to its keys and values, each [B, H, length, d_k]. A state-space
    # layer keeps its state here instead.
    layers: dict[object, tuple[Tensor, Tensor]] = field(default_factory=dict)


class Cached(Padded):
    """This layout passes only the tokens that the cache lacks through the model.

    The new tokens attend to the cached tokens, and are then added to the cache.
    """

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

        # Build the last rows of the causal mask, in the shape [new tokens, L].
        keys = torch.arange(self.cache.length, device=q.device)
        queries = keys[self.known :, None]
        hidden = keys > queries
        if window := layer.window:
            hidden |= (keys + layer.shift) // window != (queries + layer.shift) // window
        mask = hidden.to(q.dtype) * MASKED_SCORE
        return layer.kernel(q, k, v, mask, layer.dropout_rate).transpose(1, 2)
