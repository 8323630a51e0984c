"""This module defines a Transformer's loss on labelled texts, and the data augmentation for it."""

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
from sentilab.ensemble.member import AnyMember
from sentilab.model.heads import SequenceClassifier
from sentilab.parallel.sharing import shard_batch, share_size
from sentilab.tasks.task import LabelledTask
from sentilab.tasks.token_targets import word_mask
from sentilab.training.callbacks import Callback
from sentilab.training.objectives import ObjectiveOutput
from sentilab.training.trainer import Trainer
from sentilab.utils.devices import to_device

CROP_WEIGHT = 0.25  # A crop has this weight in the loss, since a text's label fits it only loosely.
# A text is perturbed only once the model gives its label at least this probability.
LEARNED_PROBABILITY = 0.8
CROP_TOKENS = (8, 33)  # A crop is about as long as a sentence, special tokens included.
CROP_SOURCE_TOKENS = 96  # A text with fewer tokens is short already, and gets no crops.


class SupervisedObjective(Callback):
    """This objective is the task's loss on a batch, after cropping, masking and perturbation.

    It is also a callback, since it needs the Trainer's progress to start adversarial training.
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

    def __call__(self, model: nn.Module, batch: Batch, device: torch.device) -> ObjectiveOutput:
        """Return the augmented batch's mean loss, with the accuracy if the task reports one."""
        rows = len(batch.lengths)
        batch = shard_batch(self._augment(batch))
        # This process's whole texts come before its crops.
        own_texts = share_size(rows)
        if len(batch.lengths) == 0:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, targets = to_device(batch.ids, device), to_device(batch.targets, device)

        if isinstance(model, SequenceClassifier) and (epsilon := self._adversarial_epsilon()):
            plain_losses = partial(self.task.losses, targets=targets, weights=None, smoothing=0.0)
            logits = adversarial_logits(model, ids, batch.lengths, plain_losses, epsilon)
        else:
            logits = cast(AnyMember, model).fast_logits(ids, batch.lengths)
        smoothing = self.config.label_smoothing
        losses = self.task.losses(logits.float(), targets, self.class_weights, smoothing)
        loss = (losses[:own_texts].sum() + CROP_WEIGHT * losses[own_texts:].sum()) / rows
        hits = self.task.hits(logits, targets)
        return loss if hits is None else (loss, hits[:own_texts].float().sum() / rows)

    def _adversarial_epsilon(self) -> float:
        """Return the relative size of the perturbation, or 0 before adversarial training starts."""
        progress = self.trainer.state.global_step / self.trainer.batches.total
        if progress < self.config.adversarial_start:
            return 0.0
        # In the Trainer's config, a null has been replaced by a value that suits the data.
        return self.trainer.config.adversarial or 0.0

    def _augment(self, batch: Batch) -> Batch:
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
    """Return the logits for embeddings that are perturbed in the direction that raises the loss.

    This is adversarial training (Miyato et al. 2017). A text's embeddings x become
    x + epsilon |x| g / |g|, where g = d loss / dx. `losses` maps logits to each text's loss.
    A text that the model has not learned yet is not perturbed, or learning might never start.
    """
    layout = model.encoder.fastest_layout(ids, lengths)
    x = model.encoder.embedding(ids, layout)

    def norm(vectors: Tensor) -> Tensor:
        """Return each text's norm over all its tokens' vectors, repeated at each of its tokens."""
        squares = (vectors.square().sum(dim=-1) * layout.real).unsqueeze(-1)
        return layout.arrange(layout.sum_by_text(squares).sqrt().expand_as(ids)).unsqueeze(-1)

    clean = x.detach().requires_grad_()
    text_losses = losses(model.classify(clean, layout).float())  # Each loss is -log p(label).
    learned = text_losses < -math.log(LEARNED_PROBABILITY)
    (gradient,) = torch.autograd.grad((text_losses * learned).sum(), clean)
    perturbation = epsilon * norm(x.detach()) * gradient / norm(gradient).clamp(min=1e-12)
    return model.classify(x + perturbation, layout)


def mask_tokens(batch: Batch, share: float, tokenizer: TextTokenizer) -> Batch:
    """Return the batch with each ordinary token replaced by [MASK] with probability `share`."""
    hidden = (torch.rand(batch.ids.shape) < share) & word_mask(batch, tokenizer)
    return Batch(batch.ids.masked_fill(hidden, tokenizer.mask_id), batch.lengths, batch.targets)


def add_random_crops(batch: Batch, per_row: float, tokenizer: TextTokenizer) -> Batch:
    """Append sentence-sized random crops of the batch's long texts, each with its text's target.

    `per_row` is the number of crops for each long text. The crops teach the model how much a single
    sentence says, which whole reviews never show.
    """
    long_rows = torch.nonzero(batch.lengths >= CROP_SOURCE_TOKENS).squeeze(1)
    count = round(per_row * len(long_rows))
    if count == 0:
        return batch
    rows = long_rows[torch.arange(count) % len(long_rows)]
    sizes = torch.randint(*CROP_TOKENS, (count, 1))
    spare = batch.lengths[rows, None] - sizes
    positions = torch.arange(batch.ids.shape[1])
    skipped = (torch.rand(count, 1) * spare).long()
    # The special tokens at a crop's two ends are copied from the ends of its text.
    skipped = torch.where(positions < sizes - tokenizer.closing, skipped, spare)
    sources = (positions + skipped * (positions >= tokenizer.opening)).clamp(max=len(positions) - 1)
    crops = batch.ids[rows].gather(1, sources) * (positions < sizes)
    return Batch(
        torch.cat([batch.ids, crops]),
        torch.cat([batch.lengths, sizes.squeeze(1)]),
        torch.cat([batch.targets, batch.targets[rows]]),
    )


def crop(batch: Batch, longest: int) -> Batch:
    """Return the batch with each longer text cut to `longest` tokens from a random start."""
    if batch.ids.shape[1] <= longest:
        return batch
    starts = (torch.rand(len(batch.ids)) * ((batch.lengths - longest).clamp(min=0) + 1)).long()
    ids = batch.ids.gather(1, starts[:, None] + torch.arange(longest))
    return Batch(ids, batch.lengths.clamp(max=longest), batch.targets)
