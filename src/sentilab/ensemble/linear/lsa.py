"""This module learns from unlabeled text, by latent semantic analysis (LSA) and self-training.

LSA (Deerwester et al. 1990) finds the directions along which texts differ most, and these
directions are mostly topics. For the SVMs, a round of self-training then gives the unlabeled texts
pseudo-labels. It weights each n-gram by how well the n-gram separates the pseudo-labels, and runs
LSA again. The new directions mostly describe the classes.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.config import LsaConfig
from sentilab.data.tokens import TokenRows
from sentilab.ensemble.linear.counting import (
    COLUMNS_AT_A_TIME,
    most_common,
    multiply,
    tabulate_ngrams,
)
from sentilab.ensemble.linear.features import Features, class_count_share, naive_bayes_ratio
from sentilab.ensemble.linear.lanczos import top_eigenvectors
from sentilab.ensemble.linear.svm import solve_svms

MIN_TEXTS = 3  # LSA uses an n-gram only if at least this many texts contain it.
# This is the variance of a text's LSA vector. The variance of its n-gram features is at most 2.
VARIANCE = 1.5
# Later axes are noisier, so axis n is scaled by 1 / (1 + n / (AXES_PER_CLASS * classes)).
AXES_PER_CLASS = 8
# These are the C of the SVM that gives pseudo-labels, and the log-odds of a margin of 1.
PSEUDO_LABEL_COST, PSEUDO_LABEL_SCALE = 0.7, 3.0
VECTOR_STD = 0.3  # N-gram vectors for a Transformer are scaled to this standard deviation.
MIN_RATIO = 0.1  # With this floor, an n-gram that favours neither class still counts a little.


@dataclass
class LsaSpace:
    """An LsaSpace holds the vectors that one LSA gives to the texts and to the n-grams.

    The n-grams' vectors are gains * (matrix @ axes). That product is too large to keep, so its
    factors are kept instead.
    """

    rows: np.ndarray  # These indices [n-grams] say which features the space uses.
    matrix: sparse.csr_array  # [n-grams, texts]
    gains: Tensor  # [n-grams, 1]
    axes: Tensor  # [texts, width]
    # Each text's vector [texts, width] is the sum of its n-grams' vectors, scaled like its
    # features.
    texts: Tensor


@dataclass
class LsaKernel:
    """This class lets the SVMs use the texts' LSA vectors as further features.

    The dot products of those vectors are added to the SVMs' kernel. K is the number of SVMs. In
    every array over texts, the labelled texts come before the unlabeled texts.
    """

    spaces: list[LsaSpace]
    features: int  # This is the number of features.
    # These count each feature in the texts that are pseudo-labelled as class 1 and as class 0.
    pseudo_counts: tuple[Tensor, Tensor] | None = None

    def scores(self, alpha: Tensor, texts: int | None = None) -> Tensor:
        """Return LSA's part of the scores [texts, K], from `alpha` [labelled texts, K].

        `alpha` holds the SVMs' dual coefficients. If `texts` is given, only that many of the first
        texts are scored.
        """
        parts = [space.texts[:texts] @ self._slopes(space, alpha) for space in self.spaces]
        return sum(parts[1:], parts[0])

    def weights(self, alpha: Tensor, training: Tensor) -> Tensor:
        """Turn dual coefficients `alpha` [labelled texts, K] into weights [features, K].

        An n-gram gets a weight even if no labelled text contains it. The mask `training` has the
        shape of `alpha`, and is 0 where an SVM holds a text out. For that SVM, the text does not
        contribute to the vectors of its n-grams.
        """
        weights = torch.zeros(self.features, alpha.shape[1])
        for space in self.spaces:
            text_weights = space.axes @ self._slopes(space, alpha)
            text_weights[: len(alpha)] *= training
            text_weights *= len(text_weights) / (len(text_weights) - (1 - training).sum(dim=0))
            ngram_weights = space.gains * multiply(space.matrix, text_weights)
            weights.index_add_(0, torch.from_numpy(space.rows), ngram_weights)
        return weights

    def _slopes(self, space: LsaSpace, alpha: Tensor) -> Tensor:
        """Return each SVM's weights [width, K] on the axes of one space."""
        return space.texts[: len(alpha)].T @ alpha * (VARIANCE / len(self.spaces))


def ngram_vectors(rows: TokenRows, config: LsaConfig) -> tuple[Tensor, Tensor]:
    """Return sorted n-gram keys, and their LSA vectors [n-grams, width] for a Transformer."""
    found = tabulate_ngrams(rows, MIN_TEXTS, config.ngrams)
    by_text = found.features.astype(bool)
    matrix = by_text.T.tocsr()
    counts = np.diff(matrix.indptr)
    gains, axes, _ = _decompose(matrix, by_text, _rarity(counts, len(rows)).unsqueeze(1), config)
    vectors = gains * multiply(matrix, axes)
    # A small corpus may give fewer axes than `config.width`.
    vectors = nn.functional.pad(vectors, (0, config.width - vectors.shape[1]))
    mean_square = np.average(vectors.square().mean(dim=1), weights=counts)
    return torch.from_numpy(found.keys), vectors * VECTOR_STD / max(mean_square, 1e-30) ** 0.5


