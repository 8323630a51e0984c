"""Token rows in padded batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sentilab.data.tokens import Examples, TextTokenizer, padded
from sentilab.utils.devices import to_device


@dataclass
class Batch:
    ids: Tensor  # [B, L], zeros after each text's end
    lengths: Tensor  # [B]
    targets: Tensor  # [B] classes or scores, or [B, labels] flags or probabilities

    def split(self, size: int) -> Iterator["Batch"]:
        parts = (tensor.split(size) for tensor in (self.ids, self.lengths, self.targets))
        for ids, lengths, targets in zip(*parts, strict=True):
            yield Batch(ids[:, : max(1, int(lengths.max()))], lengths, targets)


def pad(rows: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """-> ids [B, L] and lengths [B]"""
    ids, lengths = padded(rows)
    return torch.from_numpy(ids), torch.from_numpy(lengths)


def word_places(batch: Batch, tokenizer: TextTokenizer) -> Tensor:
    """[B, L]: True where the text's own tokens stand, False on markers and padding."""
    positions = torch.arange(batch.ids.shape[1])
    ends = batch.lengths[:, None] - tokenizer.closing
    return (positions >= tokenizer.opening) & (positions < ends)


class ShuffledBatches:
    """Every batch of a training step. Each follows from the seed and the global step alone."""

    def __init__(self, examples: Examples, batch_size: int, epochs: float, seed: int) -> None:
        self.examples, self.batch_size, self.seed = examples, batch_size, seed
        self.per_epoch = math.ceil(len(examples) / batch_size)
        self.start, self.total = 0, math.ceil(epochs * self.per_epoch)

    def _order(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(len(self.examples))

    def reached(self) -> Examples:
        """Those in any batch: all of them, unless the step is shorter than an epoch."""
        return self.examples.take(self._order(0)[: self.total * self.batch_size])

    def __iter__(self) -> Iterator[Batch]:
        for step in range(self.start, self.total):
            epoch, index = divmod(step, self.per_epoch)
            if index == 0 or step == self.start:
                order = self._order(epoch)
            rows = self.examples.take(order[index * self.batch_size :][: self.batch_size])
            targets = torch.from_numpy(rows.targets)
            targets = targets.float() if targets.is_floating_point() else targets
            yield Batch(*pad(rows.tokens), targets)


def truncated(ids: Tensor, lengths: Tensor, limit: int, tail: int) -> tuple[Tensor, Tensor]:
    """`TextTokenizer.truncate` for a batch: a text keeps its last `tail` tokens, and its start."""
    positions = torch.arange(torch.sym_min(ids.shape[1], limit), device=lengths.device)
    skipped = (lengths - limit).clamp(min=0).unsqueeze(1) * (positions >= limit - tail)
    return ids.gather(1, to_device(positions + skipped, ids.device)), lengths.clamp(max=limit)
