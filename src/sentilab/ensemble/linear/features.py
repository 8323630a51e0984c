"""A corpus as the SVMs see it: token n-grams, character n-grams and LSA vectors.

Scaling a feature by s is the same as giving its weight a prior variance of s^2. So the texts stay
one matrix of ones, and idf and Naive Bayes enter as a variance for each feature and each SVM.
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
CHARACTER_TOKENS = 30_000  # with this many tokens, characters weigh as much as token n-grams
MAX_CHARACTER_RATIO = 1.5
MAX_FEATURES, MAX_WEIGHT_CELLS = 1_600_000, 32_000_000  # cells are features x classes
MAX_CHARACTERS = 32  # of one token


class Features:
    """The n-grams are counted once, here, for the labelled `rows` and the unlabeled ones."""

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
        # Every token gets a row. Beyond bigrams, what one text alone has is not worth its memory.
        enough = (keys >= PRIME) & (counts > (keys >= TRIGRAM * PRIME))
        limit = min(MAX_FEATURES, MAX_WEIGHT_CELLS // classes)
        keys = np.append(np.arange(size), keys[most_common(counts * enough, 1, limit)])
        self.keys = torch.from_numpy(keys)
        by_text = incidence_matrix(everything, keys_of, keys)  # [all texts, features]
        self.everywhere = by_text.T.tocsr()
        self.counts = np.diff(self.everywhere.indptr)  # in how many texts each occurs
        self.by_text, self.by_feature = by_text, self.everywhere  # of the labelled texts
        if unlabeled:
            self.by_text = by_text[: len(rows)]
            self.by_feature = self.everywhere[:, : len(rows)]
        of_tokens = self.counts[:size]
        lengths = np.bincount(self.everywhere[:size].indices, minlength=len(everything))
        self.all_scales = torch.from_numpy(lengths).clamp(min=1).rsqrt().unsqueeze(1)
        self.scale, lengths = self.all_scales[: len(rows)], lengths[: len(rows)]  # [texts, 1]
        self.energy = multiply(self.by_feature, self.scale**2) / len(rows)  # each one's mean square

        characters = character_ngrams(spellings, CHARACTER_SIZES)
        self.by_character = characters[np.flatnonzero(characters @ of_tokens >= 2)]
        self.by_token = self.by_character.T.tocsr()
        # Spelling helps with rare words, so the more text there is, the less it should weigh.
        ratio = min(MAX_CHARACTER_RATIO, (CHARACTER_TOKENS / max(1, lengths.sum())) ** 0.5)
        self.character_share = ratio / (1 + ratio)

    def characters(self, of_features: Tensor) -> Tensor:
        """[features, K] -> [character n-grams, K]: sums over the tokens that contain each."""
        return multiply(self.by_character, of_features[: self.vocab_size])


def naive_bayes_ratio(hits: Tensor, misses: Tensor, share: Tensor, smoothing: float = 2) -> Tensor:
    """log(p(feature | class) / p(feature | the others)). `share` is the class's, of all counts."""
    # Smoothing in proportion to that share keeps a rare class's ratios centred.
    return (hits / share + smoothing).div_(misses / (1 - share) + smoothing).log_()


def share_of(hits: Tensor, misses: Tensor) -> Tensor:
    return (hits.sum(0) / (hits.sum(0) + misses.sum(0)).clamp(min=1)).clamp(1e-6, 1 - 1e-6)


def character_ngrams(spellings: list[str], sizes: range) -> sparse.csr_array:
    """[character n-grams, tokens] of ones."""
    # NFD splits off accents, and takes Hangul syllables apart into their letters.
    spelled = [unicodedata.normalize("NFD", text.lower())[:MAX_CHARACTERS] for text in spellings]
    codes = np.frombuffer("".join(spelled).encode("utf-32-le"), dtype=np.uint32).astype(np.int64)
    tokens = np.arange(len(spelled)).repeat([len(text) for text in spelled])
    hashes, keys, owners = np.ones_like(codes), [], []
    for size in range(1, sizes.stop):  # hashes[i] covers codes[i : i + size]
        last, of_last = codes[size - 1 :], tokens[size - 1 :]
        hashes = (hashes[: len(last)] * MULTIPLIER + last) % PRIME
        if size in sizes:
            in_one_token = tokens[: len(last)] == of_last
            keys.append(hashes[in_one_token])
            owners.append(of_last[in_one_token])
    ngrams, rows = np.unique(np.concatenate(keys), return_inverse=True)
    places = rows.astype(np.int32), np.concatenate(owners).astype(np.int32)
    present = np.ones(len(rows), dtype=bool)
    return sparse.csr_array((present, places), (len(ngrams), len(spelled))).astype(np.float32)


def token_edges(spellings: list[str], seen: np.ndarray) -> Tensor:
    """[V, 2], for `feature_keys`. It is empty if no token that was `seen` has such an edge."""
    edges = np.full((len(spellings), 2), -1)
    for index, text in enumerate(spellings):
        if not text.isascii():
            first, last = text.lstrip()[:1] or " ", text[-1]
            if unicodedata.east_asian_width(first) in ("W", "F"):
                edges[index, 0] = 2 * ord(first) + text.startswith(" ")
            if unicodedata.east_asian_width(last) in ("W", "F"):
                edges[index, 1] = ord(last)
    return torch.from_numpy(edges if (edges[seen] >= 0).any() else edges[:0])
