"""Labelled texts in memory, as a source gives them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

SENTIMENTS = ["negative", "positive"]


@dataclass
class Rows:
    texts: list[str]
    targets: np.ndarray  # indices into the label names

    @classmethod
    def without_labels(cls, texts: list[str]) -> "Rows":
        return cls(texts, np.zeros(len(texts), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.texts + other.texts, np.concatenate([self.targets, other.targets]))

    def take(self, indices: np.ndarray) -> "Rows":
        return Rows([self.texts[index] for index in indices], self.targets[indices])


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


def digest(texts: Iterable[str]) -> str:
    state = hashlib.sha256()
    for text in texts:
        encoded = text.encode()
        state.update(len(encoded).to_bytes(8, "little") + encoded)
    return state.hexdigest()[:32]
