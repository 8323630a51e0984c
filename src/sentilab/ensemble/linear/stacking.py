"""Weights for models' scores, fitted on rows that none of them trained on: stacking."""

from collections.abc import Callable

import torch
from torch import Tensor

NEWTON_STEPS = 30
# A mean and a precision. With few rows, a weight stays near the mean.
Prior = tuple[float, float]


@torch.enable_grad()
def fit_weights(
    scores: list[Tensor], losses: Callable[[Tensor], Tensor], priors: list[Prior]
) -> Tensor:
    """The w >= 0 that minimises losses(sum_k w_k scores_k) + precision (w - mean)^2 / 2.

    With one model, this is temperature scaling.
    """
    stacked, (mean, precision) = torch.stack(scores, dim=-1), torch.tensor(priors).T
    weights = mean
    for _ in range(NEWTON_STEPS):
        at = weights.clone().requires_grad_()
        total = losses(stacked @ at).sum() + precision @ (at - mean).square() / 2
        [slopes] = torch.autograd.grad(total, at, create_graph=True)
        rows = [torch.autograd.grad(slope, at, retain_graph=True)[0] for slope in slopes]
        gradient, hessian = slopes.detach(), torch.stack(rows)
        free = ((weights > 0) | (gradient < 0)).float()  # a weight stays at 0 if pushed below it
        step = torch.linalg.solve(hessian * free.outer(free) + (1 - free).diag(), gradient * free)
        weights = (weights - step / step.norm().mul(2).clamp(min=1)).relu()  # at most 0.5 a step
        if step.norm() < 1e-3:
            break
    return weights
