"""This module chooses the rows that are held out for validation, for testing or in folds.

Rows are held out by date if there is a time column, by group if there is a group column, and
otherwise in a stratified random sample. A group is a set of rows that must stay in one split, such
as near-duplicates or one customer's reviews.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus, Rows, first_occurrences
from sentilab.data.near_duplicates import FIRST_TEMPLATE, TEMPLATE, groups_of, sketches_of
from sentilab.data.seen import Role
from sentilab.data.targets import Classes
from sentilab.errors import UserError

VAL_BLOCKS = 5  # If neighbouring rows are alike, validation takes this many blocks of them.
# Near-duplicates merge the user's groups only if no merged group exceeds this share of the rows.
LARGEST_JOINED = 0.1


def assign_groups(rows: Rows, config: DataConfig) -> Rows:
    """Return the rows with `groups` set, so that every split and fold keeps each group whole.

    Rows are in one group if they are near-duplicates, or have the same value in the group column.
    """
    if rows.groups is None and config.group_near_duplicates:
        sketches = sketches_of(rows.texts)
        template = FIRST_TEMPLATE if config.has_first_rules else TEMPLATE
        rows = replace(rows, sketches=sketches, groups=groups_of(sketches, rows.strata(), template))
    if rows.named_groups is None:
        return rows
    named = first_occurrences(rows.named_groups)
    joined = _merge_groupings(named, rows.originals())
    # A stock phrase such as "Great!" would chain most groups into one, which cannot be split.
    largest = max(LARGEST_JOINED * len(rows), np.bincount(named).max())
    return replace(rows, groups=joined if np.bincount(joined).max() <= largest else named)


def _merge_groupings(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Merge two groupings, so that rows which are together in either grouping stay together.

    Each argument gives, for every row, the index of the first row of its group.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    links = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(len(one), len(one)))
    return connected_components(links, directed=False)[1][one]


def hold_out(
    rows: Rows,
    count: int,
    config: DataConfig,
    role: Role,
    roles: np.ndarray,
    in_blocks: bool = False,
) -> tuple[Rows, Rows]:
    """Hold out about `count` rows, and return the remaining rows and the held-out rows.

    `role` says whether the rows are held out for testing or for validation. `roles` says how the
    runs that this run continues have used each row: see data/seen.py. A row that had a higher role
    than `role`, such as a row that was trained on, is never held out. With `in_blocks`, a few
    blocks of neighbouring rows are held out, in place of scattered rows.
    """
    if not count:
        held = np.zeros(len(rows), dtype=bool)
    elif rows.times is not None:
        held = _mark_newest(rows, rows.times, count, role) & (roles <= role)
        if held.sum() > max(2 * count, len(rows) / 2) and not config.has_first_rules:
            raise UserError(
                f"{held.sum():,} of {len(rows):,} rows share the newest dates, so they cannot be "
                "split by time. Give more exact dates, or leave data.time_column out."
            )
    elif rows.named_groups is not None:
        held = _mark_whole_groups(rows, count, config.seed, role, roles <= role)
    else:
        held = _mark_random_rows(rows, count, config, role, roles, in_blocks)
    return rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))


def describe_split(corpus: Corpus, config: DataConfig, has_val: bool) -> str:
    """Return sentences that say how the rows were split, for the result and the report."""
    how = "drawn at random"
    if config.time_column:
        how = f"the newest by {config.time_column!r}"
    elif config.group_column:
        how = f"whole groups of {config.group_column!r}"
    parts = [f"The test rows are {how if corpus.test is None else 'a set of their own'}."]
    if config.folds:
        parts.append(f"The folds are {how}.")
    elif corpus.val is not None:
        parts.append("The validation rows are a set of their own.")
    elif has_val and corpus.neighbours_are_alike:
        parts.append(f"Of the others, the validation rows are {VAL_BLOCKS} blocks of neighbours.")
    elif has_val:
        parts.append(f"Of the others, the validation rows are {how}.")
    return " ".join(parts)


def _mark_newest(rows: Rows, times: np.ndarray, count: int, role: Role) -> np.ndarray:
    """Return a mask of about the `count` newest rows. Rows with the same time stay together."""
    moments, sizes = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise UserError("data.time_column has too few different dates to split the rows by.")
    rows_since = sizes[::-1].cumsum()[::-1]
    held = times >= moments[1 + np.abs(rows_since[1:] - count).argmin()]
    if role == Role.VALIDATED and isinstance(rows.form, Classes):
        # If all the rows of a class are among the newest, they stay in training.
        held &= np.isin(rows.targets, rows.targets[~held])
    return held


def _mark_whole_groups(
    rows: Rows, count: int, seed: int, role: Role, free: np.ndarray
) -> np.ndarray:
    """Return a mask of whole groups that together have about `count` rows.

    The groups are shuffled, sorted by the stratum of their first row, and then sampled
    systematically, which keeps the labels roughly in proportion. Only rows in the mask `free` may
    be held out.
    """
    strata, members = rows.strata(), _rows_by_group(rows.originals().tolist())
    shuffled = np.random.default_rng(seed).permutation(list(members))
    groups = [members[first] for first in shuffled[np.argsort(strata[shuffled], kind="stable")]]
    if len(groups) < 2 and role == Role.TESTED:
        raise UserError("data.group_column has the same value in every row. Choose another.")
    held, left, owed = np.zeros(len(rows), dtype=bool), rows.label_counts(0), 0.0

    def sizes_in(group: list[int]) -> np.ndarray:
        return rows.form.label_counts(rows.targets[group], len(left))

    def can_spare(group: list[int]) -> bool:
        """Return whether a group may be held out.

        All its rows must be marked in `free`, and each of its labels must keep a training row.
        """
        return bool(free[group].all() and (sizes_in(group) < left.clip(min=1)).all())

    for group in groups:
        owed += len(group) * count / len(rows)
        if owed >= len(group) / 2 and can_spare(group):
            held[group] = True
            left, owed = left - sizes_in(group), owed - len(group)
    if not held.any():  # The groups are few and large, so hold out the smallest that can be spared.
        held[min(filter(can_spare, groups), key=len, default=[])] = True
    if not held.any() and role == Role.TESTED and free.all():
        raise UserError(
            "No group of data.group_column can be held out, since each has all the rows of some "
            "label. Choose a column with more groups."
        )
    return held


def _rows_by_group(originals: list[int]) -> dict[int, list[int]]:
    """Return the row indices of each group, keyed by the index of the group's first row."""
    groups = defaultdict(list)
    for index, original in enumerate(originals):
        groups[original].append(index)
    return groups


