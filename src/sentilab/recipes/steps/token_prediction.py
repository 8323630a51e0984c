"""What a Transformer minimises on text without labels: the cross-entropy of some of its tokens."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.heads import TransformerLM
from sentilab.tasks.token_targets import IGNORE_INDEX, MaskedTokens, TokenTargets
from sentilab.training import collectives
from sentilab.training.data_parallel import own_rows
from sentilab.utils.devices import to_device


def _on(device: torch.device, *tensors: Tensor) -> list[Tensor]:
    return [to_device(tensor, device) for tensor in tensors]


@dataclass
class TokenPrediction:
    """For a language model, which chooses among the whole vocabulary."""

    targets: TokenTargets

    def count(self, batch: Batch) -> int:
        return self.targets.count(batch)

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        share = own_rows(self.targets.with_targets(batch))
        asked = share.targets != IGNORE_INDEX
        if not asked.any():
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, places, answers = _on(device, share.ids, asked.nonzero(), share.targets[asked])
        written = _on(device, *self.targets.decoder_input(share))
        loss, hits = cast(TransformerLM, model).loss(ids, share.lengths, places, answers, *written)
        count = self.count(batch)
        return loss / count, hits / count

    @torch.no_grad()
    def held_out_loss(self, model: nn.Module, rows: TokenRows) -> float:
        """In nats a token. Every model gets the same targets."""
        device = next(model.eval().parameters()).device
        total, count = torch.zeros((), device=device), 0
        for number, indices in enumerate(batches_by_length(rows)):
            torch.manual_seed(number)
            batch = Batch(*pad([rows[index] for index in indices]), torch.zeros(len(indices)))
            asked = self.count(batch)
            total += self(model, batch, device)[0] * asked
            count += asked
        return float(collectives.all_reduce(total)) / count


@dataclass
class InBatchPrediction:
    """For a MaskedTokenModel, which chooses among the tokens that are hidden in its batch."""

    masking: MaskedTokens

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        ids, places, answers = _on(device, *self.masking.hide(batch))
        logits = model(ids, batch.lengths, places, answers).float()
        loss = nn.functional.cross_entropy(logits, torch.arange(len(answers), device=device))
        return loss, (answers[logits.max(dim=1).indices] == answers).float().mean()
