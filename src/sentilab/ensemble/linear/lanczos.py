"""The leading eigenvectors of a large symmetric matrix, from a few products with it."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

OVERSAMPLING = 1.5


def top_eigenvectors(
    times: Callable[[Tensor], Tensor], size: int, count: int, iterations: int
) -> tuple[Tensor, Tensor]:
    """Block Lanczos (Golub and Underwood 1977): the best ones in the span of A X, A^2 X, ...

    times(X) is A X. The first eigenvectors are all but exact, and the last are rough.
    -> values [up to count], the largest first, and vectors [size, as many]
    """
    block = math.ceil(OVERSAMPLING * count / iterations)
    total = min(size, block * iterations)
    basis, projected = torch.empty(total, size), torch.zeros(total, total)
    vectors = times(torch.randn(size, block))
    for start in range(0, total, block):
        end = min(total, start + block)
        vectors, earlier = vectors[:, : end - start], basis[:start]
        for _ in range(2):  # once leaves rounding errors, which later products would blow up
            vectors = torch.linalg.qr(vectors - earlier.T @ (earlier @ vectors)).Q
        basis[start:end] = vectors.T
        vectors = times(vectors)
        projected[:end, start:end] = basis[:end] @ vectors
    values, rotation = torch.linalg.eigh(projected.double(), UPLO="U")
    # Few texts may span fewer directions than were asked for.
    kept = max(1, min(count, int((values > values.max() * 1e-5).sum())))
    values, rotation = values.flip(0)[:kept].float(), rotation.flip(1)[:, :kept].float()
    return values.clamp(min=1e-12), basis.T @ rotation
