"""This module handles skewed scores, such as prices, and outliers, such as 9999 or a total.

The largest values dominate a squared error. Skewed scores are therefore learned on a logarithmic
scale, and outliers are left out when the range of the scores is set.
"""

from typing import Any

import numpy as np

TRIMMED_SHARE = 0.02  # This share of the values at each end is ignored when skewness is measured.
MIN_SKEWNESS = 1.0  # Scores count as skewed from this absolute skewness on.
# An outlier lies outside the middle 80% of the distinct values by more than this many times the
# width of that middle range.
FENCE = 3
MAX_OUTLIER_SHARE = 0.1  # If more than this share of the rows lie that far out, none is an outlier.


def compress_scores(scores: Any, unit: float) -> Any:
    """Return asinh(score / unit), which is like a logarithm but accepts zero and negatives.

    `scores` may be an array or a tensor. A unit of 0 leaves the scores unchanged.
    """
    if not unit:
        return scores
    return np.arcsinh(scores / unit) if isinstance(scores, np.ndarray) else (scores / unit).asinh()


def expand_scores(values: Any, unit: float) -> Any:
    """Return unit * sinh(value), which turns compressed values back into scores.

    A unit of 0 leaves the values unchanged.
    """
    if not unit:
        return values
    return unit * (np.sinh(values) if isinstance(values, np.ndarray) else values.sinh())


def choose_log_unit(scores: np.ndarray) -> float:
    """Return the unit with which to compress these scores, or 0 to leave them unchanged.

    Scores are compressed only if they are skewed, and if compressing halves their skewness.
    """
    core = _trim(np.unique(scores), TRIMMED_SHARE)
    if len(core) < 3 or (skew := abs(_skewness(core))) < MIN_SKEWNESS:
        return 0.0
    unit = float(np.quantile(np.abs(core[core != 0]), TRIMMED_SHARE))
    return unit if abs(_skewness(compress_scores(core, unit))) < skew / 2 else 0.0


def outlier_mask(scores: np.ndarray, unit: float) -> np.ndarray:
    """Return a mask of the outliers, the few scores that lie far outside the others' range."""
    values = compress_scores(scores, unit)
    if len(middle := _trim(np.unique(values), 0.1)) < 2:
        return np.zeros(len(scores), dtype=bool)
    reach = FENCE * np.ptp(middle)
    is_far = (values < middle[0] - reach) | (values > middle[-1] + reach)
    return is_far & (is_far.mean() <= MAX_OUTLIER_SHARE)


def _trim(ordered: np.ndarray, share: float) -> np.ndarray:
    """Drop a share of the sorted values from each end, and at least one value from each."""
    count = max(1, int(share * len(ordered)))
    return ordered[count:-count]


def _skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))
