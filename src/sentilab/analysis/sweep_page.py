"""What the report shows of a sweep: its leaderboard, and the effect of each setting."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sentilab.analysis import plots
from sentilab.analysis.comparison import Spread, compare, differing_settings, settings_of
from sentilab.runs.folder import finished_runs
from sentilab.runs.result import Result


def sweep_page(path: Path) -> dict[str, Any]:
    runs = finished_runs([path])
    results = [run.read_result() for run in runs]
    swept = differing_settings(results) or ["seed"]
    tasks = {result.task for result in results}
    measure = "accuracy" if all(result.labels for result in results) else "loss"
    return {
        "name": path.resolve().name,
        "results": results,
        "data": sorted({result.data for result in results}),
        "comparison": compare(runs, rank=True),
        "measure": measure,
        "effects": {key: _effect(key, results, measure) for key in swept if len(tasks) == 1},
    }


def _effect(key: str, results: list[Result], measure: str) -> str:
    by_value = defaultdict(list)
    for result in results:
        by_value[(settings_of(result) | {"seed": result.config.seed})[key]].append(result)
    numeric = all(isinstance(value, int | float) for value in by_value)
    values = sorted(by_value) if numeric else list(by_value)
    lines = {}
    for name, field in (("validation", f"val_{measure}"), ("test", f"test_{measure}")):
        spreads = [Spread.of([getattr(r, field) for r in by_value[value]]) for value in values]
        if all(spreads):
            known = filter(None, spreads)
            lines[name] = [(s.mean, s.mean - (s.sd or 0), s.mean + (s.sd or 0)) for s in known]
    return plots.by_category(key, values, lines, measure)
