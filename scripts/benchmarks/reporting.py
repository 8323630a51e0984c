"""This module prints Markdown tables and draws the plots of the docs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

Interval = tuple[float, float, float]  # This is a rate, and its lower and upper bounds.


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table and a blank line."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def print_rows(corner: str, rows: dict[str, dict[str, str]]) -> None:
    """Print a Markdown table from {row title: {column title: cell}}, with `corner` at top left."""
    columns = next(iter(rows.values()), {})
    print_table([corner, *columns], [[name, *cells.values()] for name, cells in rows.items()])


def duration(seconds: float) -> str:
    """Return a time as text, in seconds, minutes or hours according to its size."""
    if seconds < 180:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def mean_and_sd(shares: Sequence[float], digits: int = 1) -> str:
    """Return text such as "91.2% ± 0.3", or only the mean if there is one value."""
    mean = f"{fmean(shares):.{digits}%}"
    return f"{mean} ± {100 * stdev(shares):.{digits}f}" if len(shares) > 1 else mean


def mean_and_range(shares: Sequence[float]) -> str:
    """Return text such as "91.2% (90.9% to 91.5%)", or only the mean if there is one value."""
    mean = f"{fmean(shares):.1%}"
    return f"{mean} ({min(shares):.1%} to {max(shares):.1%})" if len(shares) > 1 else mean


def save(figure: Figure, path: Path) -> None:
    """Write a plot to a file, and print the file's path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"The figure is {path}.\n")


def plot_against_time(title: str, points: dict[str, tuple[float, float]], path: Path) -> None:
    """Plot each model's accuracy against its time, in units of the tutorial's time T."""
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.add_subplot()
    for name, (time, accuracy) in points.items():
        point = time, 100 * accuracy
        is_ours = name.startswith("`")  # Only the titles of recipes are in backticks.
        axes.plot(*point, "o", color="C0" if is_ours else "C7")
        axes.annotate(name.replace("`", ""), point, (6, -3), textcoords="offset points", size=9)
    axes.set(title=title, xscale="log", xlabel="Time / T", ylabel="Test accuracy, %")
    axes.margins(x=0.3, y=0.12)
    axes.grid(alpha=0.3)
    save(figure, path)


def plot_against_labels(panels: dict[str, dict[str, dict[int, Interval]]], path: Path) -> None:
    """Plot a panel for each metric, with a curve for each recipe over the number of labels."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for place, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for recipe, points in curves.items():
            means = [mean for mean, _, _ in points.values()]
            below = [mean - low for mean, low, _ in points.values()]
            above = [high - mean for mean, _, high in points.values()]
            axes.errorbar(list(points), means, [below, above], fmt="o-", capsize=3, label=recipe)
        sizes = sorted(set().union(*curves.values()))
        axes.set(xscale="log", xlabel="Labelled reviews", ylabel=title)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    save(figure, path)
