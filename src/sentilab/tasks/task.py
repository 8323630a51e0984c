"""What every task says: how texts become examples, and what its model's figures mean."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sentilab.config import Config
from sentilab.data.corpus import Rows
from sentilab.data.tokens import Examples, TextTokenizer
from sentilab.tasks.answers import Answers

if TYPE_CHECKING:
    from torch import Tensor

    from sentilab.data.token_targets import TokenTargets

Figures = dict[str, Any]  # some of the fields of result.json


class Task(ABC):
    # For messages. These two describe a model that has no task yet.
    model_name = "an encoder without classes"
    advice = "Make it a classifier with `train init_from={0}`."
    labelled = False

    def with_special_tokens(self, tokenizer: TextTokenizer) -> TextTokenizer:
        return tokenizer

    @abstractmethod
    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples: ...

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        """Warnings about the training rows, before any work. A parent has the `known` labels."""
        yield from ()

    @abstractmethod
    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        """What `train` prints of the test."""

    @abstractmethod
    def next_steps(self, run: str, example: str) -> dict[str, list[str]]:
        """Commands to try on the model, by what they are for."""


@dataclass
class LabelledTask(Task):
    """Each text has a label. Training, predicting, evaluating and serving all ask these methods."""

    model_name = "a classifier"
    advice = "Use it with `predict --checkpoint {0}`."
    labelled = True
    decision_weights: Sequence[float] = ()  # of one model's labels; none are all alike

    @abstractmethod
    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """One for each row. `weights` has one for each label."""

    @abstractmethod
    def probabilities(self, logits: Any) -> Any:
        """From an array. An export traces this on a tensor."""

    @abstractmethod
    def decide(self, probabilities: Any) -> Any:
        """Each row's answer, in the form of the targets. It takes an array or a tensor."""

    @abstractmethod
    def test_figures(self, answers: Answers) -> Figures: ...

    def answers(self, probabilities: np.ndarray, targets: np.ndarray) -> Answers:
        return Answers(probabilities, self.decide(probabilities), targets)


class LanguageTask(Task):
    """The text itself supplies the targets, and the loss is their cross-entropy."""

    @abstractmethod
    def targets(self, tokenizer: TextTokenizer, train: Examples, config: Config) -> "TokenTargets":
        """Which tokens the model must name."""

    def test_figures(self, loss: float, test: Examples, seen: Examples, vocab_size: int) -> Figures:
        """`seen` has the rows that training reached, since a budget may end before the text."""
        return {"test_loss": loss, "n_tokens": sum(map(len, seen.tokens))}
