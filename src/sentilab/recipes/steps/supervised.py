"""What a Transformer minimises on labelled texts, and the random changes made to them first."""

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
from sentilab.tasks.task import LabelledTask
from sentilab.tasks.token_targets import word_places
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.data_parallel import own_rows
from sentilab.training.objectives import Outcome
from sentilab.training.trainer import Trainer
from sentilab.utils.devices import to_device

CROP_WEIGHT = 0.25  # a review's label fits its crops only loosely
LEARNED = 0.8  # the probability of a text's label, from which an adversary works on it
CROP_TOKENS = (8, 33)  # about a sentence, markers included
CROP_SOURCE_TOKENS = 96  # a shorter text needs no crops to stand for short texts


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

        if isinstance(model, SequenceClassifier) and (epsilon := self._adversarial_step()):
            plain_losses = partial(self.task.losses, targets=targets, weights=None, smoothing=0.0)
            logits = adversarial_logits(model, ids, batch.lengths, plain_losses, epsilon)
        else:
            logits = cast(AnyMember, model).fast_logits(ids, batch.lengths)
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
    layout = model.encoder.fastest_layout(ids, lengths)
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


def mask_tokens(batch: Batch, share: float, tokenizer: TextTokenizer) -> Batch:
    hidden = (torch.rand(batch.ids.shape) < share) & word_places(batch, tokenizer)
    return Batch(batch.ids.masked_fill(hidden, tokenizer.mask_id), batch.lengths, batch.targets)


def add_random_crops(batch: Batch, per_row: float, tokenizer: TextTokenizer) -> Batch:
    """Append sentence-sized random crops of long texts, each with its text's target.

    The model then learns how much one sentence says, which whole reviews never show it.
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
    # The opening and closing markers come from the text's own two ends.
    skipped = torch.where(positions < sizes - tokenizer.closing, skipped, spare)
    sources = (positions + skipped * (positions >= tokenizer.opening)).clamp(max=len(positions) - 1)
    crops = batch.ids[rows].gather(1, sources) * (positions < sizes)
    return Batch(
        torch.cat([batch.ids, crops]),
        torch.cat([batch.lengths, sizes.squeeze(1)]),
        torch.cat([batch.targets, batch.targets[rows]]),
    )


def crop(batch: Batch, longest: int) -> Batch:
    """Of each longer text, `longest` tokens from a random start."""
    if batch.ids.shape[1] <= longest:
        return batch
    starts = (torch.rand(len(batch.ids)) * ((batch.lengths - longest).clamp(min=0) + 1)).long()
    ids = batch.ids.gather(1, starts[:, None] + torch.arange(longest))
    return Batch(ids, batch.lengths.clamp(max=longest), batch.targets)
