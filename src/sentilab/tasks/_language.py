"""What language models minimise: the cross-entropy of tokens, over the whole vocabulary."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, batches_by_length, pad
from sentilab.data.tokens import TokenRows
from sentilab.model.fast.heads import PackedLM
from sentilab.parallel import collectives
from sentilab.recipes.pretraining import MaskedTokens
from sentilab.training.data_parallel import own_rows

IGNORE_INDEX = -1


class TokenObjective(ABC):
    name: ClassVar[str]

    @abstractmethod
    def count(self, batch: Batch) -> int:
        """How many tokens `with_targets` asks for."""

    @abstractmethod
    def with_targets(self, batch: Batch) -> Batch:
        """What the model reads, with targets [B, L]: the token to name there, or IGNORE_INDEX."""

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        own = own_rows(self.with_targets(batch))
        asked = own.targets != IGNORE_INDEX
        if not asked.any():
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, places, answers = (
            tensor.to(device, non_blocking=True)
            for tensor in (own.ids, asked.nonzero(), own.targets[asked])
        )
        loss, hits = cast(PackedLM, model).loss(ids, own.lengths, places, answers)
        count = self.count(batch)
        return loss / count, hits / count

    @torch.no_grad()
    def held_out_loss(self, model: nn.Module, rows: TokenRows) -> float:
        """In nats a token. Every model is asked the same questions."""
        device = next(model.eval().parameters()).device
        total, count = torch.zeros((), device=device), 0
        for number, indices in enumerate(batches_by_length(rows)):
            torch.manual_seed(number)
            batch = Batch(*pad([rows[index] for index in indices]), torch.zeros(len(indices)))
            asked = self.count(batch)
            total += self(model, batch, device)[0] * asked
            count += asked
        return float(collectives.all_reduce(total)) / count


class NextToken(TokenObjective):
    name = "causal_lm"

    def count(self, batch: Batch) -> int:
        return int((batch.lengths - 1).sum())

    def with_targets(self, batch: Batch) -> Batch:
        last = torch.arange(batch.ids.shape[1]) >= batch.lengths[:, None] - 1
        return Batch(
            batch.ids, batch.lengths, batch.ids.roll(-1, 1).masked_fill(last, IGNORE_INDEX)
        )


@dataclass
class HiddenToken(TokenObjective):
    name = "masked_lm"
    masking: MaskedTokens

    def count(self, batch: Batch) -> int:
        return self.masking.hidden_count(batch)

    def with_targets(self, batch: Batch) -> Batch:
        ids, hidden, answers = self.masking.hide(batch)
        targets = torch.full_like(ids, IGNORE_INDEX).index_put(hidden.unbind(dim=1), answers)
        return Batch(ids, batch.lengths, targets)
