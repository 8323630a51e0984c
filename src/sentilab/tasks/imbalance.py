"""This module chooses a decision rule for data in which some classes are far rarer than others.

A rare class is seldom the likeliest class, however well the model ranks its rows. Post-hoc logit
adjustment (Menon et al. 2021) instead predicts the class that has the highest

    probability / (the class's share of the training rows)^strength

A strength of 0 picks the likeliest class, and a strength of 1 treats all classes as equally common.
The probabilities that users see do not change.
"""

from collections.abc import Sequence

import numpy as np

from sentilab import metrics

# Classes are imbalanced if the largest has at least this many times the smallest's rows.
IMBALANCE_RATIO = 3
STRENGTHS = np.arange(25) / 20
ENOUGH_RECALL = 0.5
# After matrix scaling, ratings need only this much. It raises kappa, and costs almost no accuracy.
RATING_STRENGTH = 0.2


def are_imbalanced(sizes: Sequence[int] | np.ndarray) -> bool:
    """Return whether these class sizes are imbalanced. Empty classes are ignored."""
    present = [size for size in sizes if size]
    return max(present, default=0) >= IMBALANCE_RATIO * min(present, default=1)


def decision_weights(sizes: np.ndarray, strength: float) -> list[float]:
    """Return the factor for each class's probability, or [] if the strength is 0.

    The factor is 1 for the largest class, and for any class without rows.
    """
    sizes = np.where(sizes > 0, sizes, sizes.max())
    return ((sizes.max() / sizes) ** strength).tolist() if strength else []


def choose_strength(probabilities: np.ndarray, targets: np.ndarray, sizes: np.ndarray) -> float:
    """Return the strength of logit adjustment that suits these held-out rows.

    The candidates are the strengths whose macro-F1 is within one standard error of the best. A
    strength of 0 wins if it is a candidate. Otherwise, the weakest candidate that gives every class
    a recall of at least one half wins. If there is none, the strongest candidate wins, because it
    finds the most rows of rare classes.
    """
    if not (are_imbalanced(sizes) and len(targets)):
        return 0.0

    def decisions(strength: float) -> np.ndarray:
        return metrics.likeliest(probabilities * (decision_weights(sizes, strength) or 1))

    def row_scores(strength: float) -> np.ndarray:
        return metrics.row_scores(probabilities, targets, "macro_f1", decisions(strength))

    def lowest_recall(strength: float) -> float:
        confusion = metrics.confusion_matrix(probabilities, targets, decisions(strength))
        _, recall, _ = metrics.precision_recall_f1(confusion)
        return recall[np.intersect1d(targets, np.flatnonzero(sizes))].min(initial=1)

    scores = np.array([row_scores(strength) for strength in STRENGTHS])  # [strengths, rows]
    gaps = scores[scores.mean(axis=1).argmax()] - scores
    candidates = STRENGTHS[gaps.mean(axis=1) <= gaps.std(axis=1) / len(targets) ** 0.5].tolist()
    for strength in candidates:
        if strength == 0 or lowest_recall(strength) >= ENOUGH_RECALL:
            return strength
    return candidates[-1]
