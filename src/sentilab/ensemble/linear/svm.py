"""This module solves many linear SVMs at once, by nonlinear conjugate gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from sentilab.utils.progress import progress_bar

MAX_ITERATIONS = 60
TOLERANCE = 0.02  # The solver stops when the duality gap is this share of the objective.
NEWTON_STEPS = 2  # Each line search takes this many Newton steps.


def solve_svms(
    kernel: Callable[[Tensor], Tensor],
    signs: Tensor,
    costs: Tensor,
    start: Tensor | None = None,
    ridge: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fit an SVM for each column of `signs`, and return their coefficients, biases and scores.

    A sign is 1 for a positive row and -1 for a negative row. Each SVM minimises the squared hinge
    loss

        |w|^2 / 2 + sum_i costs_i max(0, 1 - signs_i (w.x_i + b))^2

    Since w = X^T alpha, the features enter only through kernel(v) = X X^T v (Chapelle 2007). A row
    whose cost is 0 is held out, but still gets a score. If `start` holds an earlier model's scores,
    w is a correction to that model, and b stays 0.

    A value of `signs` strictly between -1 and 1 is a soft target, and gets the squared error in
    place of the hinge loss. With `ridge`, every row gets the squared error, and `signs` may hold
    any numbers.

    `signs`, `costs` and `start` are [rows, K]. The results are alpha [rows, K], b [K] and the
    scores [rows, K].
    """

    def residuals(scores: Tensor) -> Tensor:
        if ridge:
            return signs - scores
        hinge = (1 - signs * scores).relu_().mul_(signs)
        return torch.where(is_soft, signs - scores, hinge) if has_soft else hinge

    is_soft = signs.abs() < 1
    has_soft = bool(is_soft.any())
    alpha, direction, image, previous = (torch.zeros_like(signs) for _ in range(4))
    free_bias = float(start is None)
    bias = free_bias * (costs * signs).sum(0) / costs.sum(0).clamp(min=1e-12)
    offset = alpha.new_zeros(()) if start is None else start
    scores, previous_norm = alpha + bias + offset, torch.ones_like(bias)
    for _ in progress_bar("SVMs", MAX_ITERATIONS, "step", iterable=range(MAX_ITERATIONS)):
        slack = residuals(scores)
        pull = 2 * costs * slack  # This is the loss's negative derivative by each score.
        descent = pull - alpha  # The gradient with respect to w is -X^T descent.
        descent_image = kernel(descent)
        norm = (descent * descent_image).sum(0)
        objective = (alpha * (scores - bias - offset)).sum() / 2 + (costs * slack.square()).sum()
        if norm.sum() / 2 <= TOLERANCE * objective:
            break
        # The Polak-Ribiere formula says how much of the previous direction to keep.
        beta = ((norm - (previous * descent_image).sum(0)) / previous_norm).relu()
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
