"""This module explains a prediction by occlusion, which hides each word of the text in turn."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event

import numpy as np
from tokenizers import Encoding

from sentilab.data.tokens import SCORING_TOKENS, TextTokenizer, TokenRows
from sentilab.inference.excerpt import make_excerpt
from sentilab.utils.text import UNSPACED

BOUNDARY = re.compile(rf"(?<=[{UNSPACED}])|(?<=\S)[\s{UNSPACED}]")
Span = tuple[int, int]  # A span (start, end) stands for text[start:end].
# The model is given about CHUNK_TOKENS tokens at a time, but at least CHUNK_WORDS hidden words.
CHUNK_TOKENS, CHUNK_WORDS = 4 * SCORING_TOKENS, 16


@dataclass
class Word:
    """A Word holds one word of a text, its position, and its effect on the prediction."""

    word: str
    start: int  # The word is text[start:end].
    end: int
    # Hiding the word lowers the label's log-odds, or a regressor's output, by this much.
    score: float


def occlusion(
    text: str,
    tokenizer: TextTokenizer,
    evidence: Callable[[TokenRows], np.ndarray],
    cancel: Event | None = None,
) -> list[Word]:
    """Return the words that the model read, in order, each scored by the effect of hiding it.

    `evidence` takes rows of tokens, and returns how strongly each row supports the first row's
    answer. If another thread sets `cancel`, the work ends early with CancelledError.

    A word is hidden by putting mask tokens in its place. Deleting the word would move every later
    token to another position and attention window, and the word would be blamed for that.
    """
    excerpt = make_excerpt(text, tokenizer)
    encoding = tokenizer.backend.encode(excerpt.text)
    read = tokenizer.truncate(np.arange(len(encoding.ids)))
    ids, offsets = np.array(encoding.ids), np.array(encoding.offsets)
    words = _tokens_by_word(excerpt.text, encoding, read.tolist())

    scores: list[float] = []
    chunk_size = max(CHUNK_WORDS, CHUNK_TOKENS // max(1, len(read)))
    for first in range(0, len(words), chunk_size):
        if cancel and cancel.is_set():
            raise CancelledError
        rows = [ids[read]]
        for word in words[first : first + chunk_size]:
            rows.append(np.where(np.isin(read, word), tokenizer.mask_id, ids[read]))
        odds = evidence([*map(tokenizer.truncate_and_pad, rows)])
        scores += (odds[0] - odds[1:]).tolist()
    spans = (map(excerpt.position_in_original, _span(excerpt.text, offsets[w])) for w in words)
    return [
        Word(text[start:end], start, end, score)
        for (start, end), score in zip(spans, scores, strict=True)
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
    excerpt = make_excerpt(text, tokenizer)
    offsets = np.array(tokenizer.backend.encode(excerpt.text).offsets)
    tokens = np.arange(len(offsets))
    cut = np.setdiff1d(tokens, tokenizer.truncate(tokens))
    if not len(cut):
        return excerpt.gap
    ends = [*map(excerpt.position_in_original, _span(excerpt.text, offsets[cut]))]
    ends += excerpt.gap or ()
    return min(ends), max(ends)


def explanation_fields(unread: Span | None, label: str | None) -> dict[str, object]:
    """Return the JSON fields "unread" and "explained_label" of an explanation.

    `unread` is the span of the text that truncation cut off. `label` is the label that a
    multi-label model has explained. If `label` is None, its field is left out.
    """
    return {"unread": unread} | ({} if label is None else {"explained_label": label})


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
