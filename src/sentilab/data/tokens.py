"""A tokenizer turns a text into token ids, in the same way for training and for predicting.

A token is a word or a piece of a word, and its id is its row in the model's embedding table.
A marker is a token that stands for no text, such as BERT's opening [CLS] and closing [SEP].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from tokenizers import Tokenizer

from sentilab.data.quick_tokenizer import QuickTokenizer

PAD, MASK, CLS, SEP = "[PAD]", "[MASK]", "[CLS]", "[SEP]"
END_OF_TEXT = "<|endoftext|>"  # This is GPT-2's only marker.
CHUNK = 1024  # This many texts are tokenized at once, since the library's output is bulky.
MUCH_TEXT = 100_000  # After this many characters, building a QuickTokenizer pays off.
SCORING_TOKENS = 8192  # With this many tokens, a batch's activations fit in a CPU's cache.

TokenRows = list[np.ndarray]
# A QuickTokenizer cannot be pickled, so it is cached here and not within a TextTokenizer.
_quick_tokenizer = lru_cache(maxsize=2)(QuickTokenizer.try_build)


@dataclass
class Examples:
    """Examples are tokenized texts, each with the target that a model should predict for it."""

    tokens: TokenRows
    targets: np.ndarray
    truncated: int = 0  # This many of the texts were too long, and were cut.

    def __len__(self) -> int:
        return len(self.tokens)

    def take(self, indices: np.ndarray) -> "Examples":
        """Return the examples at these indices, in that order."""
        return Examples([self.tokens[index] for index in indices], self.targets[indices])


def token_counts(rows: TokenRows, vocab_size: int) -> np.ndarray:
    """Return how often each token of the vocabulary occurs in the rows."""
    return np.bincount(np.concatenate(rows), minlength=vocab_size)


def pad_to_array(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as one array [B, L] with zeros after each text, and their lengths [B]."""
    lengths = [len(row) for row in rows]
    ids = np.zeros((len(rows), max(1, *lengths)), dtype=np.int64)
    for line, row in zip(ids, rows, strict=True):
        line[: len(row)] = row
    return ids, np.array(lengths, dtype=np.int64)


def batches_by_length(rows: TokenRows, tokens: int = SCORING_TOKENS) -> Iterator[list[int]]:
    """Yield the indices of texts in batches of about `tokens` tokens, the longest texts first."""
    order = np.argsort([-len(row) for row in rows], kind="stable").tolist()
    start = 0
    while start < len(order):
        size = max(1, tokens // max(32, len(rows[order[start]])))
        yield order[start : start + size]
        start += size


@dataclass
class TextTokenizer:
    """This class adds a length limit to a tokenizer from Hugging Face's tokenizers library."""

    backend: Tokenizer
    max_length: int  # A longer text is cut to this many tokens.
    truncation: str  # "head" keeps a long text's start, and "ends" keeps its start and its end.
    keep_padding: bool  # If true, [PAD] fills every text and counts as real, as in the tutorial.

    def __post_init__(self) -> None:
        self.pad_id, self.mask_id = self._id_of(PAD, "<pad>"), self._id_of(MASK, "<mask>")
        # Count the markers that open and close every text, by tokenizing a text of one token.
        one_token = self.backend.encode(self.backend.id_to_token(self.mask_id))
        inside = [part is not None for part in one_token.sequence_ids]
        self.opening, self.closing = inside.index(True), inside[::-1].index(True)
        self.characters_read = 0

    def encode(self, texts: Sequence[str]) -> TokenRows:
        """Return the token ids of each text, cut to the length that the model reads."""
        return [self.truncate_and_pad(ids) for ids in self.tokenize(texts)]

    def tokenize(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yield all the token ids of each text, without applying the length limit."""
        self.characters_read += sum(map(len, texts))
        quick = _quick_tokenizer(self.backend) if self.characters_read >= MUCH_TEXT else None
        for chunk in (texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)):
            if quick:
                yield from quick.encode(chunk)
            else:
                for encoding in self.backend.encode_batch_fast(chunk):
                    yield np.array(encoding.ids, dtype=np.int32)

    def truncate(self, ids: np.ndarray) -> np.ndarray:
        """Cut one text's token ids to `max_length`, if it has more."""
        if len(ids) <= self.max_length:
            return ids
        return np.concatenate([ids[: self.max_length - self.tail], ids[len(ids) - self.tail :]])

    def truncate_and_pad(self, ids: np.ndarray) -> np.ndarray:
        """Cut one text's token ids to `max_length`, and pad them to it if `keep_padding` is set."""
        ids = self.truncate(ids)
        if self.keep_padding:
            return np.pad(ids, (0, self.max_length - len(ids)), constant_values=self.pad_id)
        return ids

    def _id_of(self, *spellings: str) -> int:
        """Return the id of a special token, given the `spellings` that tokenizers use for it.

        The first spelling that the vocabulary has is used. If it has none, the id is that of
        <|endoftext|>, or 0 if that token is missing too.
        """
        found = map(self.backend.token_to_id, (*spellings, END_OF_TEXT))
        return next((index for index in found if index is not None), 0)

    @cached_property
    def vocab_size(self) -> int:
        """Return the number of rows that an embedding table needs for this tokenizer."""
        return max(self.backend.get_vocab().values()) + 1

    @property
    def tail(self) -> int:
        """Return how many tokens are kept from the end of a text that has to be cut."""
        # Reviewers sum up at the end, so "ends" spends three quarters of the limit there.
        return self.max_length * 3 // 4 if self.truncation == "ends" else self.closing

    def spellings(self) -> list[str]:
        """Return the text of each token in the vocabulary, such as " play" and "ing"."""
        inside = getattr(self.backend.model, "continuing_subword_prefix", None)  # BERT's is ##.
        spelled = [""] * self.vocab_size
        for token, index in self.backend.get_vocab().items():
            if not inside:
                spelled[index] = token.replace("▁", " ").replace("Ġ", " ")
            else:
                spelled[index] = (
                    token.removeprefix(inside) if token.startswith(inside) else f" {token}"
                )
        for index, added in self.backend.get_added_tokens_decoder().items():
            spelled[index] = "" if added.special else spelled[index]
        return spelled

    def warm_up(self) -> None:
        """Build the quicker tokenizer for large inputs now, so that no later call waits for it."""
        self.characters_read += MUCH_TEXT
        _quick_tokenizer(self.backend)

    def cut_to(self, length: int | None) -> "TextTokenizer":
        """Return a tokenizer like this one that keeps at most `length` tokens of a text."""
        return replace(self, max_length=length) if length and length < self.max_length else self

    def pieces(self, ids: np.ndarray) -> TokenRows:
        """Split a long text into chunks of `max_length` tokens, for a language model."""
        # Chunks overlap by one token, since a chunk's first token is never guessed.
        starts = range(0, len(ids) - 1, self.max_length - 1)
        return [ids[start : start + self.max_length] for start in starts]
