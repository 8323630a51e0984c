"""This module parses cells that hold several labels, as a list of names or as 0/1 flags."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

import numpy as np

from sentilab.data.labels import DIVIDER, JOINER, parse_number
from sentilab.readers.tables.names import FLAGS
from sentilab.readers.tables.table import cell_text

NOT_LABELLED = "?"  # In a file of rows to label, this marks a row that nobody has labelled yet.
# This marks an empty cell until the whole column shows whether empty means "no label applies" or
# "not labelled yet".
BLANK = "\0\0"
QUOTED = re.compile(r"""(["'])(.*?)\1""")
# Flags whose mean pairwise correlation is above this are taken for votes on one question.
VOTE_CORRELATION = 0.2
# Blank cells at the end of a file count as unfinished work if their probability by chance is below
# the first limit, and their number reaches the second.
MAX_CHANCE, MIN_TRAILING_BLANKS = 1e-4, 10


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
    # A cell such as "(other)" may be the name of a class.
    if text.endswith(")") and inside and "," not in inside:
        return None
    return [item for item in inside.split("," if "," in inside else None) if item.strip()]


def labels_in_cell(cell: Any, separator: str | None) -> list[Any]:
    """Return the labels in a cell, which is a list or is joined by `separator` (default "|")."""
    items = items_in(cell)
    return cell_text(cell).split(separator or JOINER) if items is None else items


def as_flags(cell: Any) -> list[bool] | None:
    """Return a list such as [0, 1, 0] as flags, or None if the cell holds anything else."""
    words = [cell_text(item).strip().lower().rstrip(".") for item in items_in(cell) or []]
    is_flags = len(words) > 1 and all(word in FLAGS for word in words)
    return [bool(FLAGS[word]) for word in words] if is_flags else None


def flag_matrix(cells: Sequence[Any]) -> np.ndarray | None:
    """Return a boolean [rows, positions] matrix of a column of flag lists, such as [0, 1, 0].

    Empty cells are skipped. The result is None unless all other cells list equally many flags.
    """
    rows = [as_flags(cell) for cell in cells if cell_text(cell).strip()]
    is_matrix = None not in rows and len({len(row or []) for row in rows}) == 1
    return np.array(rows) if is_matrix else None


def look_like_votes(flags: np.ndarray) -> bool:
    """Return whether lists of flags look like annotators' votes rather than separate labels.

    Votes on one question correlate with each other. `flags` has the shape [rows, positions].
    """
    varying = flags[:, flags.std(axis=0) > 0]
    if (count := varying.shape[1]) < 2:
        return True
    return bool((np.corrcoef(varying.T).sum() - count) / (count**2 - count) > VOTE_CORRELATION)


def read_flag(flag: str) -> bool | None:
    """Return whether a cell in a label's 0/1 column says that the label applies.

    A share of 0.5 or more counts as yes. The result is None if the cell is neither a flag nor a
    number from 0 to 1.
    """
    if flag.lower() in FLAGS:
        return bool(FLAGS[flag.lower()])
    return share >= 0.5 if 0 <= (share := parse_number(flag)) <= 1 else None


def first_unfinished_position(labels: list[str]) -> int:
    """Return the index in `labels` from which a blank cell means "not labelled yet".

    Before that index, a blank cell means "no label applies". If some row spells out that it has no
    label, as [] does, every blank cell is unfinished work, and the index is 0.

    Otherwise, a long stretch of blank cells at the end of the file shows where the annotator
    stopped. The stretch is no evidence if the file is sorted by label, or if it could be blank by
    chance. The index is then `len(labels)`.
    """
    if DIVIDER in labels:
        return 0
    trailing = sum(1 for _ in takewhile(BLANK.__eq__, reversed(labels)))
    done = labels[: len(labels) - trailing]
    is_sorted = len(done) > len(set(done)) == sum(1 for _ in groupby(done))
    chance = ((done.count(BLANK) + 1) / (len(done) + 2)) ** trailing
    return (
        len(done)
        if trailing >= MIN_TRAILING_BLANKS and chance < MAX_CHANCE and not is_sorted
        else len(labels)
    )
