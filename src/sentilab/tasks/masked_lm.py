"""Guessing hidden tokens, as BERT does."""

from dataclasses import dataclass

import torch

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.pretraining import MaskedTokens
from sentilab.tasks._language import IGNORE_INDEX, LanguageModelling, TokenObjective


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


class MaskedLanguageModelling(LanguageModelling):
    def objective(self, context: RunContext, config: TrainerConfig) -> TokenObjective:
        tokenizer, rows = context.spec.tokenizer, context.train.tokens
        share, multiple = config.token_masking, config.masking_multiple
        return HiddenToken(MaskedTokens.for_text(tokenizer, rows, share, None, multiple))


TASK = MaskedLanguageModelling()
