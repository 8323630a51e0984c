"""This module chooses old rows for an update to train on again, which is known as replay.

An update is a run that trains an earlier run's classifier further on new data. Replaying rows of
its ancestors (its parent, that run's parent, and so on) keeps it from forgetting them.
"""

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
from sentilab.runs.folder import enclosing_run
from sentilab.runs.lineage import splits_of

log = logging.getLogger(__name__)

# An update replays up to 5,000 rows, or up to 4 for each new row if that is more.
REPLAYED_ROWS, REPLAYED_PER_NEW_ROW = 5000, 4


def parents_rows(config: Config, data: TrainingData, store: Store) -> Rows:
    """Return a random sample of the rows that the update's ancestors trained on.

    The sample is copied into the run, which can then resume even if the ancestors' data files are
    changed or deleted.
    """
    if not config.init_rows:
        return Rows.without_labels([])

    def choose_rows() -> dict[str, list]:
        old = Rows.without_labels([])
        for rows in _ancestor_rows(str(config.init_from), data.labels, config.task):
            old += rows
        # An old row is dropped if the new data has its text too, so that the new label counts.
        new = NOTHING_SEEN.with_rows(data.train + data.val, Role.TRAINED)
        others = np.flatnonzero(new.roles_of(old) == Role.NEW)
        count = max(REPLAYED_ROWS, REPLAYED_PER_NEW_ROW * len(data.train))
        rows = old.take(np.sort(np.random.default_rng(config.seed).permutation(others)[:count]))
        return {"texts": rows.texts, "targets": rows.targets.tolist()}

    stored = store.compute_once("parents_rows", choose_rows)
    if stored["texts"]:
        log.info("Training on %s of the earlier model's rows too.", f"{len(stored['texts']):,}")
    return Rows(stored["texts"], np.array(stored["targets"], dtype=data.train.targets.dtype))


def _ancestor_rows(parent: str | None, labels: list[str], task: str) -> Iterator[Rows]:
    """Yield each ancestor's training rows, nearest first, with targets that index `labels`.

    An ancestor whose data is missing or has changed is skipped.
    """
    numbers = {label_key(label): number for number, label in enumerate(labels)}
    visited = set()
    while parent and (run := enclosing_run(Path(parent))) and run not in visited:
        visited.add(run)
        result = run.read_result()
        config = result.config
        if not (result.task == task and numbers.keys() >= set(map(label_key, result.labels))):
            return  # This ancestor had another task, or labels that the update lacks.
        if config.data.label_form == LABEL_SETS and len(labels) > len(result.labels):
            return  # The ancestor's rows do not say whether a new label applies to them.
        with suppress(UserError):
            splits = splits_of(result, run)
            rows = splits.train + splits.val if config.steps.refit else splits.train
            renumbered = np.array([numbers[label_key(label)] for label in splits.labels])
            yield rows.renumber(renumbered, len(labels))
        parent = config.init_from if config.init_weights and config.init_labels else None


def importance_weights(targets: np.ndarray, shares: np.ndarray, known: int) -> np.ndarray:
    """Return a weight for each row of an update, so that no class crowds out the others.

    `shares` holds each class's usual share, which is its share of the parent's rows. A class with
    more than its usual share gets a lower weight. All of the parent's classes also get lower
    weights as the update's shares move away from the usual shares. No weight is above 1.

    The parent's classes are the first `known` classes. A row of a new class has a weight of 1.
    """
    usual = shares[:known] / shares[:known].sum()
    sizes = np.bincount(targets, minlength=len(shares))[:known] + 1
    ratios = usual / (sizes / sizes.sum())
    # This is Kish's effective sample size, as a share of the rows.
    efficiency = 1 / (usual @ ratios)
    weights = np.ones(len(shares))
    weights[:known] = (efficiency**2 * ratios).clip(max=1)
    return weights[targets]
