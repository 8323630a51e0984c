"""The figures that set several runs side by side."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from matplotlib.transforms import Bbox

from sentilab.analysis.report.plots import Image, embedded, name_places, new_axes, shortened
from sentilab.metrics import measured_on

COLOURS = 10  # that can be told apart. Any further lines are grey
LEGEND_ROW, LEGEND_LETTERS = 0.22, 48  # inches, and the longest name
LABEL_SIZE, LABEL_DISTANCES = 11, range(9, 130, 12)  # in points
DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1), (1, 1), (-1, -1)


def _scored_axes(split: str, measure: str, *size: float, **settings: Any) -> Any:
    axes = new_axes(*size, ylabel=measured_on(split, measure), **settings)
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _style(number: int) -> dict[str, Any]:
    if number < COLOURS:
        return {"color": f"C{number}"}
    return {"color": "lightgrey", "zorder": 1}


def _with_legend(axes: Any, names: Sequence[str]) -> str:
    """Below the plot, for the lines in the order in which `_style` coloured them."""
    if len(names) > 1:
        labels = [shortened(name, LEGEND_LETTERS) for name in names[:COLOURS]]
        if others := len(names[COLOURS:]):
            labels.append(f"{others} more")
        lines = [axes.plot([], [], **_style(number))[0] for number in range(len(labels))]
        axes.figure.legend(lines, labels, loc="outside lower left", fontsize=10)
        axes.figure.set_figheight(axes.figure.get_figheight() + LEGEND_ROW * len(labels))
    return embedded(axes)


def each_run(
    key: str,
    values: list[Any],
    lines: Mapping[str, Mapping[Any, list[float]]],
    split: str,
    measure: str,
) -> str:
    """A dot for each run, and lines through the means of their seeds."""
    axes = _scored_axes(split, measure, xlabel=key)
    for number, line in enumerate(lines.values()):
        shift = 0.2 * ((number + 0.5) / len(lines) - 0.5)  # so that the dots hide no others
        runs = {place + shift: line[value] for place, value in enumerate(values) if value in line}
        axes.plot(list(runs), [fmean(scores) for scores in runs.values()], **_style(number))
        for place, scores in runs.items():
            axes.plot([place] * len(scores), scores, "o", ms=4, **_style(number))
    name_places(axes, values)
    return _with_legend(axes, list(lines))


def overlaid_curves(curves: Mapping[str, list[list[tuple[float, float]]]], measure: str) -> str:
    """The seeds of one setting share a colour."""
    axes = _scored_axes("val", measure, xlabel="Passes over the training rows")
    for number, seeds in enumerate(curves.values()):
        for points in seeds:
            axes.plot(*zip(*points, strict=True), ".-", ms=3, lw=1, **_style(number))
    axes.set_xlim(left=0)
    return _with_legend(axes, list(curves))


def ladder(
    rungs: Mapping[str, tuple[float, list[float]]],
    baseline: tuple[str, float] | None,
    split: str,
    measure: str,
) -> Image:
    """Each rung has its seconds, and a score for each seed. The shape is that of a slide."""
    axes = _scored_axes(split, measure, 5.4, 9.6, xlabel="Seconds to train and test", xscale="log")
    seconds = [time for time, _ in rungs.values()]
    means = [fmean(scores) for _, scores in rungs.values()]
    axes.plot(seconds, means, color="lightsteelblue", zorder=1)
    axes.plot(seconds, means, "o", color="C0")
    for time, scores in rungs.values():
        if len(scores) > 1:
            axes.plot([time, time], [min(scores), max(scores)], "_-", color="C0")
    if baseline:
        name, score = baseline
        axes.axhline(score, color="C1", linestyle="--", label=shortened(name, LEGEND_LETTERS))
        axes.figure.legend(loc="outside upper right", fontsize=LABEL_SIZE)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.2, 0.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_size(LABEL_SIZE + 1)
    _label_points(axes, list(rungs), np.column_stack([seconds, means]))
    return embedded(axes)


def _label_points(axes: Any, names: list[str], points: np.ndarray) -> None:
    """Each label takes the nearest place where it covers no point, line or other label."""
    axes.figure.draw_without_rendering()  # it settles where the axes are
    taken = [Bbox([dot - 6, dot + 6]) for dot in axes.transData.transform(points)]
    lines = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    pointer = {"arrowstyle": "-", "color": "grey", "lw": 0.6, "shrinkA": 0, "shrinkB": 4}

    def faults(box: Bbox) -> tuple[bool, int, bool]:
        """The worst kind first."""
        inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        crossed = any(line.intersects_bbox(box, filled=False) for line in lines)
        return not inside, box.count_overlaps(taken), crossed

    for name, point in zip(names, points, strict=True):
        text, tried = shortened(name, 40), []
        for place in _places():
            trial = axes.annotate(text, point, **place)
            tried.append((trial.get_window_extent().padded(2), place))
            trial.remove()
        box, place = min(tried, key=lambda pair: faults(pair[0]))
        axes.annotate(text, point, arrowprops=pointer, in_layout=False, **place)
        taken.append(box)


def _places() -> Iterator[dict[str, Any]]:
    """For a label, the nearest to its point first."""
    for distance, (right, up) in product(LABEL_DISTANCES, DIRECTIONS):
        yield {
            "xytext": (distance * right, distance * up),
            "ha": ("right", "center", "left")[right + 1],
            "va": ("top", "center", "bottom")[up + 1],
            "textcoords": "offset points",
            "size": LABEL_SIZE,
        }


def trials(title: str, points: list[tuple[Any, float]], best: int, measure: str) -> str:
    """The first point is the default's."""
    axes = _scored_axes("val", measure, xlabel=title)
    numeric = all(type(value) in (int, float) for value, _ in points)
    places: list[Any] = [value if numeric else shortened(value) for value, _ in points]
    axes.scatter(places, scores := [score for _, score in points], s=18)
    for name, index, marker in (("default", 0, "s"), ("winner", best, "*")):
        axes.scatter([places[index]], [scores[index]], 90, marker=marker, label=name)
    if numeric and min(places) > 0 and max(places) > 30 * min(places):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    elif numeric:
        axes.locator_params("x", nbins=5, integer=all(type(value) is int for value in places))
    axes.margins(0.1)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return embedded(axes)


def importances(shares: dict[str, float]) -> str:
    axes = new_axes(xlabel="Importance")
    axes.barh([*reversed(shares)], [*reversed(shares.values())])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return embedded(axes)
