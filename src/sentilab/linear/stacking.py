"""Weights for models' scores, fitted on rows that none of them trained on: stacking."""

import torch
from torch import Tensor

NEWTON_STEPS = 30
# A mean and a precision. With few rows, a weight stays near the mean.
Prior = tuple[float, float]


def fit_weights(scores: list[Tensor], targets: Tensor, priors: list[Prior]) -> Tensor:
    """The w >= 0 that minimises cross-entropy(sum_k w_k scores_k) + precision (w - mean)^2 / 2.

    With one model, this is temperature scaling.
    """
    stacked, (mean, precision) = torch.stack(scores, dim=-1), torch.tensor(priors).T
    truth, weights = stacked[torch.arange(len(targets)), targets].sum(0), mean
    for _ in range(NEWTON_STEPS):
        probabilities = (stacked @ weights).softmax(dim=1).unsqueeze(-1)
        expected = (probabilities * stacked).sum(dim=1, keepdim=True)
        spread = ((stacked - expected) * probabilities.sqrt()).flatten(0, 1)
        gradient = expected.sum((0, 1)) - truth + precision * (weights - mean)
        hessian = spread.T @ spread + precision.diag()
        free = ((weights > 0) | (gradient < 0)).float()  # a weight stays at 0 if pushed below it
        step = torch.linalg.solve(hessian * free.outer(free) + (1 - free).diag(), gradient * free)
        weights = (weights - step / step.norm().mul(2).clamp(min=1)).relu()  # at most 0.5 a step
        if step.norm() < 1e-3:
            break
    return weights
