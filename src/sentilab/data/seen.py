"""Which texts a model has met, and in what role. A hash and a sketch stand for each text."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from sentilab.data.corpus import Rows
from sentilab.data.near_duplicates import groups_of, sketches_of

log = logging.getLogger(__name__)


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
    # Of the rows that came with one, which unlabeled texts do not.
    sketches: np.ndarray = field(default_factory=lambda: sketches_of([]))
    sketch_roles: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def adding(self, rows: Rows, role: Role) -> "SeenTexts":
        """A text that is here already keeps the higher of its two roles."""
        every = np.concatenate([self.hashes, text_hashes(rows.texts)])
        hashes, places = np.unique(every, return_inverse=True)
        new_roles = np.full(len(rows), role, np.uint8)
        roles = _highest(np.append(self.roles, new_roles), places)
        seen = replace(self, hashes=hashes, roles=roles)
        if rows.sketches is None:
            return seen
        rises = self._of_copies(rows.texts) < role
        return replace(
            seen,
            sketches=np.vstack([self.sketches, rows.sketches[rises]]),
            sketch_roles=np.append(self.sketch_roles, new_roles[rises]),
        )

    def roles_of(self, rows: Rows) -> np.ndarray:
        """For each, the highest role of its text or of a near-duplicate."""
        roles = self._of_copies(rows.texts)
        if rows.sketches is None or not (len(rows) and len(self.sketches)):
            return roles
        groups = groups_of(np.vstack([rows.sketches, self.sketches]))
        return _highest(np.append(roles, self.sketch_roles), groups)[groups[: len(rows)]]

    def _of_copies(self, texts: Sequence[str]) -> np.ndarray:
        if not len(self.hashes):
            return np.full(len(texts), Role.NEW, np.uint8)
        hashes = text_hashes(texts)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.roles[places], np.uint8(Role.NEW))

    def unfit_for_test(self, rows: Rows) -> np.ndarray:
        """For each, whether it has had a say in the model."""
        return self.roles_of(rows) >= Role.VALIDATED


def _highest(roles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """By the group's number."""
    highest = np.zeros(groups.max(initial=-1) + 1, np.uint8)
    np.maximum.at(highest, groups, roles)
    return highest


NOTHING_SEEN, NO_RECORD = SeenTexts(), SeenTexts(complete=False)


def warn_of_seen_rows(seen: np.ndarray, rows: str, accuracy: float | None = None) -> None:
    """`seen` marks some of the `rows`, such as "test texts". `accuracy` is that on the others."""
    if seen.any():
        log.warning(
            "The model has trained on %s, or on their near-duplicates, "
            "which may flatter its score.%s",
            f"{seen.sum():,} of these {len(seen):,} {rows}",
            "" if accuracy is None else f" Without them, accuracy is {accuracy:.2%}.",
        )
