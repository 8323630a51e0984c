"""This module works out which texts a model has seen, and splits a run's data accordingly.

A run's *parent* is the model that its `init_from` names. Its *ancestors* are the parent, the
parent's parent, and so on. An *update* is a run that trains its parent's model further. The splits
take account of the texts that the ancestors have seen, so that test scores stay honest.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from sentilab.config import Config, ModelConfig
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.seen import NO_RECORD, NOTHING_SEEN, Role, SeenTexts
from sentilab.data.splits import Splits, load_splits
from sentilab.errors import DamagedFile, UserError
from sentilab.published.source import PublishedModel, is_published
from sentilab.runs.folder import RunFolder, enclosing_run
from sentilab.runs.job import Job
from sentilab.runs.pseudo_labels import with_stored_pseudo_labels
from sentilab.runs.result import Result
from sentilab.runs.row_files import SEEN, read_seen, seen_as_bytes
from sentilab.tasks import get_task
from sentilab.utils.files import write_atomically

INCOMPLETE_RECORD = (
    "Some rows that this model or an ancestor has trained on cannot be recognised: "
    "that model holds no record of them, and its data has changed or is missing."
)


class DataChanged(UserError):
    """This error says that a run's data differs from the data that the run began with."""


def texts_seen_after_fit(data: TrainingData, seen: SeenTexts, refitted: bool) -> SeenTexts:
    """Return all the texts that a model will have seen once it is trained on `data`.

    `seen` holds the texts that the model has seen before it trains. `refitted` says that the final
    fit also trains on the validation rows.
    """
    unlabeled = Rows.without_labels(data.unlabeled)
    for rows in (data.train, replace(unlabeled, is_pseudo=np.ones(len(unlabeled), bool))):
        seen = seen.with_rows(rows, Role.TRAINED)
    return seen.with_rows(data.val, Role.TRAINED if refitted else Role.VALIDATED)


def texts_seen_by(path: Path) -> SeenTexts:
    """Return the texts that the model at `path` has seen.

    `path` names a run, or a model inside or outside a run. If a run has no full record of its
    texts, its data is read again.
    """
    # A published encoder has seen no labels. A published classifier's training rows are unknown.
    if is_published(path):
        return NO_RECORD if PublishedModel(path).labels else NOTHING_SEEN
    run = enclosing_run(path)
    file = (run.model if run else path) / SEEN
    seen = read_seen(file) if file.exists() else NO_RECORD
    if run is None:
        return seen
    with suppress(UserError):
        result = run.read_result()
        config = result.config
        lacks_groups = config.data.group_column and config.data.has_first_rules
        if seen is NO_RECORD or lacks_groups:
            # The record stays incomplete if the data cannot be read.
            seen = replace(seen, complete=False)
            splits, inherited = splits_of(result, run), texts_seen_at_start(config, run)
            seen = texts_seen_after_fit(splits.without_test(), inherited, config.steps.refit)
            seen = seen.with_rows(splits.held_out, Role.TESTED)
    return seen


def texts_seen_by_ancestors(config: Config, run: RunFolder | None = None) -> SeenTexts:
    """Return the texts that a run's ancestors have seen.

    A run that has begun has its own copy of this record, so its parent may be moved or deleted.
    """
    if run and run.inherited_texts.exists():
        return read_seen(run.inherited_texts)
    parent = Path(config.init_from) if config.init_from else None
    if run and parent == run.path.resolve():  # The run was moved into its parent's place.
        return NO_RECORD
    seen = texts_seen_by(parent) if parent else NOTHING_SEEN
    # A teacher's answers can give away the labels that it has seen, but no others.
    return seen | texts_seen_by(Path(config.teacher)).labelled_part() if config.teacher else seen


def texts_seen_at_start(config: Config, run: RunFolder) -> SeenTexts:
    """Return the texts that a run's model has seen before it trains, through its ancestors."""
    return texts_seen_by_ancestors(config, run) if config.init_weights else NOTHING_SEEN


def store_inherited_texts(config: Config, run: RunFolder) -> None:
    """Copy the record of the ancestors' texts into the run, if it has any ancestor."""
    if config.init_from or config.teacher:
        write_atomically(run.inherited_texts, seen_as_bytes(texts_seen_by_ancestors(config, run)))


def has_published_weights(path: Path, model: ModelConfig) -> bool:
    """Return whether the model at `path` is a published model or was trained from one."""
    visited = set()  # A run that was moved into its parent's place would cause an endless loop.
    with suppress(DamagedFile):
        while (run := enclosing_run(path)) and run not in visited:
            visited.add(run)
            result = run.read_result()
            if not (result.config.init_from and result.config.init_weights):
                return False
            # `resolved` has the key "init_from" only if the parent is a published model.
            if "init_from" in result.resolved:
                return True
            path = Path(result.config.init_from)
    # No run's record is left to read, so judge by the model's architecture.
    like_gpt2 = model.causal and (model.positions, model.ffn) == ("learned", "gelu_tanh")
    return is_published(path) or like_gpt2 or model.embedding_norm


def splits_of(result: Result, run: RunFolder, only: str | None = None) -> Splits:
    """Read a run's splits again, and raise DataChanged if they differ from its record.

    If `only` names a split, the other splits are not compared.
    """
    splits = load_rows(Job.from_result(result, run))
    require_same_data(result, run, splits, only)
    return with_stored_pseudo_labels(splits, result.config.data, run)


def load_rows(job: Job) -> Splits:
    """Read and split a job's data, taking account of its ancestors' texts and labels."""
    config, run = job.config, job.run if job.folder else None
    avoided = texts_seen_by_ancestors(config, run) if job.avoids_seen_rows else NOTHING_SEEN
    known = parents_labels(config, run)
    return load_splits(config.data, get_task(config.task).has_labels, avoided, known)


def parents_labels(config: Config, run: RunFolder | None = None) -> list[str]:
    """Return the class names that a run inherits from its parent, or [] if it inherits none.

    If `run` already has a result, the names are read from that result instead of from the parent.
    """
    if not (config.init_from and config.init_weights and config.init_labels):
        return []
    parent = enclosing_run(Path(config.init_from))
    for source in filter(None, (run, parent)):
        with suppress(UserError):  # There may be no result yet, or it may be damaged.
            return source.read_result().labels
    # This import needs torch, so it waits until no result can give the labels.
    from sentilab.runs.loading import load_any_model

    return load_any_model(Path(config.init_from))[0].labels


def require_same_data(
    result: Result, run: RunFolder, splits: Splits, only: str | None = None
) -> None:
    """Raise DataChanged if the splits' fingerprints differ from those in a run's result.

    If `only` names a split, the other splits are not compared.
    """
    if not (recorded := result.fingerprints):
        return
    current = splits.fingerprints()
    if any(recorded[split] != current[split] for split in ([only] if only else recorded)):
        is_older = result.config.data.has_first_rules
        hint = " If the data is unchanged, an earlier release misread it." if is_older else ""
        raise DataChanged(
            f"The data has changed since {run} began. Restore it, or train on the new data in "
            f"another folder.{hint}"
        )
