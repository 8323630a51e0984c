"""What a model learns from text without labels: latent semantic analysis, and self-training.

LSA (Deerwester et al. 1990) finds the directions along which texts differ most, and those are
mostly topics. For the SVMs, a round of self-training then labels the unlabeled texts, weighs each
n-gram by how well it tells those labels apart, and runs LSA again. Its directions are then mostly
ways of belonging to a class.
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
from sentilab.ensemble.linear.features import Features, naive_bayes_ratio, share_of
from sentilab.ensemble.linear.lanczos import top_eigenvectors
from sentilab.ensemble.linear.svm import solve_svms

MIN_TEXTS = 3  # that must have an n-gram
VARIANCE = 1.5  # of a text's LSA vector, where that of its n-grams is at most 2
AXES_A_CLASS = 8  # the n-th axis is scaled by 1 / (1 + n / (this x classes)): late ones are noisier
PSEUDO_LABEL_COST, PSEUDO_LABEL_SCALE = 0.7, 3.0  # the SVM's C, and the log-odds of a margin of 1
VECTOR_STD = 0.3  # of an n-gram's vector in a Transformer
MIN_RATIO = 0.1  # so that an n-gram of neither class still counts a little


@dataclass
class Space:
    """One LSA. The n-grams' vectors are gains * (matrix @ axes), which is too large to keep."""

    rows: np.ndarray  # [n-grams]: which of the features
    matrix: sparse.csr_array  # [n-grams, texts]
    gains: Tensor  # [n-grams, 1]
    axes: Tensor  # [texts, width]
    texts: Tensor  # [texts, width]: the sum of each one's vectors, scaled as its features are


@dataclass
class Latent:
    """The spaces as a part of the SVMs' kernel. The labelled texts come first."""

    spaces: list[Space]
    features: int
    pseudo_counts: tuple[Tensor, Tensor] | None = None  # of each feature, in class 1 and class 0

    def scores(self, alpha: Tensor, texts: int | None = None) -> Tensor:
        """[labelled texts, K] -> [texts, K]"""
        parts = [space.texts[:texts] @ self._slopes(space, alpha) for space in self.spaces]
        return sum(parts[1:], parts[0])

    def weights(self, alpha: Tensor, training: Tensor) -> Tensor:
        """[labelled texts, K] -> [features, K]. An n-gram gets one even if no such text has it.

        `training` is 0 for a held-out text, which then has no part in the vectors of its n-grams.
        """
        weights = torch.zeros(self.features, alpha.shape[1])
        for space in self.spaces:
            of_texts = space.axes @ self._slopes(space, alpha)
            of_texts[: len(alpha)] *= training
            of_texts *= len(of_texts) / (len(of_texts) - (1 - training).sum(dim=0))
            of_space = space.gains * multiply(space.matrix, of_texts)
            weights.index_add_(0, torch.from_numpy(space.rows), of_space)
        return weights

    def _slopes(self, space: Space, alpha: Tensor) -> Tensor:
        return space.texts[: len(alpha)].T @ alpha * (VARIANCE / len(self.spaces))


def ngram_vectors(rows: TokenRows, config: LsaConfig) -> tuple[Tensor, Tensor]:
    """For a Transformer's embedding. -> sorted keys [n-grams], and vectors [n-grams, width]"""
    found = tabulate_ngrams(rows, MIN_TEXTS, config.ngrams)
    by_text = found.features.astype(bool)
    matrix = by_text.T.tocsr()
    counts = np.diff(matrix.indptr)
    gains, axes, _ = _decompose(matrix, by_text, _rarity(counts, len(rows)).unsqueeze(1), config)
    vectors = gains * multiply(matrix, axes)
    vectors = nn.functional.pad(vectors, (0, config.width - vectors.shape[1]))  # of few texts
    mean_square = np.average(vectors.square().mean(dim=1), weights=counts)
    return torch.from_numpy(found.keys), vectors * VECTOR_STD / max(mean_square, 1e-30) ** 0.5


