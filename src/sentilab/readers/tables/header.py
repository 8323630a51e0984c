"""This module finds a table's header row, which may be missing or may lie below a title."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sentilab.config import FileOptions
from sentilab.data.labels import is_number
from sentilab.readers.tables.missing import MARKERS, PROGRAM_MARKERS
from sentilab.readers.tables.names import (
    KNOWN_NAMES,
    is_categorical,
    is_timestamp,
    name_key,
    words_in,
)
from sentilab.utils.needs_setting import NeedsSetting

MAX_TITLE_ROWS = 10
MAX_NAME_LENGTH = 200  # A column's name has at most this many characters.
SAMPLE_ROWS = 1000
# A TextRow is a row's number in the file, and its cells as text.
TextRow = tuple[int, list[str]]


@dataclass
class Header:
    """A Header holds the names of a table's columns, and the position of the header row."""

    columns: list[str]
    number: int  # This is the number of the header row, or 0 if there is no header.
    titles: int  # This counts the rows above the header that are not blank.

    def notes(self, unit: str) -> list[str]:
        """Return a note if the header is missing or is below a title. `unit` is "line" or "row"."""
        if not self.number:
            return ["There is no header, so the columns are called by number."]
        return [f"The header is {unit} {self.number}, under a title."] if self.titles else []


def find_named_row(sample: list[TextRow], options: FileOptions) -> int | None:
    """Return the index of the row in `sample` that has the most known column names, or None.

    Only the rows at the top of the table are searched. A name is known if it is a usual one, such
    as "text", or if `options` gives it.
    """
    given = (name for name in (options.text_column, options.label_column) if name)
    names = KNOWN_NAMES | {name_key(name) for name in given if not name.isdigit()}
    width = usual_width(sample)
    scores = {}
    for index, (_, cells) in enumerate(sample[:MAX_TITLE_ROWS]):
        below = [row for _, row in sample[index + 1 :] if row != cells]
        keys = [name_key(cell[:MAX_NAME_LENGTH]) for cell in cells]
        known = sum(key in names for key in keys)
        # A data row may contain a word such as "review" too, but then its label recurs below.
        is_data = 0 < known < width and any(
            key in map(name_key, _column(below, column)) for column, key in enumerate(keys)
        )
        fits = _n_filled(cells) >= min(width, 2) and max(map(len, cells)) <= MAX_NAME_LENGTH
        if known and fits and not is_data:
            scores[index] = (known, not _is_prose(cells))
        if _n_filled(cells) >= width and not _is_prose(cells):
            break  # The table has begun, so no later row is its header.
    return max(scores, key=scores.__getitem__, default=None)


def find_header(path: Path, sample: list[TextRow], options: FileOptions, unit: str) -> Header:
    """Return a table's header. Without a header row, the columns are named "1", "2" and so on.

    `sample` holds the first rows that are not blank. `unit` is "line" or "row", for messages.
    """
    width = usual_width(sample)
    if options.header is not False and _has_row_names(sample):
        return Header(["", *(cell.strip() for cell in sample[0][1])], sample[0][0], 0)
    if options.header is not False and _is_indexed_column(sample):
        return Header([cell.strip() for cell in sample[0][1]], sample[0][0], 0)
    index = None if options.header is False else find_named_row(sample, options)
    if index is None and options.header is not False:
        leading = sample[:MAX_TITLE_ROWS]
        first = next((i for i, row in enumerate(leading) if _n_filled(row[1]) >= min(width, 2)), 0)
        if options.header or _is_unfamiliar_header(path, sample[first:], unit):
            index = first
    if index is None:
        return Header([str(column + 1) for column in range(width)], 0, 0)
    number, cells = sample[index]
    return Header([cell.strip() for cell in cells], number, index)


def usual_width(sample: list[TextRow]) -> int:
    """Return the most common number of cells in a row, preferring any width above one."""
    widths = Counter(len(cells) for _, cells in sample)
    return max(widths, key=lambda width: (width > 1, widths[width]))


def _has_row_names(sample: list[TextRow]) -> bool:
    """Return whether each row starts with a name that has no header cell, as R writes tables."""
    header, *rows = (cells for _, cells in sample)
    names = {cells[0] for cells in rows}
    if len(header) < 2 or not rows or any(len(cells) != len(header) + 1 for cells in rows):
        return False
    word = r"\S+" if len(rows) >= MAX_TITLE_ROWS else r"\d+"
    distinct = len(names) == len(rows) and all(re.fullmatch(word, name) for name in names)
    fits = _n_filled(rows[0]) == len(rows[0]) and not KNOWN_NAMES.intersection(
        map(name_key, rows[0])
    )
    return distinct and fits and not _is_prose(header)


def _is_indexed_column(sample: list[TextRow]) -> bool:
    """Return whether a table is one column beside an unnamed pandas index.

    The header of such a table has only one filled cell, and would otherwise look like a title.
    """
    header, *rows = (cells for _, cells in sample)
    index = {cells[0] for cells in rows if len(cells) == 2 and cells[0].isdecimal()}
    return len(header) == 2 and not header[0] and len(index) == len(rows) > 2


def _n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _column(rows: list[list[str]], column: int) -> list[str]:
    """Return the cells of one column that are not blank."""
    return [row[column] for row in rows if column < len(row) and row[column].strip()]


def _is_prose(cells: list[str]) -> bool:
    """Return whether a space follows each separator, as in the title "Reviews, March"."""
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def _is_unfamiliar_header(path: Path, sample: list[TextRow], unit: str) -> bool:
    """Return whether a first row without known column names is a header, given the rows below.

    For example, a word above a column of numbers is a header. Raise NeedsSetting if the row could
    be either a header or data.
    """
    number, first = sample[0]
    rest = [cells for _, cells in sample[1:] if len(cells) == len(first)]
    if len(first) == 1 or not rest:
        return False
    # By default, pandas names its columns 0, 1, 2 and so on, after an unnamed index.
    numbered = first[1:] if first[0] == "" else first
    if numbered == [str(column) for column in range(len(numbered))] and numbered[1:]:
        return True
    odd_one_out, surprising = False, []
    for column, cell in enumerate(first):
        below = [value for value in _column(rest, column) if value.strip() not in MARKERS]
        if not below or not cell.strip():
            continue
        if all(map(is_number, below)):
            return not is_number(cell) and cell.strip() not in MARKERS
        if all(map(is_timestamp, below)):
            return not any(map(str.isdigit, cell))
        if is_categorical(below):
            if name_key(cell) in map(name_key, below) or cell.strip() in PROGRAM_MARKERS:
                return False
            odd_one_out = True
            # No other class is rare, so a value that occurs only once is surprising.
            if min(Counter(below).values()) > 2:
                surprising.append(cell)
    if any(re.search(r"\w\?$", cell) or words_in(cell) & KNOWN_NAMES for cell in surprising):
        return True  # The cell is a form's question, or a name such as "Label (final)".
    terse = all(re.fullmatch(r"\s*([\w()/-]+ ?){0,3}\s*", cell[:40]) for cell in first)
    if not terse and not surprising:
        return False  # The row holds a sentence, so it is data.
    if terse and odd_one_out and not any(" " in cell.strip() for cell in first):
        return True
    problem = f"{path}: {unit} {number} could be a header or data."
    raise NeedsSetting(problem, "header", "true", "or false")
