"""result.json: how far a run got, what it measured, and what it had been asked to do."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from sentilab.config import Config, flatten, from_dict
from sentilab.config.schema import VERBATIM_KEYS
from sentilab.data.labels import are_sentiments
from sentilab.metrics import NAMES, SIGNIFICANCE, formatted
from sentilab.runs.formats import as_json, reading_json
from sentilab.runs.migrations import VERSIONS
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


@dataclass
class Result:
    format_version: int = VERSIONS["result"]
    status: str = "running"  # running, finished, interrupted or failed; a trial may be pruned
    error: str | None = None
    task: str = "classification"
    data: str = ""
    labels: list[str] = field(default_factory=list)  # a language model has none
    unseen_labels: list[str] = field(default_factory=list)  # in the test rows alone
    n_train: int = 0
    n_val: int = 0
    n_test: int = 0
    n_unlabeled: int = 0
    n_shared_texts: int = 0
    parameters: int | None = None
    train_loss: float | None = None  # the last epoch's mean, or a linear model's out of fold
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    test_interval: list[float] | None = None
    test_macro_f1: float | None = None
    test_calibration_error: float | None = None
    seconds: float = 0.0  # once the data is read, over every sitting that was not killed
    finished_at: str | None = None
    sentences: list[dict[str, Any]] = field(default_factory=list)
    history: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # by step and epoch
    overrides: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)  # experiment and recipe
    fingerprints: dict[str, str] = field(default_factory=dict)
    device: str = ""
    threads: int = 0
    versions: dict[str, str] = field(default_factory=dict)
    config: Config = field(default_factory=Config)
    processes: int = 1
    n_tokens: int | None = None  # in the texts that a language model reached, each counted once
    val_loss: float | None = None  # in nats a text, or for a language model a token
    test_loss: float | None = None
    test_perplexity: float | None = None
    bigram_perplexity: float | None = None
    resolved: dict[str, Any] = field(default_factory=dict)  # settings as used, where data has a say
    linear_val_accuracy: float | None = None  # of a model's linear part alone
    linear_test_accuracy: float | None = None
    example: str | None = None  # a training text, unless a film review suits the model
    avoids_seen_rows: bool = True  # its splits follow what its ancestors have seen
    warnings: list[str] = field(default_factory=list)
    n_seen_test: int | None = None  # test rows that this model or an ancestor has trained on
    unseen_test_accuracy: float | None = None  # on the others, if there are both kinds
    val_macro_f1: float | None = None
    folds: list[dict[str, float]] = field(default_factory=list)  # val_* are then out of fold
    val_interval: list[float] | None = None  # over the folds, of the deciding metric
    is_trial: bool = False  # of a search, so it is not tested
    source_hashes: dict[str, str] = field(default_factory=dict)  # of custom blocks, at its start
    retired_settings: dict[str, Any] = field(default_factory=dict)  # used, and since removed
    class_sizes: list[int] = field(default_factory=list)  # in the training rows
    test_class_sizes: list[int] = field(default_factory=list)
    linear_val_p_value: float | None = None  # that it and the whole model are equally accurate
    parent_test_accuracy: float | None = None  # of the model that an update started from
    transformer_val_accuracy: float | None = None  # of the one beside a linear member, alone
    transformer_test_accuracy: float | None = None
    n_transformer_test: int | None = None  # the test rows behind that: a sample, if they are many
    transformer_share: float | None = None  # of the test rows, those that the model asks it about
    split: str = ""  # how the rows were split, in words
    decision: dict[str, Any] = field(default_factory=dict)  # as in the model's config.json
    val_micro_f1: float | None = None  # of task=multilabel
    test_micro_f1: float | None = None
    val_mae: float | None = None  # of task=regression
    val_spearman: float | None = None
    test_spearman: float | None = None
    test_coverage: float | None = None  # the share of the rows that are within their intervals
    test_mae: float | None = None  # also of classes that are whole numbers
    test_qwk: float | None = None  # their quadratic weighted kappa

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
        return train_command(w for w in self.overrides if not w.startswith(("sweep=", "cluster=")))

    @property
    def about_folds(self) -> str | None:
        if self.val_interval is None:
            return None
        score = getattr(self, f"val_{self.metric}")
        mean, low, high = (formatted(self.metric, value) for value in (score, *self.val_interval))
        return (
            f"{NAMES[self.metric]} {mean} over {len(self.folds)} folds "
            f"(95% interval {low} to {high})"
        )

    @property
    def suits_film_reviews(self) -> bool:
        return self.example is None and are_sentiments(self.labels)

    @property
    def remarks(self) -> dict[str, str]:
        """What a reader needs beside the figures, by topic."""
        data = self.config.data
        remarks = {
            "Split": self.split if data.group_column or data.time_column else "",
            "Decision": self.about_decision,
            "Parent": self.about_parent,
            "Linear part": self.about_linear_part,
            "Transformer": self.about_transformer,
        }
        return {topic: remark for topic, remark in remarks.items() if remark}

    @property
    def about_decision(self) -> str:
        if not (strength := self.resolved.get("steps.logit_adjustment")):
            return ""
        return (
            "Among uneven classes, a rare one needs less probability to be the answer "
            f"(steps.logit_adjustment={strength:g})."
        )

    @property
    def about_parent(self) -> str:
        if self.parent_test_accuracy is None:
            return ""
        return (
            f"{self.parent_test_accuracy:.2%} on the same {self.n_test:,} rows. They cannot show "
            "what has become of classes, or kinds of text, that they have few or none of."
        )

    @property
    def about_linear_part(self) -> str:
        """Who does the work in a model that has both a linear part and a Transformer."""
        if "train" not in self.history:
            return ""
        parts, rows = [], f"{self.n_val:,} validation rows"
        if self.linear_test_accuracy is not None:
            parts.append(f"{self.linear_test_accuracy:.2%} alone on the test rows.")
        if self.linear_val_p_value is None:
            return " ".join(parts)
        gain = 100 * (cast(float, self.val_accuracy) - cast(float, self.linear_val_accuracy))
        if self.linear_val_p_value >= SIGNIFICANCE:
            parts.append(f"What the Transformer adds is within the noise of {rows}.")
        else:
            verb = "adds" if gain > 0 else "costs"
            parts.append(f"The Transformer {verb} {abs(gain):.1f} points on {rows}.")
        return " ".join(parts)

    @property
    def about_transformer(self) -> str:
        if self.transformer_test_accuracy is None:
            return ""
        some = f"{self.n_transformer_test:,} of " if self.n_transformer_test != self.n_test else ""
        alone = f"{self.transformer_test_accuracy:.2%} alone on {some}the test rows."
        if self.transformer_share == 0:
            return f"{alone} The model answered them all without it."
        if self.transformer_share == 1:
            return alone
        share = f"{self.transformer_share:.0%}"
        return f"{alone} It is asked about {share} of the rows, where the linear part is unsure."

    def write(self, path: Path) -> None:
        write_atomically(path, as_json("result", asdict(self)))

    @classmethod
    def read(cls, path: Path) -> "Result":
        with reading_json("result", path) as stored:
            return from_dict(cls, stored)
