"""The fast layouts: a batch's texts end to end in one stream of N tokens."""

import math

import torch
from torch import Tensor, nn

from sentilab.model.dropout import dropout_mask
from sentilab.model.fast.layout import (
    AttentionRules,
    Layout,
    Padded,
    attention,
    attention_weights,
    causal_mask,
    group_mask,
)
from sentilab.model.pooling import FAR_BELOW

SHORT_TEXT = 64  # up to here, a loop over texts costs more than their padding
WIDE, MUCH_PADDING = 256, 0.15  # unless the model is this wide, and padding takes this share
# In tokens. With few distinct shapes, the CPU's bf16 kernels get reused.
TEXT_STEP, STREAM_STEP = 32, 256
SHORT_SHARE = 0.75  # of a batch's sentences, which the longest would pad to twice their length
SLACK_STEP = 64  # a new shape costs as much as three products


def fastest_layout(
    ids: Tensor, lengths: Tensor, window: int, causal: bool = False, width: int = 0
) -> Layout:
    if window:
        return PackedWindows(ids, lengths, window)
    wasteful = width >= WIDE and not causal and lengths.sum() < (1 - MUCH_PADDING) * ids.numel()
    if ids.is_cpu and ids.shape[1] > SHORT_TEXT * (1 + wasteful):
        return PackedTexts(ids, lengths, causal)
    if ids.is_cpu and wasteful:
        return PackedSentences(ids, lengths)
    return Padded(ids, lengths, window)


