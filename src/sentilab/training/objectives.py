"""What the Trainer minimises, and how it weighs the parts of a batch."""

import math
from operator import itemgetter
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.training.state import Metrics

NO_ACCURACY = -1.0
Outcome = Tensor | tuple[Tensor, Tensor]


class Objective(Protocol):
    def __call__(self, model: nn.Module, batch: Any, device: torch.device) -> Outcome:
        """The mean loss, alone or with the accuracy, for a batch that is still on the host.

        Among several processes, each returns its own rows' part of those means.
        """


def with_accuracy(outcome: Outcome) -> tuple[Tensor, Tensor]:
    return outcome if isinstance(outcome, tuple) else (outcome, outcome.new_full((), NO_ACCURACY))


def training_metrics(totals: Tensor) -> Metrics:
    loss, hits, weight = totals.tolist()
    return {"train_loss": loss / weight} | ({"train_accuracy": hits / weight} if hits >= 0 else {})


def rows_in(batch: Any) -> int:
    """A batch is a Batch, or any nest of tensors with a row for each example."""
    return len(batch.lengths if isinstance(batch, Batch) else tree_leaves(batch)[0])


def micro_batches(batch: Any, config: TrainerConfig) -> list[Any]:
    if isinstance(batch, Batch):
        return list(batch.split(config.batch_size or rows_in(batch)))
    size = math.ceil(rows_in(batch) / config.accumulation)
    parts = (slice(start, start + size) for start in range(0, rows_in(batch), size))
    return [tree_map(itemgetter(part), batch) for part in parts]


def weight_of(batch: Any, objective: Objective) -> int:
    """How many things the objective's mean is over: rows, unless it has a `count` of its own."""
    return getattr(objective, "count", rows_in)(batch)
