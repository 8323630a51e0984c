"""What a model and its ancestors have seen, and the rows that a run therefore gets."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sentilab.config import Config, ModelConfig
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.seen import NO_RECORD, NOTHING_SEEN, Role, SeenTexts
from sentilab.data.splits import Splits, load_splits
from sentilab.errors import Damaged, UserError
from sentilab.published.source import Published, is_published
from sentilab.runs.folder import RunFolder, run_around
from sentilab.runs.job import Job
from sentilab.runs.result import Result
from sentilab.runs.row_files import SEEN, read_seen
from sentilab.tasks import get_task

INCOMPLETE = (
    "Some rows that this model or an ancestor has trained on cannot be recognised: "
    "that model holds no record of them, and its data has changed or is not at hand."
)


class DataChanged(UserError):
    """A run's data is no longer what it began with."""


def seen_in_fit(
    config: Config, data: TrainingData, inherited: SeenTexts, refitted: bool
) -> SeenTexts:
    """All that the model of this config has seen once it is fitted, or `refitted` on all rows."""
    seen = inherited if config.init_weights else NOTHING_SEEN
    for rows in (data.train, Rows.without_labels(data.unlabeled)):
        seen = seen.adding(rows, Role.TRAINED)
    return seen.adding(data.val, Role.TRAINED if refitted else Role.VALIDATED)


def seen_by(path: Path) -> SeenTexts:
    """Of a run, or a model within or outside one. Without a record, its data is read again."""
    if is_published(path):  # an encoder has seen no labels; nobody knows a classifier's rows
        return NO_RECORD if Published(path).labels else NOTHING_SEEN
    run = run_around(path)
    file = (run.model if run else path) / SEEN
    seen = read_seen(file) if file.exists() else NO_RECORD
    if run is None:
        return seen
    with suppress(UserError):
        result = run.read_result()
        config = result.config
        lacks_groups = config.data.group_column and config.data.has_first_rules
        if seen is NO_RECORD or lacks_groups:
            seen = replace(seen, complete=False)  # It stays so if the data cannot be read.
            splits, inherited = splits_of(result, run), seen_by_ancestors(config, run)
            seen = seen_in_fit(config, splits.without_test(), inherited, config.steps.refit)
            seen = seen.adding(splits.held_out, Role.TESTED)
    return seen


def seen_by_ancestors(config: Config, run: RunFolder | None = None) -> SeenTexts:
    """A run that has begun has its own copy, whatever becomes of its parent."""
    if run and run.inherited_texts.exists():
        return read_seen(run.inherited_texts)
    parent = Path(config.init_from) if config.init_from else None
    if run and parent == run.path.resolve():  # it was moved into its parent's place
        return NO_RECORD
    return seen_by(parent) if parent else NOTHING_SEEN


def has_published_weights(path: Path, model: ModelConfig) -> bool:
    """Whether the model at `path` is a published one, or has gone on from one's weights."""
    visited = set()  # a run may have been moved into its parent's place
    with suppress(Damaged):
        while (run := run_around(path)) and run not in visited:
            visited.add(run)
            result = run.read_result()
            if not (result.config.init_from and result.config.init_weights):
                return False
            if "init_from" in result.resolved:  # only a published parent is named there
                return True
            path = Path(result.config.init_from)
    # Where the runs' records end, only the blocks can tell.
    like_gpt2 = model.causal and (model.positions, model.ffn) == ("learned", "gelu_tanh")
    return is_published(path) or like_gpt2 or model.embedding_norm


def splits_of(result: Result, run: RunFolder, only: str | None = None) -> Splits:
    """The rows that a run began with, read again. `only` names the one split that matters."""
    splits = load_rows(Job.behind(result, run))
    require_same_data(result, run, splits, only)
    return splits


def load_rows(job: Job) -> Splits:
    config, run = job.config, job.run if job.folder else None
    avoided = seen_by_ancestors(config, run) if job.avoids_seen_rows else NOTHING_SEEN
    known = parents_labels(config, run)
    return load_splits(config.data, get_task(config.task).labelled, avoided, known)


def parents_labels(config: Config, run: RunFolder | None = None) -> list[str]:
    """Return the labels that an update takes over. A run that has begun has its own record."""
    if not (config.init_from and config.init_weights and config.init_labels):
        return []
    parent = run_around(Path(config.init_from))
    for source in filter(None, (run, parent)):
        with suppress(UserError):  # There may be no result yet, or it may be damaged.
            return source.read_result().labels
    from sentilab.runs.loading import load_any  # A bare model's labels need torch to be read.

    return load_any(Path(config.init_from))[0].labels


def require_same_data(
    result: Result, run: RunFolder, splits: Splits, only: str | None = None
) -> None:
    then = result.fingerprints
    now = splits.fingerprints() if then else {}
    if any(then[split] != now[split] for split in ([only] if only else then)):
        is_older = result.config.data.has_first_rules
        reread = " If it has not, an earlier release misread it." if is_older else ""
        raise DataChanged(
            f"The data has changed since {run} began. Restore it, or train on the new data in "
            f"another folder.{reread}"
        )
