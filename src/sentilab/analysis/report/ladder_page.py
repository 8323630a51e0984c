"""This module gathers what the report shows of a ladder, and draws its figure."""

from collections.abc import Iterator, Mapping
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from sentilab.analysis.comparison import stored_warnings
from sentilab.analysis.ladder import Ladder
from sentilab.analysis.report.plots import Image, shorten_label, to_image
from sentilab.analysis.report.sweep_page import unfinished_warnings
from sentilab.analysis.report.sweep_plots import LEGEND_LETTERS, metric_axes
from sentilab.runs.folder import RunFolder

LABEL_SIZE, LABEL_DISTANCES = 11, range(9, 130, 12)  # Both are measured in points.
DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1), (1, 1), (-1, -1)


def ladder_page(sweep: RunFolder, ladder: Ladder) -> dict[str, Any]:
    """Return the values that fill ladder.html, for a sweep in which each rung adds one change."""
    numbered = {f"{number}. {rung.name}": rung for number, rung in enumerate(ladder.rungs)}
    finished = {name: rung for name, rung in numbered.items() if rung.results}
    points = {
        name: (rung.seconds, rung.scores(ladder.split, ladder.metric))
        for name, rung in finished.items()
    }
    baseline = None
    if ladder.baseline and ladder.baseline.results:
        name = f"Baseline: {' '.join(ladder.baseline.change[-1:])}"
        baseline = name, fmean(ladder.baseline.scores(ladder.split, ladder.metric))
    results = {run: one for rung in finished.values() for run, one in rung.results.items()}
    return {
        "name": sweep.path.resolve().name,
        "result": next(iter(results.values())),
        "table": ladder.table(),
        "ladder": ladder_plot(points, baseline, ladder.split, ladder.metric),
        "commands": {name: rung.command for name, rung in finished.items()},
        "warnings": unfinished_warnings(sweep.path) + stored_warnings(results),
    }


def ladder_plot(
    rungs: Mapping[str, tuple[float, list[float]]],
    baseline: tuple[str, float] | None,
    split: str,
    measure: str,
) -> Image:
    """Plot each rung's score against its time, in the shape of a slide.

    `rungs` maps a rung's name to its seconds and its score for each seed. `baseline` is the name
    and the score of a horizontal line.
    """
    axes = metric_axes(split, measure, 5.4, 9.6, xlabel="Seconds to train and test", xscale="log")
    seconds = [time for time, _ in rungs.values()]
    means = [fmean(scores) for _, scores in rungs.values()]
    axes.plot(seconds, means, color="lightsteelblue", zorder=1)
    axes.plot(seconds, means, "o", color="C0")
    for time, scores in rungs.values():
        if len(scores) > 1:
            axes.plot([time, time], [min(scores), max(scores)], "_-", color="C0")
    if baseline:
        name, score = baseline
        axes.axhline(score, color="C1", linestyle="--", label=shorten_label(name, LEGEND_LETTERS))
        axes.figure.legend(loc="outside upper right", fontsize=LABEL_SIZE)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.2, 0.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_size(LABEL_SIZE + 1)
    _label_points(axes, list(rungs), np.column_stack([seconds, means]))
    return to_image(axes)


def _label_points(axes: Any, names: list[str], points: np.ndarray) -> None:
    """Label each point at the nearest place that is free of points, lines and other labels."""
    axes.figure.draw_without_rendering()  # Drawing fixes the position of the axes.
    taken = [Bbox([dot - 6, dot + 6]) for dot in axes.transData.transform(points)]
    lines = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    pointer = {"arrowstyle": "-", "color": "grey", "lw": 0.6, "shrinkA": 0, "shrinkB": 4}

    def faults(box: Bbox) -> tuple[bool, int, bool]:
        """Return a sort key for a label's box, in which the worst kind of fault comes first."""
        inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        crossed = any(line.intersects_bbox(box, filled=False) for line in lines)
        return not inside, box.count_overlaps(taken), crossed

    for name, point in zip(names, points, strict=True):
        text, tried = shorten_label(name, 40), []
        for place in _label_places():
            trial = axes.annotate(text, point, **place)
            tried.append((trial.get_window_extent().padded(2), place))
            trial.remove()
        box, place = min(tried, key=lambda pair: faults(pair[0]))
        axes.annotate(text, point, arrowprops=pointer, in_layout=False, **place)
        taken.append(box)


def _label_places() -> Iterator[dict[str, Any]]:
    """Yield the `annotate` arguments for each possible place of a label, the nearest first."""
    for distance, (right, up) in product(LABEL_DISTANCES, DIRECTIONS):
        yield {
            "xytext": (distance * right, distance * up),
            "ha": ("right", "center", "left")[right + 1],
            "va": ("top", "center", "bottom")[up + 1],
            "textcoords": "offset points",
            "size": LABEL_SIZE,
        }
