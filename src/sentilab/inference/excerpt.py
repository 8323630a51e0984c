"""This module drops the unread part of a long text, before the text is tokenized.

A model reads `max_length` tokens, from a text's start or from both its ends. Tokenizing the rest
could take minutes and gigabytes. An excerpt keeps enough characters to give the same tokens.

A text's *size* is its length after Unicode decomposition, which turns one character into up to 18.
"""

import unicodedata
from dataclasses import dataclass

from sentilab.data.tokens import TextTokenizer

# A text is kept whole if its size is at most this many times the number of tokens that are read.
SHORT_SIZE = 8
# The search for tokens ends at this size for each token wanted, as in a text that is mostly spaces.
MAX_SIZE = 64
# A cut changes the tokens of the word that it splits, so each end keeps this many spare tokens.
SPARE_TOKENS = 128


@dataclass(slots=True)
class Excerpt:
    """An Excerpt is a text in which one space may stand for a part that was dropped."""

    text: str
    gap: tuple[int, int] | None = None  # This is the dropped part's start and end in the original.

    def position_in_original(self, position: int) -> int:
        """Convert a position in the excerpt to the same place in the original text."""
        if self.gap is None or position <= self.gap[0]:
            return position
        return position - (self.gap[0] + 1) + self.gap[1]


def make_excerpt(text: str, tokenizer: TextTokenizer) -> Excerpt:
    """Return the part of a text that gives the tokens which the model reads."""
    short = SHORT_SIZE * (tokenizer.max_length + SPARE_TOKENS)
    if len(text) <= short and (text.isascii() or _size(text) <= short):
        return Excerpt(text)
    start = _length_with_tokens(text, tokenizer, tokenizer.max_length - tokenizer.tail)
    end = len(text)
    if tokenizer.tail > tokenizer.closing and start < end:
        end -= _length_with_tokens(text, tokenizer, tokenizer.tail, from_end=True)
    return Excerpt(f"{text[:start]} {text[end:]}", (start, end)) if start < end else Excerpt(text)


def _length_with_tokens(
    text: str, tokenizer: TextTokenizer, tokens: int, from_end: bool = False
) -> int:
    """Return how many characters at the text's start or end hold `tokens` plus SPARE_TOKENS."""
    size = wanted = tokens + SPARE_TOKENS
    while True:
        size *= 2
        length = _length_within(text[-size:][::-1] if from_end else text, size)
        if length == len(text) or size >= MAX_SIZE * wanted:
            return length
        [ids] = tokenizer.tokenize([text[-length:] if from_end else text[:length]])
        if len(ids) >= wanted:
            return length


def _length_within(text: str, size: int) -> int:
    """Return how many of the text's first characters reach `size`, rounded up to 32."""
    length = 0
    while size > 0 and length < len(text):
        size -= _size(text[length : length + 32])
        length += 32
    return min(length, len(text))


def _size(text: str) -> int:
    """Return the text's length after Unicode decomposition."""
    # The text is taken in parts, since Python sorts a run of accents in quadratic time.
    parts = (text[start : start + 512] for start in range(0, len(text), 512))
    return sum(len(unicodedata.normalize("NFKD", part)) for part in parts)
