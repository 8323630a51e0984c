"""The columns chosen in a table, and the text and the label that they give each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.labels import as_set, tidy, written_list
from sentilab.errors import NoLabels, SeveralLabels, UserError
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.fields import Field
from sentilab.readers.tables.missing import FORMATS_WITH_NULL
from sentilab.readers.tables.names import FLAGS, is_categorical
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Table, cell_text, format_of

VERDICTS = {"accept", "reject", "ignore"}  # of an annotator, on the label that a tool proposed


@dataclass
class Selection:
    table: Table
    options: FileOptions
    texts: list[Field]  # joined by spaces
    labels: list[Field]  # one, or a flag for each class, or none if they were not asked for
    verdict: Field | None = None
    other_label: str | None = None  # a setting that chooses another column of repeating values
    classes: frozenset[str] = frozenset()  # as they are written, once the rows have been read
    group: Field | None = None
    time: Field | None = None

    def text_of(self, cells: list[Any], where: str) -> str:
        parts = [checked_text(field.of(cells), where) for field in self.texts]
        return parts[0] if len(parts) == 1 else checked_text(" ".join(filter(None, parts)), where)

    def rows(self) -> Iterator[tuple[int, list[Any], str]]:
        """Each row's number, its cells and its text, which a blank row lacks."""
        for number, cells in self.table.rows():
            where = f"{self.table.path}: {self.table.unit} {number}"
            yield number, cells, self.text_of(cells, where) if cells else ""

    def label_of(self, cells: list[Any], where: str) -> str:
        """Empty if the row is unlabeled. Several labels come as `labels.as_set` joins them."""
        cell = self._in_column(cells, where) if self._is_one_column else self._flagged(cells, where)
        if self.options.label_form == LABEL_SETS:
            return self._set_of(cell, cells, where)
        if isinstance(cell, list):
            raise SeveralLabels(
                f"{where} holds a list of labels, {cell_text(cell)[:80]}. A class or a score is "
                "one label. To train on several, set task=multilabel."
            )
        return self._name(cell, where)

    @property
    def _is_one_column(self) -> bool:
        return len(self.labels) == 1

    def _in_column(self, cells: list[Any], where: str) -> Any:
        whole = cells[self.labels[0].column]
        if isinstance(whole, list) and len(whole) > 2 and set(map(cell_text, whole)) == {"0", "1"}:
            raise UserError(
                f"{where} holds a list of 0s and 1s, which may be flags or votes. "
                "List the names of the row's labels, or give each label a column."
            )
        return self.labels[0].of(cells)

    def _name(self, cell: Any, where: str) -> str:
        label = checked_text(cell, where)
        names = self.table.class_names.get(self.labels[0].name)
        return _class_name(label, names, where) if names and self._is_one_column else label

    def _set_of(self, cell: Any, cells: list[Any], where: str) -> str:
        """An empty cell or list says that no label applies. A null says that nobody has looked."""
        is_null = all(cells[field.column] is None for field in self.labels)
        if is_null and format_of(self.table.path) in FORMATS_WITH_NULL:
            return ""
        if not isinstance(cell, list):
            text, separator = checked_text(cell, where), self.options.label_separator
            if (cell := written_list(text)) is None:
                cell = text.split(separator) if separator and self._is_one_column else [text]
        return as_set(self._name(item, where) for item in cell)

    def is_rejected(self, cells: list[Any]) -> bool:
        kept = ("accept", "reject") if [self.verdict] == self.labels else ("accept",)
        return self.verdict is not None and self.verdict.of(cells) in VERDICTS.difference(kept)

    def is_header(self, cells: list[Any]) -> bool:
        """As when files are joined."""
        fields = self.texts + self.labels
        return self.table.has_header and all(cells[f.column] == f.name for f in fields)

    def describe(self) -> str:
        parts = (("Text", self.texts), ("Label", self.labels))
        return " ".join(f"{role}: {_names(fields)!r}." for role, fields in parts if fields)

    def _flagged(self, cells: list[Any], where: str) -> list[str] | str | None:
        flags = {field.short_name: cell_text(field.of(cells)).strip() for field in self.labels}
        if odd := [name for name, value in flags.items() if value.lower() not in FLAGS]:
            raise UserError(
                f"{where} has {flags[odd[0]][:40]!r} under {odd[0]!r}. Where each class has a "
                "column, it holds 0 or 1. Add a column that gives each text its class."
            )
        raised = [name for name, value in flags.items() if FLAGS[value.lower()]]
        return raised if raised[1:] else next(iter(raised), None)


