"""Which words drove a prediction, found by occlusion: hiding each in turn."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding

from sentilab.data.tokens import TextTokenizer, TokenRows
from sentilab.utils.text import UNSPACED

BOUNDARY = re.compile(rf"(?<=[{UNSPACED}])|(?<=\S)[\s{UNSPACED}]")
Span = tuple[int, int]  # text[start:end]


@dataclass
class Word:
    word: str
    start: int  # word == text[start:end]
    end: int
    score: float  # how far the label's log-odds, or the score, fall when it is hidden


def occlusion(
    text: str, tokenizer: TextTokenizer, evidence: Callable[[TokenRows], np.ndarray]
) -> list[Word]:
    """The words that the model read, in order.

    Each is masked where it stands. Deleting it would move every later token to another position
    and attention window, and the word would get the blame for that.
    """
    encoding = tokenizer.backend.encode(text)
    read = tokenizer.truncate(np.arange(len(encoding.ids)))
    ids, offsets = np.array(encoding.ids), np.array(encoding.offsets)
    words = _tokens_by_word(text, encoding, read.tolist())

    rows = [ids[read]]
    rows += [np.where(np.isin(read, word), tokenizer.mask_id, ids[read]) for word in words]
    odds = evidence([*map(tokenizer.truncate_and_pad, rows)])
    spans = [_span(text, offsets[word]) for word in words]
    return [
        Word(text[start:end], start, end, float(odds[0] - without))
        for (start, end), without in zip(spans, odds[1:], strict=True)
    ]


def _tokens_by_word(text: str, encoding: Encoding, read: list[int]) -> list[list[int]]:
    """In a script without spaces, a tokenizer's word is a whole clause, so each token counts."""
    owners, offsets = encoding.word_ids, encoding.offsets
    words: list[list[int]] = []
    for token in read:
        if owners[token] is None:  # a marker such as [CLS]
            continue
        start, follows = offsets[token][0], bool(words) and words[-1][-1] == token - 1
        same_character = start < offsets[token - 1][1]  # as its bytes are
        same_word = owners[token] == owners[token - 1] and not BOUNDARY.match(text, start)
        if follows and (same_character or same_word):
            words[-1].append(token)
        else:
            words.append([token])
    return words


def unread_span(text: str, tokenizer: TextTokenizer) -> Span | None:
    """The part of a long text that truncation keeps from the model."""
    offsets = np.array(tokenizer.backend.encode(text).offsets)
    tokens = np.arange(len(offsets))
    cut = np.setdiff1d(tokens, tokenizer.truncate(tokens))
    return _span(text, offsets[cut]) if len(cut) else None


def _span(text: str, offsets: np.ndarray) -> Span:
    """Without the space that a byte-level token starts with."""
    start, end = int(offsets.min()), int(offsets.max())
    return end - len(text[start:end].lstrip() or text[start:end]), end


def shaded(text: str, words: list[Word], unread: Span | None) -> Iterator[tuple[str, float | None]]:
    """All of `text` in pieces, each with a strength from -1 to 1, or None if it was not read."""
    strongest = max((abs(word.score) for word in words), default=0.0) or 1.0
    marks: dict[Span, float | None] = {(w.start, w.end): w.score / strongest for w in words}
    if unread:
        marks[unread] = None
    done = 0
    for start, end in sorted(marks):
        yield text[done:start], 0.0
        yield text[max(done, start) : end], marks[start, end]
        done = max(done, end)
    yield text[done:], 0.0
