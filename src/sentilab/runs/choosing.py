"""This module chooses the runs to use when a command is given a sweep, a search or no path."""

import logging
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from sentilab.errors import UserError
from sentilab.metrics import METRICS
from sentilab.runs.folder import RESULT, RunFolder, runs_under
from sentilab.runs.job import read_jobs
from sentilab.runs.ranking import Results, best_run, deciding_metric, why_unranked
from sentilab.utils.files import OUTPUTS

log = logging.getLogger(__name__)


def winner_of(path: Path) -> Path:
    """Return the path of a sweep's or a search's winner. Any other path is returned as it is."""
    folder = RunFolder(path)
    if folder.search_record.exists():
        if not folder.winner.result.exists():
            raise UserError(f"{folder} has no winner yet. Go on with it: {folder.resume_command}")
        return folder.winner.path
    if folder.result.exists() or not folder.sweep_record.exists():
        return path
    results = {run: run.read_result() for run in finished_runs([path])}
    if reason := why_unranked(results, deciding_metric(results.values())):
        raise UserError(f"{folder} has no winner, so name one of its runs. {reason}")
    return _best_of_sweep(folder, results).path


def finished_runs(paths: Iterable[Path]) -> list[RunFolder]:
    """Return the finished runs that the paths name, or raise UserError if there are none.

    A sweep gives all of its runs, and a search gives its winner. An unfinished run is left out with
    a warning.
    """
    found: dict[Path, RunFolder] = {}
    for path in paths:
        runs = [RunFolder(path)] if RunFolder(path).result.exists() else runs_under(path)
        # Leave out a search's trials, unless the path asks for them, as SEARCH/trials does.
        if not RunFolder(path.absolute().parent).search_record.exists():
            runs = [run for run in runs if run.path == path or not _search_of(run)] or runs
        if not runs:
            raise UserError(f"{path} is neither a run nor a sweep: it holds no {RESULT}.")
        for run in runs:
            if (status := run.read_result().status) == "finished":
                found[run.path.resolve()] = run
            elif status != "pruned":
                log.warning("Leaving out %s, which is %s.", run, status)
    if not found:
        raise UserError("None of these runs has finished. Go on with `train resume=RUN`.")
    return list(found.values())


def runs_to_list(root: Path) -> list[RunFolder]:
    """Return the runs below `root`, except those in a subfolder whose name starts with a dot.

    The trials of a search that has a winner are also left out, unless `root` is that search's
    folder or lies within it.
    """
    shown = []
    for run in runs_under(root):
        parts, search = run.path.relative_to(root).parts, _search_of(run)
        has_lost = search and search.winner.result.exists() and len(parts) > 2
        if not (has_lost or any(part.startswith(".") for part in parts)):
            shown.append(run)
    return shown


def _search_of(run: RunFolder) -> RunFolder | None:
    """Return the folder of the search in which a run is a trial, or None."""
    search = RunFolder(run.path.parent.parent)
    return search if search.search_record.exists() else None


def default_run(root: Path = OUTPUTS) -> RunFolder:
    """Return the newest finished classifier or, if that belongs to a sweep, the sweep's winner."""
    results = _readable_results(root)
    finished = {
        run: result
        for run, result in results.items()
        if result.status == "finished" and result.labels and not result.skips_test
    }
    if not finished:
        raise UserError(
            f"There is no finished run under {root}/. "
            "Make one with `train experiment=demo`, or pass --checkpoint."
        )
    *older, newest = sorted(finished, key=lambda run: finished[run].finished_at or "")
    while older and not newest.model.exists():
        log.warning("Passing over %s, whose model is missing.", newest)
        newest = older.pop()
    _mention_newer_runs(results, finished[newest].finished_at)

    folders = (RunFolder(path) for path in newest.path.parents if path.is_relative_to(root))
    if (sweep := next((one for one in folders if one.sweep_record.exists()), None)) is None:
        return newest
    siblings = {run: finished[run] for run in (*older, newest) if sweep.path in run.path.parents}
    if reason := why_unranked(siblings, deciding_metric(siblings.values())):
        log.warning("%s has no winner, so its last run, %s, is used. %s", sweep, newest, reason)
        return newest
    return _best_of_sweep(sweep, dict(sorted(siblings.items(), key=lambda item: str(item[0]))))


def _best_of_sweep(sweep: RunFolder, results: Results) -> RunFolder:
    """Return the sweep's best finished run, and log which run that is."""
    metric = deciding_metric(results.values())
    run, measure = best_run(results, metric), METRICS[metric].name
    planned = [job.run for job in read_jobs(sweep)] if sweep.sweep_jobs.exists() else []
    if missing := sum(not one.is_finished() for one in planned):
        log.warning(
            "%s has no winner yet, since %d of its %d runs have not finished. "
            "Using %s, the best so far on validation %s.",
            *(sweep, missing, len(planned), run, measure),
        )
    else:
        log.info("Using %s, the winner on validation %s.", run, measure)
    return run


def _readable_results(root: Path) -> Results:
    """Return the results of all runs below `root`, and warn of any that cannot be read."""
    results = {}
    for run in runs_under(root):
        try:
            results[run] = run.read_result()
        except UserError as error:
            log.warning("Passing over a run: %s", error)
    return results


def _mention_newer_runs(results: Results, finished_at: str | None) -> None:
    """Warn of the latest unfinished run, if it was active after the chosen run had finished."""
    since = datetime.fromisoformat(finished_at).timestamp() if finished_at else 0
    states = {
        "running": "is still running, or was killed",
        "failed": "has failed",
        "interrupted": "was interrupted",
    }
    active = {run: run.result.stat().st_mtime for run in results if results[run].status in states}
    if active and active[latest := max(active, key=active.__getitem__)] > since:
        log.warning(
            "A newer run, %s, %s, so it is not used.", latest, states[results[latest].status]
        )
