"""Calibrating each label's probability, and choosing the one from which the label applies.

Arrays are [held-out rows, labels]. A rare label has too few such rows to go by, so whatever is
fitted for one label is shrunk towards what suits them all.
"""

import numpy as np

from sentilab.metrics import sigmoid

PRECISION = 2.0  # of a Gaussian prior on each change to the logits
GRID = np.arange(1, 100) / 100
AS_GOOD = 0.005  # in F1
ENOUGH_ROWS = 100  # with so many, a label's own threshold counts as much as the common one


def fit_platt(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Platt scaling (1999), with one slope, and an offset for each label."""
    from scipy.optimize import minimize

    logits, count = logits.astype(float), 2 + logits.shape[1]

    def loss_and_gradient(changes: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the slope, of all the offsets, and of each."""
        log_odds = (1 + changes[0]) * logits + changes[1] + changes[2:]
        loss = (np.logaddexp(0, log_odds) - targets * log_odds).sum()
        errors = sigmoid(log_odds) - targets
        gradient = np.array([(errors * logits).sum(), errors.sum(), *errors.sum(axis=0)])
        return loss + PRECISION * changes @ changes / 2, gradient + PRECISION * changes

    bounds = [(-0.99, None)] + [(None, None)] * (count - 1)  # the slope stays positive
    changes = minimize(loss_and_gradient, np.zeros(count), jac=True, bounds=bounds).x
    return float(1 + changes[0]), changes[1] + changes[2:]


def fit_thresholds(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The common one is best for micro- plus macro-F1, and a label's own for its F1."""
    if not (rows := targets.sum(axis=0)).any():
        return np.full(len(rows), 0.5)
    hits = np.stack([((probabilities >= least) & targets).sum(axis=0) for least in GRID])
    sizes = np.stack([(probabilities >= least).sum(axis=0) for least in GRID]) + rows
    f1, micro_f1 = 2 * hits / sizes.clip(min=1), 2 * hits.sum(axis=1) / sizes.sum(axis=1)
    common = _peak((micro_f1 + f1[:, rows > 0].mean(axis=1))[:, None])
    return common + rows / (rows + ENOUGH_ROWS) * (_peak(f1) - common)


def _peak(scores: np.ndarray) -> np.ndarray:
    """[GRID, K] -> [K]: the middle of the thresholds that are about as good as the best."""
    near = scores >= scores.max(axis=0) - AS_GOOD
    return GRID @ near / near.sum(axis=0)
