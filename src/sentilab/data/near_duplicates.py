"""Texts that are nearly the same, at a cost that is linear in their number.

Two texts match if they have the same letters, whatever the case, spacing and punctuation. They also
match if one has nearly all the word bigrams of the other, as when a signature is added to it.
Bigrams that many texts share are boilerplate, and are no evidence that two texts are twins.
"""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from zlib import crc32

import numpy as np

from sentilab.data.corpus import Rows
from sentilab.data.normalisation import normalised
from sentilab.utils.progress import progress_bar

# Stored models hold sketches, and so depend on these.
OPENING = 1000  # characters of a text that its bigrams come from
KEY, BIGRAMS = 4, 32  # a sketch's 16-bit columns: a hash of the letters, and the least bigrams
EMPTY = 2**16 - 1
MULTIPLIER = np.uint32(2_654_435_761)

CONTAINED = 0.8  # the longer text has more than this share of the shorter one's bigrams
MIN_SHARED = 2
MANY_TEXTS, MANY_SHARE = 20, 0.02  # what more texts than both of these share is a template
# A group is a template too if it has more than so many texts, and fills over this share of a class.
TEMPLATE, FIRST_TEMPLATE = (8, 0.5), (3, 0.2)  # The second is for data.rules_version=1.
TABLES = 16  # a pair that shares half its bigrams meets in one with probability 1 - 0.75^16 = 99%
CHUNK = 4096  # rows, whose arrays then stay in the CPU's cache


class _Spacing(dict[int, str]):
    """For str.translate. Punctuation parts words. An emoji is a word, and so is each character of
    a script without spaces."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)
        is_unspaced = 0x0E00 <= code < 0x10A0 or 0x1780 <= code < 0x1800  # Thai to Khmer
        is_ideograph = 0x3040 <= code < 0xA000 or code >= 0x20000
        if kind[0] not in "LMN" and kind != "So":
            self[code] = " "
        elif is_unspaced or is_ideograph or kind == "So":
            self[code] = f" {character} "
        else:
            self[code] = character
        return self[code]


SPACING = _Spacing()


def sketches_of(texts: Sequence[str]) -> np.ndarray:
    """[texts, KEY + BIGRAMS]: all that `groups_of` needs of each text (Broder 1997)."""
    sketches = np.empty((len(texts), KEY + BIGRAMS), dtype="<u2")
    starts = range(0, len(texts), CHUNK)
    for start in progress_bar("near-duplicates", len(starts), "part", iterable=starts):
        chunk = texts[start : start + CHUNK]
        words = [normalised(text[:OPENING]).translate(SPACING).encode().split() for text in chunk]
        keys = b"".join(map(_key, chunk, words))
        sketches[start : start + CHUNK, :KEY] = np.frombuffer(keys, "<u2").reshape(-1, KEY)
        sketches[start : start + CHUNK, KEY:] = _least_bigrams(words)
    return sketches


def with_sketches(rows: Rows) -> Rows:
    """Return the rows with a sketch of each text, by which its near-duplicates can be found."""
    return replace(rows, sketches=sketches_of(rows.texts))


def _key(text: str, words: list[bytes]) -> bytes:
    """A text of signs alone keeps them."""
    letters = b"".join(words) or text[:OPENING].strip().encode()
    return hashlib.blake2b(letters + text[OPENING:].encode(), digest_size=2 * KEY).digest()


def _least_bigrams(words: list[list[bytes]]) -> np.ndarray:
    """[texts, BIGRAMS]: each text's least distinct hashes in order, and then EMPTY."""
    hashes = np.fromiter(map(crc32, chain.from_iterable(words)), dtype=np.uint32)
    owners = np.arange(len(words), dtype=np.uint32).repeat([*map(len, words)])
    bigrams = (hashes[:-1] * MULTIPLIER + hashes[1:]) * MULTIPLIER >> 16
    pairs = np.sort((owners[1:] << 16 | bigrams)[owners[:-1] == owners[1:]])
    owners, bigrams = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], 2**16)
    ranks = np.arange(len(owners)) - np.searchsorted(owners, np.arange(len(words)))[owners]
    least, kept = np.full((len(words), BIGRAMS), EMPTY, dtype=np.uint16), ranks < BIGRAMS
    least[owners[kept], ranks[kept]] = bigrams[kept]
    return least


