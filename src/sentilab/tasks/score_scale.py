"""Scores may be skewed, as prices are, or hold a few odd values, such as 9999 or a total.

A squared error is ruled by the largest values. So skewed scores are learned on a logarithmic
scale, and odd ones are left out when the ends of the scale are set.
"""

from typing import Any

import numpy as np

TRIMMED = 0.02  # This share of the values at either end has no say in whether they are skewed.
SKEWED = 1.0
FENCE = 3  # An odd value lies so many spreads beyond the middle 80% of the distinct values.
MOST_ODD = 0.1  # If more than this share of the rows lie out there, they are part of the scale.


def compressed(scores: Any, unit: float) -> Any:
    """Return asinh(score / unit), which is like a logarithm but also takes zero and below.

    It works on an array or a tensor. With a unit of 0, the scores stay as they are.
    """
    if not unit:
        return scores
    return np.arcsinh(scores / unit) if isinstance(scores, np.ndarray) else (scores / unit).asinh()


def expanded(values: Any, unit: float) -> Any:
    """Undo `compressed`."""
    if not unit:
        return values
    return unit * (np.sinh(values) if isinstance(values, np.ndarray) else values.sinh())


def log_unit_for(scores: np.ndarray) -> float:
    """Return the unit with which to compress these scores, or 0 if they are not skewed."""
    core = _middle(np.unique(scores), TRIMMED)
    if len(core) < 3 or (skew := abs(_skew(core))) < SKEWED:
        return 0.0
    unit = float(np.quantile(np.abs(core[core != 0]), TRIMMED))
    return unit if abs(_skew(compressed(core, unit))) < skew / 2 else 0.0


def are_odd(scores: np.ndarray, unit: float) -> np.ndarray:
    """Mark the few scores that lie far outside the range of all the others."""
    values = compressed(scores, unit)
    if len(middle := _middle(np.unique(values), 0.1)) < 2:
        return np.zeros(len(scores), dtype=bool)
    reach = FENCE * np.ptp(middle)
    odd = (values < middle[0] - reach) | (values > middle[-1] + reach)
    return odd & (odd.mean() <= MOST_ODD)


def _middle(ordered: np.ndarray, share: float) -> np.ndarray:
    """Drop a share of the sorted values from each end, and at least one value from each."""
    count = max(1, int(share * len(ordered)))
    return ordered[count:-count]


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))
