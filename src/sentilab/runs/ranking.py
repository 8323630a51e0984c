"""Which runs are seeds of one setting, and which run of a sweep or a search is its winner."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from sentilab.config import flatten
from sentilab.errors import UserError
from sentilab.metrics import METRICS, merit
from sentilab.runs.folder import RunFolder, finished_runs
from sentilab.runs.result import Result

log = logging.getLogger(__name__)
SEEDS = "seed", "data.seed"
Results = dict[RunFolder, Result]
NO_VALIDATION = (
    "Not ranked: some runs have no validation rows, and test rows must not pick a winner. "
    "Add data.val_size=0.1 to get some."
)
OTHER_SCALES = (
    "These runs differ in their task, vocabulary or masking, so their figures cannot be ranked."
)


def settings_of(result: Result) -> dict[str, Any]:
    choices = {group: result.choices.get(group) for group in ("experiment", "recipe")}
    every = flatten(result.config) | result.retired_settings
    return choices | {key: value for key, value in every.items() if key not in SEEDS}


def by_setting(results: Results) -> list[Results]:
    """Runs stay apart if their data, or a custom block, was edited between them."""
    groups: dict[object, Results] = defaultdict(dict)
    editions: dict[object, dict[str, int]] = defaultdict(dict)
    for run, result in results.items():
        settings = repr((settings_of(result), result.source_hashes))
        known = editions[settings, result.config.data.seed]
        edition = known.setdefault(repr(result.fingerprints), len(known))
        groups[settings, edition][run] = result
    return list(groups.values())


def deciding_metric(results: Iterable[Result]) -> str:
    """That of the first classifier."""
    return next((result.metric for result in results if result.labels), "loss")


def why_unranked(results: Results, metric: str) -> str | None:
    if len(set(map(_scale_of, results.values()))) > 1:
        return OTHER_SCALES
    lacking = [one for one in results.values() if one.score("val", metric) is None]
    if lacking and all(result.n_val for result in lacking):
        name = METRICS[metric].name
        return f"Not ranked: some runs are from a release that kept no validation {name}."
    return NO_VALIDATION if lacking else None


def _scale_of(result: Result) -> object:
    """Runs for which this is the same have figures that compare."""
    config = result.config
    if result.labels:
        return result.task
    # A trained vocabulary follows from the training text.
    texts = [
        result.fingerprints[s] for s in ("train", "unlabeled") if config.tokenizer.name == "trained"
    ]
    masking = config.trainer.token_masking
    return repr([result.task, config.tokenizer, texts, masking, result.retired_settings])


def standing(results: Iterable[Result], metric: str) -> tuple[float, float]:
    """On validation rows, and more is better. The loss settles a draw."""
    pairs = [(result.score("val", metric), result.val_loss or 0) for result in results]
    score, loss = map(fmean, zip(*pairs, strict=True))
    return round(merit(metric, score), 12), -loss


def best_run(results: Results, metric: str) -> RunFolder:
    """Of the best setting."""
    best = max(by_setting(results), key=lambda group: standing(group.values(), metric))
    return max(best, key=lambda run: standing([best[run]], metric))


def winner_of(path: Path) -> Path:
    """Of a sweep or a search. Any other path is its own winner."""
    folder = RunFolder(path)
    if folder.search_record.exists():
        if not folder.winner.result.exists():
            raise UserError(f"{folder} has no winner yet. Go on with it: {folder.resume_command}")
        return folder.winner.path
    if folder.result.exists() or not folder.sweep_record.exists():
        return path
    results = {run: run.read_result() for run in finished_runs([path])}
    if reason := why_unranked(results, metric := deciding_metric(results.values())):
        raise UserError(f"{folder} has no winner, so name one of its runs. {reason}")
    run = best_run(results, metric)
    log.info("Using %s, the winner on validation %s.", run, METRICS[metric].name)
    return run.path
