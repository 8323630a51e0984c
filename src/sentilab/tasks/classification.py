"""This module defines classification, the task in which each text has exactly one class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sentilab import metrics
from sentilab.config import Config, DataConfig
from sentilab.data.corpus import Rows
from sentilab.data.labels import ordered_values
from sentilab.errors import UserError
from sentilab.tasks import class_measures
from sentilab.tasks.answers import Answers
from sentilab.tasks.cautions import FEW_ROWS, class_cautions
from sentilab.tasks.imbalance import (
    RATING_STRENGTH,
    are_imbalanced,
    choose_strength,
    decision_weights,
)
from sentilab.tasks.prediction import Prediction
from sentilab.tasks.task import LabelledTask, MetricFields, TableCells
from sentilab.utils.text import format_list

if TYPE_CHECKING:
    from torch import Tensor

ABSENT_LOGIT = -1e4  # This is the logit given to a class that a model never trained on.


@dataclass
class Classification(LabelledTask):
    """A Classification task turns logits into probabilities by softmax, and picks one class."""

    # Each class's probability is multiplied by its weight before the largest is picked (see
    # imbalance.py). An empty sequence weights all classes equally.
    decision_weights: Sequence[float] = ()
    class_order: Sequence[str] = ()  # This is `data.class_order`, for ratings that are words.

    is_single_label = True
    lowest_output = 1e-45  # This is the smallest positive float32. A 0 has no finite logarithm.
    metrics = ("accuracy", "macro_f1", "loss")
    output_description = "Every text gets one of the labels, even an empty or an unrelated one."
    usage = """\
    weights = json.loads(about["decision_weights"])  # a rare class needs less probability
    best = (row * weights).argmax()
    print(labels[best], row[best])
