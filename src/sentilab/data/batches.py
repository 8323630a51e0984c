"""A PyTorch DataLoader makes training batches from the three parts in this file.

`TextDataset` returns one text's tokens and its target. `ShuffledBatchSampler` chooses the texts of
each batch. `collate` pads those texts to one length, and stacks them into a `Batch`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from sentilab.data.tokens import Examples, pad_to_array

Example = tuple[np.ndarray, np.ndarray]  # These are one text's token ids, and its target.


class Batch(NamedTuple):
    """A batch holds B texts, each padded to the L tokens of the longest one."""

    ids: Tensor  # The token ids are [B, L], with zeros after each text's end.
    lengths: Tensor  # The lengths [B] count each text's real tokens.
    targets: Tensor  # The targets are [B], or [B, labels] when a text has several labels.

    def split(self, size: int) -> Iterator["Batch"]:
        """Yield smaller batches of `size` texts, each padded only to its own longest text."""
        for ids, lengths, targets in zip(*(part.split(size) for part in self), strict=True):
            yield Batch(ids[:, : max(1, int(lengths.max()))], lengths, targets)


class TextDataset(Dataset[Example]):
    """This Dataset returns the token ids and the target of each text, without padding."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Example:
        return self.examples.tokens[index], self.examples.targets[index]


class ShuffledBatchSampler(Sampler[list[int]]):
    """This sampler yields the row numbers of each batch, in a new random order every epoch.

    The order depends only on the seed and the epoch. A resumed run therefore gets the same batches
    as a run that was never stopped.
    """

    def __init__(self, rows: int, batch_size: int, seed: int) -> None:
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose which epoch's order to yield. The Trainer calls this before each epoch."""
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.rows)
        for start in range(0, self.rows, self.batch_size):
            yield order[start : start + self.batch_size].tolist()


def collate(examples: Sequence[Example]) -> Batch:
    """Pad some texts to the length of the longest one, and stack them into a batch."""
    ids, lengths = pad([tokens for tokens, _ in examples])
    targets = torch.from_numpy(np.array([target for _, target in examples]))
    return Batch(ids, lengths, targets.float() if targets.is_floating_point() else targets)


def pad(rows: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Return the rows of tokens as zero-padded ids [B, L], and each row's length [B]."""
    ids, lengths = pad_to_array(rows)
    return torch.from_numpy(ids), torch.from_numpy(lengths)
