"""This module records which texts and groups a model has met, and in what role.

A row is seen if the model or an ancestor has trained or validated on its text, on a near-duplicate
or on its group. An ancestor is a run that the model started from through `init_from`, directly or
not. Only unseen rows may test a model or choose between models. `SeenTexts.unfit_for_test` is the
one place that decides which rows are seen.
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
    """A Role says how a model has used a text. A higher role had more influence on the model."""

    NEW = 0
    TESTED = 1
    VALIDATED = 2  # The text helped to choose an epoch or a calibration temperature.
    TRAINED = 3  # The model trained on the text, with or without its label.


def text_hashes(texts: Sequence[str]) -> np.ndarray:
    """Return a 64-bit hash of each text, ignoring whitespace at its ends.

    The chance that a text collides with any of a million other texts is 5e-14.
    """
    digests = (hashlib.sha256(text.strip().encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<i8")


@dataclass(frozen=True, eq=False)
class SeenTexts:
    """This record holds a hash and a role for each text and group that a model has met."""

    # The hashes are sorted and distinct, and roles[n] belongs to hashes[n].
    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    roles: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    # This is false for a text that the model has met only without its true label.
    has_label: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    complete: bool = True  # This is false if an ancestor left no record of its texts.
    # A sketch identifies a text's near-duplicates: see data/near_duplicates.py. Only rows that were
    # added with a sketch have one here, so unlabeled texts have none.
    sketches: np.ndarray = field(default_factory=lambda: sketches_of([]))
    sketch_roles: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def with_rows(self, rows: Rows, role: Role) -> "SeenTexts":
        """Return a copy of this record that also has the rows, in the given role.

        A text that is already recorded keeps the higher of its two roles.
        """
        added = text_hashes([*rows.texts, *set(_group_names(rows))])
        hashes, places = np.unique(np.append(self.hashes, added), return_inverse=True)
        roles = _highest_roles(np.append(self.roles, np.full(len(added), role, np.uint8)), places)
        is_true = np.ones(len(added), bool)
        if rows.is_pseudo is not None:
            is_true[: len(rows)] = ~rows.is_pseudo
        has_label = _highest_roles(np.append(self.has_label, is_true), places).astype(bool)
        seen = replace(self, hashes=hashes, roles=roles, has_label=has_label)
        if rows.sketches is None:
            return seen
        role_rises = (self._exact_roles(rows.texts) < role) & is_true[: len(rows)]
        return replace(
            seen,
            sketches=np.vstack([self.sketches, rows.sketches[role_rises]]),
            sketch_roles=np.append(self.sketch_roles, np.full(role_rises.sum(), role, np.uint8)),
        )

    def labelled_part(self) -> "SeenTexts":
        """Return a copy of this record with only the texts that the model met with true labels."""
        kept = self.has_label
        return replace(self, hashes=self.hashes[kept], roles=self.roles[kept], has_label=kept[kept])

    def __or__(self, other: "SeenTexts") -> "SeenTexts":
        """Return the record of a model that has met the texts of both records."""
        hashes, places = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        return SeenTexts(
            hashes,
            _highest_roles(np.append(self.roles, other.roles), places),
            _highest_roles(np.append(self.has_label, other.has_label), places).astype(bool),
            self.complete and other.complete,
            np.vstack([self.sketches, other.sketches]),
            np.append(self.sketch_roles, other.sketch_roles),
        )

    def roles_of(self, rows: Rows) -> np.ndarray:
        """Return, for each row, the highest role of its text, a near-duplicate or its group."""
        roles = self._exact_roles(rows.texts)
        if rows.sketches is not None and len(rows) and len(self.sketches):
            clusters = groups_of(np.vstack([rows.sketches, self.sketches]))
            roles = _highest_roles(np.append(roles, self.sketch_roles), clusters)[
                clusters[: len(rows)]
            ]
        if rows.named_groups is not None:
            roles = np.maximum(roles, self._exact_roles(_group_names(rows)))
        return roles

    def _exact_roles(self, texts: Sequence[str]) -> np.ndarray:
        """Return the recorded role of each exact text, or Role.NEW if the text is not recorded."""
        if not len(self.hashes):
            return np.full(len(texts), Role.NEW, np.uint8)
        hashes = text_hashes(texts)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.roles[places], np.uint8(Role.NEW))

    def unfit_for_test(self, rows: Rows) -> np.ndarray:
        """Return a mask of the seen rows, which have influenced the model and so cannot test it."""
        return self.roles_of(rows) >= Role.VALIDATED


def _group_names(rows: Rows) -> list[str]:
    """Return the name of each row's group, so that groups can be hashed and stored like texts.

    A name gets a leading NUL, which keeps it distinct from any text. A row without a named group
    gets its own text. The list is empty if the data has no group column.
    """
    names = [] if rows.named_groups is None else rows.named_groups.tolist()
    pairs = zip(names, rows.texts, strict=False)
    return [f"\0{name}" if isinstance(name, str) else text for name, text in pairs]


def _highest_roles(roles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the highest role in each group, indexed by the group's number."""
    highest = np.zeros(groups.max(initial=-1) + 1, np.uint8)
    np.maximum.at(highest, groups, roles)
    return highest


NOTHING_SEEN, NO_RECORD = SeenTexts(), SeenTexts(complete=False)


def warn_of_seen_rows(seen: np.ndarray, rows: str, accuracy: float | None = None) -> None:
    """Warn that a score may be too high, if the mask `seen` marks any rows.

    `rows` names the rows in the message, as in "test texts". `accuracy` is the model's accuracy on
    the unseen rows alone.
    """
    if seen.any():
        log.warning(
            "The model has trained on %s, or on their near-duplicates or groups, "
            "which may flatter its score.%s",
            f"{seen.sum():,} of these {len(seen):,} {rows}",
            "" if accuracy is None else f" Without them, accuracy is {accuracy:.2%}.",
        )
