"""A model's answers on some rows, beside the right ones."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from sentilab import metrics
from sentilab.data.targets import form_of

CONFUSED_PAIRS, EXAMPLES = 10, 2  # of each pair


@dataclass
class Answers:
    """Of classes. Another task has a subclass."""

    probabilities: np.ndarray  # [rows, classes]
    predicted: np.ndarray  # [rows], as the task has decided
    targets: np.ndarray  # [rows]
    # Rows with the same number are not independent. Without these numbers, every row is.
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    doubt: ClassVar[str] = "confidence"  # what a list of mistakes calls `confidence`

    def __post_init__(self) -> None:
        if len(self.groups) != len(self):
            self.groups = np.arange(len(self))

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def widened(self, labels: int) -> Self:
        """With zeros for labels that the model does not know."""
        return replace(self, probabilities=metrics.widen(self.probabilities, labels))

    def confidence(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self)), self.predicted]

    def are_right(self) -> np.ndarray:
        return self.predicted == self.targets

    def accuracy(self) -> float:
        return float(self.are_right().mean())

    def gains_over(self, other: "Answers") -> np.ndarray:
        """Return 1 for each row that is answered better than by `other`, and -1 for each worse."""
        return self.are_right().astype(int) - other.are_right()

    def accuracy_interval(self) -> tuple[float, float]:
        """Return the accuracy's 95% interval, which counts groups and not rows."""
        rows = metrics.effective_rows(self.are_right().astype(float), self.groups)
        return metrics.wilson_interval(self.accuracy(), rows)

    def as_constant(self) -> Self:
        """Return the answers of the baseline, which gives every row the most typical one."""
        return replace(self, predicted=form_of(self.targets).typical(self.targets))

    def clearly_beats(self, other: "Answers", metric: str) -> bool:
        """Return whether these answers are better than others on the same rows, beyond chance."""
        gains = self.row_scores(metric) - other.row_scores(metric)
        variance, _ = metrics.variance_of_mean(gains, self.groups)
        return bool(metrics.merit(metric, gains.mean()) > metrics.Z_95 * variance**0.5)

    def scores(self, split: str) -> dict[str, float]:
        return metrics.scores(split, self.probabilities, self.targets, self.predicted)

    def row_scores(self, metric: str) -> np.ndarray:
        return metrics.row_scores(self.probabilities, self.targets, metric, self.predicted)

    def wrong_rows(self) -> np.ndarray:
        """The most confident first."""
        order = np.argsort(-self.confidence(), kind="stable")
        return order[~self.are_right()[order]]

    def suspects(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The rows whose labels look wrong, the worst first, and columns that say how wrong.

        They go by the probability of their own label (Northcutt et al. 2021).
        """
        of_own = self.probabilities[np.arange(len(self)), self.targets]
        order = np.argsort(of_own, kind="stable")
        columns = {"confidence": self.confidence().round(4), "label_probability": of_own.round(6)}
        return order[~self.are_right()[order]], columns

    def confused_pairs(self) -> list[np.ndarray]:
        """The wrong rows of each of the commonest pairs of classes, in either direction."""
        rows = self.wrong_rows()
        first, second = np.sort([self.targets[rows], self.predicted[rows]], axis=0)
        cells = first * (second.max(initial=0) + 1) + second
        commonest = Counter(cells.tolist()).most_common(CONFUSED_PAIRS)
        return [rows[cells == cell] for cell, _ in commonest]
