"""The columns chosen in a table, and the text and the label that they give each row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.labels import as_set, is_number, number_in, tidy
from sentilab.errors import NeedsSetting, NoLabels, SeveralLabels, UserError
from sentilab.readers import label_sets
from sentilab.readers.label_sets import NOT_DONE
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.escaping import unescaped, were_escaped
from sentilab.readers.tables.fields import Field
from sentilab.readers.tables.missing import FORMATS_WITH_NULL
from sentilab.readers.tables.names import FLAGS, is_categorical
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Table, cell_text, format_of, is_blank

NO_COLUMN = "none"
YES_NO = {*FLAGS, "yes", "no", "y", "n", "x"}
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
    split: Field | None = None
    columns_hold_names: bool = False  # Its several label columns hold names, and not flags.
    lists_hold_flags: bool = False  # Its label column holds lists such as [0, 1, 0].
    escaped: frozenset[Field] = frozenset()  # These columns were made safe for a spreadsheet.
    questions: list[NeedsSetting] = field(default_factory=list)  # Training needs their answers.

    def text_of(self, cells: list[Any], where: str) -> str:
        parts = [checked_text(self._cell(one, cells), where) for one in self.texts]
        return parts[0] if len(parts) == 1 else checked_text(" ".join(filter(None, parts)), where)

    def rows(self) -> Iterator[tuple[int, list[Any], str]]:
        """Each row's number, its cells and its text, which a blank row lacks."""
        for number, cells in self.table.rows():
            where = f"{self.table.path}: {self.table.unit} {number}"
            yield number, cells, self.text_of(cells, where) if cells else ""

    def label_of(self, cells: list[Any], where: str) -> str:
        """Return a row's label, or "" if it has none. `labels.as_set` joins several labels."""
        cell = self._in_column(cells) if self._is_one_column else self._in_columns(cells, where)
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

    def _cell(self, column: Field, cells: list[Any]) -> Any:
        cell = column.of(cells)
        return unescaped(cell) if column in self.escaped and isinstance(cell, str) else cell

    def _in_column(self, cells: list[Any]) -> Any:
        whole = cells[self.labels[0].column]
        if self.lists_hold_flags and (flags := label_sets.as_flags(whole)):
            return _one_or_list([str(position) for position, flag in enumerate(flags) if flag])
        if self.labels[0].keys and isinstance(whole, str):  # Label Studio nests only several.
            return whole
        return self._cell(self.labels[0], cells)

    def _in_columns(self, cells: list[Any], where: str) -> list[str] | str | None:
        values = [(one.short_name, cell_text(one.of(cells)).strip()) for one in self.labels]
        if self.columns_hold_names:
            return _one_or_list(list(dict.fromkeys(value for _, value in values if value)))
        for name, value in values:
            if label_sets.is_raised(value) is None:
                raise UserError(
                    f"{where} has {value[:40]!r} under {name!r}. Where each class has a "
                    "column, it holds 0 or 1. Add a column that gives each text its class."
                )
        return _one_or_list([name for name, value in values if label_sets.is_raised(value)])

    def _name(self, cell: Any, where: str) -> str:
        label = checked_text(cell, where)
        names = self.table.class_names.get(self.labels[0].name)
        return _class_name(label, names, where) if names and self._is_one_column else label

    def _set_of(self, cell: Any, cells: list[Any], where: str) -> str:
        """An empty list says that no label applies. A null or a ? says that nobody has looked."""
        written = [cells[one.column] for one in self.labels]
        is_null = all(value is None for value in written)
        if (is_null and format_of(self.table.path) in FORMATS_WITH_NULL) or cell == NOT_DONE:
            return ""
        if is_blank(written):
            return label_sets.BLANK
        if self._is_one_column:
            names = label_sets.names_in(cell, self.options.label_separator)
        else:
            names = cell if isinstance(cell, list) else [cell]
        return as_set(self._name(name, where) for name in names)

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


def _one_or_list(names: list[str]) -> list[str] | str | None:
    return names if names[1:] else next(iter(names), None)


