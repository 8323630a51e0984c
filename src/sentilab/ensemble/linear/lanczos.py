"""This module finds the leading eigenvectors of a large symmetric matrix from a few products."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

OVERSAMPLING = 1.5  # The search space has this many dimensions for each wanted eigenvector.


def top_eigenvectors(
    times: Callable[[Tensor], Tensor], size: int, count: int, iterations: int
) -> tuple[Tensor, Tensor]:
    """Return up to `count` of the largest eigenvalues of a matrix A, and their eigenvectors.

    `times(X)` computes A X, and A is [size, size]. The values [k] are in descending order, and the
    vectors are [size, k].

    The block Lanczos method (Golub and Underwood 1977) finds the best approximations in the span of
    A X, A^2 X, and so on. The first eigenvectors are almost exact, and the last are rough.
    """
    block = math.ceil(OVERSAMPLING * count / iterations)
    total = min(size, block * iterations)
    basis, projected = torch.empty(total, size), torch.zeros(total, total)
    vectors = times(torch.randn(size, block))
    for start in range(0, total, block):
        end = min(total, start + block)
        vectors, earlier = vectors[:, : end - start], basis[:start]
        # Orthogonalise twice, since one pass leaves rounding errors that later products would
        # amplify.
        for _ in range(2):
            vectors = torch.linalg.qr(vectors - earlier.T @ (earlier @ vectors)).Q
        basis[start:end] = vectors.T
        vectors = times(vectors)
        projected[:end, start:end] = basis[:end] @ vectors
    values, rotation = torch.linalg.eigh(projected.double(), UPLO="U")
    # A small corpus may span fewer than `count` directions.
    kept = max(1, min(count, int((values > values.max() * 1e-5).sum())))
    values, rotation = values.flip(0)[:kept].float(), rotation.flip(1)[:, :kept].float()
    return values.clamp(min=1e-12), basis.T @ rotation
