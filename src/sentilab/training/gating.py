"""What a GatedClassifier minimises."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config.schema import CLASSIFICATION
from sentilab.data.batches import Batch, pad
from sentilab.model.fast.heads import GatedClassifier
from sentilab.parallel import collectives


class Lesson(NamedTuple):
    ids: np.ndarray
    evidence: np.ndarray  # [tokens, 4]
    target: float  # the probability of class 1


class Extra(NamedTuple):
    """Short rows that join a batch of texts."""

    lessons: list[Lesson]
    per_text: float
    weight: float  # of each, where a text has 1


@dataclass
class Gating:
    """Cross-entropy on `texts`, of which a batch's targets are the indices, and on `extras`."""

    name: ClassVar[str] = CLASSIFICATION
    texts: list[Lesson]
    class_weights: np.ndarray
    extras: list[Extra]

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        gated, texts = cast(GatedClassifier, model), len(batch.lengths)
        drawn = self._draw(batch.targets.tolist())[collectives.shard()]
        collectives.seed_by_rank()
        if not drawn:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, lengths = pad([lesson.ids for lesson, _ in drawn])
        padded = np.zeros((*ids.shape, 4), dtype=np.float32)
        for row, (lesson, _) in zip(padded, drawn, strict=True):
            row[: len(lesson.ids)] = lesson.evidence
        table = torch.tensor([(lesson.target, weight) for lesson, weight in drawn]).float().T
        ids, evidence = ids.to(device), torch.from_numpy(padded).to(device)
        targets, weights = table.to(device)

        layout = gated.encoder.layout_for(ids, lengths)
        logits = gated.classify(gated.embed(ids, evidence, layout), evidence, layout)
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits[:, 1] - logits[:, 0], targets, weights / texts, reduction="sum"
        )
        own = len(range(texts)[collectives.shard()])  # whole texts; the rest are extras
        return loss, (logits.argmax(dim=1) == targets)[:own].float().sum() / texts

    def _draw(self, indices: list[int]) -> list[tuple[Lesson, float]]:
        """Those texts, and random extras, with their weights."""
        texts = [self.texts[index] for index in indices]
        drawn = [(text, self.class_weights[int(text.target)]) for text in texts]
        for lessons, per_text, weight in (extra for extra in self.extras if extra.lessons):
            chosen = torch.randint(len(lessons), (round(per_text * len(texts)),))
            drawn += [(lessons[index], weight) for index in chosen.tolist()]
        return drawn
