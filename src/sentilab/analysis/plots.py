"""The report's figures, each as the address of an image that is embedded in the page."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sentilab import metrics
from sentilab.utils.text import printable

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "text.parse_math": False,  # a $ in a label is a dollar
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Point = tuple[float, float, float]  # a value, and the ends of its bar


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _axes(height: float = 3.2, **settings: Any) -> Any:
    axes = Figure(figsize=(4.4, height), layout="constrained").subplots()
    axes.set(**settings)
    return axes


def _embedded(axes: Any) -> str:
    axes.figure.savefig(buffer := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _short(label: object) -> str:
    text = printable(str(label), len(str(label)))
    return text if len(text) <= 18 else f"…{text[-17:]}"


def curves(lines: dict[str, list[tuple[float, float]]], measure: str) -> str:
    axes = _axes(xlabel="Epoch", ylabel=measure.capitalize())
    for name, points in lines.items():
        axes.plot(*zip(*points, strict=True), "o-" if len(points) < 21 else "-", ms=4, label=name)
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(left=0)
    axes.legend()
    return _embedded(axes)


def confusion(matrix: np.ndarray, labels: list[str]) -> str:
    axes = _axes(3.6, xlabel="Predicted", ylabel="True")
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= 25:
        names, many = [_short(label) for label in labels], len(labels) > 3
        axes.set_xticks(range(len(labels)), names, rotation=90 * many, size=10 - 3 * many)
        axes.set_yticks(range(len(labels)), names, size=10 - 3 * many)
    if len(labels) <= 8:
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return _embedded(axes)


def reliability(bins: list[tuple[float, float, int]]) -> str:
    axes = _axes(3.6, xlabel="Confidence", ylabel="Accuracy")
    points = [(right, *metrics.wilson_interval(right, rows)) for _, right, rows in bins]
    confidence = [sure for sure, _, _ in bins]
    axes.plot([min(confidence), 1], [min(confidence), 1], "--", color="grey", label="calibrated")
    _error_bars(axes, confidence, points, label="this model")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return _embedded(axes)


def coverage(points: list[dict[str, Any]]) -> str:
    axes = _axes(3.6, xlabel="Share of the rows answered", ylabel="Accuracy of those")
    shares = [point["coverage"] for point in points]
    axes.plot(shares, [point["accuracy"] for point in points], "o-", ms=3)
    low, high = np.array([point["accuracy_interval"] for point in points]).T
    axes.fill_between(shares, low, high, alpha=0.2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _embedded(axes)


def by_category(
    title: str, names: Sequence[object], lines: dict[str, list[Point]], measure: str = "accuracy"
) -> str:
    axes = _axes(xlabel=title, ylabel=measure.capitalize())
    for index, (name, points) in enumerate(lines.items()):
        places = np.arange(len(names)) + 0.08 * (index - (len(lines) - 1) / 2)
        _error_bars(axes, places.tolist(), points, label=name)
    labels = [_short(name) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=30 * (sum(map(len, labels)) > 36))
    axes.margins(x=0.12)
    if len(lines) > 1:
        axes.legend()
    return _embedded(axes)


def _error_bars(axes: Any, places: list[float], points: list[Point], label: str) -> None:
    values, low, high = np.array(points).T
    reach = np.array([values - low, high - values]).clip(min=0)
    axes.errorbar(places, values, reach, fmt="o-", ms=4, capsize=3, label=label)
    if axes.get_ylabel() == "Accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def attention(weights: np.ndarray, tokens: list[str], title: str) -> str:
    axes = _axes(4.4, title=title)
    axes.imshow(weights, cmap="Blues", vmin=0)
    names = [_short(token) for token in tokens]
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    return _embedded(axes)
