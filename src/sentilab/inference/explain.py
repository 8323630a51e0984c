"""Which words drove a prediction, found by occlusion: deleting each in turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sentilab.data.tokens import TextTokenizer, TokenRows


@dataclass
class Word:
    word: str
    start: int  # word == text[start:end]
    end: int
    score: float  # how far the label's log-odds fall without it


def occlusion(
    text: str, label: int, tokenizer: TextTokenizer, logits: Callable[[TokenRows], np.ndarray]
) -> list[Word]:
    """The words that the model read, in order. The pieces of a word go together."""
    encoding = tokenizer.backend.encode(text)
    read = tokenizer.truncate(np.arange(len(encoding.ids)))
    ids = np.array(encoding.ids)[read]
    owners = np.array([-1 if word is None else word for word in encoding.word_ids])[read]
    offsets = np.array(encoding.offsets)[read]
    words = np.unique(owners[owners >= 0])

    rows = [tokenizer.truncate_and_pad(ids)] + [
        tokenizer.truncate_and_pad(ids[owners != word]) for word in words
    ]
    odds = log_odds(logits(rows), label)
    spans = [_span(text, offsets[owners == word]) for word in words]
    return [
        Word(text[start:end], start, end, float(odds[0] - without))
        for (start, end), without in zip(spans, odds[1:], strict=True)
    ]


def _span(text: str, offsets: np.ndarray) -> tuple[int, int]:
    """Without the space that a byte-level token starts with."""
    start, end = int(offsets.min()), int(offsets.max())
    return end - len(text[start:end].lstrip() or text[start:end]), end


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """log(p / (1 - p)), which still moves where p has all but reached 1."""
    return logits[:, label] - np.logaddexp.reduce(np.delete(logits, label, axis=1), axis=1)


def shaded(text: str, words: list[Word]) -> Iterator[tuple[str, float]]:
    """All of `text` in pieces, each with a strength from -1 to 1."""
    strongest = max((abs(word.score) for word in words), default=0.0) or 1.0
    done = 0
    for word in words:
        start = max(done, word.start)
        yield text[done:start], 0.0
        yield text[start : word.end], word.score / strongest
        done = max(done, word.end)
    yield text[done:], 0.0
