"""Naming a text's class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sentilab import metrics
from sentilab.config import Config
from sentilab.data.corpus import Rows
from sentilab.errors import UserError
from sentilab.tasks import class_measures
from sentilab.tasks.answers import Answers
from sentilab.tasks.cautions import FEW_ROWS, about_classes
from sentilab.tasks.imbalance import are_uneven, choose_strength, decision_weights
from sentilab.tasks.prediction import Prediction
from sentilab.tasks.task import Figures, LabelledTask, Table
from sentilab.utils.text import listed

if TYPE_CHECKING:
    from torch import Tensor

ABSENT = -1e4  # the logit of a class that a model has never seen


@dataclass
class Classification(LabelledTask):
    decision_weights: Sequence[float] = ()  # see imbalance.py; none are all alike

    exclusive = True
    metrics = ("accuracy", "macro_f1", "loss")
    about_output = "Every text gets one of the labels, even an empty or an unrelated one."
    usage = """\
    weights = json.loads(about["decision_weights"])  # a rare class needs less probability
    best = (row * weights).argmax()
    print(labels[best], row[best])
"""

    def check(self, labels: list[str]) -> None:
        if len(labels) < 2:
            raise UserError("A classifier needs two labels or more.")
        weights = self.decision_weights
        if len(weights) not in (0, len(labels)) or not all(0 < w < np.inf for w in weights):
            raise UserError("decision_weights must be empty, or a positive number for each label.")

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return about_classes(labels, rows, known)

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Cross-entropy, against classes or against a teacher's probabilities."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, weights, reduction="none", label_smoothing=smoothing)

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from_a_teacher = targets.shape == logits.shape
        return self.decide(logits) == (self.decide(targets) if from_a_teacher else targets)

    def temperature(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """In a fold, a class may have had no rows to learn from. Its logits must not count."""
        scored = logits[np.arange(len(targets)), targets] > ABSENT
        least = logits[logits > ABSENT].min()
        return metrics.fit_temperature(logits[scored].clip(min=least), targets[scored])

    def with_rule(
        self, logits: np.ndarray, targets: np.ndarray, sizes: np.ndarray, config: Config
    ) -> tuple[Self, dict[str, Any]]:
        if (strength := config.steps.logit_adjustment) is None:
            # A class of a few rows may be a typing mistake, and no rule is made for its sake.
            sizes = np.where(sizes < FEW_ROWS, 0, sizes)
            strength = choose_strength(metrics.softmax(logits), targets, sizes)
        decided = replace(self, decision_weights=decision_weights(sizes, strength))
        return decided, {"steps.logit_adjustment": strength}

    def deciding_like(self, parents: Self, labels: int) -> Self:
        weights = list(parents.decision_weights)
        return replace(self, decision_weights=weights and weights + [1.0] * (labels - len(weights)))

    def probabilities(self, logits: Any) -> Any:
        return metrics.softmax(logits) if isinstance(logits, np.ndarray) else logits.softmax(-1)

    def decide(self, probabilities: Any) -> Any:
        if self.decision_weights:
            probabilities = probabilities * np.array(self.decision_weights)
        return metrics.likeliest(probabilities)

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        return np.diff(np.sort(probabilities)[:, -2:])[:, 0]

    def for_graph(self, labels: list[str]) -> dict[str, Any]:
        return {"decision_weights": self.decision_weights or [1] * len(labels)}

    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        if answer is None:
            return Prediction(text, None, None, {})
        return Prediction(text, labels[answer], row[answer], dict(zip(labels, row, strict=True)))

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """log(p / (1 - p)), which still moves where p has all but reached 1."""
        label, shares = self.decide(probabilities[0]), probabilities.clip(min=1e-300)
        return np.log(shares[:, label]) - np.log(np.delete(shares, label, axis=1).sum(axis=1))

    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> Figures:
        return class_measures.measures(answers, labels, texts)

    def tables(self, measures: Mapping[str, Any]) -> list[Table]:
        return class_measures.tables(measures)

    def test_figures(self, answers: Answers, labels: list[str]) -> Figures:
        ordinal = class_measures.ordinal_measures(answers, labels)
        return answers.scores("test") | {
            **{f"test_{name}": value for name, value in ordinal.items()},
            "test_interval": list(answers.accuracy_interval()),
            "test_class_sizes": np.bincount(answers.targets).tolist(),
            "test_calibration_error": metrics.calibration_error(
                answers.probabilities, answers.targets
            ),
        }

    def against_constant(self, answers: Answers) -> Figures:
        """Among uneven classes, a useful model may lose on accuracy, so macro-F1 counts too.

        Even guesses beat a constant on macro-F1, so there it has to beat its own answers, shuffled.
        """
        figures = super().against_constant(answers)
        if are_uneven(np.bincount(answers.targets)):
            guesses = np.random.default_rng(0).permutation(answers.predicted)
            finds_rare_ones = answers.clearly_beats(replace(answers, predicted=guesses), "macro_f1")
            figures["beats_constant"] |= finds_rare_ones
        return figures

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        tested, predicted = set(answers.targets.tolist()), set(answers.predicted.tolist())
        if names := [repr(label) for n, label in enumerate(labels) if n not in tested]:
            yield f"The figures say nothing of classes without a test row: {listed(names)}."
        if names := [repr(label) for n, label in enumerate(labels) if n in tested - predicted]:
            yield f"Classes that are never predicted on the test rows: {listed(names)}."

    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        low, high = figures["test_interval"]
        accuracy = f"{figures['test_accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"
        macro_f1, classes = f"{figures['test_macro_f1']:.3f}", len(figures["labels"])
        if 0 < (tested := np.count_nonzero(figures["test_class_sizes"][:classes])) < classes:
            macro_f1 += f" on rows of only {tested:,} of the {classes:,} classes"
        if are_uneven(figures["class_sizes"]):  # then accuracy says little of the rare ones
            lines = [f"Test macro-F1  {macro_f1}", f"Test accuracy  {accuracy}"]
        else:
            lines = [f"Test accuracy  {accuracy}, macro-F1 {macro_f1}"]
        if (kappa := figures["test_qwk"]) is not None:
            lines.append(
                f"As numbers     MAE {figures['test_mae']:.3f}, quadratic kappa {kappa:.3f}"
            )
        return lines
