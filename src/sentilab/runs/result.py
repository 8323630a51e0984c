"""result.json: how far a run got, what it measured, and what it had been asked to do."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from sentilab.config import Config, flatten, from_dict
from sentilab.config.schema import VERBATIM_KEYS
from sentilab.runs.code_version import CodeVersion
from sentilab.runs.formats import as_json, reading_json
from sentilab.runs.migrations import VERSIONS
from sentilab.runs.portable_paths import (
    PATH_KEYS,
    located,
    portable,
    relative_to,
    without_private_folders,
)
from sentilab.utils.files import write_atomically
from sentilab.utils.text import shell_word


def train_command(overrides: Iterable[str]) -> str:
    return " ".join(["train", *map(_as_typed, overrides)])


def _as_typed(override: str) -> str:
    """For a shell, and without the quotes that were added for Hydra."""
    key, equals, value = override.partition("=")
    if key in VERBATIM_KEYS and re.fullmatch(r"\[('[^\\',\]]+',?)+\]", value):
        value = value.replace("'", "")
    elif key in VERBATIM_KEYS and re.fullmatch(r"'(?!null')[^\\'\"[]([^\\']|\\')*'", value):
        value = value[1:-1].replace("\\'", "'")
    return shlex.quote(key) + equals + (value and shell_word(value))


@dataclass(kw_only=True)
class Result:
    format_version: int = VERSIONS["result"]
    status: str = "running"  # running, finished, interrupted or failed; a trial may be pruned
    error: str | None = None
    warnings: list[str] = field(default_factory=list)

    # --- What was asked for
    task: str = "classification"
    config: Config = field(default_factory=Config)
    overrides: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)  # experiment and recipe
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.
    name: str = ""  # In a sweep, this says what sets the run apart from the others.
    is_trial: bool = False  # of a search, so it is not tested
    avoids_seen_rows: bool = True  # its splits follow what its ancestors have seen
    retired_settings: dict[str, Any] = field(default_factory=dict)  # used, and since removed
    source_hashes: dict[str, str] = field(default_factory=dict)  # of custom blocks, at its start
    # The first version began the run. Each later one resumed it after an edit or an upgrade.
    code: list[CodeVersion] = field(default_factory=list)

    # --- The rows
    data: str = ""
    split: str = ""  # how the rows were split, in words
    fingerprints: dict[str, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)  # a language model has none
    unseen_labels: list[str] = field(default_factory=list)  # in the test rows alone
    suits_film_reviews: bool = False  # Its classes are sentiments, and its texts are English.
    class_sizes: list[int] = field(default_factory=list)  # in the training rows
    test_class_sizes: list[int] = field(default_factory=list)
    n_train: int = 0
    n_val: int = 0
    n_test: int = 0
    n_unlabeled: int = 0
    n_shared_texts: int = 0
    n_seen_test: int | None = None  # test rows that this model or an ancestor has trained on

    # --- Training
    resolved: dict[str, Any] = field(default_factory=dict)  # settings as used, where data has a say
    decision: dict[str, Any] = field(default_factory=dict)  # as in the model's config.json
    parameters: int | None = None
    embedding_parameters: int | None = None  # These are the parameters in look-up tables.
    history: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # by step and epoch
    train_loss: float | None = None  # the last epoch's mean, or a linear model's out of fold
    seconds: float = 0.0  # once the data is read, over every sitting that was not killed
    finished_at: str | None = None
    device: str = ""
    processes: int = 1
    threads: int = 0
    versions: dict[str, str] = field(default_factory=dict)

    # --- Figures of any task
    val_loss: float | None = None  # in nats a text, or for a language model a token
    test_loss: float | None = None
    folds: list[dict[str, float]] = field(default_factory=list)  # val_* are then out of fold
    val_interval: list[float] | None = None  # over the folds, of the deciding metric
    constant_score: float | None = None  # One answer for every test row gets this usual metric.
    beats_constant: bool | None = None  # The model is better than that answer, beyond chance.
    other_figures: dict[str, Any] = field(default_factory=dict)  # of a task with no field here

    # --- Of classes
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    test_interval: list[float] | None = None
    val_macro_f1: float | None = None
    test_macro_f1: float | None = None
    test_calibration_error: float | None = None
    test_qwk: float | None = None  # quadratic weighted kappa, of classes that are whole numbers
    unseen_test_accuracy: float | None = None  # without the rows of n_seen_test
    parent_test_accuracy: float | None = None  # of the model that an update started from
    sentences: list[dict[str, Any]] = field(default_factory=list)

    # --- Of each member alone
    linear_val_accuracy: float | None = None
    linear_test_accuracy: float | None = None
    linear_val_p_value: float | None = None  # that it is as accurate as the whole model
    transformer_val_accuracy: float | None = None  # of one that is beside a linear member
    transformer_test_accuracy: float | None = None
    n_transformer_test: int | None = None  # the test rows behind that: a sample, if they are many
    transformer_share: float | None = None  # of the test rows, those that the model asks it about

    # --- Of several labels, and of scores
    val_micro_f1: float | None = None
    test_micro_f1: float | None = None
    parent_test_micro_f1: float | None = None
    parent_test_mae: float | None = None
    val_mae: float | None = None
    test_mae: float | None = None  # also of classes that are whole numbers
    val_spearman: float | None = None
    test_spearman: float | None = None
    test_coverage: float | None = None  # the share of the rows that are within their intervals

    # --- Of a language model
    n_tokens: int | None = None  # in the texts that training reached, each counted once
    test_perplexity: float | None = None
    bigram_perplexity: float | None = None

    @property
    def figures(self) -> dict[str, Any]:
        return vars(self) | self.other_figures

    def score(self, split: str, metric: str) -> Any:
        """None if the run lacks it."""
        return self.figures.get(f"{split}_{metric}")

    def with_figures(self, figures: dict[str, Any]) -> "Result":
        fields = {name: value for name, value in figures.items() if name in vars(self)}
        others = {name: value for name, value in figures.items() if name not in fields}
        return replace(self, **fields, other_figures=self.other_figures | others)

    @property
    def metric(self) -> str:
        """The one that decides."""
        return self.config.trainer.metric if self.labels else "loss"

    @property
    def settings(self) -> dict[str, Any]:
        """The config by key, without a source that data.path has replaced."""
        replaced = "data.source" if self.config.data.path is not None else None
        every = flatten(self.config) | self.retired_settings
        return {key: value for key, value in every.items() if key != replaced}

    @property
    def data_with_folder(self) -> str:
        """Many a file is called train.csv."""
        paths = self.config.data.path
        first = Path(str(paths[0] if isinstance(paths, list) else paths))
        is_file_name = first.is_absolute() and self.data.startswith(first.name)
        return f"{first.parent.name}/{self.data}" if is_file_name else self.data

    @property
    def command(self) -> str:
        """The command that repeats this run alone."""
        words = (word for word in self.overrides if not word.startswith(("sweep=", "cluster=")))
        return train_command([*self.flags, *words])

    @property
    def code_hash(self) -> str | None:
        """Return a short name for the code that trained this run, or None if it has no record."""
        return "+".join(version["hash"] for version in self.code) or None

    def write(self, path: Path) -> None:
        """Write the result, without a folder's name that could give a user's away."""
        shared = replace(
            self,
            error=self.error and without_private_folders(self.error),
            warnings=[*map(without_private_folders, self.warnings)],
            overrides=[*map(without_private_folders, self.overrides)],
            flags=[*map(without_private_folders, self.flags)],
            resolved={
                key: relative_to(path.parent, value) if key in PATH_KEYS and value else value
                for key, value in self.resolved.items()
            },
        )
        write_atomically(path, as_json("result", portable(asdict(shared), path.parent)))

    @classmethod
    def read(cls, path: Path) -> "Result":
        with reading_json("result", path) as stored:
            return from_dict(cls, located(stored, path.parent))
