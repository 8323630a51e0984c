"""A corpus as the SVMs see it: token n-grams, character n-grams and LSA vectors.

Scaling a feature by s is the same as giving its weight a prior variance of s^2. So the texts stay
one matrix of ones, and idf and Naive Bayes enter as a variance for each feature and each SVM.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from sentilab.data.tokens import TokenRows, token_counts
from sentilab.linear.lsa import multiply
from sentilab.linear.ngram_table import by_key, most_common, occurrences
from sentilab.linear.spelling import character_ngrams, token_edges
from sentilab.model.ngrams import PRIME
from sentilab.model.wide import TRIGRAM, feature_keys

if TYPE_CHECKING:
    from sentilab.linear.latent import Latent

IDF_POWER = 1.5  # of a variance, so plain TF-IDF would be 2
CHARACTER_SIZES = range(1, 6)
CHARACTER_TOKENS = 30_000  # with this many tokens, characters weigh as much as token n-grams
MAX_CHARACTER_RATIO = 1.5
MAX_FEATURES, MAX_WEIGHT_CELLS = 1_600_000, 32_000_000  # cells are features x classes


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
        keys, counts, texts = occurrences(everything, keys_of)
        # Every token gets a row. Beyond bigrams, what one text alone has is not worth its memory.
        tokens, enough = keys < PRIME, counts > (keys >= TRIGRAM * PRIME)
        limit = min(MAX_FEATURES, MAX_WEIGHT_CELLS // classes)
        longer = most_common(counts * (enough & ~tokens), 1, limit)
        self.keys = torch.from_numpy(np.append(np.arange(size), keys[longer]))
        texts = texts[(tokens | longer).repeat(counts)]
        of_tokens = np.bincount(keys[tokens], counts[tokens], size).astype(int)
        self.counts = np.append(of_tokens, counts[longer])  # in how many texts each occurs
        self.everywhere = by_key(self.counts, texts, len(everything))  # [features, all texts]
        self.by_feature = self.everywhere[:, : len(rows)] if unlabeled else self.everywhere
        self.by_text = self.by_feature.T.tocsr()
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


class Kernel:
    """X X^T for K SVMs, each with its own variances."""

    def __init__(
        self,
        features: Features,
        inside: Tensor,
        outside: Tensor,
        naive_bayes: float,
        latent: "Latent | None" = None,
    ) -> None:
        """inside and outside [texts, K] mark each SVM's positive and negative training rows."""
        self.features, self.latent, texts = features, latent, len(features.all_scales)
        self.training = inside + outside
        counts = torch.from_numpy(features.counts).float().unsqueeze(1)
        if latent and latent.pseudo_counts:
            by_class = latent.pseudo_counts
        else:
            by_class = multiply(features.by_feature, inside), multiply(features.by_feature, outside)
        share = share_of(*by_class)

        def variances(prior: Tensor, energy: Tensor, hits: Tensor, misses: Tensor) -> Tensor:
            """A blend of TF-IDF and NBSVM (Wang and Manning 2012). Texts get unit mean square."""
            informed = naive_bayes_ratio(hits, misses, share).square_().mul_(prior)
            informed *= naive_bayes / (energy.T @ informed).clamp(min=1e-12)
            return informed.add_((1 - naive_bayes) * prior / (energy.T @ prior).clamp(min=1e-12))

        def idf(frequency: Tensor) -> Tensor:
            return (((1 + texts) / (1 + frequency)).log() + 1) ** IDF_POWER

        # The more of the texts are unlabeled, the more LSA knows that single n-grams do not.
        total = 2 * len(inside) / texts
        self.of_features = variances(idf(counts), features.energy, *by_class)
        self.of_features *= total * (1 - features.character_share)
        # A character n-gram counts once for each token that has it. With `rate` of those in a
        # text, it is present with probability 1 - exp(-rate): scale it down to that presence.
        rate = features.characters(counts) / texts
        presence = -(-rate).expm1()
        prior = idf(presence * texts) * (presence / rate) ** 2
        sums = map(features.characters, (features.energy, *by_class))
        self.of_characters = variances(prior, *sums) * (total * features.character_share)

    def weights(self, alpha: Tensor) -> Tensor:
        """[texts, K] -> [features, K], with their characters' weights and those through LSA."""
        own = self._own_weights(alpha)
        return own.add_(self.latent.weights(alpha, self.training)) if self.latent else own

    def _own_weights(self, alpha: Tensor) -> Tensor:
        features = self.features
        sums = multiply(features.by_feature, alpha * features.scale)
        spelled = multiply(features.by_token, features.characters(sums) * self.of_characters)
        sums.mul_(self.of_features)[: features.vocab_size] += spelled
        return sums

    def __call__(self, alpha: Tensor) -> Tensor:
        features = self.features
        scores = multiply(features.by_text, self._own_weights(alpha)).mul_(features.scale)
        return scores.add_(self.latent.scores(alpha, len(alpha))) if self.latent else scores
