"""What every task says: how texts become examples, and what its model's figures mean."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sentilab.config import Config, DataConfig
from sentilab.data.corpus import Rows
from sentilab.data.tokenizing import tokenize_rows
from sentilab.data.tokens import Examples, TextTokenizer
from sentilab.tasks.answers import Answers
from sentilab.tasks.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor


Figures = dict[str, Any]  # some of the fields of result.json
Table = list[list[Any]]
# These parts of the recipes work only where exactly one label is right.
WITHOUT_CLASSES = {
    "model.gate": False,
    "model.student": False,
    "model.doubt": False,
    "trainer.class_weights": False,
    "steps.logit_adjustment": 0.0,
    "steps.topics.rounds": 0,
}


def like(values: Any, numbers: Sequence[float]) -> Any:
    """`numbers` as an array or as a tensor, whichever `values` is."""
    return np.array(numbers) if isinstance(values, np.ndarray) else values.new_tensor(numbers)


class Task(ABC):
    # For messages. These two describe a model that has no task yet.
    model_name = "an encoder without classes"
    advice = "Make it a classifier with `train init_from={0}`."
    labelled = False
    label_form: ClassVar[str | None] = None  # see data/targets.py

    @property
    def settings(self) -> dict[str, Any]:
        """Those that it needs, whatever the recipe says."""
        return {}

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
    """Each text has a label. Training, predicting, evaluating and serving all ask these methods.

    A subclass's fields say how one model's logits become answers, and are saved with that model.
    """

    model_name = "a classifier"
    advice = "Use it with `predict --checkpoint {0}`."
    labelled = True
    # Exactly one label is right. Only differences between logits count then, and a cascade works.
    exclusive: ClassVar[bool] = False
    cuts_outputs: ClassVar[bool] = False  # Its outputs stop at the ends of a scale.
    metrics: ClassVar[tuple[str, ...]]  # that can choose a model, the usual one first
    answers_type: ClassVar[type[Answers]] = Answers
    # For an export's card: a title, what its graph gives, and code that reads a `row` of that.
    model_title: ClassVar[str] = "Text classifier"
    about_output: ClassVar[str]
    usage: ClassVar[str]

    @property
    def settings(self) -> dict[str, Any]:
        return {"data.label_form": self.label_form} | ({} if self.exclusive else WITHOUT_CLASSES)

    # Training

    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        return tokenize_rows(tokenizer, rows)

    def for_targets(self, targets: np.ndarray, parents: Self | None, data: DataConfig) -> Self:
        """Return the task, ready to train on these targets. An update gives its parent's task."""
        return self

    def in_own_units(self, logits: np.ndarray, source: Self) -> np.ndarray:
        """Convert the logits of a model whose task, `source`, was made for other targets."""
        return logits

    def deciding_like(self, parents: Self, labels: int) -> Self:
        """Return the task with a parent's fitted fields, extended to so many labels."""
        return parents

    def standardised(self, targets: Any) -> Any:
        """As a linear model should aim at them."""
        return targets

    def first_biases(self, targets: np.ndarray) -> np.ndarray | None:
        """For a new head."""
        return None

    @abstractmethod
    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """One for each row. `weights` has one for each label."""

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor | None":
        """Which rows of a batch are right, if that is worth a curve."""
        return None

    def temperature(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """That calibrates these held-out logits, where `fitted_on` does not."""
        return 1.0

    def fitted_on(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        """With its fields fitted on held-out rows."""
        return self

    def with_rule(
        self, logits: np.ndarray, targets: np.ndarray, sizes: np.ndarray, config: Config
    ) -> tuple[Self, dict[str, Any]]:
        """For a model whose labels had so many rows. -> the settings that it chose, too"""
        return self.fitted_on(logits, targets) if len(targets) else self, {}

    # Predicting

    @abstractmethod
    def check(self, labels: list[str]) -> None:
        """Refuse fields that training could not have made."""

    @abstractmethod
    def probabilities(self, logits: Any) -> Any:
        """A model's output, from an array. An export traces this on a tensor."""

    @abstractmethod
    def decide(self, probabilities: Any) -> Any:
        """Each row's answer, in the form of the targets."""

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """How far each row is from getting another answer."""
        return np.zeros(len(probabilities))

    def agree(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Whether two models' answers are the same, for each row."""
        return (one == other).reshape(len(one), -1).all(axis=1)

    def for_graph(self, labels: list[str]) -> dict[str, Any]:
        """What an export's graph should hold for `usage`."""
        return {}

    @abstractmethod
    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        """From a row of `probabilities`, and of `decide`. An empty text has [] and None."""

    @abstractmethod
    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """How strongly each row speaks for the first row's answer."""

    def evidence_in_logits(self, logits: np.ndarray) -> np.ndarray:
        """Return the same from the logits, which say more where the probabilities are cut off."""
        return self.evidence(self.probabilities(logits))

    def next_steps(self, run: str, example: str) -> dict[str, list[str]]:
        return {"Try it": ["predict", "--checkpoint", run, example]}

    # Judging. `labels` are the model's, and then any that only the rows have.

    def answers(self, probabilities: np.ndarray, targets: np.ndarray) -> Answers:
        return self.answers_type(probabilities, self.decide(probabilities), targets)

    @abstractmethod
    def test_figures(self, answers: Answers, labels: list[str]) -> Figures: ...

    def against_constant(self, answers: Answers) -> Figures:
        """Return what one answer for every text scores, and whether the model clearly beats it."""
        constant, metric = answers.as_constant(), self.metrics[0]
        return {
            "constant_score": float(constant.row_scores(metric).mean()),
            "beats_constant": answers.clearly_beats(constant, metric),
        }

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        """What those figures hide. These `labels` are the model's alone."""
        yield from ()

    def accuracy_without(self, seen: np.ndarray, answers: Answers) -> float | None:
        """Of the other rows, if there are both kinds, and accuracy is what judges this task."""
        if self.metrics[0] == "accuracy" and 0 < seen.sum() < len(seen):
            return answers.take(~seen).accuracy()
        return None

    @abstractmethod
    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> Figures:
        """For `evaluate --json`. A text that is not at hand is empty."""

    @abstractmethod
    def tables(self, measures: Mapping[str, Any]) -> list[Table]:
        """The same for a person. The first lists names and figures, and has no header."""
