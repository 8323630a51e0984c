"""Packed layouts skip the padding, by putting a batch's texts end to end in one stream.

The stream has N places. A few of them may be filler, which rounds up a text or the stream.
"""

import math

import torch
from torch import Tensor

from sentilab.config import ModelConfig
from sentilab.model.dropout import dropout_mask
from sentilab.model.fused_attention import check_scores_fit
from sentilab.model.layouts import (
    MASKED_SCORE,
    AttentionLayer,
    Layout,
    Padded,
    RightPadded,
    causal_mask,
    distances,
    group_mask,
    padding_mask,
)
from sentilab.utils.devices import to_device

SHORT_TEXT = 64  # Up to this many tokens, a loop over the texts costs more than their padding.
# Packing pays even for short texts if the model is this wide and padding takes this share.
WIDE, MUCH_PADDING = 256, 0.15
# PackedSentences puts this share of the texts, the shortest, into a separate attention batch.
# The longest text would otherwise pad them to twice their length.
SHORT_SHARE = 0.75
# Lengths are rounded up to multiples of these numbers of tokens. With few distinct shapes, the
# CPU's bf16 kernels get reused.
TEXT_MULTIPLE, STREAM_MULTIPLE, SLACK_MULTIPLE = 32, 256, 64


def choose_layout(ids: Tensor, lengths: Tensor, config: ModelConfig) -> Layout:
    """Return the layout in which this batch runs most quickly. `lengths` must be on the CPU."""
    if config.window:
        return PackedWindows(ids, lengths, config.window)
    check_scores_fit(config, ids.shape[1], ids.device)
    if not ids.is_cpu:
        return RightPadded(ids, lengths)
    much_padding = lengths.sum() < (1 - MUCH_PADDING) * ids.numel()
    wasteful = much_padding and config.d_model >= WIDE and not config.causal
    if ids.shape[1] > (2 * SHORT_TEXT if wasteful else SHORT_TEXT):
        return PackedTexts(ids, lengths, config.causal)
    if wasteful:
        return PackedSentences(ids, lengths)
    return Padded(padding_mask(ids, lengths))


