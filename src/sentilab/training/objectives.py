"""What a training step minimises."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.data.tokens import TextTokenizer
from sentilab.parallel import collectives
from sentilab.tasks._language import TokenObjective
from sentilab.training.augment import add_random_crops, mask_tokens
from sentilab.training.data_parallel import own_rows

CROP_WEIGHT = 0.25  # a review's label fits its crops only loosely


class Objective(Protocol):
    name: ClassVar[str]

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """The mean loss and accuracy for a batch that is still on the host.

        Among several processes, each returns its own rows' part of those means.
        """


def weight_of(batch: Batch, objective: Objective) -> int:
    """How many things the objective's mean is over: tokens for a language model, else rows."""
    return objective.count(batch) if isinstance(objective, TokenObjective) else len(batch.lengths)


@dataclass
class Classification:
    """Cross-entropy against labels, or against a teacher's probabilities."""

    name: ClassVar[str] = "classification"
    config: TrainerConfig
    tokenizer: TextTokenizer
    class_weights: Tensor | None = None

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        rows = len(batch.lengths)
        if self.config.token_masking:
            batch = mask_tokens(batch, self.config.token_masking, self.tokenizer)
        if self.config.snippets:
            batch = add_random_crops(batch, self.config.snippets, self.tokenizer)
        batch = own_rows(batch)
        own = len(range(rows)[collectives.shard()])  # whole texts; the rest are crops
        if len(batch.lengths) == 0:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        logits = model(batch.ids.to(device, non_blocking=True), batch.lengths).float()
        targets = batch.targets.to(device, non_blocking=True)
        losses = nn.functional.cross_entropy(logits, targets, self.class_weights, reduction="none")
        loss = (losses[:own].sum() + CROP_WEIGHT * losses[own:].sum()) / rows
        classes = targets if targets.ndim == 1 else targets.argmax(dim=1)
        return loss, (logits.argmax(dim=1) == classes)[:own].float().sum() / rows