def _rarity(counts: np.ndarray, texts: int) -> Tensor:
    """Return each n-gram's squared idf, from the number of texts that contain it.

    With plain idf, the leading directions would capture only length and grammar.
    """
    return torch.from_numpy(np.log((texts + 1) / counts) ** 2).float()


def fit_lsa_kernel(
    features: Features, config: LsaConfig, targets: np.ndarray, class_weights: np.ndarray
) -> LsaKernel:
    """Run LSA on all the texts, and then `config.rounds` rounds of self-training.

    `targets` holds the classes of the first texts, which self-training may learn from.
    """
    least, classes = min(MIN_TEXTS, features.counts.max()), max(2, len(class_weights))
    rows = np.flatnonzero(most_common(features.counts, least, config.ngrams))
    matrix = features.all_by_feature[rows]
    by_text = matrix.T.tocsr()
    rarity = _rarity(features.counts[rows], matrix.shape[1])

    def lsa(weights: Tensor) -> LsaSpace:
        gains, axes, texts = _decompose(matrix, by_text, weights.unsqueeze(1), config)
        decay = 1 / (1 + torch.arange(axes.shape[1]) / (AXES_PER_CLASS * classes))
        texts.mul_(features.all_scales).mul_(decay)
        spread = texts.var(dim=0).sum().sqrt().clamp(min=1e-12)
        return LsaSpace(rows, matrix, gains, axes.mul_(decay / spread), texts.div_(spread))

    latent = LsaKernel([plain := lsa(rarity)], len(features.keys))
    for _ in range(config.rounds):
        counts = _pseudo_counts(features, latent, targets, class_weights)
        ratio = naive_bayes_ratio(*counts, class_count_share(*counts), smoothing=4)[rows, 0]
        latent = LsaKernel([plain, lsa(rarity * (ratio.abs() + MIN_RATIO).sqrt())], latent.features)
    if config.rounds:
        latent.pseudo_counts = _pseudo_counts(features, latent, targets, class_weights)
    return latent


def _decompose(
    matrix: sparse.csr_array, by_text: sparse.csr_array, weights: Tensor, config: LsaConfig
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute the truncated SVD of the texts' weighted n-grams, with each text at unit norm.

    `matrix` is [n-grams, texts], and `by_text` is its transpose. The results are the `gains`,
    `axes` and `texts` of an LsaSpace.
    """
    squares = weights**2
    unit = multiply(by_text, squares).clamp(min=1e-12).rsqrt()

    def gram(vectors: Tensor) -> Tensor:
        return multiply(by_text, multiply(matrix, vectors * unit).mul_(squares)).mul_(unit)

    values, vectors = top_eigenvectors(gram, len(unit), config.width, config.iterations)
    axes, gains, texts = vectors * values.rsqrt() * unit, None, []
    for part in axes.split(COLUMNS_AT_A_TIME, dim=1):
        sums = multiply(matrix, part)
        # Each vector's norm is reduced to its square root, so that a few n-grams cannot dominate.
        if gains is None:
            gains = squares * (weights * sums.norm(dim=1, keepdim=True)).clamp(min=1e-12).rsqrt()
        texts.append(multiply(by_text, sums.mul_(gains)))
    assert gains is not None
    # Subtract each text's own contribution to its n-grams' vectors, so that a training text looks
    # like a new text.
    return gains, axes, torch.cat(texts, dim=1).sub_(multiply(by_text, gains) * axes)


def _pseudo_counts(
    features: Features, latent: LsaKernel, targets: np.ndarray, class_weights: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Return each feature's expected counts in class 1 and class 0, among the unlabeled texts.

    An SVM on the LSA vectors gives each unlabeled text its probability of either class.
    """
    signs = torch.from_numpy(2.0 * targets - 1).float().unsqueeze(1)
    costs = torch.from_numpy(PSEUDO_LABEL_COST * class_weights[targets]).float().unsqueeze(1)
    alpha, bias, _ = solve_svms(lambda alpha: latent.scores(alpha, len(alpha)), signs, costs)
    chances = (PSEUDO_LABEL_SCALE * (latent.scores(alpha) + bias)).sigmoid()
    both = torch.cat([chances, 1 - chances], dim=1)
    both[: len(features.scale)] = 0
    hits, misses = multiply(features.all_by_feature, both).split(1, dim=1)
    return hits, misses
