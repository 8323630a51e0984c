"""This module defines the interface that every task implements.

A task says how texts become training examples, which loss trains on them, and which metrics judge
the model. In a task with labels, a prediction passes through three forms:

    logits    The model computes these, with shape [rows, labels].
    outputs   The task makes these from the logits. They are probabilities, or for a
              regression, a score and the two ends of its interval.
    answers   The task decides these from the outputs: a class, a set of labels or a score.

An update is a run that continues training an earlier model, which is called its parent.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sentilab.config import Config, DataConfig
from sentilab.config.schema import SINGLE_LABEL_OFF
from sentilab.data.corpus import Rows
from sentilab.data.tokenizing import tokenize_rows
from sentilab.data.tokens import Examples, TextTokenizer
from sentilab.tasks.answers import Answers
from sentilab.tasks.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor


MetricFields = dict[str, Any]  # This holds metrics and other values, keyed as in result.json.
TableCells = list[list[Any]]


def to_same_type(values: Any, numbers: Sequence[float]) -> Any:
    """Return `numbers` as a NumPy array if `values` is an array, and otherwise as a tensor."""
    return np.array(numbers) if isinstance(values, np.ndarray) else values.new_tensor(numbers)


class Task(ABC):
    """A Task says how texts become training examples, and how a run's results are reported."""

    # Error messages name the model and suggest a command, in which {0} is the model's path. These
    # defaults describe a bare encoder, which has no task yet.
    model_name = "an encoder without classes"
    advice = "Make it a classifier with `train init_from={0}`."
    has_labels = False
    # If true, each text has exactly one class. Only the differences between logits matter then, and
    # a cascade (ensemble/cascade.py) can be used.
    is_single_label: ClassVar[bool] = False
    label_form: ClassVar[str | None] = None  # This is a key of FORMS in data/targets.py.

    @property
    def settings(self) -> dict[str, Any]:
        """Return the config values that this task requires, whichever recipe trains it."""
        return {}

    def extend_tokenizer(self, tokenizer: TextTokenizer) -> TextTokenizer:
        """Return the tokenizer with any special tokens that this task needs added to it."""
        return tokenizer

    @abstractmethod
    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        """Tokenize the rows into the examples that a model trains on."""

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        """Yield warnings about the training rows, to be shown before training starts.

        `known` lists the labels that an update's parent has already learned.
        """
        yield from ()

    @abstractmethod
    def summary(self, results: Mapping[str, Any]) -> list[str]:
        """Return the lines in which `train` reports the test metrics."""

    @abstractmethod
    def suggested_commands(self, run: str, example: str) -> dict[str, list[str]]:
        """Return commands to try on the trained model, keyed by a caption such as "Try it".

        `run` is the path of the run folder, and `example` is a text to predict on.
        """


