"""This module stores a model's answers for a run's unlabeled texts, and trains on them as labels.

Such answers are called pseudo-labels. They are kept in the run folder, so that the run can resume,
and be reported on, without the model that gave them.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sentilab.config import DataConfig
from sentilab.data.corpus import Rows
from sentilab.data.holdout import assign_groups, hold_out
from sentilab.data.seen import Role
from sentilab.data.splits import Splits, val_count
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import as_npz, open_stored_npz
from sentilab.utils.files import write_atomically


@dataclass
class PseudoLabels:
    """PseudoLabels holds a model's answers for the unlabeled texts and for the test texts."""

    targets: np.ndarray
    # These are the probabilities [texts, labels] behind `targets`. Scores have no columns here.
    soft_targets: np.ndarray
    test_predicted: np.ndarray  # The test answers serve only to compare the two models.

    def write(self, run: RunFolder) -> None:
        write_atomically(pseudo_label_file(run), as_npz("pseudo_labels", vars(self)))

    @classmethod
    def read(cls, run: RunFolder) -> "PseudoLabels":
        with open_stored_npz("pseudo_labels", pseudo_label_file(run)) as stored:
            return cls(**stored)

    def add_to(self, splits: Splits, config: DataConfig) -> Splits:
        """Return the splits with their unlabeled texts turned into training and validation rows."""
        splits = splits.as_read or splits
        rows = Rows(splits.unlabeled, self.targets, is_pseudo=np.ones(len(self.targets), bool))
        rows.soft_targets = self.soft_targets if self.soft_targets.size else None
        count = val_count(config, len(rows) + len(splits.train) + len(splits.val)) - len(splits.val)
        count = 0 if config.folds or config.val_path else max(0, count)
        roles = np.full(len(rows), Role.NEW)
        train, val = hold_out(assign_groups(rows, config), count, config, Role.VALIDATED, roles)
        train, val = _join(splits.train, train), _join(splits.val, val)
        return replace(splits, train=train, val=val, unlabeled=[], as_read=splits)


def pseudo_label_file(run: RunFolder) -> Path:
    """Return the path of the file that holds a run's pseudo-labels."""
    return run.path / "pseudo_labels.npz"


def with_stored_pseudo_labels(splits: Splits, config: DataConfig, run: RunFolder) -> Splits:
    """Return the splits as the run has trained on them, with its pseudo-labels if it has any."""
    if not pseudo_label_file(run).exists():
        return splits
    return PseudoLabels.read(run).add_to(splits, config)


def _join(true: Rows, pseudo: Rows) -> Rows:
    """Concatenate rows that have true labels and rows that have pseudo-labels."""
    if not (true and pseudo):
        return true or pseudo
    rows = true + pseudo
    rows.is_pseudo = np.arange(len(rows)) >= len(true)
    rows.groups = np.append(true.originals(), len(true) + pseudo.originals())
    if (soft := pseudo.soft_targets) is not None:
        rows.soft_targets = np.vstack([true.probabilities(soft.shape[1]), soft])
    if true.sketches is not None and pseudo.sketches is not None:
        rows.sketches = np.vstack([true.sketches, pseudo.sketches])
    if true.named_groups is not None:  # A text without a group forms a group by itself.
        rows.named_groups = np.array([*true.named_groups, *(object() for _ in pseudo.texts)])
    return rows
