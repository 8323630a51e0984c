"""A label cell may hold a set of labels, written as a list, as flags or as several columns."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

import numpy as np

from sentilab.data.labels import DIVIDER, JOINER, number_in
from sentilab.readers.tables.names import FLAGS
from sentilab.readers.tables.table import cell_text

NOT_DONE = "?"  # In a file of rows to label, this stands where the labels are still to be given.
BLANK = "\0\0"  # This stands for an empty cell until the whole column shows what one means.
QUOTED = re.compile(r"""(["'])(.*?)\1""")
ALIKE = 0.2  # Positions whose mean correlation is above this are votes on one question.
BY_CHANCE, LEAST_RUN = 1e-4, 10


def items_in(cell: Any) -> list[Any] | None:
    """Return the items of a list, even one that was saved as text, or None for any other cell.

    Such text may be ['a', 'b'], [3 7], ('a',), {a,b}, c("a", "b") or {"choices": ["a", "b"]}.
    """
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    text = re.sub(r"""^\{\s*["']\w+["']\s*:\s*(\[.*\])\s*\}$""", r"\1", cell.strip())
    if not (found := re.fullmatch(r"\[(.*)\]|\{([^:]*)\}|c?\((.*)\)", text, re.DOTALL)):
        return None
    inside = "".join(filter(None, found.groups()))
    if quoted := QUOTED.findall(inside):
        return [name for _, name in quoted]
    if text.endswith(")") and inside and "," not in inside:  # Perhaps it is a class, as (other).
        return None
    return [item for item in inside.split("," if "," in inside else None) if item.strip()]


def names_in(cell: Any, separator: str | None) -> list[Any]:
    """Return a cell's labels. Where no separator was named, they are parted by our own."""
    items = items_in(cell)
    return cell_text(cell).split(separator or JOINER) if items is None else items


def as_flags(cell: Any) -> list[bool] | None:
    """Return a list such as [0, 1, 0] as flags, or None if the cell holds anything else."""
    words = [cell_text(item).strip().lower().rstrip(".") for item in items_in(cell) or []]
    is_flags = len(words) > 1 and all(word in FLAGS for word in words)
    return [bool(FLAGS[word]) for word in words] if is_flags else None


def flag_matrix(cells: Sequence[Any]) -> np.ndarray | None:
    """Return [rows, positions] if every filled cell lists the same number of flags."""
    rows = [as_flags(cell) for cell in cells if cell_text(cell).strip()]
    is_matrix = None not in rows and len({len(row or []) for row in rows}) == 1
    return np.array(rows) if is_matrix else None


def look_like_votes(flags: np.ndarray) -> bool:
    """Return whether lists of flags look like votes, whose entries tend to match each other."""
    varying = flags[:, flags.std(axis=0) > 0]
    if (count := varying.shape[1]) < 2:
        return True
    return bool((np.corrcoef(varying.T).sum() - count) / (count**2 - count) > ALIKE)


def is_raised(flag: str) -> bool | None:
    """Return what a label's own column says, or None. A share of 0.5 or more says yes."""
    if flag.lower() in FLAGS:
        return bool(FLAGS[flag.lower()])
    return share >= 0.5 if 0 <= (share := number_in(flag)) <= 1 else None


def unfinished_from(labels: list[str]) -> int:
    """Return the position from which a blank cell means "not done yet", and not "none applies".

    It is 0 if some rows spell out that they have no label. Otherwise it is the start of the file's
    final run of blank cells, unless the file is sorted or that run could be chance.
    """
    if DIVIDER in labels:
        return 0
    run = sum(1 for _ in takewhile(BLANK.__eq__, reversed(labels)))
    done = labels[: len(labels) - run]
    is_sorted = len(done) > len(set(done)) == sum(1 for _ in groupby(done))
    chance = ((done.count(BLANK) + 1) / (len(done) + 2)) ** run
    return len(done) if run >= LEAST_RUN and chance < BY_CHANCE and not is_sorted else len(labels)
