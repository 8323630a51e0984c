"""This module splits tokenized texts into sentences, and builds new texts from such pieces."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from sentilab.data.tokens import TextTokenizer

FULL_STOPS = set(".!?\u3002\uff01\uff1f")
MIN_TOKENS, MAX_TOKENS = 3, 62


class Sentences:
    """A Sentences object finds sentences and words in the token ids of one tokenizer.

    Its `markers` are the special tokens around every text, such as [CLS] and [SEP].
    """

    def __init__(self, tokenizer: TextTokenizer) -> None:
        self.tokenizer, self.spellings = tokenizer, tokenizer.spellings()
        # If the vocabulary does not mark the starts of words, every token counts as a word.
        if not any(text.startswith(" ") for text in self.spellings):
            self.spellings = [f" {text}" for text in self.spellings]
        self.is_stop = np.array([text.strip()[-1:] in FULL_STOPS for text in self.spellings])
        self.markers = np.array(tokenizer.backend.encode("").ids, dtype=np.int32)
        self.word_mask, self.phrase = cache(self._word_mask), cache(self._phrase)

    def split(self, row: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the token ids of each sentence in a text, without the text's special tokens.

        Very short pieces such as "Mr." and very long run-on passages are left out.
        """
        ends = (np.flatnonzero(self.is_stop[row]) + 1).tolist()
        for start, end in zip([self.tokenizer.opening, *ends], ends, strict=False):
            if MIN_TOKENS <= end - start <= MAX_TOKENS:
                yield row[start:end]

    def as_text(self, *parts: np.ndarray) -> np.ndarray:
        """Join pieces of token ids into one text, with special tokens and truncation as usual."""
        markers, at = self.markers, self.tokenizer.opening
        return self.tokenizer.truncate(np.concatenate([markers[:at], *parts, markers[at:]]))

    def is_word(self, text: str) -> bool:
        """Return whether the text is a single token in the vocabulary."""
        return len(self.phrase(text)) == 1

    def _word_mask(self, words: str) -> np.ndarray:
        """Return a boolean mask over the vocabulary that marks these space-separated words.

        A token must start a word to match, except for punctuation and the "t" of "n't".
        """
        wanted = {f" {word}" for word in words.split()} | (set(words.split()) & set("t?,;:()"))
        return np.array([spelling.lower() in wanted for spelling in self.spellings])

    def _phrase(self, text: str) -> np.ndarray:
        """Return the token ids that a few words would have in the middle of a sentence."""
        spaced = f" {text}" if text[0].isalpha() else text
        encoding = self.tokenizer.backend.encode(spaced, add_special_tokens=False)
        return np.array(encoding.ids, dtype=np.int32)