def select(
    table: Table, options: FileOptions, labelled: bool = True, like: Selection | None = None
) -> Selection:
    """`like` is the choice made in the training file, which this file follows where it can."""
    columns = Columns(table)
    if like and not (like.table.has_header and table.has_header):
        like = None
    text_name = options.text_column
    if like and text_name is None and all(field.name in columns.names for field in like.texts):
        text_name = _names(like.texts)
    texts = columns.texts(text_name, options.label_column, options.group_column)
    chosen = Selection(table, options, [columns.fields[index] for index in texts], [])
    if not labelled:
        return chosen
    chosen.group = _side_column(columns, options.group_column, "group", like)
    chosen.time = _side_column(columns, options.time_column, "time", like)
    if like:
        labels = _labels_like(like, columns, texts, options.label_column)
    else:
        taken = [field.name for field in (chosen.group, chosen.time) if field]
        labels = columns.labels(options.label_column, texts, not_labels=taken)
    chosen.labels = [columns.fields[index] for index in labels]
    for index in columns.used:
        if columns.names[index] == "answer" and set(columns.values[index]) <= {"", *VERDICTS}:
            chosen.verdict = columns.fields[index]
    others = [
        i for i in columns.used if i not in texts + labels and is_categorical(columns.values[i])
    ]
    classes = {index: len(set(columns.values[index])) for index in others}
    if varied := [index for index in others if classes[index] > 1]:
        chosen.other_label = columns.setting([min(varied, key=classes.__getitem__)])
    return chosen


def _side_column(
    columns: Columns, name: str | None, role: str, like: Selection | None
) -> Field | None:
    """A file beside the training file may go without it."""
    if name is None or (like and not columns.find(name)):
        return None
    index, *more = columns.given(name, role)
    if more:
        raise UserError(f"data.{role}_column takes one column, and {name!r} names several.")
    return columns.fields[index]


def _labels_like(
    like: Selection, columns: Columns, texts: list[int], given: str | None
) -> list[int]:
    """A column that was not the label in training is not the label here."""
    if all(field.name in columns.names for field in like.labels):
        return [columns.names.index(field.name) for field in like.labels]
    if same := columns.find(_names(like.labels)):
        return same
    theirs = like.table.columns
    new = [i for i, name in enumerate(columns.names) if name not in theirs and i not in texts]
    if given and (numbered := columns.find(given)) and set(numbered) <= set(new):
        return numbered
    if columns.named_as_labels(new) or any(is_categorical(columns.values[i]) for i in new):
        return columns.labels(None, texts, not_labels=theirs)
    raise NoLabels(
        f"{columns.table.path} has no labels: it lacks the column {_names(like.labels)!r}, "
        f"which holds them in {like.table.path.name}."
    )


def checked_text(cell: Any, where: str) -> str:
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
    """As for a ClassLabel of the datasets library, in which -1 means that there is none."""
    number = tidy(label)
    if number.isdecimal() and int(number[:9]) < len(names):
        return names[int(number)]
    if number.isdecimal() and label not in names:
        raise UserError(f"{where} has the class {label}, but only {len(names)} classes are named.")
    return "" if number == "-1" else label


def _names(fields: list[Field]) -> str:
    return "+".join(field.name for field in fields)