def _rarity(counts: np.ndarray, texts: int) -> Tensor:
    """Squared idf: with plain idf, the leading directions go to length and grammar."""
    return torch.from_numpy(np.log((texts + 1) / counts) ** 2).float()


def fit_latent(
    features: Features, config: LsaConfig, targets: np.ndarray, class_weights: np.ndarray
) -> Latent:
    """`targets` are the classes of the first texts, those that self-training may learn from."""
    least, classes = min(MIN_TEXTS, features.counts.max()), max(2, len(class_weights))
    rows = np.flatnonzero(most_common(features.counts, least, config.ngrams))
    matrix = features.everywhere[rows]
    by_text = matrix.T.tocsr()
    rarity = _rarity(features.counts[rows], matrix.shape[1])

    def lsa(weights: Tensor) -> Space:
        gains, axes, texts = _decompose(matrix, by_text, weights.unsqueeze(1), config)
        decay = 1 / (1 + torch.arange(axes.shape[1]) / (AXES_A_CLASS * classes))
        texts.mul_(features.all_scales).mul_(decay)
        spread = texts.var(dim=0).sum().sqrt().clamp(min=1e-12)
        return Space(rows, matrix, gains, axes.mul_(decay / spread), texts.div_(spread))

    latent = Latent([plain := lsa(rarity)], len(features.keys))
    for _ in range(config.rounds):
        counts = _pseudo_counts(features, latent, targets, class_weights)
        ratio = naive_bayes_ratio(*counts, share_of(*counts), smoothing=4)[rows, 0]
        latent = Latent([plain, lsa(rarity * (ratio.abs() + MIN_RATIO).sqrt())], latent.features)
    if config.rounds:
        latent.pseudo_counts = _pseudo_counts(features, latent, targets, class_weights)
    return latent


def _decompose(
    matrix: sparse.csr_array, by_text: sparse.csr_array, weights: Tensor, config: LsaConfig
) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of the texts' weighted n-grams, each text of length 1. -> gains, axes, texts"""
    squares = weights**2
    unit = multiply(by_text, squares).clamp(min=1e-12).rsqrt()

    def gram(vectors: Tensor) -> Tensor:
        return multiply(by_text, multiply(matrix, vectors * unit).mul_(squares)).mul_(unit)

    values, vectors = top_eigenvectors(gram, len(unit), config.width, config.iterations)
    axes, gains, texts = vectors * values.rsqrt() * unit, None, []
    for part in axes.split(COLUMNS_AT_A_TIME, dim=1):
        sums = multiply(matrix, part)
        if gains is None:  # a length becomes its root, or a few n-grams would drown out the others
            gains = squares * (weights * sums.norm(dim=1, keepdim=True)).clamp(min=1e-12).rsqrt()
        texts.append(multiply(by_text, sums.mul_(gains)))
    assert gains is not None
    # Without each text's own part in its n-grams' vectors, it is like a text that comes later.
    return gains, axes, torch.cat(texts, dim=1).sub_(multiply(by_text, gains) * axes)


def _pseudo_counts(
    features: Features, latent: Latent, targets: np.ndarray, class_weights: np.ndarray
) -> tuple[Tensor, Tensor]:
    """How often each feature occurs in either of two classes, among the unlabeled texts alone."""
    signs = torch.from_numpy(2.0 * targets - 1).float().unsqueeze(1)
    costs = torch.from_numpy(PSEUDO_LABEL_COST * class_weights[targets]).float().unsqueeze(1)
    alpha, bias, _ = solve_svms(lambda alpha: latent.scores(alpha, len(alpha)), signs, costs)
    chances = (PSEUDO_LABEL_SCALE * (latent.scores(alpha) + bias)).sigmoid()
    both = torch.cat([chances, 1 - chances], dim=1)
    both[: len(features.scale)] = 0
    hits, misses = multiply(features.everywhere, both).split(1, dim=1)
    return hits, misses
