"""This module defines the language tasks, which predict next tokens, masked tokens or spans."""

import logging
import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer, processors

from sentilab.config import Config
from sentilab.data.corpus import Rows
from sentilab.data.tokenizing import cached_tokens
from sentilab.data.tokens import CLS, SEP, Examples, TextTokenizer, TokenRows
from sentilab.tasks.spans import SENTINELS, SpanCorruption
from sentilab.tasks.task import MetricFields, Task

if TYPE_CHECKING:
    from sentilab.tasks.token_targets import TokenTargets

log = logging.getLogger(__name__)
GENERATE = "Use `sentilab generate {0}`, or make it a classifier with `train init_from={0}`."


class LanguageTask(Task):
    """A LanguageTask takes its targets from the text itself, and trains on their cross-entropy."""

    # `train` suggests this prompt. None means that the model cannot generate.
    prompt: str | None = None

    def extend_tokenizer(self, tokenizer: TextTokenizer) -> TextTokenizer:
        """Return the tokenizer with a start marker and an end marker, adding them if needed."""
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

    @abstractmethod
    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        """Return the object that picks the tokens to predict in each batch."""

    def test_metrics(
        self, loss: float, test: Examples, seen: Examples, vocab_size: int
    ) -> MetricFields:
        """Return the test metrics that result.json records, given the mean test `loss`.

        `seen` holds the examples that training reached, since a budget may end before the data
        does.
        """
        return {"test_loss": loss, "n_tokens": sum(map(len, seen.tokens))}

    def summary(self, results: Mapping[str, Any]) -> list[str]:
        return [f"Test loss      {results['test_loss']:.3f} nats per token"]

    def suggested_commands(self, run: str, example: str) -> dict[str, list[str]]:
        commands = {"Try it": ["sentilab", "generate", run, self.prompt]} if self.prompt else {}
        return commands | {"Fine-tune it": ["train", f"init_from={run}"]}


class CausalLM(LanguageTask):
    """A CausalLM task predicts each next token, as GPT does."""

    model_name, advice, prompt = "a causal language model", GENERATE, "The"

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.tasks.token_targets import NextToken

        return NextToken()

    def test_metrics(
        self, loss: float, test: Examples, seen: Examples, vocab_size: int
    ) -> MetricFields:
        baseline = Bigram(seen.tokens, vocab_size).loss(test.tokens)
        if loss >= baseline:
            log.warning("A bigram model does as well as this. It needs more text or more training.")
        perplexities = {"test_perplexity": math.exp(loss), "bigram_perplexity": math.exp(baseline)}
        return super().test_metrics(loss, test, seen, vocab_size) | perplexities

    def summary(self, results: Mapping[str, Any]) -> list[str]:
        return [
            *super().summary(results),
            f"Perplexity     {results['test_perplexity']:.1f}; a bigram model of the same "
            f"{results['n_tokens']:,} tokens has {results['bigram_perplexity']:.1f}",
        ]


class MaskedLM(LanguageTask):
    """A MaskedLM task predicts masked tokens, as BERT does."""

    model_name = "a masked language model"

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.tasks.token_targets import MaskedTokens

        return MaskedTokens(tokenizer, train.tokens, config.trainer.token_masking)


class Denoising(LanguageTask):
    """A Denoising task writes out the spans that were cut from a text, as T5 does."""

    model_name, advice, prompt = "an encoder-decoder", GENERATE, "It is one of the ___ ever made."

    def extend_tokenizer(self, tokenizer: TextTokenizer) -> TextTokenizer:
        backend = Tokenizer.from_str(super().extend_tokenizer(tokenizer).backend.to_str())
        backend.add_special_tokens(SENTINELS)
        return replace(tokenizer, backend=backend)

    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        from sentilab.tasks.token_targets import MissingSpans

        return MissingSpans(SpanCorruption.from_tokenizer(tokenizer, config.trainer.token_masking))


class Bigram:
    """A Bigram model predicts each token from the previous token, as a causal model's baseline.

    It uses interpolated Kneser-Ney smoothing with a discount d:

        p(w | v) = (max(count(v, w) - d, 0) + d * followers(v) * continuation(w)) / count(v)

    followers(v) is the number of distinct tokens that follow v. continuation(w) is the share of the
    distinct pairs that end in w, with add-one smoothing so that no token has probability 0.
    """

    def __init__(self, rows: TokenRows, vocab_size: int) -> None:
        self.size = vocab_size
        self.pairs, self.counts = np.unique(self._pairs(rows), return_counts=True)
        once, twice = (max(1, int((self.counts == times).sum())) for times in (1, 2))
        self.discount = once / (once + 2 * twice)
        firsts, seconds = np.divmod(self.pairs, vocab_size)
        self.totals = np.bincount(firsts, self.counts, vocab_size)
        self.followers = np.bincount(firsts, minlength=vocab_size)
        predecessors = np.bincount(seconds, minlength=vocab_size) + 1
        self.continuation = predecessors / predecessors.sum()

    def _pairs(self, rows: TokenRows) -> np.ndarray:
        """Return each pair of adjacent tokens as one integer, first * vocab_size + second."""
        return np.concatenate([row[:-1].astype(np.int64) * self.size + row[1:] for row in rows])

    def probabilities(self, rows: TokenRows) -> np.ndarray:
        """Return the probability of every token except each row's first, as one flat array."""
        pairs = self._pairs(rows)
        firsts, seconds = np.divmod(pairs, self.size)
        found = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        kept = np.where(self.pairs[found] == pairs, self.counts[found] - self.discount, 0)
        backoff = self.discount * self.followers[firsts] * self.continuation[seconds]
        totals = self.totals[firsts]
        smoothed = (kept + backoff) / totals.clip(min=1)
        return np.where(totals > 0, smoothed, self.continuation[seconds])

    def loss(self, rows: TokenRows) -> float:
        """Return the mean cross-entropy of the rows, in nats per token."""
        return float(-np.log(self.probabilities(rows)).mean())