def _rounded_up(lengths: Tensor, step: int) -> Tensor:
    """Each to whole steps, and the last one further, to round up the stream."""
    steps = (lengths.clamp(min=1) + step - 1) // step
    steps[-1] += -steps.sum() % max(1, STREAM_STEP // step)
    return steps * step


def _with_slack(lengths: Tensor) -> Tensor:
    """In bf16, the last one is rounded up, and with it the stream."""
    spans = lengths.clone()
    spans[-1] += -lengths.sum() % SLACK_STEP * torch.is_autocast_enabled("cpu")
    return spans


class Packed(Layout):
    def __init__(self, ids: Tensor, lengths: Tensor, spans: Tensor) -> None:
        """Text i gets spans[i] >= lengths[i] places. Both are on the host, so no GPU waits."""
        self.num_texts, longest = self.shape = ids.shape
        texts = torch.repeat_interleave(spans)
        positions = torch.arange(len(texts)) - (spans.cumsum(0) - spans)[texts]
        sources = texts * longest + positions.clamp(max=longest - 1)
        table = torch.stack([texts, positions, lengths[texts], sources])
        self.texts, self.positions, self.lengths, self.sources = table.to(
            ids.device, non_blocking=ids.is_cuda
        )
        self.real = self.positions < self.lengths

    def arrange(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.sources)

    def unpack(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def scattered(rows: Tensor) -> Tensor:
            empty = rows.new_zeros(self.shape.numel(), rows.shape[-1])
            return empty.index_add(0, self.sources, rows).unflatten(0, self.shape)

        real = self.real.unsqueeze(-1).to(x.dtype)
        return scattered(x * real), scattered(real).squeeze(-1) > 0

    def sum_by_text(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.num_texts, x.shape[-1]).index_add(0, self.texts, x)

    def max_by_text(self, x: Tensor) -> Tensor:
        floor = x.new_full((self.num_texts, x.shape[-1]), 2 * FAR_BELOW)
        return floor.scatter_reduce(0, self.texts.unsqueeze(1).expand_as(x), x, "amax")

    def pick(self, x: Tensor, texts: Tensor, positions: Tensor) -> Tensor:
        return x.index_select(0, torch.searchsorted(self.texts, texts.contiguous()) + positions)


class PackedWindows(Packed):
    """Each text is rounded up to whole windows, and all windows attend in one product."""

    def __init__(self, ids: Tensor, lengths: Tensor, window: int) -> None:
        super().__init__(ids, lengths, _rounded_up(lengths, window))
        self.window = window

    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        # A shifted window may span two texts, or wrap from the stream's end to its start.
        groups = (self.positions + rules.shift) // self.window * self.num_texts + self.texts
        return _attend_in_windows(qkv, torch.where(self.real, groups, -1), self.window, rules)


class PaddedWindows(Padded):
    """The same product for a batch that is padded to whole windows, which ONNX can express."""

    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        groups = self.groups(rules).flatten()
        mixed = _attend_in_windows(qkv.flatten(0, 1), groups, self.window, rules)
        return mixed.unflatten(0, qkv.shape[:2])


def _attend_in_windows(qkv: Tensor, groups: Tensor, window: int, rules: AttentionRules) -> Tensor:
    """qkv [N, 3, H, d_k] and groups [N] -> [N, H, d_k]"""
    if rules.shift:
        qkv, groups = qkv.roll(rules.shift, 0), groups.roll(rules.shift, 0)
    q, k, v = qkv.unflatten(0, (-1, window)).permute(2, 0, 3, 1, 4).contiguous()
    mask = group_mask(groups.view(-1, window), rules.bias, q.dtype, rules.causal)
    mixed = attention(q, k, v, mask, rules.dropout).transpose(1, 2).flatten(0, 1)
    return mixed.roll(-rules.shift, 0) if rules.shift else mixed


class PackedSentences(Packed):
    """In a wide model, attention alone runs on padded batches: the short texts, and the rest."""

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        super().__init__(ids, lengths, _with_slack(lengths))
        in_stream = torch.zeros(ids.shape, dtype=torch.int64)
        in_stream.view(-1)[self.sources[self.real]] = self.real.nonzero().squeeze(1)
        self.batches: list[tuple[Tensor, Padded]] = []
        for texts in lengths.argsort(stable=True).split(math.ceil(SHORT_SHARE * len(ids))):
            places = in_stream[texts, : max(1, int(lengths[texts].max()))]
            self.batches.append((places, Padded(places, lengths[texts], window=0)))
        real = torch.cat([batch.real.flatten() for _, batch in self.batches])
        places = torch.cat([places.flatten() for places, _ in self.batches])
        self.in_batches = torch.zeros_like(self.texts)
        self.in_batches[places[real]] = real.nonzero().squeeze(1)

    @torch.autocast("cpu", enabled=False)  # each batch has another shape
    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        stream, mixed = qkv.float(), []
        for places, batch in self.batches:
            padded = stream.index_select(0, places.flatten()).unflatten(0, places.shape)
            mixed.append(batch.attend(padded, rules).flatten(0, 1))
        return torch.cat(mixed).index_select(0, self.in_batches).to(qkv.dtype)


class PackedTexts(Packed):
    """Full attention, one text at a time: no padding mask, and the scores fit the CPU's cache."""

    def __init__(self, ids: Tensor, lengths: Tensor, causal: bool = False) -> None:
        # Padding follows a text, so a causal model cannot see it, and may have some for speed.
        spans = _rounded_up(lengths, TEXT_STEP) if causal else _with_slack(lengths)
        super().__init__(ids, lengths, spans)
        self.sizes: list[int] = (spans if causal else lengths).tolist()
        if slack := len(self.texts) - sum(self.sizes):
            self.sizes.append(slack)  # it attends to itself alone

    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        longest, heads = max(self.sizes), qkv.shape[-2]
        bias = rules.bias(longest).to(qkv.dtype) if rules.bias else None
        if rules.causal:
            bias = causal_mask(longest, qkv).unsqueeze(0) + (0 if bias is None else bias)
        # Each text reads its dropout mask at a random offset in one pool. Its own mask is then
        # distributed as usual, so the expected gradient is unchanged, for far fewer draws.
        pool_size = 2 * heads * longest**2
        pool = dropout_mask(pool_size, rules.dropout, qkv.dtype) if rules.dropout else None
        mixed = []
        for text, size in zip(qkv.split(self.sizes), self.sizes, strict=True):
            q, k, v = text.permute(1, 2, 0, 3).unsqueeze(1).contiguous()  # [1, H, size, d_k]
            mask = None if bias is None else bias[:, :size, :size]
            if pool is not None:
                weights = attention_weights(q, k, mask)
                start = int(torch.randint(pool_size // 2, ()))
                values = (weights * pool[start : start + weights.numel()].view_as(weights)) @ v
            elif qkv.dtype == torch.bfloat16:  # where the flash kernel takes twice as long
                values = attention_weights(q, k, mask) @ v
            else:
                values = nn.functional.scaled_dot_product_attention(q, k, v, mask)
            mixed.append(values.squeeze(0).transpose(0, 1))
        return torch.cat(mixed)