def _mark_random_rows(
    rows: Rows, count: int, config: DataConfig, role: Role, roles: np.ndarray, in_blocks: bool
) -> np.ndarray:
    """Return a mask of a stratified random sample of about `count` rows, in whole groups."""
    rng, strata = np.random.default_rng(config.seed), rows.strata()
    groups = _rows_by_group(originals := rows.originals().tolist())
    held, too_large = np.zeros(len(rows), dtype=bool), []
    least = config.min_class_test_size if role == Role.TESTED else 0
    quotas = _quotas(np.bincount(strata), count, least)
    for stratum in np.flatnonzero(quotas > 0):
        members = np.flatnonzero(strata == stratum)
        order = _block_order(members, rng) if in_blocks else rng.permutation(members)
        for index in _candidates(order, role, roles) if roles.any() else order:
            if quotas[stratum] == 0:
                break
            group = groups.pop(originals[index], None)  # Each group gets one turn.
            if not group or roles[group].max() > role:
                continue
            needed = np.bincount(strata[group], minlength=len(quotas))
            if (needed <= quotas.clip(min=0)).all():
                held[group] = True
                quotas -= needed
            else:
                too_large.append(group)
    if held.sum() < count / 2 and not config.has_first_rules:
        _top_up(held, [too_large[n] for n in rng.permutation(len(too_large))], strata, count)
    return held


def _top_up(held: np.ndarray, groups: list[list[int]], strata: np.ndarray, count: int) -> None:
    """Mark more groups in the mask `held`, until it has `count` rows or no group can be added.

    `groups` were passed over because they are larger than their classes' quotas. Each class gives
    at most one such group, and keeps at least half of its rows.
    """
    spare, total = np.bincount(strata) // 2, int(held.sum())
    spare -= np.bincount(strata[held], minlength=len(spare))
    for group in groups:
        classes, needed = np.unique(strata[group], return_counts=True)
        if total < count and (needed <= spare[classes]).all():
            held[group], spare[classes] = True, 0
            total += len(group)


def _quotas(sizes: np.ndarray, count: int, least: int) -> np.ndarray:
    """Return how many of `count` held-out rows each class gives, in proportion to its size.

    Each class keeps a row to train on. A class whose quota is below `least` takes rows from the
    largest quotas, as far as they allow.
    """
    quotas = np.diff(np.round(sizes.cumsum() * count / sizes.sum()), prepend=0).astype(int)
    quotas = np.minimum(quotas, sizes - 1)
    for target in np.flatnonzero(quotas < least):
        while quotas[target] < min(least, sizes[target] - 1) and quotas.max() > least:
            quotas[quotas.argmax()] -= 1
            quotas[target] += 1
    return quotas


def _candidates(order: np.ndarray, role: Role, roles: np.ndarray) -> np.ndarray:
    """Return the rows of `order` that may be held out for `role`, the preferred rows first.

    The rows that earlier runs held out come first, and the rows that no run has used follow. Only
    half of those new rows are returned, so that the other half is left to train on.
    """
    held_before = [order[roles[order] == lower] for lower in range(role, Role.NEW, -1)]
    new = order[roles[order] == Role.NEW]
    return np.concatenate([*held_before, new[: len(new) // 2]])


def _block_order(members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order the rows `members` so that holding out the first n takes a few blocks of neighbours.

    The rows are cut into VAL_BLOCKS blocks, from a random start. The result has the first row of
    every block, then the second row of every block, and so on.
    """
    blocks = np.array_split(np.roll(members, rng.integers(len(members))), VAL_BLOCKS)
    depth = np.concatenate([np.arange(len(block)) for block in blocks])
    return np.concatenate(blocks)[np.argsort(depth, kind="stable")]


def assign_to_folds(targets: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return each row's fold, from 0 to `count` - 1, for stratified cross-validation.

    The rows of each class are shuffled, and are then dealt to the folds in turn.
    """
    order = np.random.default_rng(seed).permutation(len(targets))
    folds = np.empty(len(targets), dtype=int)
    folds[order[np.argsort(targets[order], kind="stable")]] = np.arange(len(targets)) % count
    return folds


def folds_of(rows: Rows, count: int, seed: int) -> np.ndarray:
    """Return each row's fold, for stratified cross-validation that keeps every group whole.

    A row therefore cannot leak its label to a near-duplicate in another fold. UserError is raised
    if there are too few groups or classes.
    """
    distinct, places = np.unique(rows.originals(), return_inverse=True)
    units = "different texts" if rows.named_groups is None else "groups"
    if len(distinct) < count:
        raise UserError(
            f"data.folds={count} needs at least {count} {units}, but the data has {len(distinct)}."
        )
    strata = rows.strata()
    folds = assign_to_folds(strata[distinct], count, seed)[places]
    if any(len(np.unique(strata[folds != fold])) < 2 for fold in range(count)):
        raise UserError(f"Cross-validation needs two classes that each have two {units}.")
    return folds
