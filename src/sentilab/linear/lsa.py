"""Vectors for n-grams from the texts that they share: latent semantic analysis. No labels."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.config import LsaConfig
from sentilab.linear.ngram_table import NgramTable, most_common

MIN_TEXTS = 3
COLUMNS_AT_A_TIME = 64  # so that the rows being summed stay in the cache


def lsa_vectors(table: NgramTable, config: LsaConfig) -> tuple[np.ndarray, Tensor]:
    """Columns of the table, and a vector for each: [n-grams] and [n-grams, up to width]."""
    from sklearn.preprocessing import normalize  # takes a second, and short texts do without LSA

    least = min(MIN_TEXTS, table.counts.max())
    columns = np.flatnonzero(most_common(table.counts, least, config.ngrams))
    matrix = table.features[:, columns]
    # Squared idf: with plain idf, the leading directions go to length and grammar.
    rarity = np.log((matrix.shape[0] + 1) / table.counts[columns]).astype(np.float32) ** 2
    matrix.data = rarity[matrix.indices]
    normalize(matrix, copy=False)
    directions = _right_singular_vectors(matrix, config.width, config.iterations)
    # Each length becomes its square root, or a few n-grams would drown out the many others.
    lengths = directions.norm(dim=1).clamp(min=1e-12)
    return columns, directions.mul_((torch.from_numpy(rarity) / lengths.sqrt()).unsqueeze(1))


def _right_singular_vectors(matrix: sparse.csr_array, width: int, iterations: int) -> Tensor:
    """Randomised SVD, by subspace iteration on the side of the texts."""
    transposed = matrix.T.tocsr()
    basis = torch.randn(matrix.shape[0], min(width, *matrix.shape))
    for _ in range(iterations):
        parts = basis.split(COLUMNS_AT_A_TIME, dim=1)
        images = [multiply(matrix, multiply(transposed, part)) for part in parts]
        basis = torch.linalg.qr(torch.cat(images, dim=1)).Q
    projected = multiply(transposed, basis)
    squares, rotation = torch.linalg.eigh((projected.T @ projected).double())
    real = squares > squares.max() * 1e-5  # few texts may span fewer directions than asked for
    rotation = (rotation[:, real] / squares[real].sqrt()).flip(1).float()
    for rows in projected.split(2**14):  # in place: this is the largest array of a run
        rows[:, : rotation.shape[1]] = rows @ rotation
    return projected[:, : rotation.shape[1]]


def multiply(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """matrix @ dense. Unlike SciPy's product, embedding_bag uses SIMD and every core."""
    indices, ends, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    products = [
        nn.functional.embedding_bag(
            indices,
            part.contiguous(),
            ends,
            mode="sum",
            per_sample_weights=None if values.dtype == torch.bool else values,
            include_last_offset=True,
        )
        for part in dense.split(COLUMNS_AT_A_TIME, dim=1)
    ]
    return products[0] if len(products) == 1 else torch.cat(products, dim=1)
