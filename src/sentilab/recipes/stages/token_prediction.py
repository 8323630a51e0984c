"""This module defines the objectives for text without labels: cross-entropies over tokens."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.heads import TransformerLM
from sentilab.parallel import collectives
from sentilab.parallel.sharing import shard_batch
from sentilab.tasks.token_targets import IGNORE_INDEX, TokenTargets
from sentilab.utils.devices import to_device


def _move_to(device: torch.device, *tensors: Tensor) -> list[Tensor]:
    return [to_device(tensor, device) for tensor in tensors]


@dataclass
class TokenPrediction:
    """This objective trains a language model, which predicts tokens from the whole vocabulary."""

    targets: TokenTargets

    def count(self, batch: Batch) -> int:
        """Return the number of tokens to predict in the batch, which the loss is averaged over."""
        return self.targets.count(batch)

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return the batch's mean cross-entropy and accuracy over the predicted tokens."""
        shard = shard_batch(self.targets.add_targets(batch))
        wanted = shard.targets != IGNORE_INDEX
        if not wanted.any():
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, places, answers = _move_to(device, shard.ids, wanted.nonzero(), shard.targets[wanted])
        decoder_input = _move_to(device, *self.targets.decoder_input(shard))
        loss, hits = cast(TransformerLM, model).loss(
            ids, shard.lengths, places, answers, *decoder_input
        )
        count = self.count(batch)
        return loss / count, hits / count

    @torch.no_grad()
    def held_out_loss(self, model: nn.Module, rows: TokenRows) -> float:
        """Return the model's mean cross-entropy on `rows`, in nats per predicted token.

        Each batch has a fixed seed, so every model is asked about the same tokens.
        """
        device = next(model.eval().parameters()).device
        total, count = torch.zeros((), device=device), 0
        for number, indices in enumerate(batches_by_length(rows)):
            torch.manual_seed(number)
            batch = Batch(*pad([rows[index] for index in indices]), torch.zeros(len(indices)))
            predicted = self.count(batch)
            total += self(model, batch, device)[0] * predicted
            count += predicted
        return float(collectives.all_reduce(total)) / count
