"""This module gathers what the report shows of several runs: a sweep or a search."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sentilab.analysis.comparison import Comparison, compare
from sentilab.analysis.latex import as_latex
from sentilab.analysis.report import sweep_plots
from sentilab.analysis.report.learning_curves import learning_curves
from sentilab.analysis.study import group_into_settings, have_third_sentence, study_table
from sentilab.data.imdb import TUTORIAL_SENTENCES
from sentilab.metrics import METRICS, measured_on
from sentilab.runs.folder import RunFolder, finished_runs, runs_under
from sentilab.runs.job import read_jobs
from sentilab.runs.ranking import Results, best_run
from sentilab.runs.result import Result


def sweep_page(path: Path, *others: Path) -> dict[str, Any]:
    """Return the values that fill sweep.html, for the finished runs in these folders."""
    runs = finished_runs([path, *others])
    by_run = {run: run.read_result() for run in runs}
    results, comparison = [*by_run.values()], compare(runs, rank=True)
    measure, one_task = comparison.metric, len({result.task for result in results}) == 1
    groups = {group.name: map(RunFolder, map(Path, group.runs)) for group in comparison.groups}
    return {
        "name": " and ".join(folder.resolve().name for folder in (path, *others)),
        "results": results,
        "data": sorted({result.data_with_folder for result in results}),
        "comparison": comparison,
        "verdict": _verdict(comparison),
        "winner": comparison.ranked and _command_with_threads(by_run[best_run(by_run, measure)]),
        "leaderboard": _leaderboard(comparison),
        "unfinished": unfinished_warnings(path, *others),
        "measure": METRICS[measure].name,
        "study": _study(by_run, measure) if one_task else None,
        "resolved": comparison.resolved_table(),
        "sentences": comparison.sentence_table(),
        "sentence_texts": TUTORIAL_SENTENCES,
        "curves": _overlaid_curves(groups, measure) if one_task else None,
    }


def _verdict(comparison: Comparison) -> str:
    """Say in words whether the best setting clearly beats the runner-up."""
    first, *others = comparison.groups
    measure = f"validation {METRICS[comparison.metric].name}"
    if not comparison.ranked:
        return "There is no winner, since these runs cannot be ranked."
    if not others:
        return "These runs have one setting, so the gaps between them are noise."
    found = next((d for d in comparison.differences if d.settings[0] == others[0].name), None)
    if found is None:
        return f"{first.name} comes first in {measure}."
    _, gap, interval, verdict = found.cells()
    unit = " points" if comparison.metric == "accuracy" else ""
    claim = {
        "tie": f"{first.name} comes first, but it is a tie with {others[0].name}",
        "needs more seeds": f"{first.name} comes first, but more seeds are needed to be sure",
    }.get(verdict, f"{first.name} is the best")
    return f"{claim}. The runner-up's {measure} differs by {gap}{unit} (95% interval {interval})."


def _command_with_threads(result: Result) -> str:
    """Return the command that repeats a run, with the number of threads that the run used.

    A run in a parallel sweep gets fewer threads than a lone run, and rounding depends on the
    number.
    """
    threads = "" if result.config.trainer.threads else f" trainer.threads={result.threads}"
    return result.command + threads


def _leaderboard(comparison: Comparison) -> list[list[str]]:
    """Return a short table of the settings' scores, which is narrow enough for a phone."""
    metric = comparison.metric
    rows = [["Setting", "Validation", "Test", "Verdict" if comparison.ranked else ""]]
    for rank, group in enumerate(comparison.groups):
        verdict = "winner" if comparison.ranked and rank == 0 else group.versus_first
        rows.append([group.name, group.cell("val", metric), group.cell("test", metric), verdict])
    return rows


def unfinished_warnings(*paths: Path) -> list[str]:
    """Return a warning for each run that was planned or started, but has not finished."""
    lines = []
    for folder in map(RunFolder, paths):
        planned = {job.run: job for job in read_jobs(folder)} if folder.sweep_jobs.exists() else {}
        for run in {*planned, *runs_under(folder.path)}:
            result = run.read_result() if run.result.exists() else Result(status="missing")
            if result.status != "finished" and not result.is_trial:
                words = " ".join(planned[run].overrides if run in planned else result.overrides)
                lines.append(
                    f"Run {run.path.name} ({words}) is left out, with the status {result.status}. "
                    f"{result.error or ''} To resume it: {folder.resume_command}"
                )
    return sorted(lines)


def _study(results: Results, metric: str) -> dict[str, Any] | None:
    """Return the table and the plots of each setting's score, on test rows if possible."""
    scores = {s: [one.score(s, metric) for one in results.values()] for s in ("test", "val")}
    if (split := next((name for name in scores if None not in scores[name]), None)) is None:
        return None
    settings = group_into_settings(results)
    table = study_table(settings, split, metric)
    return {
        "measure": measured_on(split, metric),
        "table": table,
        "latex": as_latex(table),
        "with_sentence": have_third_sentence(settings),
        "figures": {
            key: sweep_plots.scores_by_setting(key, settings, split, metric)
            for key in settings[0].values
        },
    }


def _overlaid_curves(groups: Mapping[str, Iterable[RunFolder]], measure: str) -> str | None:
    """Plot every run's validation curve on one pair of axes, or return None if there are none."""
    curves = defaultdict(list)
    for name, runs in groups.items():
        for run in runs:
            lines = learning_curves(run, run.read_result(), measure)
            if line := lines.get("validation sample") or lines.get("validation"):
                curves[name].append(line)
    return sweep_plots.overlaid_curves(curves, measure) if curves else None
