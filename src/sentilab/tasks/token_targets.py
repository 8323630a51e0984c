"""This module turns a batch of texts into the inputs and targets of a language model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sentilab.data.batches import Batch, pad
from sentilab.data.tokens import TextTokenizer, TokenRows, token_counts
from sentilab.tasks.spans import SpanCorruption

IGNORE_INDEX = -1  # The loss skips every position that has this target.


def word_mask(batch: Batch, tokenizer: TextTokenizer) -> Tensor:
    """Return a mask [B, L] that is True on a text's own tokens, but not on markers or padding."""
    positions = torch.arange(batch.ids.shape[1])
    ends = batch.lengths[:, None] - tokenizer.closing
    return (positions >= tokenizer.opening) & (positions < ends)


class TokenTargets(ABC):
    """A TokenTargets object chooses which tokens of a batch a language model must predict."""

    @abstractmethod
    def count(self, batch: Batch) -> int:
        """Return the number of tokens that the model must predict in this batch."""

    @abstractmethod
    def add_targets(self, batch: Batch) -> Batch:
        """Return a batch that holds the model's input ids and the targets [B, L].

        Each target is the token to predict at that position, or IGNORE_INDEX.
        """

    def decoder_input(self, batch: Batch) -> list[Tensor]:
        """Return the decoder's inputs for an encoder-decoder, and [] for any other model."""
        return []


class NextToken(TokenTargets):
    """NextToken makes the target at each position the token that follows it."""

    def count(self, batch: Batch) -> int:
        return int((batch.lengths - 1).sum())

    def add_targets(self, batch: Batch) -> Batch:
        last = torch.arange(batch.ids.shape[1]) >= batch.lengths[:, None] - 1
        targets = batch.ids.roll(-1, 1).masked_fill(last, IGNORE_INDEX)
        return Batch(batch.ids, batch.lengths, targets)


class MaskedTokens(TokenTargets):
    """MaskedTokens replaces some tokens with [MASK], and makes the original tokens the targets.

    `share` of the tokens are masked, up to a limit of `most` tokens in a batch.
    """

    def __init__(
        self, tokenizer: TextTokenizer, rows: TokenRows, share: float, most: int | None = None
    ) -> None:
        self.tokenizer, self.share, self.most = tokenizer, share, most
        # Tokens that are rare in `rows` are masked more often, since predicting "the" teaches
        # little.
        counts = torch.from_numpy(token_counts(rows, tokenizer.vocab_size))
        self.chances = (1e-3 * counts.sum() / counts.clamp(min=1)).clamp(max=1).sqrt()

    def count(self, batch: Batch) -> int:
        words = int(word_mask(batch, self.tokenizer).sum())
        return max(1, min(round(self.share * words), self.most or words))

    def hide(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Mask random tokens, and return the new ids, the masked places and the original tokens.

        The shapes are [B, L], [M, 2] and [M], for M masked tokens. A place is a pair of a text's
        index and a position in that text.
        """
        places = word_mask(batch, self.tokenizer).nonzero()
        if len(places) == 0:  # No text has a word, so the first text's first token is masked.
            places = torch.zeros(1, 2, dtype=torch.int64)
        tokens = batch.ids[places[:, 0], places[:, 1]]
        chosen = torch.multinomial(self.chances[tokens], self.count(batch))
        hidden = places[chosen]
        ids = batch.ids.index_put(hidden.unbind(dim=1), torch.tensor(self.tokenizer.mask_id))
        return ids, hidden, tokens[chosen]

    def add_targets(self, batch: Batch) -> Batch:
        ids, hidden, answers = self.hide(batch)
        targets = torch.full_like(ids, IGNORE_INDEX).index_put(hidden.unbind(dim=1), answers)
        return Batch(ids, batch.lengths, targets)


@dataclass
class MissingSpans(TokenTargets):
    """MissingSpans cuts spans out of each text, and makes the spans a decoder's targets."""

    corruption: SpanCorruption

    def count(self, batch: Batch) -> int:
        return sum(map(self.corruption.target_length, batch.lengths.tolist()))

    def add_targets(self, batch: Batch) -> Batch:
        """Return a batch of the corrupted texts, with the decoder's targets [B, T]."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        rows = zip(batch.ids.tolist(), batch.lengths.tolist(), strict=True)
        pairs = [self.corruption.corrupt(ids[:length], rng) for ids, length in rows]
        sources, (targets, lengths) = map(pad, zip(*pairs, strict=True))
        after_end = torch.arange(targets.shape[1]) >= lengths[:, None]
        return Batch(*sources, targets.masked_fill(after_end, IGNORE_INDEX))

    def decoder_input(self, batch: Batch) -> list[Tensor]:
        """Return the targets shifted right by one position, for teacher forcing.

        The end marker also serves as the decoder's start token.
        """
        shifted = torch.nn.functional.pad(batch.targets[:, :-1], (1, 0), value=self.corruption.end)
        return [shifted.clamp(min=0)]
