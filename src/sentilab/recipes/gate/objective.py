"""This module defines the loss that a gate minimises."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, pad
from sentilab.ensemble.ensemble import Ensemble
from sentilab.parallel import collectives
from sentilab.parallel.sharing import share_size
from sentilab.utils.devices import to_device


class GateExample(NamedTuple):
    """A GateExample holds a row's tokens, the linear model's evidence for them, and a target."""

    ids: np.ndarray
    evidence: np.ndarray  # [tokens, 4]
    target: float  # This is the probability of class 1.


class AuxiliarySet(NamedTuple):
    """An AuxiliarySet holds short examples, a random few of which join each batch of texts."""

    examples: list[GateExample]
    per_text: float  # A batch gets this many examples for each of its texts.
    weight: float  # This is each example's weight in the loss. A text has a weight of 1.


@dataclass
class GateObjective:
    """This objective is the gate's binary cross-entropy on whole texts and auxiliary examples.

    A batch's targets are not labels. They are indices into `texts`, whose examples hold the
    evidence and the true targets.
    """

    texts: list[GateExample]
    class_weights: np.ndarray
    auxiliary: list[AuxiliarySet]

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return the batch's loss, and the gate's accuracy on the whole texts in it."""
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
        # This process's whole texts come before its auxiliary examples.
        own_texts = share_size(texts)
        return loss, ((log_odds > 0) == targets)[:own_texts].float().sum() / texts

    def _draw(self, indices: list[int]) -> list[tuple[GateExample, float]]:
        """Return the texts at `indices` and random auxiliary examples, each with its weight."""
        texts = [self.texts[index] for index in indices]
        drawn = [(text, self.class_weights[round(text.target)]) for text in texts]
        for examples, per_text, weight in self.auxiliary:
            if examples:
                chosen = torch.randint(len(examples), (round(per_text * len(texts)),))
                drawn += [(examples[index], weight) for index in chosen.tolist()]
        return drawn
