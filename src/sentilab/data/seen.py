"""Which texts a model has met, and in what role. A hash stands for each text."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np


class Role(IntEnum):
    """The higher, the more a model owes to the text."""

    NEW = 0
    TESTED = 1
    VALIDATED = 2  # it chose an epoch or a temperature
    TRAINED = 3  # with its label or without


def text_hashes(texts: Sequence[str]) -> np.ndarray:
    """64 bits each: the chance that a text matches any of a million others is 5e-14."""
    digests = (hashlib.sha256(text.strip().encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<i8")


@dataclass(frozen=True, eq=False)
class SeenTexts:
    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted, distinct
    roles: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    complete: bool = True  # false if some ancestor left no record

    def adding(self, texts: Sequence[str], role: Role) -> "SeenTexts":
        """A text that is here already keeps the higher of its two roles."""
        every = np.concatenate([self.hashes, text_hashes(texts)])
        hashes, places = np.unique(every, return_inverse=True)
        roles = np.zeros(len(hashes), np.uint8)
        np.maximum.at(roles, places, np.append(self.roles, np.full(len(texts), role, np.uint8)))
        return SeenTexts(hashes, roles, self.complete)

    def roles_of(self, texts: Sequence[str]) -> np.ndarray:
        if not len(self.hashes):
            return np.full(len(texts), Role.NEW, np.uint8)
        hashes = text_hashes(texts)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.roles[places], np.uint8(Role.NEW))

    def unfit_for_test(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, whether it has had a say in the model."""
        return self.roles_of(texts) >= Role.VALIDATED


NOTHING_SEEN, NO_RECORD = SeenTexts(), SeenTexts(complete=False)


def about_seen_rows(count: int, rows: str, unseen_accuracy: float | None = None) -> str:
    """`rows` is as in "500 test texts"."""
    without = (
        "" if unseen_accuracy is None else f" Without them, accuracy is {unseen_accuracy:.2%}."
    )
    return (
        f"This model or an ancestor has trained on {count:,} of these {rows}, "
        f"which may flatter its score.{without}"
    )
