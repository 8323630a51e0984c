"""This module tests whether two settings differ by more than the noise of seeds and rows.

A setting is a set of runs that differ only in their seeds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sentilab import metrics
from sentilab.metrics import METRICS, SIGNIFICANCE
from sentilab.tasks.answers import Answers

# This maps the fingerprint of each set of rows to one setting's scores on them, as [runs, rows].
RowScores = dict[str, np.ndarray]


@dataclass
class Difference:
    """A Difference is the first setting's score minus the second's, with its 95% interval."""

    settings: list[str]
    metric: str
    estimate: float
    interval: list[float]
    # The verdict is "better", "worse" or "tie". If a setting has only one run, the verdict is
    # "better model", "worse model", "needs more seeds" or "tie".
    verdict: str

    def cells(self) -> list[str]:
        """Return a table row: the first setting's name, the gap, its interval and the verdict."""
        scale, form = (100, "{:+.2f}") if self.metric == "accuracy" else (1, "{:+.3f}")
        value, low, high = (form.format(scale * one) for one in (self.estimate, *self.interval))
        return [self.settings[0], value, f"{low} to {high}", self.verdict]


def difference(
    names: list[str],
    first: RowScores,
    second: RowScores,
    metric: str,
    settings: int = 2,
    seeds_matter: bool = True,
    groups: Mapping[str, np.ndarray] | None = None,
) -> Difference | None:
    """Return the first setting's score minus the second's, with an interval and a verdict.

    The result is None if the settings were measured on different rows, or on fewer than two rows.

    The interval is a t interval. Its variance is the variance over rows plus the variance over
    seeds. Both variances include the noise of one run on one row, so the sum errs towards a tie.

    `settings` is the number of settings in the whole comparison. The interval is widened to hold
    for all their pairs at once (Bonferroni). It therefore holds even for a pair that was picked for
    its scores. `groups` has the same keys as `first`, and says which rows depend on each other.

    A single run cannot show the spread over seeds, so its verdict is on that model and not on its
    setting. Such a model is called better or worse only if the whole interval lies beyond the usual
    gap between seeds. If `seeds_matter` is false, the interval need only exclude 0.
    """
    from scipy.special import stdtrit

    if not first or first.keys() != second.keys():
        return None
    by_row = [first[rows].mean(axis=0) - second[rows].mean(axis=0) for rows in first]
    gaps, rows = np.array([gap.mean() for gap in by_row]), min(map(len, by_row))
    if rows < 2:
        return None
    # Each part is the variance of a mean, with its degrees of freedom. Splits of one file share
    # their rows, so the variance over rows is averaged across splits and does not shrink.
    of_rows = map(metrics.variance_of_mean, by_row, map((groups or {}).get, first))
    variances, freedoms = zip(*of_rows, strict=True)
    parts = [(float(np.mean(variances)), min(freedoms))]
    seeds = [gaps]
    if len(gaps) == 1:  # All runs of both settings were measured on the same rows.
        seeds = [runs.mean(axis=1) for runs in (*first.values(), *second.values())]
    parts += [(runs.var(ddof=1) / len(runs), len(runs) - 1) for runs in seeds if len(runs) > 1]
    variance = sum(part for part, _ in parts)
    # This is the Welch-Satterthwaite approximation of the degrees of freedom.
    freedom = variance**2 / sum(part**2 / df for part, df in parts) if variance else 1
    tail = SIGNIFICANCE / 2 / math.comb(settings, 2)
    unit = float(np.mean([one.mean() for one in second.values()])) if metric == "mae" else 1
    one_row = unit / rows  # One row moves a score by about this much.
    radius = float(stdtrit(freedom, 1 - tail)) * math.sqrt(variance) + one_row

    estimate = float(gaps.mean())
    direction = "better" if metrics.merit(metric, estimate) > 0 else "worse"
    if abs(estimate) <= radius:
        verdict = "tie"
    elif min(map(len, seeds)) > 1:
        verdict = direction
    elif abs(estimate) > radius + unit * METRICS[metric].seed_gap or not seeds_matter:
        verdict = f"{direction} model"
    else:
        verdict = "needs more seeds"
    return Difference(names, metric, estimate, [estimate - radius, estimate + radius], verdict)


@dataclass
class PairedTest:
    """A PairedTest is the result of McNemar's exact test of two models on the same rows."""

    runs: list[str]
    only_right: list[int]  # For each model, this counts the rows that only it gets right.
    rows: int
    p_value: float

    def __str__(self) -> str:
        first, second = self.only_right
        verdict = "The difference could be chance"
        if self.p_value < SIGNIFICANCE:
            verdict = f"{self.runs[0 if first > second else 1]} is the better of these two models"
        return (
            f"Of {self.rows:,} test rows, {first:,} are right only in {self.runs[0]} and "
            f"{second:,} only in {self.runs[1]}. {verdict} (McNemar's p = {self.p_value:.2g})."
        )


def mcnemar(names: list[str], one: Answers, other: Answers) -> PairedTest:
    """Return McNemar's test of two models' answers on the same rows."""
    first, second = one.are_right(), other.are_right()
    only = [int((first & ~second).sum()), int((second & ~first).sum())]
    return PairedTest(names, only, len(first), metrics.mcnemar(first, second, one.groups))
