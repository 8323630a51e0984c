"""This module defines the three forms of a label: a class, a set of labels and a score.

A target is a row's label as numbers. The splitting code and the linear models handle targets only
through a `Form`, so they work for every task. Each task names the form that it uses.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.labels import JOINER, parse_number, split_label_set
from sentilab.errors import UserError

SCORE = "score"  # This is the name of a regression model's only output.
SCORE_STRATA = 10  # Scores are stratified by decile.


class Form(ABC):
    """A Form converts one kind of label between a file's cells and an array of targets.

    It also counts, renumbers and stratifies those targets.
    """

    @abstractmethod
    def label_names(self, cells: list[str]) -> list[str]:
        """Return the label names in a file's cells, with repeats. All scores share one name."""

    @abstractmethod
    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        """Return the targets for a file's label cells.

        `numbers` maps each label, as the file spells it, to its index. `places` gives each row's
        place in the file, such as "line 7", for error messages.
        """

    @abstractmethod
    def decode(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        """Return each row's target as readable text, given the names of the labels."""

    @abstractmethod
    def label_counts(self, targets: np.ndarray, count: int) -> np.ndarray:
        """Return how many rows have each of `count` labels. Scores count as a single label."""

    @abstractmethod
    def renumber(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        """Return the targets with label n changed to `numbers[n]`, out of `count` labels in all."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's stratum as an integer. A split keeps the strata in proportion."""

    @abstractmethod
    def target_matrix(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the values [rows, labels] that a linear model is fitted to.

        `labels` holds the indices of the wanted labels. A value is 1 if the row has the label, and
        -1 if it does not. For scores, the value is the score itself.
        """

    @abstractmethod
    def baseline_predictions(self, targets: np.ndarray) -> np.ndarray:
        """Return a constant baseline's predictions: the commonest label or the median score."""


class Classes(Form):
    """Each row has exactly one class, and the targets are integers [rows]."""

    def label_names(self, cells: list[str]) -> list[str]:
        return cells

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        return np.array([numbers[cell] for cell in cells], dtype=np.int64)

    def decode(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [names[target] for target in targets]

    def label_counts(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(targets, minlength=count)

    def renumber(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        return numbers[targets]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def target_matrix(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 2 * (targets[:, None] == labels).astype(np.float32) - 1

    def baseline_predictions(self, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, np.bincount(targets).argmax())


class LabelSets(Form):
    """Each row has any number of labels, and the targets are booleans [rows, labels]."""

    def label_names(self, cells: list[str]) -> list[str]:
        return [name for cell in cells for name in split_label_set(cell)]

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        targets = np.zeros((len(cells), max(numbers.values(), default=-1) + 1), dtype=bool)
        for row, cell in zip(targets, cells, strict=True):
            row[[numbers[name] for name in split_label_set(cell)]] = True
        return targets

    def decode(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [
            JOINER.join(names[label] for label in np.flatnonzero(row).tolist()) for row in targets
        ]

    def label_counts(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.pad(targets.sum(axis=0), (0, max(0, count - targets.shape[1])))

    def renumber(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        moved, numbers = np.zeros((len(targets), count), dtype=bool), numbers[: targets.shape[1]]
        kept = (numbers >= 0) & (numbers < count)
        moved[:, numbers[kept]] = targets[:, kept]
        return moved

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return a stratum for each row by its rarest label (Sechidis et al. 2011).

        The rows without any label form one more stratum.
        """
        rarest_first = np.argsort(targets.sum(axis=0), kind="stable")
        return np.pad(targets[:, rarest_first], ((0, 0), (0, 1)), constant_values=1).argmax(axis=1)

    def target_matrix(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 2 * targets[:, labels].astype(np.float32) - 1

    def baseline_predictions(self, targets: np.ndarray) -> np.ndarray:
        commonest = np.arange(targets.shape[1]) == targets.sum(axis=0).argmax()
        return np.broadcast_to(commonest, targets.shape)


class Scores(Form):
    """Each row has a number, such as a rating, and the targets are floats [rows]."""

    def label_names(self, cells: list[str]) -> list[str]:
        return [SCORE]

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        scores = [parse_number(cell) for cell in cells]
        for score, cell, place in zip(scores, cells, places, strict=True):
            if not math.isfinite(score):
                raise UserError(
                    f"The score in {place} is {cell[:40]!r}, which is not a number. "
                    "Correct it, or for classes set task=classification."
                )
        return np.array(scores, dtype=float)

    def decode(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [f"{score:.7g}" for score in targets]

    def label_counts(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.array([len(targets)])

    def renumber(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return the decile of each row's score. Equal scores fall in the same decile."""
        ranks = np.searchsorted(np.sort(targets), targets)
        return ranks * SCORE_STRATA // max(1, len(targets))

    def target_matrix(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return targets[:, None].repeat(len(labels), axis=1).astype(np.float32)

    def baseline_predictions(self, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, np.median(targets))


FORMS: dict[str | None, Form] = {None: Classes(), LABEL_SETS: LabelSets(), SCORES: Scores()}


def form_of(targets: np.ndarray) -> Form:
    """Return the form of some targets, as told by the array's shape and dtype."""
    if targets.ndim == 2:
        return FORMS[LABEL_SETS]
    return FORMS[SCORES if targets.dtype.kind == "f" else None]
