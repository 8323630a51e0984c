"""This module does stacking: it fits weights for several models' scores on held-out rows."""

from collections.abc import Callable

import torch
from torch import Tensor

NEWTON_STEPS = 30
# A Gaussian prior is a mean and a precision. With few rows, a weight stays near the mean.
Prior = tuple[float, float]


@torch.enable_grad()
def fit_weights(
    scores: list[Tensor], losses: Callable[[Tensor], Tensor], priors: list[Prior]
) -> Tensor:
    """Return one non-negative weight for each model's scores, fitted by Newton's method.

    `priors` holds the mean and precision of a Gaussian prior on each weight. The weights w minimise
    losses(sum_k w_k scores_k) + precision (w - mean)^2 / 2. With a single model, this is
    temperature scaling.
    """
    stacked, (mean, precision) = torch.stack(scores, dim=-1), torch.tensor(priors).T
    weights = mean
    for _ in range(NEWTON_STEPS):
        at = weights.clone().requires_grad_()
        total = losses(stacked @ at).sum() + precision @ (at - mean).square() / 2
        [slopes] = torch.autograd.grad(total, at, create_graph=True)
        rows = [torch.autograd.grad(slope, at, retain_graph=True)[0] for slope in slopes]
        gradient, hessian = slopes.detach(), torch.stack(rows)
        # A weight of 0 is held fixed while the gradient pushes it below 0.
        free = ((weights > 0) | (gradient < 0)).float()
        step = torch.linalg.solve(hessian * free.outer(free) + (1 - free).diag(), gradient * free)
        # A step's norm is limited to 0.5.
        weights = (weights - step / step.norm().mul(2).clamp(min=1)).relu()
        if step.norm() < 1e-3:
            break
    return weights
