"""What a model is asked to do. Each module here has a TASK, which `task` in the config can name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from torch import nn

from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import Examples
from sentilab.data.corpus import Rows
from sentilab.data.splits import Splits, TrainingData
from sentilab.data.tokens import TextTokenizer, TokenRows
from sentilab.data.vocabulary import build_tokenizer
from sentilab.metrics import scores
from sentilab.recipes.steps.context import RunContext
from sentilab.runs.folder import RunFolder
from sentilab.runs.predictions import StoredPredictions
from sentilab.runs.result import Result
from sentilab.runs.spec import ModelSpec
from sentilab.training.callbacks import Callback
from sentilab.training.objectives import Objective
from sentilab.training.state import Metrics

BROKEN = "The last update broke the model. Start again with a lower trainer.lr."
ResultFields = dict[str, Any]  # some of those in result.json


@dataclass
class Fitted:
    spec: ModelSpec  # with its calibrated temperature
    model: nn.Module
    metrics: ResultFields  # of training and validation
    context: RunContext
    val_predictions: StoredPredictions | None = None

    def validated(self, probabilities: np.ndarray, targets: np.ndarray) -> "Fitted":
        """With a classifier's answers on rows that it had not trained on, and their scores."""
        answers = StoredPredictions(probabilities.astype("float32"), targets)
        scored = self.metrics | scores("val", probabilities, targets)
        return replace(self, metrics=scored, val_predictions=answers)


class Task(ABC):
    labelled: ClassVar[bool]

    @abstractmethod
    def pipeline(self, config: Config) -> str:
        """The module in recipes/ that trains it, unless `steps.pipeline` names another."""

    def tokenizer(self, config: Config, texts: list[str]) -> TextTokenizer:
        return build_tokenizer(config, texts)

    @abstractmethod
    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples: ...

    def training_examples(
        self, tokenizer: TextTokenizer, data: TrainingData
    ) -> tuple[Examples, Examples, TokenRows]:
        """Training, validation and unlabeled rows."""
        unlabeled = self.examples(tokenizer, Rows.without_labels(data.unlabeled)).tokens
        return self.examples(tokenizer, data.train), self.examples(tokenizer, data.val), unlabeled

    def cautions(self, context: RunContext, data: TrainingData) -> Iterable[str]:
        """Warnings about the data, before training."""
        return ()

    @abstractmethod
    def objective(self, context: RunContext, config: TrainerConfig) -> Objective: ...

    @abstractmethod
    def validate(self, context: RunContext, model: nn.Module) -> Metrics:
        """After each epoch."""

    @abstractmethod
    def calibrate(self, context: RunContext, model: nn.Module) -> tuple[float, ResultFields]:
        """The trained model's temperature, and its metrics, both from the validation rows."""

    def displays(self, config: Config, splits: Splits) -> list[Callback]:
        """Callbacks that show the test rows' progress, and decide nothing."""
        return []

    @abstractmethod
    def test(self, fitted: Fitted, test: Examples) -> ResultFields: ...

    @abstractmethod
    def summary(self, result: Result) -> list[str]:
        """What `train` prints of the test."""

    @abstractmethod
    def next_steps(self, result: Result, run: RunFolder) -> list[str]:
        """Commands to try on the model."""


def get_task(name: str) -> Task:
    return import_module(f"{__name__}.{name}").TASK