@dataclass
class LabelledTask(Task):
    """A LabelledTask is a task in which each text has a class, a set of labels or a score.

    Training, predicting, evaluating and serving all call these methods. A subclass's dataclass
    fields are its decision rule, which says how one model's logits become answers. The fields are
    saved with that model.
    """

    model_name = "a classifier"
    advice = "Use it with `predict --checkpoint {0}`."
    has_labels = True
    # If true, outputs are clipped to the range of the scores.
    clips_outputs: ClassVar[bool] = False
    lowest_output: ClassVar[float] = -np.inf  # An exported graph's outputs are raised to this.
    # These metrics can select a model. The first is the default.
    metrics: ClassVar[tuple[str, ...]]
    answers_type: ClassVar[type[Answers]] = Answers
    # An export's model card shows a title, a sentence about the ONNX graph's output, and example
    # code that reads one `row` of that output.
    model_title: ClassVar[str] = "Text classifier"
    output_description: ClassVar[str]
    usage: ClassVar[str]

    @property
    def settings(self) -> dict[str, Any]:
        return {"data.label_form": self.label_form} | (
            {} if self.is_single_label else SINGLE_LABEL_OFF
        )

    # Training

    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        return tokenize_rows(tokenizer, rows)

    def fit_target_scale(self, targets: np.ndarray, parent: Self | None, data: DataConfig) -> Self:
        """Return the task, set up to train on these targets.

        A regression takes its scale from the targets. In an update, `parent` is the parent model's
        task.
        """
        return self

    def convert_logits(self, logits: np.ndarray, source: Self) -> np.ndarray:
        """Convert another model's logits to this task's units.

        `source` is the other model's task, which was set up for different targets.
        """
        return logits

    def inherit_rule(self, parent: Self, label_count: int) -> Self:
        """Return the task with the parent's decision rule, extended to `label_count` labels."""
        return parent

    def standardise(self, targets: Any) -> Any:
        """Return the targets in the units that a model is trained to predict.

        Scores are standardised. Classes and label sets are returned unchanged.
        """
        return targets

    def initial_biases(self, targets: np.ndarray) -> np.ndarray | None:
        """Return the initial biases [labels] for a new head, or None to keep the default."""
        return None

    @abstractmethod
    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Return the loss of each row, with shape [rows].

        `weights` holds one weight for each class, and `smoothing` is the amount of label smoothing.
        """

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor | None":
        """Return which rows of a batch are right, or None if the task plots no accuracy."""
        return None

    def temperature(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """Return the temperature that calibrates these held-out logits.

        A task whose decision rule does its own calibration returns 1.
        """
        return 1.0

    def fit_rule(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        """Return the task with its fields fitted to these held-out logits and targets."""
        return self

    def choose_rule(
        self, logits: np.ndarray, targets: np.ndarray, sizes: Mapping[str, int], config: Config
    ) -> tuple[Self, dict[str, Any]]:
        """Choose a decision rule on held-out rows, and return the task with that rule.

        `sizes` maps each label to its number of training rows. The second result holds the config
        values that were chosen, to be recorded in result.json.
        """
        return self.fit_rule(logits, targets) if len(targets) else self, {}

    # Predicting

    @abstractmethod
    def check(self, labels: list[str]) -> None:
        """Raise UserError if the fields hold values that training could not have produced."""

    @abstractmethod
    def outputs(self, logits: Any) -> Any:
        """Turn logits [rows, labels] into the task's outputs, such as class probabilities.

        The logits are a NumPy array, or a tensor when an export traces this method.
        """

    @abstractmethod
    def decide(self, outputs: Any) -> Any:
        """Turn each row's outputs into its answer, in the same form as the targets."""

    def soft_targets(self, outputs: np.ndarray) -> np.ndarray:
        """Return the probabilities [rows, labels] from which another model can learn the answers.

        The probabilities are adjusted by the decision rule. Taking the likeliest class, or each
        label that reaches 0.5, therefore gives this model's answers. A task without probabilities,
        such as regression, returns an array with no columns.
        """
        return outputs[:, :0]

    def margins(self, outputs: np.ndarray) -> np.ndarray:
        """Return how far each row's outputs are from giving a different answer."""
        return np.zeros(len(outputs))

    def agree(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return, for each row, whether two models give the same answer."""
        return (one == other).reshape(len(one), -1).all(axis=1)

    def graph_metadata(self, labels: list[str]) -> dict[str, Any]:
        """Return the metadata that the example code in `usage` reads from an ONNX graph."""
        return {}

    @abstractmethod
    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        """Return the Prediction for one text, from its `row` of outputs and its `answer`.

        For an empty text, `row` is [] and `answer` is None.
        """

    @abstractmethod
    def evidence(self, outputs: np.ndarray) -> np.ndarray:
        """Return how strongly each row of outputs supports the first row's answer.

        To explain a prediction, the first row is the whole text, and each other row is that text
        with one word masked.
        """

    def logit_evidence(self, logits: np.ndarray) -> np.ndarray:
        """Return how strongly each row of logits supports the first row's answer.

        Logits can be more informative than outputs, because outputs may be clipped.
        """
        return self.evidence(self.outputs(logits))

    def suggested_commands(self, run: str, example: str) -> dict[str, list[str]]:
        return {"Try it": ["predict", "--checkpoint", run, example]}

    # Evaluating. Below, `labels` lists the model's labels, and then any labels that occur only in
    # the evaluated rows.

    def rows_with_a_loss(self, rows: Rows, label_count: int) -> Rows:
        """Return the rows on which a model with `label_count` labels has a finite loss."""
        return rows

    def answers(self, outputs: np.ndarray, targets: np.ndarray) -> Answers:
        """Decide each row's answer, and return the answers with the outputs and targets."""
        return self.answers_type(outputs, self.decide(outputs), targets)

    @abstractmethod
    def test_metrics(self, answers: Answers, labels: list[str]) -> MetricFields:
        """Return the test metrics that result.json records."""

    def against_constant(self, answers: Answers) -> MetricFields:
        """Return the score of a constant answer, and whether the model clearly beats it."""
        constant, metric = answers.constant_baseline(), self.metrics[0]
        return {
            "constant_score": float(constant.row_scores(metric).mean()),
            "beats_constant": answers.clearly_beats(constant, metric),
        }

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        """Yield warnings about problems that the test metrics would hide.

        Here `labels` lists only the model's own labels.
        """
        yield from ()

    def unseen_row_accuracy(self, seen: np.ndarray, answers: Answers) -> float | None:
        """Return the accuracy on the rows that the mask `seen` does not mark.

        The result is None if all or none of the rows are marked, or if accuracy is not the task's
        main metric.
        """
        if self.metrics[0] == "accuracy" and 0 < seen.sum() < len(seen):
            return answers.take(~seen).accuracy()
        return None

    @abstractmethod
    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> MetricFields:
        """Return the metrics that `evaluate --json` prints.

        `texts` holds each row's text, or an empty string if the text is not available.
        """

    @abstractmethod
    def tables(self, measures: Mapping[str, Any]) -> list[TableCells]:
        """Format the result of `measures` as tables for a person to read.

        The first table has no header, and each of its rows is a metric's name and value.
        """
