"""Labelled texts in memory, as a source gives them."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from sentilab.data.targets import Form, form_of

SENTIMENTS = ["negative", "positive"]


@dataclass
class Rows:
    texts: list[str]
    targets: np.ndarray  # in one of the forms of data/targets.py
    weights: np.ndarray | None = None  # of each row in training; None is 1 for all
    groups: np.ndarray | None = None  # no split parts one; None groups identical texts
    sketches: np.ndarray | None = None  # by which near-duplicates of these texts are known
    named_groups: np.ndarray | None = None  # as data.group_column gives them
    times: np.ndarray | None = None  # as data.time_column gives them
    places: np.ndarray | None = None  # A message names a row by its place, such as "line 7".

    @classmethod
    def without_labels(cls, texts: list[str]) -> "Rows":
        return cls(texts, np.zeros(len(texts), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Rows") -> "Rows":
        """Return the rows of both, with only their texts, targets and places."""
        parts = [rows for rows in (self, other) if rows] or [self]
        places = [rows.places for rows in parts if rows.places is not None]
        joined = Rows(self.texts + other.texts, np.concatenate([rows.targets for rows in parts]))
        return replace(joined, places=np.concatenate(places) if len(places) == len(parts) else None)

    @property
    def form(self) -> Form:
        return form_of(self.targets)

    def strata(self) -> np.ndarray:
        return self.form.strata(self.targets)

    def sizes(self, labels: int) -> np.ndarray:
        return self.form.sizes(self.targets, labels)

    def renumbered(self, numbers: np.ndarray, labels: int) -> "Rows":
        return replace(self, targets=self.form.renumbered(self.targets, numbers, labels))

    def none(self) -> "Rows":
        """No rows, with targets of the same form."""
        return Rows([], self.targets[:0])

    def take(self, indices: np.ndarray) -> "Rows":
        arrays = {name: a[indices] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        return Rows([self.texts[index] for index in indices], **arrays)

    def places_of(self, indices: Iterable[int]) -> list[str]:
        """Return the places of some rows in their file, or nothing if they came from no file."""
        return [] if self.places is None else [self.places[index] for index in indices]

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def originals(self) -> np.ndarray:
        """For each row, the first row of its group."""
        return first_equals(self.texts if self.groups is None else self.groups.tolist())


def first_equals(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, where it first occurs."""
    firsts: dict[Hashable, int] = {}
    return np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], dtype=int)


@dataclass
class Corpus:
    name: str
    labels: list[str]
    train: Rows
    test: Rows | None  # None: hold some of `train` out
    unlabeled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading
    without_label: list[str] = field(default_factory=list)  # training rows with an empty label
    val: Rows | None = None  # None: hold some of `train` out
    cautions: list[str] = field(default_factory=list)  # what may be a mistake in the data
    file_per_class: bool = False  # as pos.txt and neg.txt, but also as two books
    neighbours_are_alike: bool = False  # Validation then takes blocks of neighbouring rows.

    def __post_init__(self) -> None:
        self.labels = list(self.labels)  # Further files add their labels to this list.


@dataclass
class TrainingData:
    """The rows that a recipe may learn from. The test rows are never among them."""

    name: str
    labels: list[str]  # The names of the classes. A row's target is an index into this list.
    train: Rows
    val: Rows
    unlabeled: list[str]
    n_test: int = 0  # The number of test rows helps to estimate how long a run will take.


def digest(texts: Iterable[str]) -> str:
    state = hashlib.sha256()
    for text in texts:
        encoded = text.encode()
        state.update(len(encoded).to_bytes(8, "little") + encoded)
    return state.hexdigest()[:32]
