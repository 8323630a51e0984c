"""Stratified folds, for cross-validation."""

import numpy as np

from sentilab.data.corpus import Rows
from sentilab.errors import UserError


def assign_to_folds(targets: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's fold: every class is shuffled, and its rows go to the folds in turn."""
    order = np.random.default_rng(seed).permutation(len(targets))
    folds = np.empty(len(targets), dtype=int)
    folds[order[np.argsort(targets[order], kind="stable")]] = np.arange(len(targets)) % count
    return folds


def folds_of(rows: Rows, count: int, seed: int) -> np.ndarray:
    """With a text and its near-duplicates in one fold, where none can give another's label away."""
    distinct, places = np.unique(rows.originals(), return_inverse=True)
    if len(distinct) < count:
        raise UserError(f"data.folds={count} needs as many different texts, not {len(distinct)}.")
    folds = assign_to_folds(rows.targets[distinct], count, seed)[places]
    if any(len(np.unique(rows.targets[folds != fold])) < 2 for fold in range(count)):
        raise UserError("Cross-validation needs two classes that each have two different texts.")
    return folds