def select(
    table: Table, options: FileOptions, labelled: bool = True, like: Selection | None = None
) -> Selection:
    """`like` is the choice made in the training file, which this file follows where it can."""
    columns = Columns(table)
    if like and not (like.table.has_header and table.has_header):
        like = None
    text_name = options.text_column
    if like and text_name is None and all(one.name in columns.names for one in like.texts):
        text_name = _names(like.texts)
    texts = columns.texts(
        text_name, options.label_column, options.group_column, options.time_column
    )
    chosen = Selection(table, options, [columns.fields[index] for index in texts], [])
    if not options.has_first_rules:
        pairs = zip(columns.fields, columns.values, strict=True)
        chosen.escaped = frozenset(one for one, values in pairs if were_escaped(values))
    chosen.group = _side_column(columns, options.group_column, "group", bool(like) or not labelled)
    if not labelled:
        return chosen
    chosen.time = _side_column(columns, options.time_column, "time", bool(like))
    if options.split_column != NO_COLUMN:
        chosen.split = _side_column(columns, options.split_column, "split", bool(like))
    if like:
        labels = _labels_like(like, columns, texts, options.label_column)
    else:
        taken = [one.name for one in (chosen.group, chosen.time, chosen.split) if one]
        taken += [columns.names[index] for index in columns.naming_splits()]
        labels = columns.labels(options.label_column, texts, not_labels=taken)
    chosen.labels = [columns.fields[index] for index in labels]
    _note_label_form(chosen, columns, labels)
    if not (like or options.has_first_rules):
        sides = [columns.fields.index(one) for one in (chosen.group, chosen.time) if one]
        chosen.questions = [*_questions(options, columns, texts, labels + sides)]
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


def _note_label_form(chosen: Selection, columns: Columns, labels: list[int]) -> None:
    """Record how the label columns are written, which only their first rows together can show."""
    if labels[1:]:
        filled = [value for index in labels for value in columns.values[index] if value]
        stems = {columns.names[index].rstrip("0123456789._- ") for index in labels}  # as in tag_2
        chosen.columns_hold_names = len(stems) == 1 and len({*map(str.lower, filled)} - YES_NO) > 1
        chosen.columns_hold_names &= not all(map(is_number, filled))
        if any(0 < number_in(value) < 1 for value in filled):
            chosen.table.notes.append("A label applies where its share is one half or more.")
        return
    flags = label_sets.flag_matrix([cells[chosen.labels[0].column] for cells in columns.sample])
    chosen.lists_hold_flags = flags is not None and not chosen.options.has_first_rules
    is_open = chosen.lists_hold_flags and chosen.options.label_form != LABEL_SETS
    if flags is not None and is_open and label_sets.look_like_votes(flags):
        raise UserError(
            f"{chosen.table.path} holds lists of 0s and 1s, which may be flags or votes. If each "
            "position is a label, set task=multilabel. Otherwise, give each row a single label."
        )


def _questions(
    options: FileOptions, columns: Columns, texts: list[int], taken: list[int]
) -> Iterator[NeedsSetting]:
    """Yield a question for each column that training would otherwise pass over in silence."""
    path = columns.table.path
    if options.text_column is None and (rivals := columns.as_wordy_as(texts[0], taken)):
        both = sorted([*texts, rivals[0]])
        names = " and ".join(repr(columns.names[index]) for index in both)
        problem = f"{path} has two columns of text, {names}."
        yield NeedsSetting(
            problem, "text_column", columns.setting(both), "to join them, or name one"
        )
    if options.split_column is None and (splits := columns.naming_splits()):
        problem = (
            f"The column {columns.names[splits[0]]!r} of {path} seems to give each row's split."
        )
        remark = f"or {NO_COLUMN}, to split the rows anew"
        yield NeedsSetting(problem, "split_column", columns.setting(splits[:1]), remark)


def _side_column(columns: Columns, name: str | None, role: str, optional: bool) -> Field | None:
    """Return the column that holds the rows' groups, times or splits, if one was named."""
    if name is None or (optional and not columns.find(name)):
        return None
    if not columns.find(name) and role != "split":
        raise UserError(
            f"{columns.table.path} has no column {name!r}, by which the rows are to be split. "
            f"Name the right one in data.{role}_column, or set that to null to split at random."
        )
    index, *more = columns.given(name, role)
    if more:
        raise UserError(f"data.{role}_column takes one column, and {name!r} names several.")
    return columns.fields[index]


def _labels_like(
    like: Selection, columns: Columns, texts: list[int], given: str | None
) -> list[int]:
    """A column that was not the label in training is not the label here."""
    wanted = dict.fromkeys(one.name for one in like.labels)
    if all(name in columns.names for name in wanted):
        return [n for name in wanted for n, other in enumerate(columns.names) if other == name]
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
    return "+".join(one.name for one in fields)
