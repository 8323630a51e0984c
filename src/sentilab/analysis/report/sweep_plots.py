"""This module draws the plots that compare several runs."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sentilab.analysis.comparison import format_value
from sentilab.analysis.report.plots import label_x_ticks, new_axes, to_image
from sentilab.analysis.study import (
    SHARE,
    Setting,
    axis_title,
    mean_and_interval,
)
from sentilab.metrics import measured_on
from sentilab.utils.text import make_printable

COLOURS = 10  # This many colours can be told apart. Any further lines are grey.
RING = {"marker": "o", "markersize": 14, "fillstyle": "none", "color": "black"}
# These are a legend row's height in inches, and its width in characters.
LEGEND_ROW, LEGEND_LETTERS = 0.22, 48


def metric_axes(split: str, measure: str, *size: float, **settings: Any) -> Any:
    """Return new axes whose y axis shows a metric on a split."""
    axes = new_axes(*size, ylabel=measured_on(split, measure), **settings)
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _style(number: int) -> dict[str, Any]:
    """Return the colour settings for the line with this index."""
    if number < COLOURS:
        return {"color": f"C{number}"}
    return {"color": "lightgrey", "zorder": 1}


def _with_legend(axes: Any, names: Sequence[str]) -> str:
    """Add a legend below the plot if there are several lines, and return the finished image.

    `names` must be in the order in which `_style` coloured the lines.
    """
    if len(names) > 1:
        labels = [_wrap(name, LEGEND_LETTERS) for name in names[:COLOURS]]
        if others := len(names[COLOURS:]):
            labels.append(f"{others} more")
        lines = [axes.plot([], [], **_style(number))[0] for number in range(len(labels))]
        axes.figure.legend(lines, labels, loc="outside lower left", fontsize=10)
        rows = sum(1 + label.count("\n") for label in labels)
        axes.figure.set_figheight(axes.figure.get_figheight() + LEGEND_ROW * rows)
    return to_image(axes)


def scores_by_setting(
    key: str,
    settings: list[Setting],
    split: str,
    metric: str,
    chosen: Setting | None,
    with_sentence: bool,
) -> str:
    """Plot each setting's mean score against one key, with its interval and a dot for each seed.

    The `chosen` setting gets a ring. `with_sentence` adds a panel with the probability that one
    mixed review is negative. That review is THIRD_SENTENCE in analysis/example_sentences.py.
    """
    # The settings on one line agree in all the other keys.
    lines: dict[str, list[Setting]] = defaultdict(list)
    for setting in settings:
        others = (f"{name}={value}" for name, value in setting.values.items() if name != key)
        lines[" ".join(others)].append(setting)
    figure = Figure(figsize=(4.4, 5.6 if with_sentence else 3.2), layout="constrained")
    panels = figure.subplots(2 if with_sentence else 1, sharex=True, squeeze=False)[:, 0]
    panels[0].set_ylabel(measured_on(split, metric))
    panels[-1].set_xlabel(axis_title(key))
    if metric == "accuracy":
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    if with_sentence:
        panels[1].set(ylabel="Sentence 3: P(negative)", ylim=(-0.04, 1.04))
        panels[1].yaxis.set_major_formatter(PercentFormatter(1))
        panels[1].axhline(0.5, color="grey", linestyle=":", lw=1)

    values = list(dict.fromkeys(setting.values[key] for setting in settings))
    is_numeric = all(type(value) in (int, float) for value in values)
    place_of = _places_on_axis(panels[-1], sorted(values) if is_numeric else values, is_numeric)
    for number, line in enumerate(lines.values()):
        # A small shift keeps the error bars from hiding each other.
        shift = 0.08 * ((number + 0.5) / len(lines) - 0.5)
        places = [place_of[setting.values[key]] + shift for setting in line]
        # A lone line is black, since each colour stands for one setting in the learning curves.
        style = _style(number) if len(lines) > 1 else {"color": "black"}
        style["linestyle"] = "-" if is_numeric else "none"
        _draw_means(panels[0], places, [one.scores(split, metric) for one in line], metric, style)
        if with_sentence:
            _draw_means(panels[1], places, [one.third_sentence() for one in line], SHARE, style)
        for place, setting in zip(places, line, strict=True):
            if setting is chosen:
                panels[0].plot(place, fmean(setting.scores(split, metric)), **RING)
    return _with_legend(panels[0], list(lines))


def _places_on_axis(axes: Any, values: list[Any], is_numeric: bool) -> dict[Any, float]:
    """Label the x axis with the values, and return each value's place on it, from 0 to 1.

    Numbers that span a wide range are placed by their logarithm, and names at even distances.
    """
    places = np.array(values if is_numeric else range(len(values)), dtype=float)
    if is_numeric and places[0] > 0 and places[-1] >= 4 * places[0]:
        places = np.log(places)
    places = (places - places[0]) / (np.ptp(places) or 1)
    labels = [f"{value:,g}" for value in values] if is_numeric else differing_parts(values)
    label_x_ticks(axes, places, labels)
    axes.set_xlim(-0.12, 1.12)
    return dict(zip(values, places.tolist(), strict=True))


def differing_parts(values: list[Any], most: int = 18) -> list[str]:
    """Return a short label for each value. Long labels lose the prefix that they all share."""
    names = [*map(format_value, values)]
    agreeing = (len(set(letters)) == 1 for letters in zip(*names, strict=False))
    shared = sum(takewhile(bool, agreeing))
    if max(map(len, names)) > most and shared > 8:
        names = [f"…{name[shared - 4 :]}" for name in names]
    short = [make_printable(name, most) for name in names]
    return short if len(set(short)) == len(short) else [_wrap(name, most) for name in names]


def _wrap(name: str, width: int) -> str:
    return textwrap.fill(make_printable(name, 10 * width), width, break_on_hyphens=False)


def _draw_means(
    axes: Any, places: list[float], seeds: list[list[float]], metric: str, style: dict[str, Any]
) -> None:
    """Draw means with their intervals as bars, and each seed's own value as a faint dot."""
    estimates = [mean_and_interval(values, metric) for values in seeds]
    means = np.array([mean for mean, _ in estimates])
    ends = np.array([interval or (np.nan, np.nan) for _, interval in estimates]).T
    axes.errorbar(places, means, np.abs(ends - means), marker="o", ms=5, capsize=3, **style)
    for place, values in zip(places, seeds, strict=True):
        axes.scatter([place] * len(values), values, s=12, alpha=0.4, color=style["color"], lw=0)


def overlaid_curves(curves: Mapping[str, list[list[tuple[float, float]]]], measure: str) -> str:
    """Plot each setting's validation curves. The seeds of one setting share a colour."""
    axes = metric_axes("val", measure, xlabel="Passes over the training rows")
    for number, seeds in enumerate(curves.values()):
        for points in seeds:
            axes.plot(*zip(*points, strict=True), ".-", ms=3, lw=1, **_style(number))
    axes.set_xlim(left=0)
    return _with_legend(axes, list(curves))