def _round_up_spans(lengths: Tensor, multiple: int) -> Tensor:
    """Return each text's span in the stream, which is its length rounded up to a `multiple`.

    The last span is extended further, to bring the stream's length to a round number too.
    """
    counts = (lengths.clamp(min=1) + multiple - 1) // multiple
    counts[-1] += -counts.sum() % max(1, STREAM_MULTIPLE // multiple)
    return counts * multiple


def _add_slack(lengths: Tensor) -> Tensor:
    """Return each text's span in the stream, which is usually just its length.

    If a CPU uses bf16, the last span is extended until the stream's length is a multiple of
    SLACK_MULTIPLE.
    """
    spans = lengths.clone()
    if torch.is_autocast_enabled("cpu"):
        spans[-1] += -lengths.sum() % SLACK_MULTIPLE
    return spans


class Packed(Layout):
    """This base class packs the texts into one stream [N]. Each subclass attends in its own way."""

    def __init__(self, ids: Tensor, lengths: Tensor, spans: Tensor) -> None:
        """Give text i a span of spans[i] places in the stream, of which lengths[i] are real.

        `lengths` and `spans` must be on the CPU, so that nothing here waits for a GPU.
        """
        self.num_texts, longest = self.shape = ids.shape
        texts = torch.repeat_interleave(spans)
        positions = torch.arange(len(texts)) - (spans.cumsum(0) - spans)[texts]
        # These are indices into the flattened padded batch.
        sources = texts * longest + positions.clamp(max=longest - 1)
        table = torch.stack([texts, positions, lengths[texts], sources])
        self.texts, self.positions, self.lengths, self.sources = to_device(table, ids.device)
        self.real = self.positions < self.lengths

    def arrange(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.sources)

    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def scatter(rows: Tensor) -> Tensor:
            empty = rows.new_zeros(self.shape.numel(), rows.shape[-1])
            return empty.index_add(0, self.sources, rows).unflatten(0, self.shape)

        real = self.real.unsqueeze(-1).to(x.dtype)
        return scatter(x * real), scatter(real).squeeze(-1) > 0

    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        return x.index_select(0, torch.searchsorted(self.texts, texts.contiguous()) + positions)

    def sum_by_text(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.num_texts, x.shape[-1]).index_add(0, self.texts, x)

    def max_by_text(self, x: Tensor) -> Tensor:
        floor = x.new_full((self.num_texts, x.shape[-1]), MASKED_SCORE)
        return floor.scatter_reduce(0, self.texts.unsqueeze(1).expand_as(x), x, "amax")


class PackedWindows(Packed):
    """This layout rounds each text up to whole windows, so that all windows attend as one batch."""

    def __init__(self, ids: Tensor, lengths: Tensor, window: int) -> None:
        super().__init__(ids, lengths, _round_up_spans(lengths, window))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        # A shifted window may span two texts, or wrap from the stream's end to its start.
        windows = (self.positions + layer.shift) // layer.window
        groups = torch.where(self.real, windows * self.num_texts + self.texts, -1)
        return _attend_in_windows(q, k, v, groups, layer)


class PaddedWindows(Padded):
    """This layout attends by window in a batch that is padded to whole windows.

    It computes what PackedWindows does, in a form that ONNX can express.
    """

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        shape = q.shape[:2]
        q, k, v, groups = (part.flatten(0, 1) for part in (q, k, v, self.groups(layer)))
        return _attend_in_windows(q, k, v, groups, layer).unflatten(0, shape)


def _attend_in_windows(
    q: Tensor, k: Tensor, v: Tensor, groups: Tensor, layer: AttentionLayer
) -> Tensor:
    """Cut the stream into windows, and run attention within each window.

    q, k, v and the result are [N, H, d_k]. A token sees only tokens with its number in `groups`
    [N].
    """

    def cut_into_windows(stream: Tensor) -> Tensor:
        shifted = stream.roll(layer.shift, 0) if layer.shift else stream
        return shifted.unflatten(0, (-1, layer.window))

    q, k, v = (cut_into_windows(part).transpose(1, 2).contiguous() for part in (q, k, v))
    mask = group_mask(cut_into_windows(groups), layer, q.dtype)
    mixed = layer.kernel(q, k, v, mask, layer.dropout_rate).transpose(1, 2).flatten(0, 1)
    return mixed.roll(-layer.shift, 0) if layer.shift else mixed


class PackedSentences(Packed):
    """This layout packs short texts, and pads them only for attention.

    It pays only if the model's width D is large. Attention runs on two padded batches, one with the
    shorter texts and one with the longer texts.
    """

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        super().__init__(ids, lengths, _add_slack(lengths))
        in_stream = torch.zeros(ids.shape, dtype=torch.int64)
        in_stream.view(-1)[self.sources[self.real]] = self.real.nonzero().squeeze(1)
        self.batches: list[tuple[Tensor, Padded]] = []
        for texts in lengths.argsort(stable=True).split(math.ceil(SHORT_SHARE * len(ids))):
            places = in_stream[texts, : max(1, int(lengths[texts].max()))]
            self.batches.append((places, Padded(padding_mask(places, lengths[texts]))))
        real = torch.cat([batch.real.flatten() for _, batch in self.batches])
        places = torch.cat([places.flatten() for places, _ in self.batches])
        self.in_batches = torch.zeros_like(self.texts)
        self.in_batches[places[real]] = real.nonzero().squeeze(1)

    @torch.autocast("cpu", enabled=False)  # Each batch has a new shape, which is slow in bf16.
    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        stream = torch.stack([q, k, v], dim=1).float()
        mixed = []
        for places, batch in self.batches:
            padded = stream.index_select(0, places.flatten()).unflatten(0, places.shape)
            own_q, own_k, own_v = padded.unbind(2)
            mixed.append(batch.attend(own_q, own_k, own_v, layer).flatten(0, 1))
        return torch.cat(mixed).index_select(0, self.in_batches).to(q.dtype)


class PackedTexts(Packed):
    """This layout runs full attention on one text at a time.

    A single text needs no padding mask, and its scores fit in the CPU's cache.
    """

    def __init__(self, ids: Tensor, lengths: Tensor, causal: bool = False) -> None:
        # A causal model cannot see the filler after a text, so each text is rounded up for speed.
        spans = _round_up_spans(lengths, TEXT_MULTIPLE) if causal else _add_slack(lengths)
        super().__init__(ids, lengths, spans)
        self.sizes: list[int] = (spans if causal else lengths).tolist()
        if slack := len(self.texts) - sum(self.sizes):
            self.sizes.append(slack)  # The filler at the end attends only to itself.

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: AttentionLayer) -> Tensor:
        longest, heads, rate = max(self.sizes), q.shape[1], layer.dropout_rate
        bias = layer.distance(distances(longest, q)).to(q.dtype) if layer.distance else None
        if layer.causal:
            bias = causal_mask(longest, q).unsqueeze(0) + (0 if bias is None else bias)
        # Each text reads its dropout mask at a random offset in one pool, which needs far fewer
        # draws. Each mask has the usual distribution, so the expected gradient is unchanged.
        pool = None
        if rate and not layer.is_fused:
            pool = dropout_mask(2 * heads * longest**2, rate, q.dtype)

        mixed = []
        by_text = (part.split(self.sizes) for part in (q, k, v))
        for size, *parts in zip(self.sizes, *by_text, strict=True):
            qkv = (part.transpose(0, 1).unsqueeze(0).contiguous() for part in parts)
            mask = None if bias is None else bias[None, :, :size, :size]
            if pool is None:
                values = layer.kernel(*qkv, mask, rate)  # [1, H, size, d_k]
            else:
                start = int(torch.randint(len(pool) // 2, ()))
                kept = pool[start : start + heads * size**2].view(1, heads, size, size)
                values = layer.kernel(*qkv, mask, rate, kept)
            mixed.append(values.squeeze(0).transpose(0, 1))
        return torch.cat(mixed)
