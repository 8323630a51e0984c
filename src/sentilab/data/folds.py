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
    """With each group in one fold, where no row can give another's label away."""
    distinct, places = np.unique(rows.originals(), return_inverse=True)
    units = "different texts" if rows.named_groups is None else "groups"
    if len(distinct) < count:
        raise UserError(f"data.folds={count} needs as many {units}, not {len(distinct)}.")
    strata = rows.strata()
    folds = assign_to_folds(strata[distinct], count, seed)[places]
    if any(len(np.unique(strata[folds != fold])) < 2 for fold in range(count)):
        raise UserError(f"Cross-validation needs two classes that each have two {units}.")
    return folds
