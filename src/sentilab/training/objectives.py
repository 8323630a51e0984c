"""An objective is the function that turns a model and a batch into the loss to minimise."""

import math
from operator import itemgetter
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.model.heads import SequenceClassifier
from sentilab.training.state import Metrics
from sentilab.utils.devices import to_device

NO_ACCURACY = -1.0  # This stands in for the accuracy of an objective that reports none.
ObjectiveOutput = Tensor | tuple[Tensor, Tensor]


class Objective(Protocol):
    """The Trainer accepts any function with this signature as its objective."""

    def __call__(self, model: Any, batch: Any, device: torch.device) -> ObjectiveOutput:
        """Return the batch's mean loss, alone or in a pair with its accuracy.

        The batch arrives on the CPU, and the objective moves it to the device.
        """


def classification_loss(
    model: SequenceClassifier, batch: Batch, device: torch.device
) -> ObjectiveOutput:
    """Return a classifier's mean cross-entropy and its accuracy on a batch."""
    ids, targets = to_device(batch.ids, device), to_device(batch.targets, device)
    logits = model.fast_logits(ids, batch.lengths)
    loss = nn.functional.cross_entropy(logits.float(), targets)
    accuracy = (logits.argmax(dim=1) == targets).float().mean()
    return loss, accuracy


def loss_and_accuracy(outcome: ObjectiveOutput) -> tuple[Tensor, Tensor]:
    """Return an objective's output as a pair of loss and accuracy, even if it gave only a loss."""
    return outcome if isinstance(outcome, tuple) else (outcome, outcome.new_full((), NO_ACCURACY))


def training_metrics(totals: Tensor) -> Metrics:
    """Return the mean loss and the accuracy, from totals of loss, correct guesses and rows."""
    loss, hits, weight = totals.tolist()
    return {"train_loss": loss / weight} | ({"train_accuracy": hits / weight} if hits >= 0 else {})


def count_rows(batch: Any) -> int:
    """Return the number of examples in a batch, which may be any tuple or dict of tensors."""
    return len(tree_leaves(batch)[0])


def micro_batches(batch: Any, config: TrainerConfig) -> list[Any]:
    """Split a batch for gradient accumulation, which saves memory by taking one part at a time."""
    if isinstance(batch, Batch):
        return list(batch.split(config.batch_size or count_rows(batch)))
    size = math.ceil(count_rows(batch) / config.accumulation)
    parts = (slice(start, start + size) for start in range(0, count_rows(batch), size))
    return [tree_map(itemgetter(part), batch) for part in parts]


def loss_weight(batch: Any, objective: Objective) -> int:
    """Return how many items the objective averages over in this batch.

    The items are rows, unless the objective has a `count` method. A language model counts tokens.
    """
    return getattr(objective, "count", count_rows)(batch)
