"""A corpus as the SVMs see it: token n-grams, character n-grams and LSA vectors.

Scaling a feature by s is the same as giving its weight a prior variance of s^2. So the texts stay
one matrix of ones, and idf and Naive Bayes enter as a variance for each feature and each SVM.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sentilab.config import LsaConfig
from sentilab.data.tokens import TokenRows, token_counts
from sentilab.linear.lsa import MIN_TEXTS, lsa_vectors, multiply
from sentilab.linear.ngram_table import by_key, most_common, occurrences, tabulate_ngrams
from sentilab.linear.spelling import character_ngrams, token_edges
from sentilab.model.ngrams import PRIME
from sentilab.model.wide import TRIGRAM, feature_keys

IDF_POWER = 1.5  # of a variance, so plain TF-IDF would be 2
CHARACTER_SIZES = range(1, 6)
CHARACTER_TOKENS = 30_000  # with this many tokens, characters weigh as much as token n-grams
MAX_CHARACTER_RATIO = 1.5
MAX_FEATURES, MAX_WEIGHT_CELLS = 4_000_000, 32_000_000  # cells are features x classes
LSA_VARIANCE, MAX_LSA_TRUST = 0.5, 3.0


@dataclass
class Lsa:
    keys: Tensor  # [M], sorted
    vectors: Tensor  # [M, width]
    texts: Tensor  # [texts, width]: the sum of each one's vectors


def lsa_of(rows: TokenRows, config: LsaConfig) -> Lsa:
    table = tabulate_ngrams(rows, MIN_TEXTS, config.ngrams, feature_keys)
    columns, vectors = lsa_vectors(table, config)
    table.features.data[:] = 1
    return Lsa(torch.from_numpy(table.keys[columns]), vectors, multiply(table.features, vectors))


class Features:
    def __init__(
        self, rows: TokenRows, spellings: list[str], pair_window: int, classes: int, lsa: Lsa | None
    ) -> None:
        self.vocab_size = size = len(spellings)
        self.edges = token_edges(spellings, token_counts(rows, size) > 0)
        keys_of = partial(feature_keys, pair_window=pair_window, edges=self.edges)
        keys, counts, texts = occurrences(rows, keys_of)
        # Every token gets a row. Beyond bigrams, what one text alone has is not worth its memory.
        tokens, enough = keys < PRIME, counts > (keys >= TRIGRAM * PRIME)
        limit = min(MAX_FEATURES, MAX_WEIGHT_CELLS // classes)
        longer = most_common(counts * (enough & ~tokens), 1, limit)
        self.keys = torch.from_numpy(np.append(np.arange(size), keys[longer]))
        texts = texts[(tokens | longer).repeat(counts)]
        of_tokens = np.bincount(keys[tokens], counts[tokens], size).astype(int)
        counts = np.append(of_tokens, counts[longer])
        self.by_feature = by_key(counts, texts, len(rows))
        self.by_text = self.by_feature.T.tocsr()
        self.counts = torch.from_numpy(counts).float().unsqueeze(1)
        lengths = np.bincount(self.by_feature[:size].indices, minlength=len(rows))
        self.scale = torch.from_numpy(lengths).clamp(min=1).rsqrt().unsqueeze(1)  # [texts, 1]
        self.energy = multiply(self.by_feature, self.scale**2) / len(rows)  # each one's mean square

        characters = character_ngrams(spellings, CHARACTER_SIZES)
        self.by_character = characters[np.flatnonzero(characters @ counts[:size] >= 2)]
        self.by_token = self.by_character.T.tocsr()
        # Spelling helps with rare words, so the more text there is, the less it should weigh.
        ratio = min(MAX_CHARACTER_RATIO, (CHARACTER_TOKENS / max(1, lengths.sum())) ** 0.5)
        self.character_share = ratio / (1 + ratio)

        texts_in_lsa = torch.zeros(len(rows), 0) if lsa is None else lsa.texts
        self.latent = texts_in_lsa[: len(rows)] * self.scale
        # The more of its texts are unlabeled, the more LSA knows that the n-grams do not.
        trust = min(MAX_LSA_TRUST, (len(texts_in_lsa) / len(rows)) ** 0.5)
        spread = (self.latent - self.latent.mean(0)).square().sum(1).mean()
        self.latent_variance = LSA_VARIANCE * trust / spread.clamp(min=1e-12)

    def characters(self, of_features: Tensor) -> Tensor:
        """[features, K] -> [character n-grams, K]: sums over the tokens that contain each."""
        return multiply(self.by_character, of_features[: self.vocab_size])


class Kernel:
    """X X^T for K SVMs, each with its own variances."""

    def __init__(
        self, features: Features, inside: Tensor, outside: Tensor, naive_bayes: float
    ) -> None:
        """inside and outside [texts, K] mark each SVM's positive and negative training rows."""
        self.features, texts = features, len(inside)
        counts = multiply(features.by_feature, inside), multiply(features.by_feature, outside)
        share = counts[0].sum(0) / (counts[0].sum(0) + counts[1].sum(0)).clamp(min=1)
        share = share.clamp(1e-6, 1 - 1e-6)

        def variances(prior: Tensor, energy: Tensor, hits: Tensor, misses: Tensor) -> Tensor:
            """A blend of TF-IDF and NBSVM (Wang and Manning 2012). Texts get unit mean square."""
            # Smoothing in proportion to the class's share keeps a rare class's ratios centred.
            ratio = (hits / share + 2).div_(misses / (1 - share) + 2).log_()
            informed = ratio.square_().mul_(prior)
            informed *= naive_bayes / (energy.T @ informed).clamp(min=1e-12)
            return informed.add_((1 - naive_bayes) * prior / (energy.T @ prior).clamp(min=1e-12))

        def idf(frequency: Tensor) -> Tensor:
            return (((1 + texts) / (1 + frequency)).log() + 1) ** IDF_POWER

        self.of_features = variances(idf(features.counts), features.energy, *counts)
        self.of_features *= 2 * (1 - features.character_share)
        # A character n-gram counts once for each token that has it. With `rate` of those in a
        # text, it is present with probability 1 - exp(-rate): scale it down to that presence.
        rate = features.characters(features.counts) / texts
        presence = -(-rate).expm1()
        prior = idf(presence * texts) * (presence / rate) ** 2
        sums = map(features.characters, (features.energy, *counts))
        self.of_characters = variances(prior, *sums) * (2 * features.character_share)

    def weights(self, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """[texts, K] -> those of the features, with their characters', and those of LSA's axes."""
        features = self.features
        sums = multiply(features.by_feature, alpha * features.scale)
        spelled = multiply(features.by_token, features.characters(sums) * self.of_characters)
        sums.mul_(self.of_features)[: features.vocab_size] += spelled
        return sums, features.latent.T @ alpha * features.latent_variance

    def __call__(self, alpha: Tensor) -> Tensor:
        features, (weights, latent) = self.features, self.weights(alpha)
        scores = multiply(features.by_text, weights).mul_(features.scale)
        return scores.addmm_(features.latent, latent)