"""

    def check(self, labels: list[str]) -> None:
        if len(labels) < 2:
            raise UserError("A classifier needs two labels or more.")
        if not all(isinstance(name, str) for name in self.class_order):
            raise UserError("class_order must be a list of strings.")
        weights = self.decision_weights
        if len(weights) not in (0, len(labels)) or not all(0 < w < np.inf for w in weights):
            raise UserError("decision_weights must be empty, or a positive number for each label.")

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return class_cautions(labels, rows, known)

    def fit_target_scale(self, targets: np.ndarray, parent: Self | None, data: DataConfig) -> Self:
        return replace(self, class_order=data.class_order or (parent or self).class_order)

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Return each row's cross-entropy against its class, or a teacher's probabilities."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, weights, reduction="none", label_smoothing=smoothing)

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from_a_teacher = targets.shape == logits.shape
        return self.decide(logits) == (self.decide(targets) if from_a_teacher else targets)

    def temperature(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """Fit a temperature to held-out logits, ignoring classes that the model never saw.

        In cross-validation, a fold's model may have had no rows of some class. Rows of that class
        are left out, and its logit in other rows is raised to the lowest real logit.
        """
        has_logit = logits[np.arange(len(targets)), targets] > ABSENT_LOGIT
        lowest = logits[logits > ABSENT_LOGIT].min()
        return metrics.fit_temperature(logits[has_logit].clip(min=lowest), targets[has_logit])

    def choose_rule(
        self, logits: np.ndarray, targets: np.ndarray, sizes: Mapping[str, int], config: Config
    ) -> tuple[Self, dict[str, Any]]:
        """Return the task with weights that favour rare classes, and the setting behind them.

        The setting is `steps.logit_adjustment`, which says how strongly rare classes are favoured.
        If it is null, its value is chosen here: see imbalance.py.
        """
        counts, strength = np.array([*sizes.values()]), config.steps.logit_adjustment
        is_rating = ordered_values([*sizes], self.class_order)
        if strength is None and is_rating and config.steps.matrix_scaling:
            strength = RATING_STRENGTH if are_imbalanced(counts) else 0.0
        elif strength is None:
            # A class with very few rows may be a typing mistake, so the rule does not favour it.
            counts = np.where(counts < FEW_ROWS, 0, counts)
            strength = choose_strength(metrics.softmax(logits), targets, counts)
        task = replace(self, decision_weights=decision_weights(counts, strength))
        return task, {"steps.logit_adjustment": strength}

    def inherit_rule(self, parent: Self, label_count: int) -> Self:
        weights = list(parent.decision_weights)
        new_labels = label_count - len(weights)
        return replace(self, decision_weights=weights and weights + [1.0] * new_labels)

    def outputs(self, logits: Any) -> Any:
        return metrics.softmax(logits) if isinstance(logits, np.ndarray) else logits.softmax(-1)

    def decide(self, outputs: Any) -> Any:
        if self.decision_weights:
            outputs = outputs * np.array(self.decision_weights)
        return metrics.likeliest(outputs)

    def soft_targets(self, outputs: np.ndarray) -> np.ndarray:
        weighted = outputs * np.array(self.decision_weights or 1)
        return weighted / weighted.sum(axis=1, keepdims=True)

    def margins(self, outputs: np.ndarray) -> np.ndarray:
        """Return the gap between each row's two best classes, after the decision rule."""
        return np.diff(np.sort(self.soft_targets(outputs))[:, -2:])[:, 0]

    def graph_metadata(self, labels: list[str]) -> dict[str, Any]:
        return {"decision_weights": self.decision_weights or [1] * len(labels)}

    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        if answer is None:
            return Prediction(text, None, None, {})
        return Prediction(text, labels[answer], row[answer], dict(zip(labels, row, strict=True)))

    def evidence(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's log-odds of one class, which is the class predicted for the first row.

        Unlike the probability, the log-odds still change when the probability is close to 1.
        """
        label, clipped = self.decide(outputs[0]), outputs.clip(min=1e-300)
        return np.log(clipped[:, label]) - np.log(np.delete(clipped, label, axis=1).sum(axis=1))

    def rows_with_a_loss(self, rows: Rows, label_count: int) -> Rows:
        return rows.take(np.flatnonzero(rows.targets < label_count))

    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> MetricFields:
        return class_measures.measures(answers, labels, texts, self.class_order)

    def tables(self, measures: Mapping[str, Any]) -> list[TableCells]:
        return class_measures.tables(measures)

    def test_metrics(self, answers: Answers, labels: list[str]) -> MetricFields:
        ordinal = class_measures.ordinal_measures(answers, labels, self.class_order)
        return answers.scores("test") | {
            **{f"test_{name}": value for name, value in ordinal.items()},
            "test_interval": list(answers.accuracy_interval()),
            "test_class_sizes": np.bincount(answers.targets).tolist(),
            "test_calibration_error": metrics.calibration_error(
                answers.probabilities, answers.targets
            ),
        }

    def against_constant(self, answers: Answers) -> MetricFields:
        """Return the score of a constant answer, and whether the model clearly beats it.

        With imbalanced classes, a useful model may lose to a constant on accuracy, so a win on
        macro-F1 also counts. Even random guesses beat a constant on macro-F1. The baseline for that
        metric is therefore a shuffled copy of the model's own answers.
        """
        results = super().against_constant(answers)
        if are_imbalanced(np.bincount(answers.targets)):
            guesses = np.random.default_rng(0).permutation(answers.predicted)
            wins_on_f1 = answers.clearly_beats(replace(answers, predicted=guesses), "macro_f1")
            results["beats_constant"] |= wins_on_f1
        return results

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        tested, predicted = set(answers.targets.tolist()), set(answers.predicted.tolist())
        if names := [repr(label) for n, label in enumerate(labels) if n not in tested]:
            yield f"The metrics do not cover classes without a test row: {format_list(names)}."
        if names := [repr(label) for n, label in enumerate(labels) if n in tested - predicted]:
            yield f"Classes that are never predicted on the test rows: {format_list(names)}."

    def summary(self, results: Mapping[str, Any]) -> list[str]:
        low, high = results["test_interval"]
        accuracy = f"{results['test_accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"
        macro_f1, classes = f"{results['test_macro_f1']:.3f}", len(results["labels"])
        if 0 < (tested := np.count_nonzero(results["test_class_sizes"][:classes])) < classes:
            macro_f1 += f" on rows of only {tested:,} of the {classes:,} classes"
        # Accuracy says little about rare classes, so macro-F1 comes first.
        if are_imbalanced(results["class_sizes"]):
            lines = [f"Test macro-F1  {macro_f1}", f"Test accuracy  {accuracy}"]
        else:
            lines = [f"Test accuracy  {accuracy}, macro-F1 {macro_f1}"]
        if (kappa := results["test_qwk"]) is not None:
            lines.append(
                f"As numbers     MAE {results['test_mae']:.3f}, quadratic kappa {kappa:.3f}"
            )
        return lines
