"""This module makes the plots and the other values for the report on a search."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from sentilab.analysis.report.plots import new_axes, shorten_label, to_image
from sentilab.analysis.report.sweep_plots import metric_axes
from sentilab.launch.search.record import SearchRecord
from sentilab.metrics import METRICS
from sentilab.runs.choosing import winner_of
from sentilab.runs.folder import RunFolder


def search_page(search: RunFolder) -> tuple[str, dict[str, Any]]:
    """Return the name of the template for a search's page, and the values that fill it."""
    winner, record = RunFolder(winner_of(search.path)), SearchRecord.read(search.search_record)
    scored = {n: trial for n, trial in enumerate(record.trials) if trial.score is not None}
    keys = list(record.importances or record.trials[0].values)
    best = [*scored].index(record.best_trial())
    axes = {"Trial": list(scored)} | {key: [t.values[key] for t in scored.values()] for key in keys}
    scores, result = [trial.score or 0.0 for trial in scored.values()], winner.read_finished()
    tested = {name: result.score("test", name) for name in (record.metric, "accuracy")}
    return "search", {
        "name": search.path.resolve().name,
        "record": record,
        "keys": keys,
        "winner": str(winner),
        "result": result,
        "test": {name: score for name, score in tested.items() if score is not None},
        "metrics": METRICS,
        "measure": METRICS[record.metric].name,
        "importance": _plot_importances(record.importances) if record.importances else None,
        "effects": {
            key: _plot_trials(key, [*zip(values, scores, strict=True)], best, record.metric)
            for key, values in axes.items()
        },
    }


def _plot_trials(title: str, points: list[tuple[Any, float]], best: int, measure: str) -> str:
    """Plot each search trial's validation score against its value of one key.

    The first point is the trial with the default values, and `best` is the index of the winner.
    """
    axes = metric_axes("val", measure, xlabel=title)
    numeric = all(type(value) in (int, float) for value, _ in points)
    places: list[Any] = [value if numeric else shorten_label(value) for value, _ in points]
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
    return to_image(axes)


def _plot_importances(shares: dict[str, float]) -> str:
    """Plot a bar for each searched key's share of the importance."""
    axes = new_axes(xlabel="Importance")
    axes.barh([*reversed(shares)], [*reversed(shares.values())])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return to_image(axes)
