"""Whether two settings differ, given that other seeds and other rows would give other scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sentilab import metrics
from sentilab.metrics import METRICS, SIGNIFICANCE
from sentilab.tasks.answers import Answers

# A setting's row scores, [runs, rows], for each set of rows that it was measured on.
Scores = dict[str, np.ndarray]


@dataclass
class Difference:
    """The first setting minus the second."""

    settings: list[str]
    metric: str
    estimate: float
    interval: list[float]
    verdict: str  # better, worse or tie; of one run, better or worse model, or needs more seeds

    def cells(self) -> list[str]:
        scale, form = (100, "{:+.2f}") if self.metric == "accuracy" else (1, "{:+.3f}")
        value, low, high = (form.format(scale * one) for one in (self.estimate, *self.interval))
        return [self.settings[0], value, f"{low} to {high}", self.verdict]


def difference(
    names: list[str],
    first: Scores,
    second: Scores,
    metric: str,
    settings: int = 2,
    seeds_matter: bool = True,
    groups: Mapping[str, np.ndarray] | None = None,
) -> Difference | None:
    """A t interval whose variance is that of the rows plus that of the seeds.

    Each of the two holds the noise of one run on one row, so the sum errs towards a tie. It holds
    for all pairs of so many `settings` at once (Bonferroni), and so also for a pair that was
    picked for its scores. None: they were measured on different rows. `groups` has each row's
    group, for each set of rows.

    One run cannot show how far its seeds spread, so the verdict is then on that model, and not
    on its setting. It is given once the whole interval lies beyond the usual gap between seeds.
    """
    from scipy.special import stdtrit

    if not first or first.keys() != second.keys():
        return None
    by_row = [first[rows].mean(axis=0) - second[rows].mean(axis=0) for rows in first]
    gaps, rows = np.array([gap.mean() for gap in by_row]), min(map(len, by_row))
    if rows < 2:
        return None
    # Each part is the variance of a mean, with its degrees of freedom. Splits of one file share
    # their rows, so more of them leave the rows' part as it is.
    of_rows = map(metrics.variance_of_mean, by_row, map((groups or {}).get, first))
    variances, freedoms = zip(*of_rows, strict=True)
    parts = [(float(np.mean(variances)), min(freedoms))]
    seeds = [gaps]
    if len(gaps) == 1:  # all of their runs have the same rows
        seeds = [runs.mean(axis=1) for runs in (*first.values(), *second.values())]
    parts += [(runs.var(ddof=1) / len(runs), len(runs) - 1) for runs in seeds if len(runs) > 1]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / df for part, df in parts) if variance else 1  # Welch
    tail = SIGNIFICANCE / 2 / math.comb(settings, 2)
    unit = float(np.mean([one.mean() for one in second.values()])) if metric == "mae" else 1
    step = unit / rows  # by which one row moves a score
    radius = float(stdtrit(freedom, 1 - tail)) * math.sqrt(variance) + step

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
    """McNemar's exact test, on the rows that just one of two models gets right."""

    runs: list[str]
    only_right: list[int]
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
    """Return the test of two models' answers on the same rows."""
    first, second = one.are_right(), other.are_right()
    only = [int((first & ~second).sum()), int((second & ~first).sum())]
    return PairedTest(names, only, len(first), metrics.mcnemar(first, second, one.groups))
