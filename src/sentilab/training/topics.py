"""Vectors for n-grams from the texts that they share: latent semantic analysis. No labels."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.training.ngram_table import NgramTable, most_common

MAX_NGRAMS = 250_000
MIN_TEXTS = 3
POWER_ITERATIONS = 3
COLUMNS_AT_A_TIME = 64  # so that the rows being summed stay in the cache


def topic_vectors(table: NgramTable, width: int) -> tuple[np.ndarray, Tensor]:
    """Columns of the table, and a vector for each: [n-grams] and [n-grams, at most width]."""
    least = min(MIN_TEXTS, table.counts.max())
    columns = np.flatnonzero(most_common(table.counts, least, MAX_NGRAMS))
    matrix = table.features[:, columns]
    # Squared idf: with plain idf, the leading directions go to length and grammar.
    rarity = np.log((matrix.shape[0] + 1) / table.counts[columns]).astype(np.float32) ** 2
    matrix.data = rarity[matrix.indices]
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
    return columns, _right_singular_vectors(matrix, width) * torch.from_numpy(rarity).unsqueeze(1)


def _right_singular_vectors(matrix: sparse.csr_array, width: int) -> Tensor:
    """Randomised SVD, by subspace iteration on the side of the texts."""
    transposed = matrix.T.tocsr()
    basis = torch.randn(matrix.shape[0], min(width, *matrix.shape))
    for _ in range(POWER_ITERATIONS):
        basis = torch.linalg.qr(multiply(matrix, multiply(transposed, basis))).Q
    projected = multiply(transposed, basis)
    squares, rotation = torch.linalg.eigh((projected.T @ projected).double())
    real = squares > squares.max() * 1e-5  # few texts may span fewer directions than asked for
    return projected @ (rotation[:, real] / squares[real].sqrt()).flip(1).float()


def multiply(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """matrix @ dense. Unlike SciPy's product, embedding_bag uses SIMD and every core."""
    indices, ends, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    options = {"mode": "sum", "per_sample_weights": values, "include_last_offset": True}
    parts = (part.contiguous() for part in dense.split(COLUMNS_AT_A_TIME, dim=1))
    return torch.cat([nn.functional.embedding_bag(indices, p, ends, **options) for p in parts], 1)
