"""This module defines result.json, which records a run's request, progress and metrics."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from sentilab.config import Config, flatten, from_dict
from sentilab.config.schema import VERBATIM_KEYS
from sentilab.runs.code_version import CodeVersion
from sentilab.runs.formats import as_json, open_stored_json
from sentilab.runs.migrations import VERSIONS
from sentilab.runs.portable_paths import (
    PATH_KEYS,
    stored_path,
    with_absolute_paths,
    with_relative_paths,
    without_private_folders,
)
from sentilab.tasks import labelled_task
from sentilab.utils.files import write_atomically
from sentilab.utils.text import shell_word


def train_command(overrides: Iterable[str]) -> str:
    """Return the `train` command with these overrides, quoted for a shell."""
    return " ".join(["train", *map(_quote_override, overrides)])


def _quote_override(override: str) -> str:
    """Return an override quoted for a shell, without the quotes that were added for Hydra."""
    key, equals, value = override.partition("=")
    if key in VERBATIM_KEYS and re.fullmatch(r"\[('[^\\',\]]+',?)+\]", value):
        value = value.replace("'", "")
    elif key in VERBATIM_KEYS and re.fullmatch(r"'(?!null')[^\\'\"[]([^\\']|\\')*'", value):
        value = value[1:-1].replace("\\'", "'")
    return shell_word(key) + equals + (value and shell_word(value))


@dataclass(kw_only=True)
class Result:
    """A Result holds what a run was asked to do, how far it got and what it measured.

    Its fields are the keys of result.json. A metric that the run did not measure is None.
    """

    format_version: int = VERSIONS["result"]
    # The status is running, finished, interrupted or failed. A search's trial may also be pruned.
    status: str = "running"
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    # A feature explains its own figures here, by topic. See runs/remarks.py.
    remarks: dict[str, str] = field(default_factory=dict)

    # --- What was asked for
    task: str = "classification"
    config: Config = field(default_factory=Config)
    overrides: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)  # These name the experiment and recipe.
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.
    name: str = ""  # In a sweep, this says what sets the run apart from the others.
    skips_test: bool = False  # The run is a trial, which is scored on validation rows alone.
    avoids_seen_rows: bool = True  # The splits take account of the rows that ancestors have seen.
    # The run trained with these settings, which a later release has removed.
    retired_settings: dict[str, Any] = field(default_factory=dict)
    # Each custom block has a hash of its source code as it was when the run began.
    source_hashes: dict[str, str] = field(default_factory=dict)
    # The first version of the code began the run. Each later version resumed the run after an edit
    # or an upgrade.
    code: list[CodeVersion] = field(default_factory=list)

    # --- The rows
    data: str = ""
    split: str = ""  # This says in words how the rows were split.
    fingerprints: dict[str, str] = field(default_factory=dict)  # Each split has a hash of its rows.
    labels: list[str] = field(default_factory=list)  # A language model has no labels.
    unseen_labels: list[str] = field(default_factory=list)  # Only test rows have these labels.
    suits_film_reviews: bool = False  # The classes are sentiments, and the texts are English.
    class_sizes: list[int] = field(default_factory=list)  # These count the training rows.
    test_class_sizes: list[int] = field(default_factory=list)
    n_train: int = 0
    n_val: int = 0
    # The last rows of those that validate the run, this many, have a model's guesses as labels.
    n_pseudo_val: int = 0
    # With such rows, this hash covers all the validating rows and their labels, true or guessed.
    pseudo_val_fingerprint: str | None = None
    n_test: int = 0
    n_unlabeled: int = 0
    n_shared_texts: int = 0  # These texts are in both the training and the test rows.
    # This model or an ancestor has trained or validated on this many test rows.
    n_seen_test: int | None = None

    # --- Training
    # These settings depend on the data. The values are those that the run used.
    resolved: dict[str, Any] = field(default_factory=dict)
    # These are the task's fitted fields, such as thresholds, as in the model's config.json.
    decision: dict[str, Any] = field(default_factory=dict)
    parameters: int | None = None
    embedding_parameters: int | None = None  # These are the parameters in look-up tables.
    # Each stage of the recipe has a list of its epochs' metrics.
    history: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    # This is the last epoch's mean loss, or a linear model's out-of-fold loss.
    train_loss: float | None = None
    # The time leaves out reading the data. A resumed run adds up all attempts that were not killed.
    seconds: float = 0.0
    finished_at: str | None = None
    device: str = ""
    processes: int = 1
    threads: int = 0
    versions: dict[str, str] = field(default_factory=dict)

    # --- Metrics of any task
    val_loss: float | None = None  # A loss is in nats per text, or per token for a language model.
    test_loss: float | None = None
    # These are each fold's metrics. If there are folds, the val_* fields are out-of-fold metrics.
    folds: list[dict[str, float]] = field(default_factory=list)
    # This is the 95% interval of the deciding metric over the folds.
    val_interval: list[float] | None = None
    # Giving every test row the same answer gets this score, on the task's main metric.
    constant_score: float | None = None
    beats_constant: bool | None = None  # The model is better than that answer, beyond chance.
    # These are a task's metrics that have no field of their own.
    other_figures: dict[str, Any] = field(default_factory=dict)

    # --- Metrics of classification
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    test_interval: list[float] | None = None
    val_macro_f1: float | None = None
    test_macro_f1: float | None = None
    test_calibration_error: float | None = None
    # Quadratic weighted kappa is measured if the classes are whole numbers.
    test_qwk: float | None = None
    unseen_test_accuracy: float | None = None  # This leaves out the rows of n_seen_test.
    # The parent is the model that an update started from.
    parent_test_accuracy: float | None = None
    # On IMDB, these are the model's predictions for the tutorial's example sentences.
    sentences: list[dict[str, Any]] = field(default_factory=list)

    # --- Metrics of each member of the ensemble alone
    linear_val_accuracy: float | None = None
    linear_test_accuracy: float | None = None
    # The null hypothesis is that the linear member is as accurate as the whole ensemble.
    linear_val_p_value: float | None = None
    # The Transformer is scored alone only if the ensemble also has a linear member.
    transformer_val_accuracy: float | None = None
    transformer_test_accuracy: float | None = None
    # The Transformer was scored on this many test rows. A large test split is sampled.
    n_transformer_test: int | None = None
    # The ensemble asks the Transformer about this share of the test rows.
    transformer_share: float | None = None

    # --- Metrics of multi-label classification and of regression
    val_micro_f1: float | None = None
    test_micro_f1: float | None = None
    parent_test_micro_f1: float | None = None
    parent_test_mae: float | None = None
    val_mae: float | None = None
    test_mae: float | None = None  # This is also measured if the classes are whole numbers.
    val_spearman: float | None = None
    test_spearman: float | None = None
    # This share of the test rows has a true score within the predicted interval.
    test_coverage: float | None = None

    # --- Metrics of a language model
    # This counts the tokens in the texts that training reached. Each text counts once.
    n_tokens: int | None = None
    test_perplexity: float | None = None
    bigram_perplexity: float | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """Return all fields and the entries of `other_figures` in one dictionary."""
        return vars(self) | self.other_figures

    def score(self, split: str, metric: str) -> Any:
        """Return a metric on the "val" or the "test" split, or None if the run lacks it."""
        name = f"{split}_{metric}"
        return self.other_figures.get(name, getattr(self, name, None))

    def with_figures(self, figures: dict[str, Any]) -> "Result":
        """Return a copy with these values set. A name that is no field goes in `other_figures`."""
        fields = {name: value for name, value in figures.items() if name in vars(self)}
        others = {name: value for name, value in figures.items() if name not in fields}
        fields["remarks"] = self.remarks | fields.get("remarks", {})
        return replace(self, **fields, other_figures=self.other_figures | others)

    @property
    def metric(self) -> str:
        """Return the name of the deciding metric, by which this run is ranked among others."""
        return self.config.trainer.metric if self.labels else "loss"

    @property
    def main_metric(self) -> str:
        """Return the name of the task's usual metric, whichever metric ranks this run."""
        return labelled_task(self.task).metrics[0] if self.labels else "loss"

    @property
    def settings(self) -> dict[str, Any]:
        """Return the config and the retired settings by dotted key.

        `data.source` is left out if `data.path` has replaced it.
        """
        replaced = "data.source" if self.config.data.path is not None else None
        every = flatten(self.config) | self.retired_settings
        return {key: value for key, value in every.items() if key != replaced}

    @property
    def data_with_folder(self) -> str:
        """Return the data's name, with its folder if it is a file, as in "reviews/train.csv"."""
        paths = self.config.data.path
        first = Path(str(paths[0] if isinstance(paths, list) else paths))
        is_file_name = first.is_absolute() and self.data.startswith(first.name)
        return f"{first.parent.name}/{self.data}" if is_file_name else self.data

    @property
    def command(self) -> str:
        """Return the command that repeats this run alone, without its sweep or cluster."""
        words = (word for word in self.overrides if not word.startswith(("sweep=", "cluster=")))
        return train_command([*self.flags, *words])

    @property
    def code_hash(self) -> str | None:
        """Return a short name for the code that trained this run, or None if it has no record."""
        return "+".join(version["hash"] for version in self.code) or None

    def write(self, path: Path) -> None:
        """Write the result to `path`, with paths shortened so that they hide the user's name."""
        shared = replace(
            self,
            error=self.error and without_private_folders(self.error),
            warnings=[*map(without_private_folders, self.warnings)],
            overrides=[*map(without_private_folders, self.overrides)],
            flags=[*map(without_private_folders, self.flags)],
            resolved={
                key: stored_path(path.parent, value) if key in PATH_KEYS and value else value
                for key, value in self.resolved.items()
            },
        )
        write_atomically(path, as_json("result", with_relative_paths(asdict(shared), path.parent)))

    @classmethod
    def read(cls, path: Path) -> "Result":
        with open_stored_json("result", path) as stored:
            return from_dict(cls, with_absolute_paths(stored, path.parent))
