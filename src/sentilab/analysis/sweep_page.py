"""What the report shows of several runs, or of a search: the ranks, and each setting's effect."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sentilab.analysis import plots
from sentilab.analysis.comparison import Spread, compare, differing_settings
from sentilab.analysis.learning_curves import learning_curves
from sentilab.metrics import NAMES
from sentilab.runs.folder import RunFolder, finished_runs
from sentilab.runs.ranking import SEEDS, settings_of, winner_of
from sentilab.runs.result import Result
from sentilab.runs.search_record import SearchRecord

MOST_CURVES = 8


def sweep_page(path: Path, *others: Path) -> dict[str, Any]:
    runs = finished_runs([path, *others])
    results, comparison = [run.read_result() for run in runs], compare(runs, rank=True)
    seeds = [key for key in SEEDS if len({result.settings[key] for result in results}) > 1]
    swept, tasks = differing_settings(results) or seeds, {result.task for result in results}
    measure, curves = comparison.metric, {}
    for group in comparison.groups[:MOST_CURVES] if len(tasks) == 1 else []:
        run = RunFolder(Path(group.runs[0]))
        lines = learning_curves(run, run.read_result(), measure)
        if line := lines.get("validation sample") or lines.get("validation"):
            curves[group.name] = line
    return {
        "name": " and ".join(folder.resolve().name for folder in (path, *others)),
        "results": results,
        "data": sorted({result.data for result in results}),
        "comparison": comparison,
        "measure": NAMES[measure],
        "effects": {key: _effect(key, results, measure) for key in swept if len(tasks) == 1},
        "curves": plots.curves(curves, measure) if len(curves) > 1 else None,
    }


def _effect(key: str, results: list[Result], measure: str) -> str:
    by_value: dict[Any, list[Result]] = defaultdict(list)
    for result in results:
        by_value[(settings_of(result) | result.settings).get(key)].append(result)
    numeric = all(isinstance(value, int | float) for value in by_value)
    values = sorted(by_value) if numeric else list(by_value)
    lines = {}
    for name, field in (("validation", f"val_{measure}"), ("test", f"test_{measure}")):
        spreads = [Spread.of([getattr(r, field) for r in by_value[value]]) for value in values]
        if all(spreads):
            known = filter(None, spreads)
            lines[name] = [(s.mean, s.mean - (s.sd or 0), s.mean + (s.sd or 0)) for s in known]
    return plots.by_category(key, values, lines, measure)


def search_page(search: RunFolder) -> dict[str, Any]:
    winner, record = RunFolder(winner_of(search.path)), SearchRecord.read(search.search_record)
    scored = {n: trial for n, trial in enumerate(record.trials) if trial.score is not None}
    keys, best = list(record.importances or record.trials[0].values), [*scored].index(record.best())
    axes = {"Trial": list(scored)} | {key: [t.values[key] for t in scored.values()] for key in keys}
    scores, result = [trial.score or 0.0 for trial in scored.values()], winner.read_finished()
    tested = {name: getattr(result, f"test_{name}") for name in (record.metric, "accuracy")}
    return {
        "name": search.path.resolve().name,
        "record": record,
        "keys": keys,
        "winner": str(winner),
        "result": result,
        "test": {name: score for name, score in tested.items() if score is not None},
        "names": NAMES,
        "measure": NAMES[record.metric],
        "importance": plots.importances(record.importances) if record.importances else None,
        "effects": {
            key: plots.trials(key, [*zip(values, scores, strict=True)], best, record.metric)
            for key, values in axes.items()
        },
    }
