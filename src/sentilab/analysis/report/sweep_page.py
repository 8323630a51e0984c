"""This module gathers what the report shows of several runs: a sweep, or any runs together."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sentilab.analysis.comparison import (
    Comparison,
    compare_results,
    verdict_table,
)
from sentilab.analysis.latex import as_latex
from sentilab.analysis.report import sweep_plots
from sentilab.analysis.report.learning_curves import (
    SAMPLE,
    learning_curves,
    with_one_validation_line,
)
from sentilab.analysis.study import group_into_settings, have_third_sentence, study_table
from sentilab.data.imdb import TUTORIAL_SENTENCES
from sentilab.metrics import METRICS, measured_on
from sentilab.runs.choosing import finished_runs
from sentilab.runs.folder import RunFolder, runs_under
from sentilab.runs.job import read_jobs
from sentilab.runs.ranking import Results, best_run
from sentilab.runs.result import Result


def sweep_page(path: Path, *others: Path) -> dict[str, Any]:
    """Return the values that fill sweep.html, for the finished runs in these folders."""
    by_run = {run: run.read_result() for run in finished_runs([path, *others])}
    results, comparison = [*by_run.values()], compare_results(by_run, rank=True)
    measure, one_task = comparison.metric, len({result.task for result in results}) == 1
    choice = comparison.choice
    winner = by_run[best_run(by_run, measure)] if comparison.ranked else None
    return {
        "name": " and ".join(folder.resolve().name for folder in (path, *others)),
        "results": results,
        "data": sorted({result.data_with_folder for result in results}),
        "comparison": comparison,
        "findings": choice.findings() if choice else None,
        "test_verdicts": verdict_table(choice.on_test, "test") if choice else None,
        "winner": winner and _command_with_threads(winner),
        "leaderboard": _leaderboard(comparison),
        "unfinished": unfinished_warnings(path, *others),
        "measure": METRICS[measure].name,
        "study": _study(by_run, measure, winner if choice else None) if one_task else None,
        "resolved": comparison.resolved_table(),
        "sentences": comparison.sentence_table(),
        "sentence_texts": TUTORIAL_SENTENCES,
        "curves": _overlaid_curves(comparison, by_run) if one_task else None,
    }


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
    rows = [["Setting", "Validation", "Test"]]
    for group in comparison.groups:
        rows.append([group.name, group.cell("val", metric), group.cell("test", metric)])
    return rows


def unfinished_warnings(*paths: Path) -> list[str]:
    """Return a warning for each run that was planned or started, but has not finished."""
    lines = []
    for folder in map(RunFolder, paths):
        planned = {job.run: job for job in read_jobs(folder)} if folder.sweep_jobs.exists() else {}
        for run in {*planned, *runs_under(folder.path)}:
            result = run.read_result() if run.result.exists() else Result(status="missing")
            if result.status != "finished" and not result.skips_test:
                words = " ".join(planned[run].overrides if run in planned else result.overrides)
                lines.append(
                    f"Run {run.path.name} ({words}) is left out, with the status {result.status}. "
                    f"{result.error or ''} To resume it: {folder.resume_command}"
                )
    return sorted(lines)


def _study(results: Results, metric: str, winner: Result | None) -> dict[str, Any] | None:
    """Return the table and the plots of each setting's score, on test rows if possible.

    If there is a `winner`, its setting is marked, and the validation scores are plotted too.
    """
    scores = {s: [one.score(s, metric) for one in results.values()] for s in ("test", "val")}
    if (split := next((name for name in scores if None not in scores[name]), None)) is None:
        return None
    settings = group_into_settings(results)
    table, keys = study_table(settings, split, metric), settings[0].values
    chosen = next((one for one in settings if any(run is winner for run in one.results)), None)
    with_sentence = have_third_sentence(settings)
    return {
        "measure": measured_on(split, metric),
        "table": table,
        "latex": as_latex(table),
        "with_sentence": with_sentence,
        "figures": {
            key: sweep_plots.scores_by_setting(key, settings, split, metric, chosen, with_sentence)
            for key in keys
        },
        "validation_figures": {
            f"validation {key}": sweep_plots.scores_by_setting(
                key, settings, "val", metric, chosen, with_sentence=False
            )
            for key in (keys if chosen and split == "test" else ())
        },
    }


def _overlaid_curves(comparison: Comparison, results: Results) -> str | None:
    """Plot every run's validation curve on one pair of axes, or return None if there are none."""
    by_name, curves = {str(run): run for run in results}, defaultdict(list)
    for group in comparison.groups:
        for run in (by_name[name] for name in group.runs):
            lines = with_one_validation_line(learning_curves(run, results[run], comparison.metric))
            if line := lines.get("validation") or lines.get(SAMPLE):
                curves[group.name].append(line)
    return sweep_plots.overlaid_curves(curves, comparison.metric) if curves else None
