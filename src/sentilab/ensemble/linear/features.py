"""This module builds the SVMs' features, which are token n-grams and character n-grams.

Scaling a feature by s is the same as giving its weight a prior variance of s^2. The texts therefore
stay one binary matrix that all SVMs share. Each SVM applies idf and Naive Bayes ratios through its
own variance for each feature.
"""

import unicodedata
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from sentilab.data.tokens import TokenRows, token_counts
from sentilab.ensemble.linear.counting import (
    document_frequencies,
    incidence_matrix,
    most_common,
    multiply,
)
from sentilab.ensemble.wide import TRIGRAM, feature_keys
from sentilab.model.ngrams import MULTIPLIER, PRIME

CHARACTER_SIZES = range(1, 6)
# In a corpus of this many tokens, character n-grams weigh as much as token n-grams.
CHARACTER_TOKENS = 30_000
MAX_CHARACTER_RATIO = 1.5
MAX_FEATURES, MAX_WEIGHT_CELLS = 1_600_000, 32_000_000  # The cells are features x classes.
MAX_CHARACTERS = 32  # Only this many characters of a token are used.


class Features:
    """Features hold the sparse n-gram matrices of the labelled `rows` and the unlabeled texts.

    The n-grams are counted once, and all SVMs use the result. `spellings` holds the text of each
    token. The first `vocab_size` features are the single tokens.
    """

    def __init__(
        self,
        rows: TokenRows,
        spellings: list[str],
        pair_window: int,
        classes: int,
        unlabeled: TokenRows | None = None,
    ) -> None:
        self.vocab_size, everything = len(spellings), rows + (unlabeled or [])
        size = self.vocab_size
        self.edges = token_edges(spellings, token_counts(rows, size) > 0)
        keys_of = partial(feature_keys, pair_window=pair_window, edges=self.edges)
        keys, counts = document_frequencies(everything, keys_of)
        # Every token is a feature. Any longer feature but a bigram must occur in two texts to be
        # worth its memory.
        enough = (keys >= PRIME) & (counts > (keys >= TRIGRAM * PRIME))
        limit = min(MAX_FEATURES, MAX_WEIGHT_CELLS // classes)
        keys = np.append(np.arange(size), keys[most_common(counts * enough, 1, limit)])
        self.keys = torch.from_numpy(keys)
        by_text = incidence_matrix(everything, keys_of, keys)  # [all texts, features]
        self.all_by_feature = by_text.T.tocsr()  # [features, all texts]
        self.counts = np.diff(self.all_by_feature.indptr)  # These are the document frequencies.
        # These two matrices cover only the labelled texts.
        self.by_text, self.by_feature = by_text, self.all_by_feature
        if unlabeled:
            self.by_text = by_text[: len(rows)]
            self.by_feature = self.all_by_feature[:, : len(rows)]
        token_frequencies = self.counts[:size]
        lengths = np.bincount(self.all_by_feature[:size].indices, minlength=len(everything))
        # A text's features are divided by the square root of its number of distinct tokens.
        self.all_scales = torch.from_numpy(lengths).clamp(min=1).rsqrt().unsqueeze(1)
        self.scale, lengths = self.all_scales[: len(rows)], lengths[: len(rows)]  # [texts, 1]
        # A feature's energy is its mean squared value over the labelled texts.
        self.energy = multiply(self.by_feature, self.scale**2) / len(rows)

        characters = character_ngrams(spellings, CHARACTER_SIZES)
        self.by_character = characters[np.flatnonzero(characters @ token_frequencies >= 2)]
        self.by_token = self.by_character.T.tocsr()
        # Character n-grams mainly help with rare words, so they weigh less in a larger corpus.
        ratio = min(MAX_CHARACTER_RATIO, (CHARACTER_TOKENS / max(1, lengths.sum())) ** 0.5)
        self.character_share = ratio / (1 + ratio)

    def sum_by_character(self, values: Tensor) -> Tensor:
        """Return, for each character n-gram, the sum of `values` over the tokens that contain it.

        `values` is [features, K], and only its rows for single tokens are read. The result has the
        shape [character n-grams, K].
        """
        return multiply(self.by_character, values[: self.vocab_size])


def naive_bayes_ratio(hits: Tensor, misses: Tensor, share: Tensor, smoothing: float = 2) -> Tensor:
    """Return log(p(feature | class) / p(feature | other classes)) for each feature.

    `hits` and `misses` count each feature inside and outside the class. `share` is the class's
    share of all the counts.
    """
    # Smoothing in proportion to that share keeps a rare class's ratios centred.
    return (hits / share + smoothing).div_(misses / (1 - share) + smoothing).log_()


def class_count_share(hits: Tensor, misses: Tensor) -> Tensor:
    """Return each class's share of all the feature counts, kept strictly between 0 and 1."""
    return (hits.sum(0) / (hits.sum(0) + misses.sum(0)).clamp(min=1)).clamp(1e-6, 1 - 1e-6)


def character_ngrams(spellings: list[str], sizes: range) -> sparse.csr_array:
    """Return a binary matrix [character n-grams, tokens] of which tokens have which n-grams."""
    # NFD splits off accents, and takes Hangul syllables apart into their letters.
    spelled = [unicodedata.normalize("NFD", text.lower())[:MAX_CHARACTERS] for text in spellings]
    codes = np.frombuffer("".join(spelled).encode("utf-32-le"), dtype=np.uint32).astype(np.int64)
    tokens = np.arange(len(spelled)).repeat([len(text) for text in spelled])
    hashes, keys, owners = np.ones_like(codes), [], []
    for size in range(1, sizes.stop):  # hashes[i] is the hash of codes[i : i + size].
        last, last_tokens = codes[size - 1 :], tokens[size - 1 :]
        hashes = (hashes[: len(last)] * MULTIPLIER + last) % PRIME
        if size in sizes:
            in_one_token = tokens[: len(last)] == last_tokens
            keys.append(hashes[in_one_token])
            owners.append(last_tokens[in_one_token])
    ngrams, rows = np.unique(np.concatenate(keys), return_inverse=True)
    places = rows.astype(np.int32), np.concatenate(owners).astype(np.int32)
    present = np.ones(len(rows), dtype=bool)
    return sparse.csr_array((present, places), (len(ngrams), len(spelled))).astype(np.float32)


def token_edges(spellings: list[str], seen: np.ndarray) -> Tensor:
    """Return codes [V, 2] for each token's first and last character, for `feature_keys`.

    Only wide characters, as in CJK scripts, get a code, and all others get -1. The result is empty
    if none of the tokens that `seen` marks has a code.
    """
    edges = np.full((len(spellings), 2), -1)
    for index, text in enumerate(spellings):
        if not text.isascii():
            first, last = text.lstrip()[:1] or " ", text[-1]
            if unicodedata.east_asian_width(first) in ("W", "F"):
                edges[index, 0] = 2 * ord(first) + text.startswith(" ")
            if unicodedata.east_asian_width(last) in ("W", "F"):
                edges[index, 1] = ord(last)
    return torch.from_numpy(edges if (edges[seen] >= 0).any() else edges[:0])
