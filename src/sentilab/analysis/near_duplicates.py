"""Texts that are nearly the same, by MinHash (Broder 1997), at a cost that is linear in the text.

Two texts match if they share most of their shingles: runs of five characters, whatever the case,
the spacing and the punctuation.
"""

import re
import unicodedata

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

SHINGLE, SIMILAR = 5, 0.8  # the Jaccard index from which two texts match
BANDS, BAND = 12, 4  # such a pair shares a band with probability 1 - (1 - 0.8^4)^12 = 99.8%
LONGEST = 20_000  # characters of a text that are compared
_WEIGHTS = (
    np.random.default_rng(0).integers(2**63, size=SHINGLE + BANDS * BAND, dtype=np.uint64) | 1
)


def shingles(text: str) -> np.ndarray:
    """Their hashes, each once. A text of signs alone, as of emoji, keeps them."""
    text = unicodedata.normalize("NFKC", text[:LONGEST]).casefold()
    letters = (re.sub(r"[\W_]+", "", text) or text).ljust(SHINGLE)
    codes = np.frombuffer(letters.encode("utf-32-le"), np.uint32).astype(np.uint64)
    hashes = np.lib.stride_tricks.sliding_window_view(codes, SHINGLE) @ _WEIGHTS[:SHINGLE]
    return np.unique(hashes ^ (hashes >> np.uint64(29)))


def near_duplicates(texts: list[str]) -> np.ndarray:
    """For each text, the number of its group. A text without a match has a group of its own."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    distinct = list(numbers)
    signatures = np.array([np.outer(_WEIGHTS[SHINGLE:], shingles(t)).min(axis=1) for t in distinct])
    candidates: set[tuple[int, int]] = set()
    for keys in signatures.reshape(-1, BANDS, BAND).sum(axis=2).T:
        # Of the texts that share a band, each is held against the next, and not against all.
        order = np.argsort(keys, kind="stable")
        pairs = np.column_stack([order[:-1], order[1:]])[keys[order[:-1]] == keys[order[1:]]]
        close = (signatures[pairs[:, 0]] == signatures[pairs[:, 1]]).mean(axis=1) > SIMILAR - 0.25
        candidates.update(map(tuple, pairs[close].tolist()))
    matches = [(a, b) for a, b in candidates if _jaccard(distinct[a], distinct[b]) >= SIMILAR]
    ends = np.array(matches, dtype=int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(matches)), ends), shape=(len(distinct), len(distinct)))
    return connected_components(graph, directed=False)[1][[numbers[text] for text in texts]]


def _jaccard(one: str, other: str) -> float:
    first, second = shingles(one), shingles(other)
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return shared / (len(first) + len(second) - shared)
