"""This module explains a prediction by occlusion, which hides each word of the text in turn."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding

from sentilab.data.tokens import TextTokenizer, TokenRows
from sentilab.utils.text import UNSPACED

BOUNDARY = re.compile(rf"(?<=[{UNSPACED}])|(?<=\S)[\s{UNSPACED}]")
Span = tuple[int, int]  # A span (start, end) stands for text[start:end].


@dataclass
class Word:
    """A Word holds one word of a text, its position, and its effect on the prediction."""

    word: str
    start: int  # The word is text[start:end].
    end: int
    # Hiding the word lowers the label's log-odds, or a regressor's output, by this much.
    score: float


def occlusion(
    text: str, tokenizer: TextTokenizer, evidence: Callable[[TokenRows], np.ndarray]
) -> list[Word]:
    """Return the words that the model read, in order, each scored by the effect of hiding it.

    `evidence` takes rows of tokens, and returns how strongly each row supports the first row's
    answer.

    A word is hidden by putting mask tokens in its place. Deleting the word would move every later
    token to another position and attention window, and the word would be blamed for that.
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
    """Group the token positions in `read` into words, and leave out the special tokens.

    In a script without spaces, such as Chinese, the tokenizer's word is a whole clause. Each token
    of such a script therefore counts as a word.
    """
    word_ids, offsets = encoding.word_ids, encoding.offsets
    words: list[list[int]] = []
    for token in read:
        if word_ids[token] is None:  # This is a special token, such as [CLS].
            continue
        start, follows = offsets[token][0], bool(words) and words[-1][-1] == token - 1
        # One character's bytes may be split over several tokens.
        same_character = start < offsets[token - 1][1]
        same_word = word_ids[token] == word_ids[token - 1] and not BOUNDARY.match(text, start)
        if follows and (same_character or same_word):
            words[-1].append(token)
        else:
            words.append([token])
    return words


def unread_span(text: str, tokenizer: TextTokenizer) -> Span | None:
    """Return the part of a text that truncation cuts off, or None if the whole text fits."""
    offsets = np.array(tokenizer.backend.encode(text).offsets)
    tokens = np.arange(len(offsets))
    cut = np.setdiff1d(tokens, tokenizer.truncate(tokens))
    return _span(text, offsets[cut]) if len(cut) else None


def _span(text: str, offsets: np.ndarray) -> Span:
    """Return the span that some tokens cover, without a byte-level token's leading space."""
    start, end = int(offsets.min()), int(offsets.max())
    return end - len(text[start:end].lstrip() or text[start:end]), end


def highlight_pieces(
    text: str, words: list[Word], unread: Span | None
) -> Iterator[tuple[str, float | None]]:
    """Yield the whole text in pieces, each with a strength from -1 to 1 for highlighting.

    A word's strength is its score divided by the largest absolute score. The text between words has
    the strength 0, and the `unread` span has None.
    """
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
