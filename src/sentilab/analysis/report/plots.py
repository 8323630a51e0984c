"""This module draws the plots for one run. Each is returned as a data URL to embed in the page."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sentilab import metrics
from sentilab.metrics import METRICS
from sentilab.utils.text import make_printable

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser draws the text, so that any script can be shown.
    "text.parse_math": False,  # A $ in a label is a dollar sign, and starts no formula.
    "pdf.fonttype": 42,  # This selects TrueType, since journals refuse Type 3 fonts.
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Point = tuple[float, float, float]  # This is a value, and the two ends of its error bar.

MAP_CLASSES = 10
MOST_DOTS = 2000
PNG_DPI = 200
MAP_COLUMNS = 4  # A layer with more heads takes several rows of attention maps.
CROWDED = 36  # Tick labels with more characters than this in all are slanted.
# Each set of rows has the same colour in every plot of learning curves.
CURVE_COLOURS = {"training": "C0", "validation": "C1", "test": "C2", "validation sample": "C4"}


class Image(str):
    """An Image is a plot's data URL. It keeps the figure, which can also be saved as a file."""

    figure: Figure

    def to_bytes(self, kind: str) -> bytes:
        """Return the bytes of the figure in a file format such as "png" or "pdf"."""
        self.figure.savefig(buffer := io.BytesIO(), format=kind, dpi=PNG_DPI)
        return buffer.getvalue()


