"""Masked-token prediction: learning from text without labels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Batch, Examples
from sentilab.data.tokens import TextTokenizer, TokenRows, token_counts
from sentilab.model.fast.heads import MaskedTokenModel
from sentilab.model.fast.stack import PackedTransformer
from sentilab.recipes.steps.context import RunContext
from sentilab.training.augment import word_places

MASKED_SHARE = 0.15
MAX_CANDIDATES = 1024


@dataclass
class MaskedTokens:
    """Chooses the tokens to hide. As an objective, it trains a MaskedTokenModel."""

    name: ClassVar[str] = "masked_tokens"
    tokenizer: TextTokenizer
    masking_weights: Tensor  # [vocabulary]: how likely each token is to be hidden
    share: float = MASKED_SHARE
    most: int | None = MAX_CANDIDATES  # hidden tokens in a batch
    multiple: int = 1

    @classmethod
    def for_text(
        cls,
        tokenizer: TextTokenizer,
        rows: TokenRows,
        share: float = MASKED_SHARE,
        most: int | None = MAX_CANDIDATES,
        multiple: int = 1,
    ) -> "MaskedTokens":
        """Rare tokens are hidden more often: guessing "the" teaches little."""
        counts = torch.from_numpy(token_counts(rows, tokenizer.vocab_size))
        masking_weights = (1e-3 * counts.sum() / counts.clamp(min=1)).clamp(max=1).sqrt()
        return cls(tokenizer, masking_weights, share, most, multiple)

    def hidden_count(self, batch: Batch) -> int:
        words = int(word_places(batch, self.tokenizer).sum())
        count = max(1, min(round(self.share * words), self.most or words))
        return count - count % self.multiple or count

    def hide(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The masked ids [B, L], the hidden places [M, (text, position)], and their tokens [M]."""
        places = word_places(batch, self.tokenizer).nonzero()
        if len(places) == 0:  # texts without a single word: hide their markers
            places = torch.zeros(1, 2, dtype=torch.int64)
        tokens = batch.ids[places[:, 0], places[:, 1]]
        chosen = torch.multinomial(self.masking_weights[tokens], self.hidden_count(batch))
        hidden = places[chosen]
        ids = batch.ids.index_put(
            (hidden[:, 0], hidden[:, 1]), torch.tensor(self.tokenizer.mask_id)
        )
        return ids, hidden, tokens[chosen]

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        ids, hidden, answers = (
            part.to(device, non_blocking=device.type == "cuda") for part in self.hide(batch)
        )
        logits = model(ids, batch.lengths, hidden, answers).float()
        loss = nn.functional.cross_entropy(logits, torch.arange(len(answers), device=device))
        return loss, (answers[logits.max(dim=1).indices] == answers).float().mean()


def pretrain(context: RunContext, encoder: PackedTransformer) -> None:
    rows = context.train.tokens + context.unlabeled
    embedding, config = encoder.embedding, context.stage(context.config.steps.pretrain)
    ngrams, embedding.ngrams = embedding.ngrams, None  # they are kept for what labels teach
    objective = MaskedTokens.for_text(
        context.spec.tokenizer, rows, config.token_masking, multiple=config.masking_multiple
    )
    examples = Examples(rows, np.zeros(len(rows)))
    context.fit("pretrain", config, MaskedTokenModel(encoder), examples, objective)
    embedding.ngrams = ngrams
