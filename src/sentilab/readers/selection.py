"""This module reads each row's text and label from the columns that column_roles.py chose."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.labels import join_label_set, tidy
from sentilab.errors import SeveralLabels, UserError
from sentilab.readers import label_sets
from sentilab.readers.label_sets import NOT_LABELLED
from sentilab.readers.tables.escaping import unescape_formula
from sentilab.readers.tables.fields import Field
from sentilab.readers.tables.missing import FORMATS_WITH_NULL
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Table, cell_text, format_of, is_blank
from sentilab.utils.needs_setting import NeedsSetting

# An annotator gives one of these verdicts on the label that an annotation tool proposed.
VERDICTS = {"accept", "reject", "ignore"}


@dataclass
class Selection:
    """A Selection records which columns of a table hold the text, the label and other roles.

    Its methods take a row's `cells`. Their argument `where` names the row in error messages.
    """

    table: Table
    options: FileOptions
    texts: list[Field]  # A row's text is these columns joined by spaces.
    # Labels come from one column or from several, such as a 0/1 column for each class. The list is
    # empty if no labels were asked for.
    labels: list[Field]
    verdict: Field | None = None  # This column holds an annotator's accept, reject or ignore.
    # Messages suggest this value of data.label_column if the chosen column proves unusable.
    other_label_column: str | None = None
    # These are the classes as the file spells them. They are set once all rows have been read.
    classes: frozenset[str] = frozenset()
    group: Field | None = None
    time: Field | None = None
    split: Field | None = None
    columns_hold_names: bool = False  # The label columns hold class names rather than flags.
    lists_hold_flags: bool = False  # The label column holds lists such as [0, 1, 0].
    # In these columns, an apostrophe was put before each cell that looks like a formula.
    escaped: frozenset[Field] = frozenset()
    # The user must answer these questions before training on the table.
    questions: list[NeedsSetting] = field(default_factory=list)

    def text_of(self, cells: list[Any], where: str) -> str:
        """Return a row's text, which is its text columns joined by spaces."""
        parts = [clean_text(self._cell(one, cells), where) for one in self.texts]
        return parts[0] if len(parts) == 1 else clean_text(" ".join(filter(None, parts)), where)

    def rows(self) -> Iterator[tuple[int, list[Any], str]]:
        """Yield each row's number, cells and text. A blank row has no cells and an empty text."""
        for number, cells in self.table.rows():
            where = f"{self.table.path}: {self.table.unit} {number}"
            yield number, cells, self.text_of(cells, where) if cells else ""

    def label_of(self, cells: list[Any], where: str) -> str:
        """Return a row's label, or "" if it has none.

        In a multi-label task, `join_label_set` joins the row's labels into one string.
        """
        cell = (
            self._read_label_cell(cells)
            if self._is_one_column
            else self._read_label_columns(cells, where)
        )
        if self.options.label_form == LABEL_SETS:
            return self._label_set(cell, cells, where)
        if isinstance(cell, list):
            raise SeveralLabels(
                f"{where} holds a list of labels, {cell_text(cell)[:80]}. A class or a score is "
                "one label. To train on several, set task=multilabel."
            )
        return self._label_name(cell, where)

    @property
    def _is_one_column(self) -> bool:
        return len(self.labels) == 1

    def _cell(self, column: Field, cells: list[Any]) -> Any:
        """Return a column's value in a row, without the apostrophe that escapes a formula."""
        cell = column.value_in(cells)
        return unescape_formula(cell) if column in self.escaped and isinstance(cell, str) else cell

    def _read_label_cell(self, cells: list[Any]) -> Any:
        """Return a row's value in the only label column.

        A list of flags becomes the positions of its 1s, so [0, 1, 1] gives ["1", "2"].
        """
        whole = cells[self.labels[0].column]
        if self.lists_hold_flags and (flags := label_sets.as_flags(whole)):
            return _one_or_list([str(position) for position, flag in enumerate(flags) if flag])
        # Label Studio nests several choices, but writes a single choice as a plain string.
        if self.labels[0].keys and isinstance(whole, str):
            return whole
        return self._cell(self.labels[0], cells)

    def _read_label_columns(self, cells: list[Any], where: str) -> list[str] | str | None:
        """Return the label or labels that several columns give a row, or None if they give none."""
        values = [(one.short_name, cell_text(one.value_in(cells)).strip()) for one in self.labels]
        if self.columns_hold_names:
            return _one_or_list(list(dict.fromkeys(value for _, value in values if value)))
        for name, value in values:
            if label_sets.read_flag(value) is None:
                raise UserError(
                    f"{where} has {value[:40]!r} under {name!r}. When each class has a "
                    "column, its cells must be 0 or 1. Add a column that gives each text its class."
                )
        return _one_or_list([name for name, value in values if label_sets.read_flag(value)])

    def _label_name(self, cell: Any, where: str) -> str:
        """Return a label as text. A class number becomes a name if the table has class names."""
        label = clean_text(cell, where)
        names = self.table.class_names.get(self.labels[0].name)
        return _class_name(label, names, where) if names and self._is_one_column else label

    def _label_set(self, cell: Any, cells: list[Any], where: str) -> str:
        """Return a row's set of labels as one string, or "" if the row has not been labelled.

        An empty list means that no label applies. A null or a "?" means that the row has not been
        labelled. A blank cell could mean either, and is returned as `label_sets.BLANK`.
        """
        written = [cells[one.column] for one in self.labels]
        is_null = all(value is None for value in written)
        if (is_null and format_of(self.table.path) in FORMATS_WITH_NULL) or cell == NOT_LABELLED:
            return ""
        if is_blank(written):
            return label_sets.BLANK
        if self._is_one_column:
            names = label_sets.labels_in_cell(cell, self.options.label_separator)
        else:
            names = cell if isinstance(cell, list) else [cell]
        return join_label_set(self._label_name(name, where) for name in names)

    def is_rejected(self, cells: list[Any]) -> bool:
        """Return whether an annotator rejected or ignored a row.

        Some annotation tools write a verdict column, which holds "accept", "reject" or "ignore". If
        that column is also the label column, "reject" is a class, and only "ignore" counts.
        """
        kept = ("accept", "reject") if [self.verdict] == self.labels else ("accept",)
        return self.verdict is not None and self.verdict.value_in(cells) in VERDICTS.difference(
            kept
        )

    def is_header(self, cells: list[Any]) -> bool:
        """Return whether a row repeats the header, as happens when files are concatenated."""
        fields = self.texts + self.labels
        return self.table.has_header and all(cells[f.column] == f.name for f in fields)

    def describe(self) -> str:
        """Return a note on the chosen columns, such as "Text: 'review'. Label: 'stars'."."""
        parts = (("Text", self.texts), ("Label", self.labels))
        return " ".join(f"{role}: {joined_names(fields)!r}." for role, fields in parts if fields)


