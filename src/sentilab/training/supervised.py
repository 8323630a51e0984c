"""What a Transformer minimises on labelled texts."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.data.tokens import TextTokenizer
from sentilab.model.heads import SequenceClassifier
from sentilab.tasks.task import LabelledTask
from sentilab.training import collectives
from sentilab.training.augment import add_random_crops, crop, mask_tokens
from sentilab.training.callbacks import Callback
from sentilab.training.data_parallel import own_rows
from sentilab.training.objectives import Outcome
from sentilab.training.trainer import Trainer
from sentilab.utils.devices import to_device

CROP_WEIGHT = 0.25  # a review's label fits its crops only loosely
LEARNED = 0.8  # the probability of a text's label, from which an adversary works on it


class Supervised(Callback):
    """The task's loss, on a batch with random changes.

    As a callback too, it knows when the adversary is due.
    """

    def __init__(
        self,
        task: LabelledTask,
        tokenizer: TextTokenizer,
        config: TrainerConfig,
        class_weights: Tensor | None = None,
    ) -> None:
        self.task, self.tokenizer, self.config = task, tokenizer, config
        self.class_weights = class_weights

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self.trainer = trainer
        yield
        del self.trainer

    def __call__(self, model: nn.Module, batch: Batch, device: torch.device) -> Outcome:
        rows = len(batch.lengths)
        batch = own_rows(self._augmented(batch))
        whole = len(range(rows)[collectives.shard()])  # this process's texts; the rest are crops
        if len(batch.lengths) == 0:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, targets = to_device(batch.ids, device), to_device(batch.targets, device)

        if epsilon := self._adversarial_step():
            classifier = cast(SequenceClassifier, model)
            plain_losses = partial(self.task.losses, targets=targets, weights=None, smoothing=0.0)
            logits = adversarial_logits(classifier, ids, batch.lengths, plain_losses, epsilon)
        else:
            logits = model(ids, batch.lengths)
        smoothing = self.config.label_smoothing
        losses = self.task.losses(logits.float(), targets, self.class_weights, smoothing)
        loss = (losses[:whole].sum() + CROP_WEIGHT * losses[whole:].sum()) / rows
        hits = self.task.hits(logits, targets)
        return loss if hits is None else (loss, hits[:whole].float().sum() / rows)

    def _adversarial_step(self) -> float:
        progress = self.trainer.state.global_step / self.trainer.batches.total
        if progress < self.config.adversarial_start:
            return 0.0
        return self.trainer.config.adversarial or 0.0  # as the data has settled it

    def _augmented(self, batch: Batch) -> Batch:
        if self.config.crop:
            batch = crop(batch, self.config.crop)
        if self.config.token_masking:
            batch = mask_tokens(batch, self.config.token_masking, self.tokenizer)
        if self.config.snippets:
            batch = add_random_crops(batch, self.config.snippets, self.tokenizer)
        return batch


def adversarial_logits(
    model: SequenceClassifier,
    ids: Tensor,
    lengths: Tensor,
    losses: Callable[[Tensor], Tensor],
    epsilon: float,
) -> Tensor:
    """Adversarial training (Miyato et al. 2017) learns from each text at its hardest.

    These are the logits of x + epsilon |x| g / |g|, for a text's embeddings x and g = d loss / dx.
    A text that the model has not learned yet stays as it is, or learning might never start.
    """
    layout = model.encoder.layout_for(ids, lengths)
    x = model.encoder.embedding(ids, layout)

    def norm(vectors: Tensor) -> Tensor:
        """For each token, that of its whole text."""
        squares = (vectors.square().sum(dim=-1) * layout.real).unsqueeze(-1)
        return layout.arrange(layout.sum_by_text(squares).sqrt().expand_as(ids)).unsqueeze(-1)

    clean = x.detach().requires_grad_()
    of_texts = losses(model.classify(clean, layout).float())  # each -log p(label)
    learned = of_texts < -math.log(LEARNED)
    (gradient,) = torch.autograd.grad((of_texts * learned).sum(), clean)
    step = epsilon * norm(x.detach()) * gradient / norm(gradient).clamp(min=1e-12)
    return model.classify(x + step, layout)
