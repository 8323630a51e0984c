"""The three forms that labels take as numbers: a class, a set of labels, or a score.

Splitting and the linear models know labels only through these. A task names the one that it uses.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.labels import JOINER, names_in_set, number_in
from sentilab.errors import UserError

SCORE = "score"  # the name of a regression's one output
SCORE_STRATA = 10


class Form(ABC):
    @abstractmethod
    def names_in(self, cells: list[str]) -> list[str]:
        """The labels that a file's cells mention, each as often as it occurs."""

    @abstractmethod
    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        """`numbers` has each label as it is written. `places` name the rows for a message."""

    @abstractmethod
    def spelled(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        """Each row's label, for a person."""

    @abstractmethod
    def sizes(self, targets: np.ndarray, count: int) -> np.ndarray:
        """How many rows have each of `count` labels."""

    @abstractmethod
    def renumbered(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        """Label n becomes numbers[n], among `count` labels."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each row. A split keeps the share of each."""

    @abstractmethod
    def goals(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[rows, labels]: what a linear model aims at. That is 1 or -1 for a label."""

    @abstractmethod
    def typical(self, targets: np.ndarray) -> np.ndarray:
        """The answers of a baseline that gives every row the same one."""


class Classes(Form):
    """Integers [rows]."""

    def names_in(self, cells: list[str]) -> list[str]:
        return cells

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        return np.array([numbers[cell] for cell in cells], dtype=np.int64)

    def spelled(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [names[target] for target in targets]

    def sizes(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(targets, minlength=count)

    def renumbered(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        return numbers[targets]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def goals(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 2 * (targets[:, None] == labels).astype(np.float32) - 1

    def typical(self, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, np.bincount(targets).argmax())


class LabelSets(Form):
    """Booleans [rows, labels]."""

    def names_in(self, cells: list[str]) -> list[str]:
        return [name for cell in cells for name in names_in_set(cell)]

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        targets = np.zeros((len(cells), max(numbers.values(), default=-1) + 1), dtype=bool)
        for row, cell in zip(targets, cells, strict=True):
            row[[numbers[name] for name in names_in_set(cell)]] = True
        return targets

    def spelled(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [
            JOINER.join(names[label] for label in np.flatnonzero(row).tolist()) for row in targets
        ]

    def sizes(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.pad(targets.sum(axis=0), (0, max(0, count - targets.shape[1])))

    def renumbered(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        moved, numbers = np.zeros((len(targets), count), dtype=bool), numbers[: targets.shape[1]]
        kept = (numbers >= 0) & (numbers < count)
        moved[:, numbers[kept]] = targets[:, kept]
        return moved

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row goes by its rarest label (Sechidis et al. 2011). Rows with none go together."""
        rarest_first = np.argsort(targets.sum(axis=0), kind="stable")
        return np.pad(targets[:, rarest_first], ((0, 0), (0, 1)), constant_values=1).argmax(axis=1)

    def goals(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 2 * targets[:, labels].astype(np.float32) - 1

    def typical(self, targets: np.ndarray) -> np.ndarray:
        commonest = np.arange(targets.shape[1]) == targets.sum(axis=0).argmax()
        return np.broadcast_to(commonest, targets.shape)


class Scores(Form):
    """Floats [rows]."""

    def names_in(self, cells: list[str]) -> list[str]:
        return [SCORE]

    def encode(self, cells: list[str], numbers: Mapping[str, int], places: list[str]) -> np.ndarray:
        scores = [number_in(cell) for cell in cells]
        for score, cell, place in zip(scores, cells, places, strict=True):
            if not math.isfinite(score):
                raise UserError(
                    f"The score in {place} is {cell[:40]!r}, which is not a number. "
                    "Correct it, or for classes set task=classification."
                )
        return np.array(scores, dtype=float)

    def spelled(self, targets: np.ndarray, names: Sequence[str]) -> list[str]:
        return [f"{score:.7g}" for score in targets]

    def sizes(self, targets: np.ndarray, count: int) -> np.ndarray:
        return np.array([len(targets)])

    def renumbered(self, targets: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Deciles. Equal scores share one."""
        ranks = np.searchsorted(np.sort(targets), targets)
        return ranks * SCORE_STRATA // max(1, len(targets))

    def goals(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return targets[:, None].repeat(len(labels), axis=1).astype(np.float32)

    def typical(self, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, np.median(targets))


FORMS: dict[str | None, Form] = {None: Classes(), LABEL_SETS: LabelSets(), SCORES: Scores()}


def form_of(targets: np.ndarray) -> Form:
    if targets.ndim == 2:
        return FORMS[LABEL_SETS]
    return FORMS[SCORES if targets.dtype.kind == "f" else None]
