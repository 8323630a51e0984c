"""result.json: what a run was asked to do, how far it got, and what it measured."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sentilab.config import Config, from_dict, with_values
from sentilab.data.labels import are_sentiments
from sentilab.runs.formats import check_version, reading
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 4
# What runs of versions 1 and 2 did, whatever their configs say or lack.
BEFORE_VERSION_3 = {
    "steps.pretrain.token_masking": 0.15,
    "trainer.masking_multiple": 64,
    "init_labels": False,
}
UNCOUNTED = (
    "This run is from a release that could hold out rows that an ancestor had trained on, "
    "which may flatter its score."
)


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return {word.lstrip("+").partition("=")[0] for word in overrides}


@dataclass
class Result:
    format_version: int = FORMAT_VERSION
    status: str = "running"  # running, finished, interrupted or failed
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
    train_loss: float | None = None
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    test_interval: list[float] | None = None
    test_macro_f1: float | None = None
    test_calibration_error: float | None = None
    seconds: float = 0.0  # summed over every sitting of a resumed run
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
    # Of language models. Losses are in nats a token.
    n_tokens: int | None = None  # in the texts that training reached, each counted once
    val_loss: float | None = None
    test_loss: float | None = None
    test_perplexity: float | None = None
    bigram_perplexity: float | None = None
    resolved: dict[str, Any] = field(default_factory=dict)  # settings as used, where data has a say
    linear_val_accuracy: float | None = None  # of a model's linear part alone
    linear_test_accuracy: float | None = None
    example: str | None = None  # a training text, unless a film review suits the model
    began_as: int = FORMAT_VERSION  # the format of the release that started the run
    warnings: list[str] = field(default_factory=list)
    n_seen_test: int | None = None  # test rows that this model or an ancestor has trained on
    unseen_test_accuracy: float | None = None  # on the others, if there are both kinds

    @property
    def avoids_seen_rows(self) -> bool:
        """Whether its splits follow what its ancestors have seen."""
        return self.began_as >= 4

    @property
    def command(self) -> str:
        """The command that repeats this run alone."""
        own = (word for word in self.overrides if not word.startswith(("sweep=", "cluster=")))
        return shlex.join(["train", *own])

    @property
    def suits_film_reviews(self) -> bool:
        return self.example is None and are_sentiments(self.labels)

    @property
    def about_linear_part(self) -> str | None:
        """Who does the work in a wide and deep model."""
        if self.config.model.kind != "wide_and_deep":
            return None
        parts = [f"{self.linear_test_accuracy:.2%} alone on the test rows."] if self.n_test else []
        if self.val_accuracy is not None and self.linear_val_accuracy is not None:
            gain = 100 * (self.val_accuracy - self.linear_val_accuracy)
            added = f"{gain:.1f} points" if gain > 0 else "nothing"
            parts.append(f"The Transformer adds {added} on {self.n_val:,} validation rows.")
        return " ".join(parts)

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Result":
        with reading(path):
            stored = json.loads(path.read_bytes())
            check_version(stored, FORMAT_VERSION, path)
            version = stored["format_version"]
            result = from_dict(
                cls, {"began_as": version} | stored | {"format_version": FORMAT_VERSION}
            )
        if version < 3:
            result.config = with_values(result.config, BEFORE_VERSION_3)
        if version < 4 and result.status == "finished":
            result.warnings = _warnings_of_older(result)
        return result


def _warnings_of_older(result: Result) -> list[str]:
    shared = f"Texts in both the training and the test rows: {result.n_shared_texts:,}."
    inheriting = result.config.init_from is not None and result.config.init_weights
    return [shared] * bool(result.n_shared_texts) + [UNCOUNTED] * inheriting