def groups_of(
    sketches: np.ndarray, targets: np.ndarray | None = None, template: tuple[int, float] = TEMPLATE
) -> np.ndarray:
    """For each text, the number of its group. A text without a match has a group of its own."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    keys = np.ascontiguousarray(sketches[:, :KEY]).view("<u8")[:, 0]
    _, firsts, spelled_as = np.unique(keys, return_index=True, return_inverse=True)
    bigrams, count = sketches[firsts, KEY:], len(firsts)
    many = max(MANY_TEXTS, MANY_SHARE * count)
    is_telling = np.bincount(bigrams.ravel(), minlength=EMPTY + 1) <= many
    is_telling[EMPTY] = False

    pairs = [
        candidates[_match(bigrams[candidates[:, 0]], bigrams[candidates[:, 1]], is_telling)]
        for candidates in _candidates(bigrams, is_telling)
    ]
    ends = np.concatenate([np.empty((0, 2), dtype=int), *pairs]).T
    graph = sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(count, count))
    groups = connected_components(graph, directed=False)[1]

    # The texts of a template differ in what matters, and one group of them could not be split.
    classes = np.zeros(count, dtype=int) if targets is None else targets[firsts]
    few_texts, class_share = template
    most = (class_share * np.bincount(classes)[classes]).clip(few_texts, many)
    is_template = np.isin(groups, groups[np.bincount(groups)[groups] > most])
    return np.where(is_template, count + np.arange(count), groups)[spelled_as]


def _candidates(bigrams: np.ndarray, is_telling: np.ndarray) -> Iterator[np.ndarray]:
    """Chunks of pairs of rows, by MinHash. Sorted by three such hashes, twins become neighbours."""
    rows = np.flatnonzero(is_telling[bigrams].sum(axis=1) >= MIN_SHARED)
    telling = np.where(is_telling[bigrams], bigrams, 0)[rows].T.copy()  # [BIGRAMS, rows]
    telling = np.where(telling, telling, telling.max(axis=0))  # a repeat changes no minimum
    rng, found = np.random.default_rng(0), []
    for multipliers in rng.integers(EMPTY, size=(TABLES, 3), dtype=np.uint16) | 1:
        first, second, third = ((telling * m).min(axis=0).astype(np.int64) for m in multipliers)
        band = first << 16 | second
        order = np.argsort(band << 16 | third, kind="stable")
        places = np.flatnonzero(band[order[:-1]] == band[order[1:]])
        found.append(rows[order[places]] << 32 | rows[order[places + 1]])
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(found)), 2**32))
    return (pairs[start : start + CHUNK] for start in range(0, len(pairs), CHUNK))


def _match(one: np.ndarray, other: np.ndarray, is_telling: np.ndarray) -> np.ndarray:
    """Each [pairs, BIGRAMS] -> [pairs]"""
    # Up to this hash, both sketches have all of their texts' bigrams.
    limit = np.minimum(one[:, -1:], other[:, -1:]).clip(max=EMPTY - 1)
    both = np.sort(np.hstack([one, other]), axis=1)
    repeated = np.where(both[:, :-1] == both[:, 1:], both[:, 1:], EMPTY)

    parts = one, other, repeated
    *sizes, shared = ((part <= limit).sum(axis=1) for part in parts)
    *telling, shared_telling = (((part <= limit) & is_telling[part]).sum(axis=1) for part in parts)
    return (
        (shared > CONTAINED * np.minimum(*sizes))
        & (shared_telling > CONTAINED * np.minimum(*telling))
        & (shared_telling >= np.maximum(*telling) / 2)
    )
