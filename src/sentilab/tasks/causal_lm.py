"""Guessing each next token, as GPT does."""

import logging
import math
import shlex

import torch

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch, Examples
from sentilab.linear.bigram import Bigram
from sentilab.recipes.steps.context import RunContext
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.tasks import Fitted, ResultFields
from sentilab.tasks._language import IGNORE_INDEX, LanguageModelling, TokenObjective

log = logging.getLogger(__name__)


class NextToken(TokenObjective):
    name = "causal_lm"

    def count(self, batch: Batch) -> int:
        return int((batch.lengths - 1).sum())

    def with_targets(self, batch: Batch) -> Batch:
        last = torch.arange(batch.ids.shape[1]) >= batch.lengths[:, None] - 1
        return Batch(
            batch.ids, batch.lengths, batch.ids.roll(-1, 1).masked_fill(last, IGNORE_INDEX)
        )


class CausalLanguageModelling(LanguageModelling):
    def objective(self, context: RunContext, config: TrainerConfig) -> TokenObjective:
        return NextToken()

    def test(self, fitted: Fitted, test: Examples) -> ResultFields:
        found, tokenizer = super().test(fitted, test), fitted.spec.tokenizer
        bigram = Bigram(fitted.context.seen, tokenizer.vocab_size)
        own = math.exp(found["test_loss"])
        baseline = math.exp(bigram.loss(test.tokens))
        if own >= baseline:
            log.warning("A bigram model does as well as this. It needs more text or more training.")
        return found | {"test_perplexity": own, "bigram_perplexity": baseline}

    def summary(self, result: Result) -> list[str]:
        return [
            *super().summary(result),
            f"Perplexity     {result.test_perplexity:.1f}; a bigram model of the same "
            f"{result.n_tokens:,} tokens has {result.bigram_perplexity:.1f}",
        ]

    def next_steps(self, result: Result, run: RunFolder) -> list[str]:
        generate = shlex.join(["sentilab", "generate", str(run), "The"])
        return [f"Try it         {generate}", *super().next_steps(result, run)]


TASK = CausalLanguageModelling()
