"""This module finds texts that are nearly the same, in time that is linear in their number.

Two texts match if they have the same letters, whatever the case, spacing and punctuation. They also
match if one has nearly all the word bigrams of the other, as when a signature is added. A bigram
that many texts share is boilerplate, and is not evidence of a match. The other bigrams are called
informative.

Texts are compared by their sketches. A sketch is a short row of 16-bit numbers: a hash of the
text's letters, followed by the smallest hashes of its bigrams (a bottom-k MinHash sketch).
"""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from zlib import crc32

import numpy as np

from sentilab.data.corpus import Rows
from sentilab.data.normalisation import normalise_text
from sentilab.utils.progress import progress_bar

# Saved models hold sketches, so the constants from OPENING to MULTIPLIER must not change.
OPENING = 1000  # The bigrams come from this many characters at the start of a text.
KEY, BIGRAMS = 4, 32  # A sketch has this many columns for the letters' hash and for the bigrams.
EMPTY = 2**16 - 1  # This value pads the sketch of a text that has few bigrams.
MULTIPLIER = np.uint32(2_654_435_761)

CONTAINED = 0.8  # In a match, the longer text has over this share of the shorter one's bigrams.
MIN_SHARED = 2  # A text needs this many informative bigrams to be matched by its bigrams.
# A bigram is boilerplate, and a group is a template, if it covers more than this number of texts
# and more than this share of all texts.
MANY_TEXTS, MANY_SHARE = 20, 0.02
# A group is also a template if it has more than 8 texts and is over half of its class.
# FIRST_TEMPLATE holds the limits for data.rules_version=1.
TEMPLATE, FIRST_TEMPLATE = (8, 0.5), (3, 0.2)
# With this many hash tables, two texts that share half their bigrams meet in some table with
# probability 1 - 0.75^16 = 99%.
TABLES = 16
CHUNK = 4096  # This many rows are handled at once, so that their arrays fit in the CPU's cache.


class _Spacing(dict[int, str]):
    """This table for str.translate puts spaces between words, and is filled on demand.

    Punctuation becomes a space. An emoji becomes a separate word, and so does each character of a
    script without spaces.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)
        # These ranges hold Thai, Lao, Tibetan, Burmese and Khmer.
        is_unspaced = 0x0E00 <= code < 0x10A0 or 0x1780 <= code < 0x1800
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
    """Return a sketch of each text, as an array [texts, KEY + BIGRAMS] (Broder 1997).

    The sketches are enough to find near-duplicates, so the texts themselves need not be kept.
    """
    sketches = np.empty((len(texts), KEY + BIGRAMS), dtype="<u2")
    starts = range(0, len(texts), CHUNK)
    for start in progress_bar("near-duplicates", len(starts), "part", iterable=starts):
        chunk = texts[start : start + CHUNK]
        words = [
            normalise_text(text[:OPENING]).translate(SPACING).encode().split() for text in chunk
        ]
        keys = b"".join(map(_letters_hash, chunk, words))
        sketches[start : start + CHUNK, :KEY] = np.frombuffer(keys, "<u2").reshape(-1, KEY)
        sketches[start : start + CHUNK, KEY:] = _smallest_bigram_hashes(words)
    return sketches


def with_sketches(rows: Rows) -> Rows:
    """Return the rows with a sketch of each text, by which its near-duplicates can be found."""
    return replace(rows, sketches=sketches_of(rows.texts))


def _letters_hash(text: str, words: list[bytes]) -> bytes:
    """Return a hash that is equal for texts that have the same letters.

    `words` holds the words in the first OPENING characters, which are hashed without their spacing.
    The rest of a longer text is hashed as it is. A text without words, such as "???", is hashed
    with its punctuation.
    """
    letters = b"".join(words) or text[:OPENING].strip().encode()
    return hashlib.blake2b(letters + text[OPENING:].encode(), digest_size=2 * KEY).digest()


def _smallest_bigram_hashes(words: list[list[bytes]]) -> np.ndarray:
    """Return each text's smallest distinct bigram hashes, sorted and padded with EMPTY.

    `words` holds the words of each text. The result is [texts, BIGRAMS].
    """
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
    """Return a group number for each sketch, such that near-duplicates share a number.

    A very large group probably comes from a template, such as an automatic notice. Such a group is
    broken up, and only its texts with the same letters stay together.

    `template` is a number of texts and a share of a class. A group that exceeds both counts as a
    template. `targets` gives each text's class.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    keys = np.ascontiguousarray(sketches[:, :KEY]).view("<u8")[:, 0]
    _, firsts, spelled_as = np.unique(keys, return_index=True, return_inverse=True)
    bigrams, count = sketches[firsts, KEY:], len(firsts)
    many = max(MANY_TEXTS, MANY_SHARE * count)
    is_informative = np.bincount(bigrams.ravel(), minlength=EMPTY + 1) <= many
    is_informative[EMPTY] = False

    pairs = [
        chunk[_are_matches(bigrams[chunk[:, 0]], bigrams[chunk[:, 1]], is_informative)]
        for chunk in _candidate_pairs(bigrams, is_informative)
    ]
    ends = np.concatenate([np.empty((0, 2), dtype=int), *pairs]).T
    graph = sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(count, count))
    groups = connected_components(graph, directed=False)[1]

    # A template's texts differ in just the words that matter. As one group, they could not be
    # divided between the splits.
    classes = np.zeros(count, dtype=int) if targets is None else targets[firsts]
    few_texts, class_share = template
    most = (class_share * np.bincount(classes)[classes]).clip(few_texts, many)
    is_template = np.isin(groups, groups[np.bincount(groups)[groups] > most])
    return np.where(is_template, count + np.arange(count), groups)[spelled_as]


