"""Language modelling: guessing the next token, hidden tokens, or missing spans."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer, processors

from sentilab.config import Config
from sentilab.data.corpus import Rows
from sentilab.data.spans import SENTINELS, SpanCorruption
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import CLS, SEP, Examples, TextTokenizer
from sentilab.tasks.bigram import Bigram
from sentilab.tasks.task import Figures, LanguageTask

if TYPE_CHECKING:
    from sentilab.data.token_targets import TokenTargets

log = logging.getLogger(__name__)
GENERATE = "Use `sentilab generate {0}`, or make it a classifier with `train init_from={0}`."


class LanguageModelling(LanguageTask):
    prompt: str | None = None  # to try it on, if it writes text

    def with_special_tokens(self, tokenizer: TextTokenizer) -> TextTokenizer:
        """It needs a marker to start from, and one to end with."""
        if tokenizer.opening and tokenizer.closing:
            return tokenizer
        backend = Tokenizer.from_str(tokenizer.backend.to_str())
        backend.add_special_tokens([CLS, SEP])
        ids = backend.get_vocab()
        backend.post_processor = processors.BertProcessing((SEP, ids[SEP]), (CLS, ids[CLS]))
        return replace(tokenizer, backend=backend)

    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        texts = cached_tokens(tokenizer, rows.texts)
        pieces = [piece for ids in texts for piece in tokenizer.pieces(ids)]
        return Examples(pieces, np.zeros(len(pieces)))

    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        return [f"Test loss      {figures['test_loss']:.3f} nats a token"]

    def next_steps(self, run: str, example: str) -> dict[str, list[str]]:
        steps = {"Try it": ["sentilab", "generate", run, self.prompt]} if self.prompt else {}
        return steps | {"Fine-tune it": ["train", f"init_from={run}"]}


class CausalLM(LanguageModelling):
    """Guessing each next token, as GPT does."""

    model_name, advice, prompt = "a causal language model", GENERATE, "The"

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.data.token_targets import NextToken

        return NextToken()

    def test_figures(self, loss: float, test: Examples, seen: Examples, vocab_size: int) -> Figures:
        baseline = Bigram(seen.tokens, vocab_size).loss(test.tokens)
        if loss >= baseline:
            log.warning("A bigram model does as well as this. It needs more text or more training.")
        perplexities = {"test_perplexity": math.exp(loss), "bigram_perplexity": math.exp(baseline)}
        return super().test_figures(loss, test, seen, vocab_size) | perplexities

    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        return [
            *super().summary(figures),
            f"Perplexity     {figures['test_perplexity']:.1f}; a bigram model of the same "
            f"{figures['n_tokens']:,} tokens has {figures['bigram_perplexity']:.1f}",
        ]


class MaskedLM(LanguageModelling):
    """Guessing hidden tokens, as BERT does."""

    model_name = "a masked language model"

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.data.token_targets import MaskedTokens

        return MaskedTokens(tokenizer, train.tokens, config.trainer.token_masking)


class Denoising(LanguageModelling):
    """Writing out the spans that were cut from a text, as T5 does."""

    model_name, advice, prompt = "an encoder-decoder", GENERATE, "It is one of the ___ ever made."

    def with_special_tokens(self, tokenizer: TextTokenizer) -> TextTokenizer:
        backend = Tokenizer.from_str(super().with_special_tokens(tokenizer).backend.to_str())
        backend.add_special_tokens(SENTINELS)
        return replace(tokenizer, backend=backend)

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.data.token_targets import MissingSpans

        return MissingSpans(SpanCorruption.of(tokenizer, config.trainer.token_masking))
