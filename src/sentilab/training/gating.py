"""What a GatedClassifier minimises."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, pad
from sentilab.model.fast.heads import GatedClassifier
from sentilab.parallel import collectives
from sentilab.training.adversarial import perturbed
from sentilab.training.augment import mask_tokens
from sentilab.training.cross_entropy import Classification


class Lesson(NamedTuple):
    ids: np.ndarray
    evidence: np.ndarray  # [tokens, 3]
    target: float  # the probability of class 1


class Extra(NamedTuple):
    """Short rows that join a batch of texts."""

    lessons: list[Lesson]
    per_text: float
    weight: float  # of each, where a text has 1


@dataclass
class Gating(Classification):
    """Cross-entropy on `texts`, of which a batch's targets are the indices, and on `extras`."""

    name: ClassVar[str] = Classification.name
    texts: list[Lesson] = field(default_factory=list)
    extras: list[Extra] = field(default_factory=list)

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        gated, texts = cast(GatedClassifier, model), len(batch.lengths)
        drawn = self._draw(batch)[collectives.shard()]
        collectives.seed_by_rank()
        if not drawn:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, lengths = pad([lesson.ids for lesson, _ in drawn])
        padded = np.zeros((*ids.shape, 3), dtype=np.float32)
        for row, (lesson, _) in zip(padded, drawn, strict=True):
            row[: len(lesson.ids)] = lesson.evidence
        table = torch.tensor([(lesson.target, weight) for lesson, weight in drawn]).float().T
        ids, evidence = ids.to(device), torch.from_numpy(padded).to(device)
        targets, weights = table.to(device)
        smoothed = targets + self.config.label_smoothing * (0.5 - targets)

        def loss(logits: Tensor) -> Tensor:
            return nn.functional.binary_cross_entropy_with_logits(
                logits[:, 1] - logits[:, 0], smoothed, weights / texts, reduction="sum"
            )

        layout = gated.encoder.layout_for(ids, lengths)
        x = gated.embed(ids, evidence, layout)
        if epsilon := self.epsilon:
            x = perturbed(
                x, ids, layout, lambda x: loss(gated.classify(x, evidence, layout)), epsilon
            )
        logits, own = gated.classify(x, evidence, layout), len(range(texts)[collectives.shard()])
        return loss(logits), (logits.argmax(dim=1) == targets)[:own].float().sum() / texts

    def _draw(self, batch: Batch) -> list[tuple[Lesson, float]]:
        """With their weights. Masking hides a token from the Transformer, but not its evidence."""
        masked = mask_tokens(batch, self.config.token_masking, self.tokenizer).ids.numpy()
        weights, drawn = [1, 1] if self.class_weights is None else self.class_weights.tolist(), []
        for ids, index in zip(masked, batch.targets.tolist(), strict=True):
            text = self.texts[index]
            drawn.append((text._replace(ids=ids[: len(text.ids)]), weights[int(text.target)]))
        for lessons, per_text, weight in (extra for extra in self.extras if extra.lessons):
            chosen = torch.randint(len(lessons), (round(per_text * len(masked)),))
            drawn += [(lessons[index], weight) for index in chosen.tolist()]
        return drawn