def _candidate_pairs(bigrams: np.ndarray, is_informative: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of pairs of rows that may be near-duplicates, in chunks [pairs, 2].

    A min-hash is the smallest of a row's bigram hashes after they are scrambled. Similar rows tend
    to have the same min-hash. Each of TABLES rounds sorts the rows by three new min-hashes, which
    puts near-duplicates side by side. Adjacent rows that agree on the first two become a pair.
    """
    rows = np.flatnonzero(is_informative[bigrams].sum(axis=1) >= MIN_SHARED)
    informative = np.where(is_informative[bigrams], bigrams, 0)[rows].T.copy()  # [BIGRAMS, rows]
    # The gaps are filled with a hash that the row has, which changes no minimum.
    informative = np.where(informative, informative, informative.max(axis=0))
    rng, found = np.random.default_rng(0), []
    for multipliers in rng.integers(EMPTY, size=(TABLES, 3), dtype=np.uint16) | 1:
        first, second, third = ((informative * m).min(axis=0).astype(np.int64) for m in multipliers)
        band = first << 16 | second
        order = np.argsort(band << 16 | third, kind="stable")
        places = np.flatnonzero(band[order[:-1]] == band[order[1:]])
        found.append(rows[order[places]] << 32 | rows[order[places + 1]])
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(found)), 2**32))
    return (pairs[start : start + CHUNK] for start in range(0, len(pairs), CHUNK))


def _are_matches(one: np.ndarray, other: np.ndarray, is_informative: np.ndarray) -> np.ndarray:
    """Return a mask [pairs] of the pairs whose texts share nearly all their bigrams.

    `one` and `other` are the bigram hashes [pairs, BIGRAMS] of each pair's two texts.
    `is_informative` marks the hashes that are not boilerplate.
    """
    # Up to this hash, both sketches have all of their texts' bigrams.
    limit = np.minimum(one[:, -1:], other[:, -1:]).clip(max=EMPTY - 1)
    both = np.sort(np.hstack([one, other]), axis=1)
    repeated = np.where(both[:, :-1] == both[:, 1:], both[:, 1:], EMPTY)

    parts = one, other, repeated
    *sizes, shared = ((part <= limit).sum(axis=1) for part in parts)
    *informative, shared_informative = (
        ((part <= limit) & is_informative[part]).sum(axis=1) for part in parts
    )
    return (
        (shared > CONTAINED * np.minimum(*sizes))
        & (shared_informative > CONTAINED * np.minimum(*informative))
        & (shared_informative >= np.maximum(*informative) / 2)
    )
