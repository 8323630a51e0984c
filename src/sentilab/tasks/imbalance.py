"""How to decide when some classes are far rarer than others.

A rare class is seldom the likeliest one, however well the model ranks its rows. Post-hoc logit
adjustment (Menon et al. 2021) answers with the class that has the highest

    probability / (its share of the training rows)^strength

A strength of 0 is the plain rule, and 1 treats all classes as equally common. The probabilities
themselves stay as they are.
"""

from collections.abc import Sequence

import numpy as np

from sentilab import metrics

UNEVEN = 3  # the largest class over the smallest
STRENGTHS = np.arange(25) / 20
ENOUGH_RECALL = 0.5


def are_uneven(sizes: Sequence[int] | np.ndarray) -> bool:
    present = [size for size in sizes if size]
    return max(present, default=0) >= UNEVEN * min(present, default=1)


def decision_weights(sizes: np.ndarray, strength: float) -> list[float]:
    """What each class's probability is multiplied by. It is 1 for the largest class."""
    sizes = np.where(sizes > 0, sizes, sizes.max())
    return ((sizes.max() / sizes) ** strength).tolist() if strength else []


def choose_strength(probabilities: np.ndarray, targets: np.ndarray, sizes: np.ndarray) -> float:
    """By macro-F1 on held-out rows, where scores within a standard error count as equal.

    Among those as good as the best, the plain rule comes first. Next is the weakest that finds
    half of every class. Otherwise it is the strongest, which finds the most rare rows.
    """
    if not (are_uneven(sizes) and len(targets)):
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
    as_good = STRENGTHS[gaps.mean(axis=1) <= gaps.std(axis=1) / len(targets) ** 0.5].tolist()
    for strength in as_good:
        if strength == 0 or lowest_recall(strength) >= ENOUGH_RECALL:
            return strength
    return as_good[-1]
