"""This module reads texts and labels from files, and reports every row that it skips."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.corpus import Rows
from sentilab.data.labels import DIVIDER, label_key, tidy
from sentilab.errors import NoLabels, UserError
from sentilab.readers import label_sets
from sentilab.readers.column_roles import select
from sentilab.readers.odd_labels import missing_labels, stray_headers
from sentilab.readers.paths import files_in, is_clutter
from sentilab.readers.score_cells import read_scores
from sentilab.readers.selection import Selection, clean_text
from sentilab.readers.tables.formats import check_encoding, open_table
from sentilab.readers.tables.labelled_lines import edge_separator
from sentilab.readers.tables.names import SPLIT_NAMES, name_key
from sentilab.readers.tables.reading import Misfit
from sentilab.readers.tables.table import Table, is_blank, read_lines
from sentilab.utils.memory import memory_held, memory_limit
from sentilab.utils.needs_setting import NeedsSetting
from sentilab.utils.progress import progress_bar
from sentilab.utils.text import format_count, format_list

UNLABELED_FOLDER = "unsup"
# These reasons for skipping rows complete the note "Skipped 3 rows with ...".
BLANK = "nothing in them"
NOT_FILLED_IN = "no labels filled in (if none applies, write [] or 0s)"
IN_PLACE_OF_A_LABEL = "{} in place of a label (if that is a class, rename it)"
PER_ROW_FIELDS = "texts", "labels", "places", "groups", "times", "splits"
ROWS_PER_MEMORY_CHECK, MAX_MEMORY_SHARE = 50_000, 0.7


@dataclass
class Records:
    """Records hold the texts and labels read from one or more files, with notes on the reading.

    The labels are still strings, as the files spell them. Each list of per-row values either has
    one item for each text or is empty.
    """

    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # This is empty if no labels were asked for.
    places: list[str] = field(default_factory=list)  # A place is "line 7" or a file's name.
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # These notes are logged as warnings.
    # These texts were skipped because they have no label.
    without_label: list[str] = field(default_factory=list)
    # Each table that was read has a selection.
    selections: list[Selection] = field(default_factory=list)
    # These files, such as pos.txt and neg.txt, have their class in their name.
    class_files: list[Path] = field(default_factory=list)
    # The user must answer these questions before the rows can be used.
    doubts: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)  # These are the cells of data.group_column.
    times: list[str] = field(default_factory=list)  # These are the cells of data.time_column.
    splits: list[str] = field(default_factory=list)  # These are the cells of data.split_column.

    def extend(self, other: "Records") -> None:
        """Append the rows, the notes and all other lists of `other` to these records."""
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    @property
    def selection(self) -> Selection | None:
        """Return the columns chosen in the first table, which later tables follow, or None."""
        return next(iter(self.selections), None)

    @property
    def is_unlabeled(self) -> bool:
        """Return whether every label is -1, which is how data sets withhold their labels."""
        return {tidy(label) for label in set(self.labels)} == {"-1"}

    def named_groups(self) -> np.ndarray | None:
        """Return each row's group, or None if there is no group column.

        A row with an empty cell forms a group by itself.
        """
        if len(self.groups) != len(self.texts):
            return None
        keys = {cell: label_key(cell) for cell in set(self.groups)}
        return np.array([keys[cell] or object() for cell in self.groups], object)

    def to_unlabeled_rows(self) -> Rows:
        """Return the texts and their groups as `Rows` that have no labels."""
        return replace(Rows.without_labels(self.texts), named_groups=self.named_groups())

    def group_by_split(self) -> dict[str, "Records"]:
        """Return the rows of each split, as `data.split_column` assigns them.

        If there is no split column, all rows belong to "train".
        """
        if not self.splits:
            return {"train": self}
        parts = {"train": replace(self, **{name: [] for name in PER_ROW_FIELDS})}
        for row, cell in enumerate(self.splits):
            if (split := SPLIT_NAMES.get(name_key(cell))) is None:
                raise UserError(
                    f"data.split_column has {cell[:40]!r} in {self.places[row]}. "
                    "Each row needs train, validation or test."
                )
            part = parts.setdefault(split, Records())
            for name in PER_ROW_FIELDS:
                getattr(part, name).extend(getattr(self, name)[row : row + 1])
        if not parts["train"].texts:
            raise UserError("No row has train in data.split_column. Mark some rows as train.")
        return parts

    def as_unlabeled(self) -> "Records":
        """Return a copy in which every label is -1, the marker of an unlabeled row."""
        return replace(self, labels=["-1"] * len(self.texts))

    def require_no_doubts(self) -> "Records":
        """Return these records, or raise UserError with the first question in `doubts`."""
        if self.doubts:
            raise UserError(self.doubts[0])
        return self


def merge_splits(parts: Iterable[dict[str, Records]]) -> dict[str, Records]:
    """Return the rows of several sources, concatenated split by split."""
    splits: dict[str, Records] = {}
    for part in parts:
        for split, records in part.items():
            splits.setdefault(split, Records()).extend(records)
    return splits


def read_file(
    path: Path,
    options: FileOptions,
    labelled: bool = True,
    like: Selection | None = None,
    class_names: dict[str, list[str]] | None = None,
) -> Records:
    """Return the texts of a file, and their labels unless `labelled` is false.

    `like` holds the columns chosen in the training file, which this file follows where it can.
    `class_names` gives the names of the numbered classes in each column, from a data set card.
    """
    try:
        table = open_table(path, options)
    except Misfit as misfit:
        # The suggested separator=none would leave no label column, so it is not offered.
        if labelled and misfit.key == "separator":
            raise UserError(misfit.problem) from None
        raise
    table.class_names |= class_names or {}
    try:
        return read_table(table, options, labelled, like)
    except NoLabels:
        one_column = table.separator and len(table.columns) == 1
        if one_column and not like and (separator := _separator_of_labels(table.path, options)):
            problem = f"{path} reads as one column, but each line seems to hold a label."
            raise NeedsSetting(problem, "separator", separator) from None
        raise


def _separator_of_labels(path: Path, options: FileOptions) -> str | None:
    """Return a value of `data.separator` that would reveal labels in a one-column file, or None.

    The separator may be a comma or semicolon that was mistaken for punctuation. It may also split a
    label off one end of each line, as "first-space" does.
    """
    for name in ("comma", "semicolon"):
        with suppress(UserError):
            table = open_table(path, replace(options, separator=name))
            if table.has_header and select(table, options).labels:
                return name
    return edge_separator(path, options)


def read_table(
    table: Table, options: FileOptions, labelled: bool = True, like: Selection | None = None
) -> Records:
    """Return the texts and labels of an open table, with notes on its columns and skipped rows.

    Blank rows, repeated headers, rejected annotations and rows that lack a text or a label are
    skipped. `like` holds the columns chosen in the training file.
    """
    chosen = select(table, options, labelled, like)
    records = Records()
    rows: list[tuple[int, str, str]] = []
    skipped: dict[str, list[int]] = {}
    last_filled = 0
    sides = {"groups": chosen.group, "times": chosen.time, "splits": chosen.split}
    side_cells: dict[str, dict[int, str]] = {name: {} for name, column in sides.items() if column}
    for number, cells in _rows_within_memory(table):
        if not cells:
            reason = BLANK
        elif chosen.is_header(cells):
            reason = "the header again"
        elif chosen.is_rejected(cells):
            reason = "a rejected or ignored label, by the column 'answer'"
        else:
            where = f"{table.path}: {table.unit} {number}"
            text = chosen.text_of(cells, where)
            label = chosen.label_of(cells, where) if labelled else text
            if text and label:
                rows.append((last_filled := number, text, label))
                for name, column in sides.items():
                    if column:
                        side_cells[name][number] = clean_text(column.value_in(cells), where)
                continue
            reason = BLANK if is_blank(cells) else "no label" if text else "no text"
            if text:
                records.without_label.append(text)
        last_filled = last_filled if reason == BLANK else number
        skipped.setdefault(reason, []).append(number)

    headers = stray_headers(rows) if labelled else set()
    known = like.classes if like else frozenset()
    with_label = [label for number, _, label in rows if labelled and number not in headers]
    missing = missing_labels(with_label, known, chosen)
    records.selections = [replace(chosen, classes=frozenset(with_label).difference(missing))]
    unfinished = len(rows)
    if options.label_form == LABEL_SETS and not options.has_first_rules:
        unfinished = label_sets.first_unfinished_position([label for _, _, label in rows])
    for position, (number, text, label) in enumerate(rows):
        if label in missing or (label == label_sets.BLANK and position >= unfinished):
            reason = (
                NOT_FILLED_IN if label == label_sets.BLANK else IN_PLACE_OF_A_LABEL.format(label)
            )
            skipped.setdefault(reason, []).append(number)
            records.without_label.append(text)
        elif number not in headers:
            records.texts.append(text)
            records.places.append(f"{table.unit} {number}")
            if labelled:
                records.labels.append(DIVIDER if label == label_sets.BLANK else label)
            for name, cells_by_row in side_cells.items():
                getattr(records, name).append(cells_by_row[number])
    if options.label_form == SCORES:
        records.labels = read_scores(records.labels, records.places)
    if unfilled := skipped.pop(NOT_FILLED_IN, None):
        records.cautions = [
            f"{table.path.name}: {_skip_note(NOT_FILLED_IN, table.unit, unfilled, 3)}"
        ]
    skipped["the names of columns"] = sorted(headers)
    skipped[BLANK] = [number for number in skipped.get(BLANK, []) if number < last_filled]
    listing = ", ".join(map(repr, table.columns))
    notes = [" ".join([f"Columns: {listing}.", chosen.describe(), *table.notes])]
    notes += [_skip_note(why, table.unit, numbers) for why, numbers in skipped.items() if numbers]
    if chosen.escaped.intersection(chosen.texts + chosen.labels):
        notes.append(
            "An apostrophe before = + - or @ is taken for a spreadsheet's escape, and is removed."
        )
    records.notes = [f"{table.path.name}: {note}" for note in notes]
    if not records.texts and records.without_label:
        raise NoLabels(
            f"{table.path} has no labels. {chosen.describe()} Every label is missing or -1."
        )
    if not records.texts:
        raise UserError(f"{table.path} has no usable row. {' '.join(notes)}")
    return records


def _rows_within_memory(table: Table) -> Iterator[tuple[int, list[Any]]]:
    """Yield a table's rows, and raise UserError if they come to fill most of the memory.

    The caller keeps every row in memory, even if a run trains on only a sample.
    """
    for count, row in enumerate(progress_bar("read", None, "row", iterable=table.rows()), 1):
        if count % ROWS_PER_MEMORY_CHECK == 0 and memory_held() > MAX_MEMORY_SHARE * memory_limit():
            raise UserError(
                f"{table.path} is too large: its first {count:,} rows take most of the "
                f"{memory_limit() / 1e9:,.1f} GB of memory. Give a file with fewer rows."
            )
        yield row


def read_class_folders(folder: Path, options: FileOptions) -> Records:
    """Read a folder that has a subfolder for each class, and a file for each text."""
    records = Records()
    for subfolder in subfolders(folder):
        if subfolder.name != UNLABELED_FOLDER:
            part = read_text_files(subfolder, options)
            part.labels = [subfolder.name] * len(part.texts)
            records.extend(part)
    if not records.texts:
        raise UserError(f"{folder} holds no data: no train file, and no subfolders of texts.")
    return records


def read_text_files(folder: Path, options: FileOptions) -> Records:
    """Read each file under a folder as one text without a label. Empty files are skipped."""
    check_encoding(options)
    records, empty = Records(), []
    for file in text_files(folder):
        if text := clean_text("".join(read_lines(file, options.encoding)), str(file)):
            records.texts.append(text)
            records.places.append(str(file.relative_to(folder.parent)))
        else:
            empty.append(file.name)
    records.notes = [f"{folder.name}: {_skip_note('no text', 'file', empty)}"] if empty else []
    return records


def text_files(folder: Path) -> list[Path]:
    """Return the paths of all files under a folder, except system files and runs' outputs."""
    return [folder / name for name in files_in(folder)]


def subfolders(folder: Path) -> list[Path]:
    """Return a folder's direct subfolders in sorted order, except hidden and system folders."""
    return sorted(p for p in folder.iterdir() if p.is_dir() and not is_clutter(p.name))


def _skip_note(reason: str, unit: str, places: Sequence[object], most: int = 50) -> str:
    """Return a note such as "Skipped 2 rows with no text: lines 4, 9." with up to `most` places."""
    plural = "s" if len(places) > 1 else ""
    rows = format_count(len(places), "row")
    return f"Skipped {rows} with {reason}: {unit}{plural} {format_list([*map(str, places)], most)}."
