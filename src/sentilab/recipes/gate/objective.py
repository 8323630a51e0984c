"""What a gate minimises."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, pad
from sentilab.ensemble.ensemble import Ensemble
from sentilab.training import collectives
from sentilab.utils.devices import to_device


class GateExample(NamedTuple):
    ids: np.ndarray
    evidence: np.ndarray  # [tokens, 4]
    target: float  # the probability of class 1


class AuxiliarySet(NamedTuple):
    """Short examples that join a batch of texts."""

    examples: list[GateExample]
    per_text: float
    weight: float  # of each, where a text has 1


@dataclass
class Gating:
    """Cross-entropy on `texts`, of which a batch's targets are the indices, and on `auxiliary`."""

    texts: list[GateExample]
    class_weights: np.ndarray
    auxiliary: list[AuxiliarySet]

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        gate, texts = cast(Ensemble, model).members["gate"], len(batch.lengths)
        drawn = self._draw(batch.targets.tolist())[collectives.shard()]
        collectives.seed_by_rank()
        if not drawn:
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, lengths = pad([example.ids for example, _ in drawn])
        padded = np.zeros((*ids.shape, 4), dtype=np.float32)
        for row, (example, _) in zip(padded, drawn, strict=True):
            row[: len(example.ids)] = example.evidence
        table = torch.tensor([(example.target, weight) for example, weight in drawn]).float().T
        ids, evidence = to_device(ids, device), to_device(torch.from_numpy(padded), device)
        targets, weights = to_device(table, device)

        logits = gate.reweigh(ids, evidence, gate.encoder.fastest_layout(ids, lengths))
        log_odds = logits[:, 1] - logits[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(
            log_odds, targets, weights / texts, reduction="sum"
        )
        whole = len(range(texts)[collectives.shard()])  # this process's texts come first
        return loss, ((log_odds > 0) == targets)[:whole].float().sum() / texts

    def _draw(self, indices: list[int]) -> list[tuple[GateExample, float]]:
        """Those texts, and random auxiliary examples, with their weights."""
        texts = [self.texts[index] for index in indices]
        drawn = [(text, self.class_weights[int(text.target)]) for text in texts]
        for examples, per_text, weight in self.auxiliary:
            if examples:
                chosen = torch.randint(len(examples), (round(per_text * len(texts)),))
                drawn += [(examples[index], weight) for index in chosen.tolist()]
        return drawn
