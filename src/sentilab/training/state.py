"""Where training stands. Batch order and randomness follow from the seed and the global step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sentilab.errors import UserError

Metrics = dict[str, float]


@dataclass
class TrainState:
    """What a checkpoint holds beside the weights and the optimiser."""

    global_step: int = 0
    totals: Tensor = field(default_factory=lambda: torch.zeros(3))  # an epoch's loss, hits, weight
    history: list[Metrics] = field(default_factory=list)  # one entry an epoch
    best_epoch: int = 0
    best_weights: dict[str, Tensor] | None = None


def derive_seed(seed: int, step: str, global_step: int = 0) -> int:
    """All randomness comes from here, so a checkpoint needs no generator state."""
    return int(np.random.SeedSequence([seed, global_step, *step.encode()]).generate_state(1)[0])


class Epochs:
    """The batches of any loader that has a length, from the step `start` to the step `total`."""

    def __init__(self, loader: Any, epochs: float | None, seed: int) -> None:
        if epochs is None:
            raise UserError("epochs=None is for recipes to settle. Give the Trainer a number.")
        self.loader, self.seed, self.per_epoch = loader, seed, len(loader)
        self.start, self.total = 0, math.ceil(epochs * self.per_epoch)

    def __iter__(self) -> Iterator[Any]:
        for first in range(self.start - self.start % self.per_epoch, self.total, self.per_epoch):
            torch.manual_seed(derive_seed(self.seed, "order", first))  # a DataLoader's shuffle
            yield from islice(self.loader, max(0, self.start - first), self.total - first)
