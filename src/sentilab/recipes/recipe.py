"""What a recipe takes, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config
from sentilab.data.targets import form_of
from sentilab.data.tokens import Examples, TextTokenizer, TokenRows
from sentilab.model.custom_blocks import source_hashes
from sentilab.model.embedding import Embedding
from sentilab.model.ngrams import NgramTable
from sentilab.recipes.parent import Parent
from sentilab.recipes.store import Store
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import Figures
from sentilab.training.state import Metrics

BROKEN = "The last update broke the model. Start again with a lower trainer.lr."


@dataclass(frozen=True)
class TokenizedData:
    """All that a recipe may learn from."""

    task: Any  # a LabelledTask is ready for these targets
    name: str
    tokenizer: TextTokenizer
    labels: list[str]
    train: Examples
    val: Examples
    unlabeled: TokenRows
    parent: Parent | None  # the model whose weights it starts from
    # For each training row, the first of its near-duplicates, from which no fold may part it.
    # Any rows beyond these are the parent's own, and are never held out.
    originals: np.ndarray
    weights: np.ndarray  # of the training rows, and then of the validation rows
    class_shares: np.ndarray  # of the training rows, or in an update of the parent's
    n_test: int = 0  # how many rows will test the model, for an estimate of the time

    @property
    def inherits_head(self) -> bool:
        """Whether it keeps its parent's classes."""
        return bool(self.parent and self.parent.known_classes(self.labels))

    def cut_to(self, length: int | None) -> "TokenizedData":
        """With no more than so many tokens of each text."""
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
        """Only these, for a member that needs no folds."""
        weights = np.concatenate([self.weights[rows], self.weights[len(self.train) :]])
        return replace(self, train=self.train.take(rows), weights=weights, originals=rows[:0])

    def class_sizes(self) -> np.ndarray:
        return form_of(self.train.targets).sizes(self.train.targets, len(self.labels))

    def strata(self) -> np.ndarray:
        """Of the training rows. For classes, these are their targets."""
        return form_of(self.train.targets).strata(self.train.targets)

    def losses_against(self, targets: np.ndarray) -> Callable[[Tensor], Tensor]:
        """From logits to the task's loss on each row."""
        return lambda logits: self.task.losses(logits, torch.from_numpy(targets), None, 0.0)

    def class_weights(self, config: Config) -> np.ndarray:
        sizes = self.class_sizes()
        if not config.trainer.class_weights:
            return np.ones(len(sizes))
        return sizes[sizes > 0].mean() / sizes.clip(min=1)

    def row_weights(self, config: Config) -> np.ndarray:
        """`weights`, each times that of its class."""
        if not config.trainer.class_weights:
            return self.weights
        targets = np.concatenate([self.train.targets, self.val.targets])
        return self.weights * self.class_weights(config)[targets]

    def resampled(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """These training rows, each as often as its weight says: systematic resampling."""
        ends = self.weights[rows].cumsum()
        count = max(1, round(ends[-1]))
        steps = np.arange(count) + np.random.default_rng(seed).uniform(0.01, 0.99)
        return rows[np.searchsorted(ends, steps * ends[-1] / count)]

    def spec(self, config: Config, members: dict[str, list[float]]) -> ModelSpec:
        """Of a model for this data. `members` is as in ModelSpec."""
        return ModelSpec(
            config.model,
            self.tokenizer,
            self.labels if members else [],
            self.name,
            config.task,
            members,
            decision=vars(self.task) if members else {},
            class_shares=self.class_shares.tolist() if members else [],
            calibration_rows=0,
            source_hashes=source_hashes(config.model),
            family=self.parent.spec.family if self.parent else "",
        )


@dataclass(frozen=True)
class Record:
    """What some steps have done, for result.json. `|` joins two."""

    history: dict[str, list[Metrics]] = field(default_factory=dict)  # by step and epoch
    # The settings that follow the data, as they were used. None marks one that had no effect.
    resolved: dict[str, Any] = field(default_factory=dict)

    def __or__(self, later: "Record") -> "Record":
        return Record(self.history | later.history, self.resolved | later.resolved)


@dataclass(frozen=True)
class Fitted(ABC):
    spec: ModelSpec
    model: nn.Module
    record: Record
    val_figures: Figures
    val_answers: Answers | None  # from before the model trained on those rows, if it has

    @property
    def metrics(self) -> Figures:
        """The fields of result.json that training and validation fill in."""
        *_, last_step = self.record.history.values()
        return self.val_figures | {
            "decision": self.spec.decision,
            "history": self.record.history,
            "resolved": self.record.resolved,
            "train_loss": last_step[-1].get("train_loss"),
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "embedding_parameters": embedding_parameters(self.model),
        }

    @abstractmethod
    def test(self, examples: Examples) -> tuple[Figures, Answers | None]:
        """Its figures on test rows, and its answers if the rows have labels."""


def embedding_parameters(model: nn.Module) -> int | None:
    """Return the number of weights in look-up tables, or None for a model without a Transformer.

    The tables hold the vectors of tokens, positions and n-grams, and a linear member's weights.
    """
    parts = list(model.modules())
    tables = [part.weight for part in parts if isinstance(part, nn.Embedding | NgramTable)]
    if not (embeddings := [part for part in parts if isinstance(part, Embedding)]):
        return None
    tables += [one.positions for one in embeddings if isinstance(one.positions, nn.Parameter)]
    return sum(table.numel() for table in tables)


Fit = Callable[[TokenizedData, Config, Store], Fitted]


@dataclass(frozen=True)
class Recipe:
    fit: Fit
    # The keys that it reads, among model.*, trainer.*, steps.* and data.unlabeled.
    reads: Callable[[Config], set[str]]


def reads(settings: set[str] | Callable[[Config], set[str]]) -> Callable[[Fit], Recipe]:
    """Makes a function a recipe. A user who types any other setting is told it has no effect."""
    return lambda fit: Recipe(fit, settings if callable(settings) else lambda _: settings)