@contextmanager
def report_style() -> Iterator[None]:
    """Apply the report's matplotlib style within the block, and silence missing-glyph warnings."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(height: float = 3.2, width: float = 4.4, **settings: Any) -> Any:
    """Return the axes of a new figure, whose size is in inches. `settings` go to `Axes.set`."""
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.set(**settings)
    return axes


def to_image(axes: Any) -> Image:
    """Render the figure that holds these axes as an SVG data URL."""
    axes.figure.savefig(buffer := io.BytesIO(), format="svg")
    image = Image(f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}")
    image.figure = axes.figure
    return image


def shorten_label(label: object, most: int = 18) -> str:
    """Return a label as printable text, cut in the middle if it exceeds `most` characters."""
    text = make_printable(str(label), len(str(label)))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def curves(lines: dict[str, list[tuple[float, float]]], measure: str, title: str = "") -> str:
    """Plot learning curves, each of which is a list of (epoch, value) points."""
    axes = new_axes(xlabel="Passes over the training rows", ylabel=METRICS[measure].title)
    axes.set_title(title, size=11)
    for name, points in lines.items():
        style = "o-" if len(points) < 21 else "-"
        axes.plot(*zip(*points, strict=True), style, ms=4, label=name, color=CURVE_COLOURS[name])
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(left=0)
    axes.legend()
    return to_image(axes)


def confusion(matrix: np.ndarray, labels: list[str]) -> str:
    """Plot a confusion matrix, shaded by each cell's share of its true class.

    With more than MAP_CLASSES classes, only the classes of the commonest mistakes are shown. The
    diagonal is then left empty, and the shade shows the number of mistakes.
    """
    many, counts = len(labels) > 3, matrix
    shades = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    scale: dict[str, Any] = {"label": "Share of the true class", "format": PercentFormatter(1)}
    if len(labels) > MAP_CLASSES:
        np.fill_diagonal(counts := matrix.copy(), 0)
        pairs = np.unravel_index(
            np.argsort(-counts - counts.T, axis=None, kind="stable"), counts.shape
        )
        kept = [*dict.fromkeys(np.column_stack(pairs).ravel().tolist())][:MAP_CLASSES]
        labels, counts = [labels[index] for index in kept], counts[np.ix_(kept, kept)]
        shades, scale = counts, {"label": "Rows"}
    axes = new_axes(4.8 if many else 3.8, xlabel="Predicted", ylabel="True")
    most = max(1, shades.max())
    image = axes.imshow(shades, cmap="Blues", vmin=0, vmax=most, aspect="auto")
    axes.figure.colorbar(image, location="top", **scale)
    names = [shorten_label(label, 16) for label in labels]
    axes.set_xticks(range(len(labels)), names, rotation=90 if many else 0, size=10)
    axes.set_yticks(range(len(labels)), names, size=10)
    for (row, column), count in np.ndenumerate(counts):
        if count or len(labels) <= 8:
            colour = "white" if shades[row, column] > 0.7 * most else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=10)
    return to_image(axes)


def scores(true: np.ndarray, predicted: np.ndarray) -> str:
    """Plot a regression model's predicted scores against the true scores.

    The dots are jittered sideways, since many rows may share a true score, as with star ratings.
    """
    axes, values = new_axes(4.2, xlabel="True score", ylabel="Predicted score"), np.unique(true)
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(true))[:MOST_DOTS]
    width = np.diff(values).min() / 4 if len(values) > 1 else 0
    spread = true[rows] + rng.uniform(-width, width, len(rows))
    axes.scatter(spread, predicted[rows], s=9, alpha=0.3, linewidths=0, label="a test row")
    ends = values[[0, -1]]
    axes.plot(ends, ends, "--", color="grey", label="no error")
    if len(values) <= 2 * MAP_CLASSES:
        medians = [np.median(predicted[true == value]) for value in values]
        axes.plot(values, medians, "o-", color="C1", label="median")
    axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handletextpad=0.3)
    return to_image(axes)


def reliability(bins: list[tuple[float, float, int]]) -> str:
    """Plot a reliability diagram. Each bin is a tuple of (mean confidence, accuracy, rows)."""
    axes = new_axes(3.6, xlabel="Confidence", ylabel="Accuracy")
    points = [(right, *metrics.wilson_interval(right, rows)) for _, right, rows in bins]
    confidence = [sure for sure, _, _ in bins]
    axes.plot([min(confidence), 1], [min(confidence), 1], "--", color="grey", label="calibrated")
    _error_bars(axes, confidence, points, label="this model")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return to_image(axes)


def coverage(points: list[dict[str, Any]]) -> str:
    """Plot accuracy against the share of the rows that are answered, with its 95% interval."""
    axes = new_axes(3.6, xlabel="Share of the rows answered", ylabel="Accuracy on those rows")
    shares = [point["coverage"] for point in points]
    axes.plot(shares, [point["accuracy"] for point in points], "o-", ms=3)
    low, high = np.array([point["accuracy_interval"] for point in points]).T
    axes.fill_between(shares, low, high, alpha=0.2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return to_image(axes)


def accuracy_by_length(points: dict[str, Point]) -> str:
    """Plot the test accuracy for each range of text lengths, with error bars."""
    axes = new_axes(xlabel="Words in the text", ylabel="Accuracy")
    _error_bars(axes, list(range(len(points))), list(points.values()), label="test")
    label_x_ticks(axes, range(len(points)), [*map(shorten_label, points)])
    axes.margins(x=0.12)
    return to_image(axes)


def label_x_ticks(axes: Any, places: Iterable[float], labels: list[str]) -> None:
    """Label these places on the x axis, at a slant if the labels would otherwise touch."""
    axes.set_xticks(places, labels, rotation=30 if sum(map(len, labels)) > CROWDED else 0)


def _error_bars(axes: Any, places: list[float], points: list[Point], label: str) -> None:
    values, low, high = np.array(points).T
    reach = np.array([values - low, high - values]).clip(min=0)
    axes.errorbar(places, values, reach, fmt="o-", ms=4, capsize=3, label=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def attention(maps: dict[int, np.ndarray], tokens: list[str]) -> str:
    """Plot attention maps on one colour scale, with a panel for each head of each layer.

    `maps` holds each layer's weights as [heads, queries, keys].
    """
    heads, side = len(next(iter(maps.values()))), max(1.5, 0.15 * len(tokens))
    rows_per_layer = math.ceil(heads / MAP_COLUMNS)
    rows, columns = len(maps) * rows_per_layer, math.ceil(heads / rows_per_layer)
    figure = Figure(figsize=(columns * side + 2, rows * (side + 0.3) + 1.1), layout="compressed")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    names = [shorten_label(token) for token in tokens]
    most = max(weights.max() for weights in maps.values())
    for panels, (layer, weights) in zip(grid.reshape(len(maps), -1), maps.items(), strict=True):
        for head, axes in enumerate(panels[:heads]):
            shades = axes.imshow(weights[head], cmap="Blues", vmin=0, vmax=most)
            axes.set_title(f"Layer {layer + 1}, head {head + 1}", size=10)
            axes.set_xticks(range(len(names)), names, rotation=90, size=10)
            axes.set_yticks(range(len(names)), names, size=10)
        for spare in panels[heads:]:
            spare.set_axis_off()
    figure.supxlabel("Key: the token that is looked at", size=10)
    figure.supylabel("Query: the token that looks", size=10)
    figure.colorbar(shades, ax=grid, label="Attention weight", fraction=0.03, pad=0.02)
    return to_image(axes)