def _one_or_list(names: list[str]) -> list[str] | str | None:
    """Return None for no names, the name itself for one name, and the list for several."""
    return names if names[1:] else next(iter(names), None)


def clean_text(cell: Any, where: str) -> str:
    """Return a cell as stripped text with Unix line endings.

    Raise UserError if the cell is a list, a dict or bytes, is invalid Unicode, or is too long.
    `where` names the row in the message.
    """
    if isinstance(cell, list | dict | bytes):
        raise UserError(f"{where} holds a {type(cell).__name__} where one text or label belongs.")
    text = cell_text(cell).replace("\r\n", "\n").strip()
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise UserError(f"{where} holds half of a character, as when an emoji is cut.") from None
    if size > MAX_TEXT_BYTES:
        raise UserError(f"{where} has a text of {size:,} bytes; the limit is {MAX_TEXT_BYTES:,}.")
    return text


def _class_name(label: str, names: list[str], where: str) -> str:
    """Return the name of a class number, or "" for -1. Any other label is returned unchanged.

    This follows `ClassLabel` of the datasets library, in which -1 means that a row has no label.
    """
    number = tidy(label)
    if number.isdecimal() and int(number[:9]) < len(names):
        return names[int(number)]
    if number.isdecimal() and label not in names:
        raise UserError(f"{where} has the class {label}, but only {len(names)} classes are named.")
    return "" if number == "-1" else label


def joined_names(fields: list[Field]) -> str:
    """Return the fields' names joined by "+", as a column setting spells them."""
    return "+".join(one.name for one in fields)
