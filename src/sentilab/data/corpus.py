"""This module holds labelled texts in memory, from when they are read until they are tokenized."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from sentilab.data.targets import Form, form_of

SENTIMENTS = ["negative", "positive"]


@dataclass
class Rows:
    """Rows are texts with their targets. Each optional array has one entry for each text."""

    texts: list[str]
    targets: np.ndarray  # The targets are classes, sets of labels or scores: see data/targets.py.
    weights: np.ndarray | None = None  # These weigh the rows in training. None means 1 for all.
    # Rows with the same group number stay in one split. With None, only identical texts do.
    groups: np.ndarray | None = None
    # A sketch identifies a text's near-duplicates: see data/near_duplicates.py.
    sketches: np.ndarray | None = None
    named_groups: np.ndarray | None = None  # These are the values of data.group_column.
    times: np.ndarray | None = None  # These are the values of data.time_column.
    places: np.ndarray | None = None  # A message names a row by its place, such as "line 7".
    # A pseudo-label is a model's guess. None means that every target is a true label.
    is_pseudo: np.ndarray | None = None
    # These are probabilities [rows, labels] to train on, of which `targets` holds the decisions.
    soft_targets: np.ndarray | None = None

    @classmethod
    def without_labels(cls, texts: list[str]) -> "Rows":
        """Return rows for unlabeled texts, each with the placeholder target 0."""
        return cls(texts, np.zeros(len(texts), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Rows") -> "Rows":
        """Concatenate two sets of rows, and drop every optional array but `places`."""
        parts = [rows for rows in (self, other) if rows] or [self]
        places = [rows.places for rows in parts if rows.places is not None]
        joined = Rows(self.texts + other.texts, np.concatenate([rows.targets for rows in parts]))
        return replace(joined, places=np.concatenate(places) if len(places) == len(parts) else None)

    @property
    def form(self) -> Form:
        """Return the form of the targets, which are classes, sets of labels or scores."""
        return form_of(self.targets)

    def strata(self) -> np.ndarray:
        """Return each row's stratum for stratified sampling, such as its class."""
        return self.form.strata(self.targets)

    def label_counts(self, labels: int) -> np.ndarray:
        """Return how many rows have each label, where `labels` is the number of labels."""
        return self.form.label_counts(self.targets, labels)

    def renumber(self, numbers: np.ndarray, labels: int) -> "Rows":
        """Return the rows with label n changed to `numbers[n]`, out of `labels` labels in all."""
        rows = replace(self, targets=self.form.renumber(self.targets, numbers, labels))
        if self.soft_targets is not None:
            rows.soft_targets = np.zeros((len(self), labels), np.float32)
            rows.soft_targets[:, numbers[: self.soft_targets.shape[1]]] = self.soft_targets
        return rows

    def probabilities(self, labels: int) -> np.ndarray:
        """Return the soft targets [rows, labels] or, without any, the targets as 0s and 1s."""
        if self.soft_targets is not None:
            return self.soft_targets
        if not self:
            return np.zeros((0, labels), np.float32)
        return (self.form.target_matrix(self.targets, np.arange(labels)) > 0).astype(np.float32)

    def empty_copy(self) -> "Rows":
        """Return an empty set of rows whose targets have the same form as these."""
        return Rows([], self.targets[:0])

    def take(self, indices: np.ndarray) -> "Rows":
        """Return the rows at these indices, in that order."""
        arrays = {name: a[indices] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        return Rows([self.texts[index] for index in indices], **arrays)

    def with_true_labels(self) -> "Rows":
        """Return the rows whose labels are not pseudo-labels."""
        return self if self.is_pseudo is None else self.take(np.flatnonzero(~self.is_pseudo))

    def places_of(self, indices: Iterable[int]) -> list[str]:
        """Return where the rows at these indices are in their file, as in ["line 7"].

        The list is empty if the rows did not come from a file.
        """
        return [] if self.places is None else [self.places[index] for index in indices]

    def weights_or_ones(self) -> np.ndarray:
        """Return each row's weight in training, which is 1 if the rows have no weights."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def originals(self) -> np.ndarray:
        """Return, for each row, the index of the first row of its group."""
        return first_occurrences(self.texts if self.groups is None else self.groups.tolist())


def first_occurrences(keys: Iterable[Hashable]) -> np.ndarray:
    """Return the index at which each key first occurs: [a, b, a] gives [0, 1, 0]."""
    firsts: dict[Hashable, int] = {}
    return np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], dtype=int)


@dataclass
class Corpus:
    """A Corpus is a data set as it was read, before any rows are sampled or held out."""

    name: str
    labels: list[str]
    train: Rows
    test: Rows | None  # With None, the test rows are held out of `train`.
    unlabeled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Notes tell the user how the data was read.
    # These training texts had an empty label.
    without_label: list[str] = field(default_factory=list)
    val: Rows | None = None  # With None, the validation rows are held out of `train`.
    # Cautions warn of likely mistakes in the data.
    cautions: list[str] = field(default_factory=list)
    # True means that each file was read as a class, as with pos.txt and neg.txt. The files may
    # instead be plain texts, such as two books.
    file_per_class: bool = False
    # True means that adjacent rows are related, so validation takes whole blocks of rows.
    neighbours_are_alike: bool = False
    # The user has listed this many labels, which come first. They need no training rows.
    expected_labels: int = 0
    is_stratified: bool = True  # A sample of the rows has the classes in proportion.
    # A finished run shows its predictions for these texts.
    example_texts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.labels = list(self.labels)  # Further files add their labels to this list.


@dataclass
class TrainingData:
    """TrainingData holds the rows that a recipe may learn from, which exclude the test rows."""

    name: str
    labels: list[str]  # These are the names of the classes. A row's target is an index into them.
    train: Rows
    val: Rows
    unlabeled: list[str]
    n_test: int = 0  # The number of test rows helps to estimate how long a run will take.


def digest(texts: Iterable[str]) -> str:
    """Return a hash of a sequence of texts, as 32 hexadecimal digits."""
    state = hashlib.sha256()
    for text in texts:
        encoded = text.encode()
        state.update(len(encoded).to_bytes(8, "little") + encoded)
    return state.hexdigest()[:32]
