"""This module calibrates a multi-label model's probabilities, and chooses its thresholds.

A label applies to a text if its probability reaches the label's threshold. Logits, probabilities
and targets have the shape [held-out rows, labels]. A rare label has too few held-out rows for a
reliable fit, so each label's values are shrunk towards a value that all labels share.
"""

import numpy as np

from sentilab.metrics import sigmoid

PRIOR_PRECISION = 2.0  # This is the precision of a Gaussian prior on each Platt parameter.
GRID = np.arange(1, 100) / 100
F1_TOLERANCE = 0.005  # A threshold whose F1 is this close to the best counts as equally good.
# With this many positive rows, a label's own threshold counts as much as the shared threshold.
ENOUGH_ROWS = 100


def fit_platt(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit Platt scaling (1999), and return one shared slope and an offset for each label."""
    from scipy.optimize import minimize

    logits, count = logits.astype(float), 2 + logits.shape[1]

    def loss_and_gradient(changes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised log loss and its gradient.

        `changes` holds the slope minus 1, the shared offset, and then each label's own offset.
        """
        log_odds = (1 + changes[0]) * logits + changes[1] + changes[2:]
        loss = (np.logaddexp(0, log_odds) - targets * log_odds).sum()
        errors = sigmoid(log_odds) - targets
        gradient = np.array([(errors * logits).sum(), errors.sum(), *errors.sum(axis=0)])
        return loss + PRIOR_PRECISION * changes @ changes / 2, gradient + PRIOR_PRECISION * changes

    bounds = [(-0.99, None)] + [(None, None)] * (count - 1)  # The slope stays positive.
    changes = minimize(loss_and_gradient, np.zeros(count), jac=True, bounds=bounds).x
    return float(1 + changes[0]), changes[1] + changes[2:]


def fit_thresholds(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each label's threshold, as a blend of a shared threshold and its own.

    The shared threshold maximises micro-F1 plus macro-F1. A label's own threshold maximises that
    label's F1.
    """
    if not (rows := targets.sum(axis=0)).any():
        return np.full(len(rows), 0.5)
    hits = np.stack([((probabilities >= cutoff) & targets).sum(axis=0) for cutoff in GRID])
    sizes = np.stack([(probabilities >= cutoff).sum(axis=0) for cutoff in GRID]) + rows
    f1, micro_f1 = 2 * hits / sizes.clip(min=1), 2 * hits.sum(axis=1) / sizes.sum(axis=1)
    shared = _best_thresholds((micro_f1 + f1[:, rows > 0].mean(axis=1))[:, None])
    return shared + rows / (rows + ENOUGH_ROWS) * (_best_thresholds(f1) - shared)


def _best_thresholds(scores: np.ndarray) -> np.ndarray:
    """Return a threshold for each column of `scores`, which has a row for each value in GRID.

    The threshold is the mean of the values whose score is within F1_TOLERANCE of the column's best.
    """
    near = scores >= scores.max(axis=0) - F1_TOLERANCE
    return GRID @ near / near.sum(axis=0)
