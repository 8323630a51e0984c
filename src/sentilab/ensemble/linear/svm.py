"""Many linear SVMs at once, one a column, by nonlinear conjugate gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from sentilab.utils.progress import progress_bar

MAX_ITERATIONS = 60
TOLERANCE = 0.02  # the duality gap, as a share of the objective
NEWTON_STEPS = 2  # of each line search


def solve_svms(
    kernel: Callable[[Tensor], Tensor],
    signs: Tensor,
    costs: Tensor,
    start: Tensor | None = None,
    ridge: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Minimise |w|^2 / 2 + sum_i costs_i max(0, 1 - signs_i (w.x_i + b))^2 in each column.

    w = X^T alpha, so the features enter only through kernel(v) = X X^T v (Chapelle 2007). A row
    that costs 0 is held out, and still gets a score. With an earlier model's scores as `start`,
    w is the least change to that model, and b stays 0. With `ridge`, the signs are any numbers,
    and the loss is the squared error.
    signs, costs and start are [rows, K] -> alpha [rows, K], b [K] and scores [rows, K]
    """

    def residuals(scores: Tensor) -> Tensor:
        return signs - scores if ridge else (1 - signs * scores).relu_().mul_(signs)

    alpha, direction, image, previous = (torch.zeros_like(signs) for _ in range(4))
    free_bias = float(start is None)
    bias = free_bias * (costs * signs).sum(0) / costs.sum(0).clamp(min=1e-12)
    offset = alpha.new_zeros(()) if start is None else start
    scores, previous_norm = alpha + bias + offset, torch.ones_like(bias)
    for _ in progress_bar("SVMs", MAX_ITERATIONS, "step", iterable=range(MAX_ITERATIONS)):
        slack = residuals(scores)
        pull = 2 * costs * slack  # minus the loss's derivative in each score
        descent = pull - alpha  # the gradient in w is -X^T descent
        descent_image = kernel(descent)
        norm = (descent * descent_image).sum(0)
        objective = (alpha * (scores - bias - offset)).sum() / 2 + (costs * slack.square()).sum()
        if norm.sum() / 2 <= TOLERANCE * objective:
            break
        beta = ((norm - (previous * descent_image).sum(0)) / previous_norm).relu()  # Polak-Ribiere
        direction, image = descent + beta * direction, descent_image + beta * image
        previous, previous_norm = descent, norm.clamp(min=1e-12)

        # The line search moves the bias too. That centres the features, whose mean would
        # otherwise make the problem so ill-conditioned that it took five times the iterations.
        length = (direction * image).sum(0)
        for _ in range(NEWTON_STEPS):
            slack = residuals(scores)
            pull, curvature = 2 * costs * slack, 2 * costs * (slack != 0)
            share = free_bias / curvature.sum(0).clamp(min=1e-12)
            mean, shift = (curvature * image).sum(0) * share, pull.sum(0) * share
            centred = image - mean
            slope = (pull * centred).sum(0) - (alpha * image).sum(0)
            step = slope / (length + (curvature * centred.square()).sum(0)).clamp(min=1e-12)
            alpha.addcmul_(direction, step)
            scores.addcmul_(centred, step).add_(shift)
            bias += shift - step * mean
    return alpha, bias, scores
