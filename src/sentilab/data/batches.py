"""Token rows in padded batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from sentilab.data.tokens import TokenRows, padded


@dataclass
class Batch:
    ids: Tensor  # [B, L], zeros after each text's end
    lengths: Tensor  # [B]
    targets: Tensor  # [B] classes, or [B, classes] probabilities

    def split(self, size: int) -> Iterator["Batch"]:
        parts = (tensor.split(size) for tensor in (self.ids, self.lengths, self.targets))
        for ids, lengths, targets in zip(*parts, strict=True):
            yield Batch(ids[:, : max(1, int(lengths.max()))], lengths, targets)


def pad(rows: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """-> ids [B, L] and lengths [B]"""
    ids, lengths = padded(rows)
    return torch.from_numpy(ids), torch.from_numpy(lengths)


@dataclass
class Examples(Dataset):
    tokens: TokenRows
    targets: np.ndarray
    truncated: int = 0  # how many of the texts were too long

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.tokens[index], self.targets[index]


def collate(examples: list[tuple[np.ndarray, np.ndarray]]) -> Batch:
    rows, targets = zip(*examples, strict=True)
    return Batch(*pad(rows), torch.from_numpy(np.stack(targets)))


class ShuffledBatches(Sampler[list[int]]):
    """Every batch of a training step. Each follows from the seed and the global step alone."""

    def __init__(self, rows: int, batch_size: int, epochs: float, seed: int) -> None:
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.per_epoch = math.ceil(rows / batch_size)
        self.total = math.ceil(epochs * self.per_epoch)
        self.start = 0

    def __len__(self) -> int:
        return self.total - self.start

    def _order(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(self.rows)

    def rows_used(self) -> np.ndarray:
        """Those in any batch: all of them, unless the step is shorter than an epoch."""
        return self._order(0)[: self.total * self.batch_size]

    def __iter__(self) -> Iterator[list[int]]:
        order = None
        for step in range(self.start, self.total):
            epoch, index = divmod(step, self.per_epoch)
            if order is None or index == 0:
                order = self._order(epoch)
            yield order[index * self.batch_size : (index + 1) * self.batch_size].tolist()


def training_loader(examples: Examples, batch_size: int, epochs: float, seed: int) -> DataLoader:
    sampler = ShuffledBatches(len(examples), batch_size, epochs, seed)
    return DataLoader(examples, batch_sampler=sampler, collate_fn=collate)
