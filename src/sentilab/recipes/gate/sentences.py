"""Cutting token rows into sentences."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from sentilab.data.tokens import TextTokenizer

FULL_STOPS = set(".!?\u3002\uff01\uff1f")
MIN_TOKENS, MAX_TOKENS = 3, 62


class Sentences:
    def __init__(self, tokenizer: TextTokenizer) -> None:
        self.tokenizer, self.spellings = tokenizer, tokenizer.spellings()
        if not any(text.startswith(" ") for text in self.spellings):  # it marks no word's start
            self.spellings = [f" {text}" for text in self.spellings]
        self.is_stop = np.array([text.strip()[-1:] in FULL_STOPS for text in self.spellings])
        self.markers = np.array(tokenizer.backend.encode("").ids, dtype=np.int32)
        self.words, self.phrase = cache(self._words), cache(self._phrase)

    def of(self, row: np.ndarray) -> Iterator[np.ndarray]:
        """Without the text's markers. Scraps such as "Mr." and run-on passages are left out."""
        ends = (np.flatnonzero(self.is_stop[row]) + 1).tolist()
        for start, end in zip([self.tokenizer.opening, *ends], ends, strict=False):
            if MIN_TOKENS <= end - start <= MAX_TOKENS:
                yield row[start:end]

    def as_text(self, *parts: np.ndarray) -> np.ndarray:
        """A row of its own, as the tokenizer would make it."""
        markers, at = self.markers, self.tokenizer.opening
        return self.tokenizer.truncate(np.concatenate([markers[:at], *parts, markers[at:]]))

    def is_word(self, text: str) -> bool:
        """Whether it is a single token."""
        return len(self.phrase(text)) == 1

    def _words(self, words: str) -> np.ndarray:
        """A mask over the vocabulary. Punctuation and the t of n't need no space before them."""
        wanted = {f" {word}" for word in words.split()} | (set(words.split()) & set("t?,;:()"))
        return np.array([spelling.lower() in wanted for spelling in self.spellings])

    def _phrase(self, text: str) -> np.ndarray:
        """The tokens of a few words, as they would be within a sentence."""
        spaced = f" {text}" if text[0].isalpha() else text
        encoding = self.tokenizer.backend.encode(spaced, add_special_tokens=False)
        return np.array(encoding.ids, dtype=np.int32)
