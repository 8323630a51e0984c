"""This module gathers what the report shows of a ladder, and draws its figure."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from sentilab.analysis.comparison import Spread, stored_warnings
from sentilab.analysis.ladder import Ladder
from sentilab.analysis.report.plots import Image, new_axes, shorten_label, to_image
from sentilab.analysis.report.sweep_page import unfinished_warnings
from sentilab.metrics import measured_on
from sentilab.runs.folder import RunFolder

LABEL_LETTERS = 40
ROW_INCHES, MARGIN_INCHES, WIDTH_INCHES = 0.38, 1.2, 9.6  # Eleven rungs fill a 16:9 slide.


def ladder_page(ladders: Mapping[RunFolder, Ladder]) -> dict[str, Any]:
    """Return the values that fill ladder.html, for one or more ladders with the same rungs.

    The page is about the first ladder. Each further ladder adds a line to the figure, and a table.
    """
    (sweep, ladder), *others = ladders.items()
    split, metric, names = ladder.split, ladder.metric, _name_ladders(ladders)
    rungs = zip(ladder.titles, ladder.rungs, strict=True)
    finished = {title: rung.first_result for title, rung in rungs if rung.results}
    lines = [
        (names[folder], [rung.spread(split, metric) for rung in one.rungs])
        for folder, one in ladders.items()
    ]
    baseline = None
    if ladder.baseline and (spread := ladder.baseline.spread(split, metric)):
        baseline = f"Baseline: {' '.join(ladder.baseline.change[-1:])}", spread.mean
    every_rung = [rung for one in ladders.values() for rung in one.rungs]
    results = {run: result for rung in every_rung for run, result in rung.results.items()}
    warnings = unfinished_warnings(*(folder.path for folder in ladders)) + stored_warnings(results)
    return {
        "name": sweep.path.resolve().name,
        "data": " and ".join(sorted({result.data_with_folder for result in results.values()})),
        "verdict": ladder.verdict(),
        "ladder": ladder_plot(ladder.titles, lines, baseline, split, metric),
        "table": ladder.table(),
        "warnings": ladder.warnings() + warnings,
        "comparisons": [
            ladder.table_beside(other, [names[sweep], names[folder]]) for folder, other in others
        ],
        "has_blocks": any(result.config.model.block_parameters for result in finished.values()),
        "commands": {title: result.command for title, result in finished.items()},
    }


def _name_ladders(ladders: Mapping[RunFolder, Ladder]) -> dict[RunFolder, str]:
    """Return each ladder's folder name, with any overrides that the first ladder lacks."""
    words = {
        folder: {word for rung in ladder.rungs for word in rung.change}
        for folder, ladder in ladders.items()
    }
    first, names = next(iter(words.values())), {}
    for folder, own in words.items():
        extra = " ".join(sorted(own - first))
        names[folder] = folder.path.resolve().name + (f" ({extra})" if extra else "")
    return names


def ladder_plot(
    titles: Sequence[str],
    lines: Sequence[tuple[str, Sequence[Spread | None]]],
    baseline: tuple[str, float] | None,
    split: str,
    metric: str,
) -> Image:
    """Plot the scores of one or more ladders, with a row for each of the rungs in `titles`.

    `lines` holds each ladder's name and its rungs' scores, with None for an unfinished rung.
    `baseline` is the name and the score of a vertical line.
    """
    height = MARGIN_INCHES + ROW_INCHES * len(titles)
    axes = new_axes(height, WIDTH_INCHES, xlabel=measured_on(split, metric))
    rows, handles, labels = range(len(titles)), [], []
    for (name, spreads), marker in zip(lines, cycle("osD^")):  # Markers survive a grey print.
        means = [spread.mean if spread else np.nan for spread in spreads]
        deviations = [(spread and spread.sd) or np.nan for spread in spreads]
        handles.append(axes.errorbar(means, rows, xerr=deviations, marker=marker, capsize=3))
        labels.append(name)
    if baseline:
        handles.append(axes.axvline(baseline[1], color="grey", linestyle="--"))
        labels.append(baseline[0])
    if len(handles) > 1:
        labels = [shorten_label(label, LABEL_LETTERS) for label in labels]
        columns = 3 if sum(map(len, labels)) < 2 * LABEL_LETTERS else 2
        axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    axes.set_yticks(rows, [shorten_label(title, LABEL_LETTERS) for title in titles])
    axes.set_ylim(-0.5, len(titles) - 0.5)
    axes.grid(color="#e7ebef")
    if metric == "accuracy":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return to_image(axes)
