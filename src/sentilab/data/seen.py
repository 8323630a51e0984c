"""A model records which texts and groups it has met, and in what role, by their hashes.

Only unseen rows may test a model or choose between models. `SeenTexts.unfit_for_test` is the one
place that decides which rows are seen.
"""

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
        added = text_hashes([*rows.texts, *set(_group_names(rows))])
        hashes, places = np.unique(np.append(self.hashes, added), return_inverse=True)
        roles = _highest(np.append(self.roles, np.full(len(added), role, np.uint8)), places)
        seen = replace(self, hashes=hashes, roles=roles)
        if rows.sketches is None:
            return seen
        rises = self._of_copies(rows.texts) < role
        return replace(
            seen,
            sketches=np.vstack([self.sketches, rows.sketches[rises]]),
            sketch_roles=np.append(self.sketch_roles, np.full(rises.sum(), role, np.uint8)),
        )

    def roles_of(self, rows: Rows) -> np.ndarray:
        """Return, for each row, the highest role of its text, a near-duplicate or its group."""
        roles = self._of_copies(rows.texts)
        if rows.sketches is not None and len(rows) and len(self.sketches):
            twins = groups_of(np.vstack([rows.sketches, self.sketches]))
            roles = _highest(np.append(roles, self.sketch_roles), twins)[twins[: len(rows)]]
        if rows.named_groups is not None:
            roles = np.maximum(roles, self._of_copies(_group_names(rows)))
        return roles

    def _of_copies(self, texts: Sequence[str]) -> np.ndarray:
        if not len(self.hashes):
            return np.full(len(texts), Role.NEW, np.uint8)
        hashes = text_hashes(texts)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.roles[places], np.uint8(Role.NEW))

    def unfit_for_test(self, rows: Rows) -> np.ndarray:
        """For each, whether it has had a say in the model."""
        return self.roles_of(rows) >= Role.VALIDATED


def _group_names(rows: Rows) -> list[str]:
    """Return a string for each row's group. No text can equal it, so it is hashed like one."""
    names = [] if rows.named_groups is None else rows.named_groups.tolist()
    pairs = zip(names, rows.texts, strict=False)
    return [f"\0{name}" if isinstance(name, str) else text for name, text in pairs]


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
            "The model has trained on %s, or on their near-duplicates or groups, "
            "which may flatter its score.%s",
            f"{seen.sum():,} of these {len(seen):,} {rows}",
            "" if accuracy is None else f" Without them, accuracy is {accuracy:.2%}.",
        )
