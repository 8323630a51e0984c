"""A model's answers on some rows, beside the right ones."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from sentilab import metrics

CONFUSED_PAIRS, EXAMPLES = 10, 2  # of each pair


@dataclass
class Answers:
    """Of classes. Another task has a subclass."""

    probabilities: np.ndarray  # [rows, classes]
    predicted: np.ndarray  # [rows], as the task has decided
    targets: np.ndarray  # [rows]
    doubt: ClassVar[str] = "confidence"  # what a list of mistakes calls `confidence`

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.probabilities[rows], self.predicted[rows], self.targets[rows])

    def widened(self, labels: int) -> Self:
        """With zeros for labels that the model does not know."""
        return replace(self, probabilities=metrics.widen(self.probabilities, labels))

    def confidence(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self)), self.predicted]

    def are_right(self) -> np.ndarray:
        return self.predicted == self.targets

    def accuracy(self) -> float:
        return float(self.are_right().mean())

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
