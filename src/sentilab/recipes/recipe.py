"""This module defines a recipe's input, `TokenizedData`, and the fitted model that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.data.targets import form_of
from sentilab.data.tokens import Examples, TextTokenizer, TokenRows
from sentilab.model.embedding import Embedding
from sentilab.model.ngrams import NgramTable
from sentilab.recipes.starting_point import StartingPoint
from sentilab.recipes.store import Store
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import MetricFields
from sentilab.training.state import Metrics

BROKEN_MODEL_MESSAGE = (
    "The model's outputs are NaN or infinite. Start again with a lower trainer.lr."
)


@dataclass(frozen=True)
class TokenizedData:
    """TokenizedData holds everything that a recipe may learn from. It has no test row."""

    task: Any  # A LabelledTask here has already been prepared for these targets.
    name: str
    tokenizer: TextTokenizer
    labels: list[str]
    train: Examples
    val: Examples
    unlabeled: TokenRows
    start: StartingPoint
    # This holds, for each training row, the index of the first row in its group of near-duplicates.
    # A group stays in one fold. Training rows beyond the end of this array come from the
    # starting point, and are never held out.
    originals: np.ndarray
    weights: np.ndarray  # The training rows' weights come first, then the validation rows'.
    class_shares: np.ndarray  # The model should learn that the classes have these shares.
    n_test: int = 0  # The number of test rows serves only to estimate the run's duration.
    # If this is set, the members train on these probabilities [rows, labels] in place of the
    # targets. The rows are in the same order as in `weights`.
    soft_targets: np.ndarray | None = None

    @property
    def has_trained_head(self) -> bool:
        """Return whether the model starts with a head that has learned its classes."""
        return bool(self.start.known_classes(self.labels))

    def cut_to(self, length: int | None) -> "TokenizedData":
        """Return the data with every text truncated to `length` tokens. None changes nothing."""
        if (tokenizer := self.tokenizer.cut_to(length)) is self.tokenizer:
            return self

        def cut(rows: TokenRows) -> TokenRows:
            return [tokenizer.truncate(row) for row in rows]

        train = Examples(cut(self.train.tokens), self.train.targets)
        val = Examples(cut(self.val.tokens), self.val.targets)
        return replace(
            self, tokenizer=tokenizer, train=train, val=val, unlabeled=cut(self.unlabeled)
        )

    def with_training_rows(self, rows: np.ndarray) -> "TokenizedData":
        """Return the data with only the training rows whose indices are in `rows`.

        The result loses `originals`, the record of near-duplicates, so it cannot be split into
        folds.
        """
        kept = np.append(rows, np.arange(len(self.train), len(self.weights)))
        soft = None if self.soft_targets is None else self.soft_targets[kept]
        data = replace(self, train=self.train.take(rows), originals=rows[:0])
        return replace(data, weights=self.weights[kept], soft_targets=soft)

    def training_examples(self, rows: np.ndarray) -> Examples:
        """Return the training rows at these indices, with their soft targets if there are any."""
        examples = self.train.take(rows)
        if self.soft_targets is None:
            return examples
        return Examples(examples.tokens, self.soft_targets[rows])

    def class_sizes(self) -> np.ndarray:
        """Return the number of training rows that have each label."""
        return form_of(self.train.targets).label_counts(self.train.targets, len(self.labels))

    def strata(self) -> np.ndarray:
        """Return each training row's stratum for a stratified split, such as its class."""
        return form_of(self.train.targets).strata(self.train.targets)

    def row_loss_function(self, targets: np.ndarray) -> Callable[[Tensor], Tensor]:
        """Return a function that maps logits to the task's loss on each row of `targets`."""
        return lambda logits: self.task.losses(logits, torch.from_numpy(targets), None, 0.0)

    def class_weights(self, config: Config) -> np.ndarray:
        """Return each class's weight, which is 1 unless `trainer.class_weights` is set.

        With that setting, a class's weight is inversely proportional to its number of rows.
        """
        sizes = self.class_sizes()
        if not config.trainer.class_weights:
            return np.ones(len(sizes))
        return sizes[sizes > 0].mean() / sizes.clip(min=1)

    def row_weights(self, config: Config) -> np.ndarray:
        """Return each training and validation row's weight, multiplied by its class's weight."""
        if not config.trainer.class_weights:
            return self.weights
        targets = np.concatenate([self.train.targets, self.val.targets])
        return self.weights * self.class_weights(config)[targets]

    def resample_rows(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Return the indices `rows`, each repeated about as often as its row's weight says.

        This is systematic resampling. A row of weight 2 appears twice, and a row of weight 0.5
        appears with a probability of about one half.
        """
        ends = self.weights[rows].cumsum()
        count = max(1, round(ends[-1]))
        points = np.arange(count) + np.random.default_rng(seed).uniform(0.01, 0.99)
        return rows[np.searchsorted(ends, points * ends[-1] / count)]

    def spec(self, config: Config, members: dict[str, list[float]]) -> ModelSpec:
        """Return the ModelSpec that describes a model trained on this data.

        `members` maps the name of each ensemble member to its weights in the ensemble. It is empty
        for a model without labels, such as a language model.
        """
        return ModelSpec.untrained(
            config,
            self.tokenizer,
            self.labels if members else [],
            self.name,
            members=members,
            decision=vars(self.task) if members else {},
            class_shares=self.class_shares.tolist() if members else [],
            calibration_rows=0,
            family=self.start.family,
        )


@dataclass(frozen=True)
class Record:
    """A Record holds what a recipe's stages report in result.json. `a | b` merges two records."""

    # This maps each stage's name to its metrics, with one entry for each epoch.
    history: dict[str, list[Metrics]] = field(default_factory=dict)
    # These are the values used for the settings that depend on the data. None marks a setting that
    # had no effect.
    resolved: dict[str, Any] = field(default_factory=dict)
    figures: MetricFields = field(default_factory=dict)  # These are further fields of the result.

    def __or__(self, later: "Record") -> "Record":
        return Record(*(part | vars(later)[name] for name, part in vars(self).items()))


@dataclass(frozen=True)
class FittedModel(ABC):
    """A recipe returns this object, which holds the trained model and its validation results."""

    spec: ModelSpec
    model: nn.Module
    record: Record
    val_figures: MetricFields
    # If the model was refitted on the validation rows, these answers come from before the refit.
    val_answers: Answers | None

    @property
    def metrics(self) -> MetricFields:
        """Return the fields of result.json that come from training and validation."""
        *_, last_stage = self.record.history.values()
        return (
            self.val_figures
            | self.record.figures
            | {
                "decision": self.spec.decision,
                "history": self.record.history,
                "resolved": self.record.resolved,
                "train_loss": last_stage[-1].get("train_loss"),
                "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
                "embedding_parameters": embedding_parameters(self.model),
            }
        )

    @abstractmethod
    def test(self, examples: Examples) -> tuple[MetricFields, Answers | None]:
        """Return the model's metrics on the test examples, and its answers (predictions).

        The answers are None for a language model.
        """


def embedding_parameters(model: nn.Module) -> int | None:
    """Return the number of weights in look-up tables, or None for a model without a Transformer.

    The tables hold the vectors of tokens, positions and n-grams, and a linear member's weights.
    """
    parts = list(model.modules())
    tables = [part.weight for part in parts if isinstance(part, nn.Embedding | NgramTable)]
    if not (embeddings := [part for part in parts if isinstance(part, Embedding)]):
        return None
    tables += [layer.positions for layer in embeddings if isinstance(layer.positions, nn.Parameter)]
    return sum(table.numel() for table in tables)


RecipeFunction = Callable[[TokenizedData, Config, Store], FittedModel]


# Such a function chooses model settings for the data.
Design = Callable[[ModelConfig, TokenizedData], dict[str, Any]]


@dataclass(frozen=True)
class Recipe:
    """A Recipe pairs the function that fits a model with the config keys that it reads."""

    fit: RecipeFunction
    # This returns the keys that `fit` reads, among model.*, trainer.*, steps.* and data.unlabeled.
    reads: Callable[[Config], set[str]]
    design: Design | None = None  # If it is given, this runs before the model is sized.


def reads(
    settings: set[str] | Callable[[Config], set[str]], design: Design | None = None
) -> Callable[[RecipeFunction], Recipe]:
    """Return a decorator that makes a fitting function a Recipe that reads these config keys.

    `settings` is a set of keys, or a function from a config to such a set. A user who sets another
    model.*, trainer.* or steps.* key is told that it has no effect.
    """
    return lambda fit: Recipe(fit, settings if callable(settings) else lambda _: settings, design)
