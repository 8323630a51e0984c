"""The columns chosen in a table, and the text and the label that they give each row."""

from dataclasses import dataclass
from typing import Any

from sentilab.config import FileOptions
from sentilab.data.labels import tidy
from sentilab.data.tables.columns import Columns
from sentilab.data.tables.fields import Field
from sentilab.data.tables.names import FLAGS, is_categorical
from sentilab.data.tables.table import MAX_TEXT_BYTES, Table, cell_text
from sentilab.errors import NoLabels, UserError

VERDICTS = {"accept", "reject", "ignore"}  # of an annotator, on the label that a tool proposed


@dataclass
class Selection:
    table: Table
    texts: list[Field]  # joined by spaces
    labels: list[Field]  # one, or a flag for each class, or none if they were not asked for
    verdict: Field | None = None
    other_label: str | None = None  # a setting that chooses another column of repeating values
    guessed: bool = False  # neither the user nor a name says that this is the label
    classes: frozenset[str] = frozenset()  # as they are written, once the rows have been read

    def text_of(self, cells: list[Any], where: str) -> str:
        parts = [checked_text(field.of(cells), where) for field in self.texts]
        return parts[0] if len(parts) == 1 else checked_text(" ".join(filter(None, parts)), where)

    def label_of(self, cells: list[Any], where: str) -> str:
        """Empty if the row has none."""
        cell = self.labels[0].of(cells) if len(self.labels) == 1 else self._flagged(cells, where)
        if isinstance(cell, list):
            raise UserError(
                f"{where} holds a list of labels, {cell_text(cell)[:80]}. "
                "A text has one class: keep one label in each row."
            )
        label = checked_text(cell, where)
        names = self.table.class_names.get(self.labels[0].name)
        return _class_name(label, names, where) if names and len(self.labels) == 1 else label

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
    texts = columns.texts(text_name, options.label_column)
    chosen = Selection(table, [columns.fields[index] for index in texts], [])
    if not labelled:
        return chosen
    if like:
        labels = _labels_like(like, columns, texts, options.label_column)
    else:
        labels = columns.labels(options.label_column, texts)
    chosen.labels = [columns.fields[index] for index in labels]
    chosen.guessed = options.label_column is None and not columns.named_as_labels(labels)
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
