"""What a classifier minimises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.data.tokens import TextTokenizer
from sentilab.model.fast.heads import PackedClassifier
from sentilab.parallel import collectives
from sentilab.training.adversarial import adversarial_logits
from sentilab.training.augment import add_random_crops, crop, mask_tokens
from sentilab.training.callbacks import Callback
from sentilab.training.data_parallel import own_rows
from sentilab.training.trainer import Trainer

CROP_WEIGHT = 0.25  # a review's label fits its crops only loosely


@dataclass
class Classification(Callback):
    """Cross-entropy against labels, or against a teacher's probabilities.

    As a callback too, it holds the adversary back at first, or learning might never start.
    """

    name: ClassVar[str] = "classification"
    config: TrainerConfig
    tokenizer: TextTokenizer
    class_weights: Tensor | None = None
    _trainer: Trainer | None = field(default=None, init=False, repr=False)

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self._trainer = trainer
        yield
        self._trainer = None

    @property
    def epsilon(self) -> float:
        """The size of the adversary's step, at this point of the training."""
        trainer, config = self._trainer, self.config
        progress = trainer.state.global_step / trainer.batches.total if trainer else 1
        return (config.adversarial or 0) * (progress >= config.adversarial_start)

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        config, rows = self.config, len(batch.lengths)
        batch = own_rows(self._augmented(batch))
        own = len(range(rows)[collectives.shard()])  # whole texts; the rest are crops
        if len(batch.lengths) == 0:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, targets = (
            part.to(device, non_blocking=device.type == "cuda")
            for part in (batch.ids, batch.targets)
        )

        def loss(logits: Tensor) -> Tensor:
            losses = nn.functional.cross_entropy(
                logits.float(),
                targets,
                self.class_weights,
                reduction="none",
                label_smoothing=config.label_smoothing,
            )
            return (losses[:own].sum() + CROP_WEIGHT * losses[own:].sum()) / rows

        if epsilon := self.epsilon:
            packed = cast(PackedClassifier, model)
            logits = adversarial_logits(packed, ids, batch.lengths, loss, epsilon)
        else:
            logits = model(ids, batch.lengths)
        classes = targets if targets.ndim == 1 else targets.argmax(dim=1)
        return loss(logits), (logits.argmax(dim=1) == classes)[:own].float().sum() / rows

    def _augmented(self, batch: Batch) -> Batch:
        if self.config.crop:
            batch = crop(batch, self.config.crop)
        if self.config.token_masking:
            batch = mask_tokens(batch, self.config.token_masking, self.tokenizer)
        if self.config.snippets:
            batch = add_random_crops(batch, self.config.snippets, self.tokenizer)
        return batch
