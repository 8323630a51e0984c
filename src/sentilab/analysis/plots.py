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
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Point = tuple[float, float, float]  # a value, and the ends of its bar

MAP_CLASSES = 20


class Image(str):
    """The address, with the figure, which can also be saved as a file."""

    figure: Figure

    def saved_as(self, kind: str) -> bytes:
        self.figure.savefig(buffer := io.BytesIO(), format=kind)
        return buffer.getvalue()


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
    image = Image(f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}")
    image.figure = axes.figure
    return image


def _short(label: object, most: int = 18) -> str:
    text = printable(str(label), len(str(label)))
    return text if len(text) <= most else f"…{text[1 - most :]}"


def _name(measure: str) -> str:
    return (name := metrics.NAMES[measure])[0].upper() + name[1:]


def curves(lines: dict[str, list[tuple[float, float]]], measure: str) -> str:
    axes = _axes(xlabel="Epoch", ylabel=_name(measure))
    for name, points in lines.items():
        style = "o-" if len(points) < 21 else "-"
        axes.plot(*zip(*points, strict=True), style, ms=4, label=_short(name, 40))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(left=0)
    axes.legend()
    return _embedded(axes)


def confusion(matrix: np.ndarray, labels: list[str]) -> str:
    """Of many classes, only those of the commonest mistakes, which set the shading too."""
    many, counts = len(labels) > 3, matrix
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    if len(labels) > MAP_CLASSES:
        np.fill_diagonal(counts := matrix.copy(), 0)
        pairs = np.unravel_index(np.argsort(-counts, axis=None, kind="stable"), counts.shape)
        kept = [*dict.fromkeys(np.column_stack(pairs).ravel().tolist())][:MAP_CLASSES]
        labels, counts = [labels[index] for index in kept], counts[np.ix_(kept, kept)]
        shares = counts / max(1, counts.max())
    axes = _axes(4.6 if len(labels) > 8 else 3.6, xlabel="Predicted", ylabel="True")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size = 10 if not many else 7 if len(labels) <= 8 else 5.5
    names = [_short(label, 18 if len(labels) <= 8 else 28) for label in labels]
    axes.set_xticks(range(len(labels)), names, rotation=90 if many else 0, size=size)
    axes.set_yticks(range(len(labels)), names, size=size)
    for (row, column), count in np.ndenumerate(counts):
        if count or len(labels) <= 8:
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=size)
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
    axes = _axes(xlabel=title, ylabel=_name(measure))
    for index, (name, points) in enumerate(lines.items()):
        places = np.arange(len(names)) + 0.08 * (index - (len(lines) - 1) / 2)
        _error_bars(axes, places.tolist(), points, label=name)
    labels = [_short(name) for name in names]
    crowded = sum(map(len, labels)) > 36
    axes.set_xticks(range(len(names)), labels, rotation=30 if crowded else 0)
    axes.margins(x=0.12)
    if len(lines) > 1:
        axes.legend()
    return _embedded(axes)


def trials(title: str, points: list[tuple[Any, float]], best: int, measure: str) -> str:
    """The first point is the default's."""
    axes = _axes(xlabel=title, ylabel=f"Validation {metrics.NAMES[measure]}")
    numeric = all(type(value) in (int, float) for value, _ in points)
    places: list[Any] = [value if numeric else _short(value) for value, _ in points]
    axes.scatter(places, scores := [score for _, score in points], s=18)
    for name, index, marker in (("default", 0, "s"), ("winner", best, "*")):
        axes.scatter([places[index]], [scores[index]], 90, marker=marker, label=name)
    if numeric and min(places) > 0 and max(places) > 30 * min(places):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    elif numeric:
        axes.locator_params("x", nbins=5, integer=all(type(value) is int for value in places))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(0.1)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return _embedded(axes)


def importances(shares: dict[str, float]) -> str:
    axes = _axes(xlabel="Importance")
    axes.barh([*reversed(shares)], [*reversed(shares.values())])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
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
