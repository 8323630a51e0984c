"""Replay: an update trains on some of its ancestors' rows too, so that it does not forget them."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from sentilab.config import Config
from sentilab.config.schema import LABEL_SETS
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.labels import label_key
from sentilab.data.seen import NOTHING_SEEN, Role
from sentilab.errors import UserError
from sentilab.recipes.store import Store
from sentilab.runs.folder import run_around
from sentilab.runs.lineage import splits_of

log = logging.getLogger(__name__)

ENOUGH_ROWS, FOR_EACH_NEW_ROW = 5000, 4  # the greater of the two is replayed


def parents_rows(config: Config, data: TrainingData, store: Store) -> Rows:
    """They are copied into the run, which then resumes whatever becomes of their files."""
    if not config.init_rows:
        return Rows.without_labels([])

    def chosen() -> dict[str, list]:
        old = Rows.without_labels([])
        for rows in _rows_at_hand(str(config.init_from), data.labels, config.task):
            old += rows
        # Where the new data has a text too, its label there is the one that counts.
        new = NOTHING_SEEN.adding(data.train + data.val, Role.TRAINED)
        others = np.flatnonzero(new.roles_of(old) == Role.NEW)
        count = max(ENOUGH_ROWS, FOR_EACH_NEW_ROW * len(data.train))
        rows = old.take(np.sort(np.random.default_rng(config.seed).permutation(others)[:count]))
        return {"texts": rows.texts, "targets": rows.targets.tolist()}

    stored = store.once("parents_rows", chosen)
    if stored["texts"]:
        log.info("Training on %s of the earlier model's rows too.", f"{len(stored['texts']):,}")
    return Rows(stored["texts"], np.array(stored["targets"], dtype=data.train.targets.dtype))


def _rows_at_hand(parent: str | None, labels: list[str], task: str) -> Iterator[Rows]:
    """Those that each ancestor has learned from, if its data is unchanged."""
    numbers = {label_key(label): number for number, label in enumerate(labels)}
    visited = set()
    while parent and (run := run_around(Path(parent))) and run not in visited:
        visited.add(run)
        result = run.read_result()
        config = result.config
        if not (result.task == task and numbers.keys() >= set(map(label_key, result.labels))):
            return  # it had another task
        if config.data.label_form == LABEL_SETS and len(labels) > len(result.labels):
            return  # Nobody was asked whether a new label applies to its rows.
        with suppress(UserError):
            splits = splits_of(result, run)
            rows = splits.train + splits.val if config.steps.refit else splits.train
            renumbered = np.array([numbers[label_key(label)] for label in splits.labels])
            yield rows.renumbered(renumbered, len(labels))
        parent = config.init_from if config.init_weights and config.init_labels else None


def importance_weights(targets: np.ndarray, shares: np.ndarray, known: int) -> np.ndarray:
    """For an update's rows, so that no class crowds out those that the rows slight.

    The weights restore the classes' usual shares. The further the rows are from those, the less
    they all count. Classes after the first `known` are new, and their rows count in full.
    """
    usual = shares[:known] / shares[:known].sum()
    sizes = np.bincount(targets, minlength=len(shares))[:known] + 1
    ratios = usual / (sizes / sizes.sum())
    efficiency = 1 / (usual @ ratios)  # Kish's effective sample size, as a share of the rows
    weights = np.ones(len(shares))
    weights[:known] = (efficiency**2 * ratios).clip(max=1)
    return weights[targets]
