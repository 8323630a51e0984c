"""This module decides which runs differ only in their seeds, and which runs are the best.

A *setting* here is one combination of code, data and config. Its runs differ only in their seeds.
Settings are ranked on validation rows, and never on test rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from sentilab.config import flatten
from sentilab.metrics import METRICS, merit
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

SEEDS = "seed", "data.seed"
# These keys do not tell settings apart. If data.rules_version changes the rows, the rows'
# fingerprints show the difference.
IGNORED_KEYS = *SEEDS, "data.rules_version"
Results = dict[RunFolder, Result]
ENOUGH_ROWS = 30  # On fewer validation rows, a ranking is mostly luck.
NO_VALIDATION = (
    "Not ranked: some runs have no validation rows, and test rows must not pick a winner. "
    "Add data.val_size=0.1 to get some."
)
OTHER_ROWS = (
    "Not ranked: these runs have different validation rows, so none can be called the winner. "
    "To give them the same rows, set data.val_path."
)
OTHER_SCALES = (
    "These runs differ in their task, vocabulary or masking, so their scores cannot be ranked."
)


def settings_of(result: Result) -> dict[str, Any]:
    """Return a run's experiment, recipe and config values by key, without the seeds."""
    choices = {group: result.choices.get(group) for group in ("experiment", "recipe")}
    every = flatten(result.config) | result.retired_settings
    return choices | {key: value for key, value in every.items() if key not in IGNORED_KEYS}


def group_by_setting(results: Results) -> list[Results]:
    """Group the runs whose code, data and config agree in all but the seeds."""
    groups: dict[object, Results] = defaultdict(dict)
    # Each data.seed gives other fingerprints, so the versions of the data are numbered per seed.
    data_versions: dict[object, dict[str, int]] = defaultdict(dict)
    for run, result in results.items():
        settings = repr((settings_of(result), result.source_hashes))
        known = data_versions[settings, result.config.data.seed]
        data_version = known.setdefault(repr(result.fingerprints), len(known))
        groups[settings, data_version][run] = result
    return [part for group in groups.values() for part in _split_by_code(group)]


def _split_by_code(results: Results) -> list[Results]:
    """Split a group of runs by the version of the code that trained them.

    The group stays whole if all the runs that recorded their code have the same version.
    """
    parts: dict[str | None, Results] = defaultdict(dict)
    for run, result in results.items():
        parts[result.code_hash][run] = result
    return list(parts.values()) if len(parts.keys() - {None}) > 1 else [results]


def deciding_metric(results: Iterable[Result]) -> str:
    """Return the name of the metric by which these runs are ranked.

    The first run that has labels supplies the metric. If no run has labels, the metric is "loss".
    """
    return next((result.metric for result in results if result.labels), "loss")


def why_unranked(results: Results, metric: str) -> str | None:
    """Return a message that says why these runs cannot be ranked, or None if they can."""
    if len(set(map(_scale_of, results.values()))) > 1:
        return OTHER_SCALES
    if reason := why_rows_cannot_rank(list(results.values())):
        return reason
    if any(result.score("val", metric) is None for result in results.values()):
        name = METRICS[metric].name
        return f"Not ranked: some runs are from a release that kept no validation {name}."
    return None


def why_rows_cannot_rank(results: Sequence[Result]) -> str | None:
    """Return why these runs' validation rows cannot pick a winner, or None if they can.

    There must be enough rows, and every setting must be measured on the same ones.
    """
    counts = [one.n_train if one.config.data.folds else one.n_val for one in results]
    if min(counts) == 0:
        return NO_VALIDATION
    # A language model is scored on every token, so few rows will do.
    if min(counts) < ENOUGH_ROWS and any(result.labels for result in results):
        return (
            f"Not ranked: a winner needs {ENOUGH_ROWS} validation rows, and some runs have only "
            f"{min(counts)}. Raise data.val_size, or use data.folds=5."
        )
    settings = group_by_setting({RunFolder(Path(str(n))): one for n, one in enumerate(results)})
    return OTHER_ROWS if have_different_rows(settings, "val") else None


def have_different_rows(settings: Sequence[Results], split: str) -> bool:
    """Return whether the settings were not all measured on the same rows of a split."""
    return (
        len({frozenset(rows_fingerprint(one, split) for one in runs.values()) for runs in settings})
        > 1
    )


def rows_fingerprint(result: Result, split: str) -> str:
    """Return the fingerprint of a split's rows.

    With cross-validation, the fingerprint of "val" is that of the training rows.
    """
    if split == "val" and result.pseudo_val_fingerprint:
        return result.pseudo_val_fingerprint
    return result.fingerprints["train" if split == "val" and result.config.data.folds else split]


def _scale_of(result: Result) -> object:
    """Return a key that is equal for runs whose scores are on the same scale."""
    config = result.config
    if result.labels:
        return result.task
    # A trained vocabulary follows from the training text.
    texts = [
        result.fingerprints[s] for s in ("train", "unlabeled") if config.tokenizer.name == "trained"
    ]
    masking = config.trainer.token_masking
    return repr([result.task, config.tokenizer, texts, masking, result.retired_settings])


def ranking_key(results: Iterable[Result], metric: str) -> tuple[float, float]:
    """Return a sort key for a group of runs, in which higher is better.

    The key compares the mean validation metric. The mean validation loss breaks a tie.
    """
    pairs = [(result.score("val", metric), result.val_loss or 0) for result in results]
    score, loss = map(fmean, zip(*pairs, strict=True))
    return round(merit(metric, score), 12), -loss


def best_run(results: Results, metric: str) -> RunFolder:
    """Find the setting with the best mean validation score, and return its best run.

    A setting's runs can have different validation rows. Only the runs that have the same validation
    rows as the setting's first run compete.
    """
    best = max(group_by_setting(results), key=lambda group: ranking_key(group.values(), metric))
    rows = rows_fingerprint(next(iter(best.values())), "val")
    comparable = (run for run in best if rows_fingerprint(best[run], "val") == rows)
    return max(comparable, key=lambda run: ranking_key([best[run]], metric))
