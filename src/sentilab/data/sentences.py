"""Cutting token rows into sentences."""

from collections.abc import Iterator

import numpy as np

from sentilab.data.tokens import TextTokenizer

FULL_STOPS = set(".!?\u3002\uff01\uff1f")
MIN_TOKENS, MAX_TOKENS = 3, 62


class Sentences:
    def __init__(self, tokenizer: TextTokenizer) -> None:
        self.tokenizer, self.spellings = tokenizer, tokenizer.spellings()
        self.is_stop = np.array([text.strip()[-1:] in FULL_STOPS for text in self.spellings])
        self.markers = np.array(tokenizer.backend.encode("").ids, dtype=np.int32)

    def of(self, row: np.ndarray) -> Iterator[np.ndarray]:
        """Without the text's markers. Scraps such as "Mr." and run-on passages are left out."""
        ends = (np.flatnonzero(self.is_stop[row]) + 1).tolist()
        for start, end in zip([self.tokenizer.opening, *ends], ends, strict=False):
            if MIN_TOKENS <= end - start <= MAX_TOKENS:
                yield row[start:end]

    def as_text(self, *parts: np.ndarray) -> np.ndarray:
        """A row of its own, as the tokenizer would make it."""
        opening, closing = np.split(self.markers, [self.tokenizer.opening])
        return self.tokenizer.truncate(np.concatenate([opening, *parts, closing]))
