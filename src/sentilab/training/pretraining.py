"""Masked-token prediction: learning from text without labels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch
from sentilab.data.tokens import TextEncoder, TokenRows
from sentilab.model.encoder import Encoder
from sentilab.training.augment import word_places

MASKED_SHARE = 0.15
MAX_CANDIDATES = 1024


class MaskedTokenModel(nn.Module):
    """Scores each hidden token against those hidden with it, not against the whole vocabulary."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.transform = nn.Linear(encoder.config.d_model, encoder.config.d_model)

    def forward(self, ids: Tensor, lengths: Tensor, hidden: Tensor, answers: Tensor) -> Tensor:
        """hidden [M, 2] holds (text, position), and answers [M] the true ids -> logits [M, M]."""
        x, layout = self.encoder(ids, lengths)
        guesses = self.transform(layout.pick(x, hidden[:, 0], hidden[:, 1]))
        return guesses @ self.encoder.embedding.tokens(answers).T


@dataclass
class MaskedTokens:
    name: ClassVar[str] = "masked_tokens"
    encoder: TextEncoder
    appeal: Tensor  # [vocabulary]: how likely each token is to be hidden

    @classmethod
    def for_text(cls, encoder: TextEncoder, rows: TokenRows) -> "MaskedTokens":
        """Rare tokens are hidden more often: guessing "the" teaches little."""
        counts = torch.from_numpy(np.bincount(np.concatenate(rows), minlength=encoder.vocab_size))
        return cls(encoder, (1e-3 * counts.sum() / counts.clamp(min=1)).clamp(max=1).sqrt())

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        places = word_places(batch, self.encoder).nonzero()
        if len(places) == 0:  # texts without a single word: hide their markers
            places = torch.zeros(1, 2, dtype=torch.int64)
        tokens = batch.ids[places[:, 0], places[:, 1]]
        count = max(1, min(round(MASKED_SHARE * len(places)), MAX_CANDIDATES))
        chosen = torch.multinomial(self.appeal[tokens], count - count % 64 or count)
        hidden = places[chosen]
        ids = batch.ids.index_put((hidden[:, 0], hidden[:, 1]), torch.tensor(self.encoder.mask_id))
        ids, hidden, answers = (
            tensor.to(device, non_blocking=True) for tensor in (ids, hidden, tokens[chosen])
        )
        logits = model(ids, batch.lengths, hidden, answers).float()
        loss = nn.functional.cross_entropy(logits, torch.arange(len(answers), device=device))
        return loss, (answers[logits.max(dim=1).indices] == answers).float().mean()
