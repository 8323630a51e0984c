"""This module holds a model's answers beside the true targets, and computes metrics from them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from sentilab import metrics
from sentilab.data.targets import form_of

# Reports list this many pairs of confused classes, and this many example texts for each pair.
CONFUSED_PAIRS, EXAMPLES = 10, 2


@dataclass
class Answers:
    """Answers hold a classifier's outputs and predicted classes beside the true classes.

    The multi-label and regression tasks each have a subclass.
    """

    probabilities: np.ndarray  # [rows, classes]
    predicted: np.ndarray  # [rows]
    targets: np.ndarray  # [rows]
    # Rows with the same group number are not independent. By default, each row is its own group.
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    # This is the heading of the column by which a list of mistakes is sorted.
    severity_heading: ClassVar[str] = "confidence"

    def __post_init__(self) -> None:
        if len(self.groups) != len(self):
            self.groups = np.arange(len(self))

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray) -> Self:
        """Return the answers for the rows that these indices or this mask select."""
        return type(self)(*(array[rows] for array in vars(self).values()))

    def pad_labels(self, label_count: int) -> Self:
        """Return the answers padded to `label_count` labels, with zeros for the added labels."""
        return replace(self, probabilities=metrics.widen(self.probabilities, label_count))

    def mistake_severity(self) -> np.ndarray:
        """Return the value by which each row ranks in a list of mistakes, the highest first."""
        return self.confidence()

    def confidence(self) -> np.ndarray:
        """Return the probability of each row's predicted class."""
        return self.probabilities[np.arange(len(self)), self.predicted]

    def are_right(self) -> np.ndarray:
        """Return whether each row's answer is right."""
        return self.predicted == self.targets

    def accuracy(self) -> float:
        """Return the share of the rows whose answer is right."""
        return float(self.are_right().mean())

    def gains_over(self, other: "Answers") -> np.ndarray:
        """Compare each row with `other`, and return 1 if better here, -1 if worse and 0 if tied."""
        return self.are_right().astype(int) - other.are_right()

    def accuracy_interval(self) -> tuple[float, float]:
        """Return the accuracy's 95% confidence interval.

        The rows of a group are not independent, so the interval uses their effective number.
        """
        rows = metrics.effective_rows(self.are_right().astype(float), self.groups)
        return metrics.wilson_interval(self.accuracy(), rows)

    def constant_baseline(self) -> Self:
        """Return the answers of a baseline that gives every row the most typical target."""
        return replace(self, predicted=form_of(self.targets).baseline_predictions(self.targets))

    def clearly_beats(self, other: "Answers", metric: str) -> bool:
        """Return whether these answers beat `other` on the same rows by more than chance."""
        gains = self.row_scores(metric) - other.row_scores(metric)
        variance, _ = metrics.variance_of_mean(gains, self.groups)
        return bool(metrics.merit(metric, gains.mean()) > metrics.Z_95 * variance**0.5)

    def scores(self, split: str) -> dict[str, float]:
        """Return the task's main metrics, under keys such as "val_loss" for the split "val"."""
        return metrics.scores(split, self.probabilities, self.targets, self.predicted)

    def row_scores(self, metric: str) -> np.ndarray:
        """Return one value for each row, such that the mean of the values is the metric."""
        return metrics.row_scores(self.probabilities, self.targets, metric, self.predicted)

    def wrong_rows(self) -> np.ndarray:
        """Return the indices of the wrong rows, with the most severe mistakes first."""
        order = np.argsort(-self.mistake_severity(), kind="stable")
        return order[~self.are_right()[order]]

    def suspects(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the rows that may be mislabelled, the most suspect first, and columns to show.

        A wrong row is more suspect if the model gives its label a lower probability (Northcutt et
        al. 2021). Each column has a value for every row, suspect or not.
        """
        label_probability = self.probabilities[np.arange(len(self)), self.targets]
        order = np.argsort(label_probability, kind="stable")
        columns = {
            "confidence": self.confidence().round(4),
            "label_probability": label_probability.round(6),
        }
        return order[~self.are_right()[order]], columns

    def confused_pairs(self) -> list[np.ndarray]:
        """Return the indices of the wrong rows for each of the most confused pairs of classes.

        A pair includes the mistakes in both directions.
        """
        rows = self.wrong_rows()
        first, second = np.sort([self.targets[rows], self.predicted[rows]], axis=0)
        cells = first * (second.max(initial=0) + 1) + second
        commonest = Counter(cells.tolist()).most_common(CONFUSED_PAIRS)
        return [rows[cells == cell] for cell, _ in commonest]
