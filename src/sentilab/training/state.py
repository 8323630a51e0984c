"""This module tracks how far training has come, and derives all randomness from that position."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from sentilab.errors import UserError

Metrics = dict[str, float]


@dataclass
class TrainState:
    """A checkpoint holds this state, beside the weights and the optimiser's own state."""

    global_step: int = 0  # This is the number of optimiser steps taken so far.
    # These are the current epoch's summed loss, correct guesses and number of rows.
    totals: Tensor = field(default_factory=lambda: torch.zeros(3))
    history: list[Metrics] = field(default_factory=list)  # Each finished epoch has one entry.
    best_epoch: int = 0
    best_weights: dict[str, Tensor] | None = None


def derive_seed(seed: int, purpose: str, global_step: int = 0) -> int:
    """Return a seed for one purpose at one step, so checkpoints need no random generator state."""
    return int(np.random.SeedSequence([seed, global_step, *purpose.encode()]).generate_state(1)[0])


class Epochs:
    """This iterable yields a DataLoader's batches, epoch after epoch, one batch for each step.

    It begins at the step `start`, which a checkpoint may set, and ends before the step `total`.
    """

    def __init__(
        self, loader: DataLoader[Any], epochs: float | None, seed: int, max_steps: int | None = None
    ) -> None:
        if epochs is None:
            raise UserError("Only a recipe can work out epochs=None. Give the Trainer a number.")
        self.loader, self.seed, self.per_epoch = loader, seed, len(loader)
        self.start, self.total = 0, math.ceil(epochs * self.per_epoch)
        self.total = min(self.total, max_steps or self.total)

    def ends_epoch(self, steps_taken: int) -> bool:
        """Return whether an epoch is over after this many steps. The last epoch may be short."""
        return steps_taken % self.per_epoch == 0 or steps_taken == self.total

    def __iter__(self) -> Iterator[Any]:
        for first in range(self.start - self.start % self.per_epoch, self.total, self.per_epoch):
            # A sampler takes its order from the epoch's number, or from torch's generator.
            if set_epoch := getattr(getattr(self.loader, "batch_sampler", None), "set_epoch", None):
                set_epoch(first // self.per_epoch)
            torch.manual_seed(derive_seed(self.seed, "order", first))
            yield from islice(self.loader, max(0, self.start - first), self.total - first)
