"""This module calibrates a classifier by matrix scaling (Guo et al. 2017), where that helps.

A temperature scales every class's score alike. Matrix scaling makes each class's logit a linear
function of all the scores. It can thus learn that evidence for 4 stars also speaks for 5 stars.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

FOLDS = 5
ROWS_PER_WEIGHT = 10  # With fewer held-out rows for each entry of the matrix, none is tried.
PRECISION = 20.0  # A Gaussian prior of this precision pulls the matrix towards the identity.
BIAS_PRECISION = 1.0


def apply_matrix(scores: Tensor, matrix: Tensor) -> Tensor:
    """Return scores [rows, K] mixed by a matrix [K + 1, K], whose last row holds the biases."""
    return scores @ matrix[:-1] + matrix[-1]


def choose_matrix(logits: Tensor, targets: np.ndarray) -> tuple[Tensor, Tensor] | None:
    """Fit a scaling matrix to held-out logits [rows, K], and return it with the scaled logits.

    The scaled logits are cross-validated: each row is scaled by a matrix that was fitted without
    that row. The result is None if the scaling does not clearly lower the loss, or if it clearly
    lowers the accuracy. It is also None for two classes or too few rows.
    """
    rows, classes = logits.shape
    if classes < 3 or rows < ROWS_PER_WEIGHT * classes**2:
        return None
    labels, scaled = torch.from_numpy(targets), torch.empty_like(logits)
    folds = torch.arange(rows) % FOLDS
    for held in (folds == fold for fold in range(FOLDS)):
        scaled[held] = apply_matrix(logits[held], _fit(logits[~held], labels[~held]))
    before, after = (cross_entropy(z, labels, reduction="none") for z in (logits, scaled))
    hits_before, hits_after = ((z.argmax(dim=1) == labels).float() for z in (logits, scaled))
    if not _is_clearly_positive(before - after) or _is_clearly_positive(hits_before - hits_after):
        return None
    return _fit(logits, labels), scaled


def _is_clearly_positive(values: Tensor) -> bool:
    """Return whether the mean of the values is more than two standard errors above 0."""
    return bool(values.mean() > 2 * values.std() / len(values) ** 0.5)


@torch.enable_grad()
def _fit(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the matrix that minimises the cross-entropy plus a pull towards the identity."""
    classes = logits.shape[1]
    identity = torch.eye(classes + 1, classes)
    precisions = torch.tensor([PRECISION] * classes + [BIAS_PRECISION]).unsqueeze(1)
    matrix = identity.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([matrix], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        prior = (precisions * (matrix - identity).square()).sum() / 2
        total = cross_entropy(apply_matrix(logits, matrix), labels) + prior / len(labels)
        total.backward()
        return total

    optimizer.step(loss)
    return matrix.detach()
