"""This module selects a table's text and label columns, and reads them from each row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.labels import is_number, join_label_set, parse_number, tidy
from sentilab.errors import NoLabels, SeveralLabels, UserError
from sentilab.readers import label_sets
from sentilab.readers.label_sets import NOT_LABELLED
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.escaping import is_escaped_column, unescape_formula
from sentilab.readers.tables.fields import Field
from sentilab.readers.tables.missing import FORMATS_WITH_NULL
from sentilab.readers.tables.names import FLAGS, is_categorical
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Table, cell_text, format_of, is_blank
from sentilab.utils.needs_setting import NeedsSetting

# This value of data.split_column says that no column gives the splits.
NO_COLUMN = "none"
YES_NO = {*FLAGS, "yes", "no", "y", "n", "x"}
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

        In a multi-label task, the row's labels are joined into one string by `labels.as_set`.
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
        """Return the value of the single label column. Flags become the positions that are set."""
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

        If the verdict column is itself the label, "reject" is a class and only "ignore" counts.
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
        return " ".join(f"{role}: {_joined_names(fields)!r}." for role, fields in parts if fields)


def _one_or_list(names: list[str]) -> list[str] | str | None:
    """Return None for no names, the name itself for one name, and the list for several."""
    return names if names[1:] else next(iter(names), None)


def select(
    table: Table, options: FileOptions, labelled: bool = True, like: Selection | None = None
) -> Selection:
    """Choose a table's text column and, if `labelled` is true, its label columns.

    Columns that `options` names are used as given, and the others are inferred. `like` holds the
    columns chosen in the training file, which this table follows where it can.
    """
    columns = Columns(table)
    if like and not (like.table.has_header and table.has_header):
        like = None
    text_name = options.text_column
    if like and text_name is None and all(one.name in columns.names for one in like.texts):
        text_name = _joined_names(like.texts)
    texts = columns.choose_texts(
        text_name, options.label_column, options.group_column, options.time_column
    )
    chosen = Selection(table, options, [columns.fields[index] for index in texts], [])
    if not options.has_first_rules:
        pairs = zip(columns.fields, columns.values, strict=True)
        chosen.escaped = frozenset(one for one, values in pairs if is_escaped_column(values))
    chosen.group = _side_column(columns, options.group_column, "group", bool(like) or not labelled)
    if not labelled:
        return chosen
    chosen.time = _side_column(columns, options.time_column, "time", bool(like))
    if options.split_column != NO_COLUMN:
        chosen.split = _side_column(columns, options.split_column, "split", bool(like))
    if like:
        labels = _matching_label_columns(like, columns, texts, options.label_column)
    else:
        taken = [one.name for one in (chosen.group, chosen.time, chosen.split) if one]
        taken += [columns.names[index] for index in columns.find_split_columns()]
        labels = columns.choose_labels(options.label_column, texts, not_labels=taken)
    chosen.labels = [columns.fields[index] for index in labels]
    _detect_label_form(chosen, columns, labels)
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
        chosen.other_label_column = columns.setting([min(varied, key=classes.__getitem__)])
    return chosen


def _detect_label_form(chosen: Selection, columns: Columns, labels: list[int]) -> None:
    """Record in `chosen` whether the label columns hold names, flags or lists of flags.

    One cell cannot show the form, so it is inferred from a sample of the first rows.
    """
    if labels[1:]:
        filled = [value for index in labels for value in columns.values[index] if value]
        # Columns such as tag_1 and tag_2 share a stem.
        stems = {columns.names[index].rstrip("0123456789._- ") for index in labels}
        chosen.columns_hold_names = len(stems) == 1 and len({*map(str.lower, filled)} - YES_NO) > 1
        chosen.columns_hold_names &= not all(map(is_number, filled))
        if any(0 < parse_number(value) < 1 for value in filled):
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
    """Yield questions about a second text column or a split column that no setting names.

    Training would otherwise ignore such a column silently. `taken` lists the columns that already
    have another role.
    """
    path = columns.table.path
    if options.text_column is None and (rivals := columns.find_rival_texts(texts[0], taken)):
        both = sorted([*texts, rivals[0]])
        names = " and ".join(repr(columns.names[index]) for index in both)
        problem = f"{path} has two columns of text, {names}."
        yield NeedsSetting(
            problem, "text_column", columns.setting(both), "to join them, or name one"
        )
    if options.split_column is None and (splits := columns.find_split_columns()):
        problem = (
            f"The column {columns.names[splits[0]]!r} of {path} seems to give each row's split."
        )
        remark = f"or {NO_COLUMN}, to split the rows anew"
        yield NeedsSetting(problem, "split_column", columns.setting(splits[:1]), remark)


def _side_column(columns: Columns, name: str | None, role: str, optional: bool) -> Field | None:
    """Return the group, time or split column that `name` gives, or None if `name` is None.

    If `optional` is true, a column that the table lacks also gives None instead of an error.
    """
    if name is None or (optional and not columns.find(name)):
        return None
    if not columns.find(name) and role != "split":
        raise UserError(
            f"{columns.table.path} has no column {name!r}, by which the rows are to be split. "
            f"Name the right one in data.{role}_column, or set that to null to split at random."
        )
    index, *more = columns.require_columns(name, role)
    if more:
        raise UserError(f"data.{role}_column takes one column, and {name!r} names several.")
    return columns.fields[index]


def _matching_label_columns(
    like: Selection, columns: Columns, texts: list[int], given: str | None
) -> list[int]:
    """Return the columns that correspond to the training file's label columns.

    A column that the training file has, but did not use as its label, is never chosen. `given` is
    the value of `data.label_column`.
    """
    wanted = dict.fromkeys(one.name for one in like.labels)
    if all(name in columns.names for name in wanted):
        return [n for name in wanted for n, other in enumerate(columns.names) if other == name]
    if same := columns.find(_joined_names(like.labels)):
        return same
    training_columns = like.table.columns
    new = [
        i for i, name in enumerate(columns.names) if name not in training_columns and i not in texts
    ]
    if given and (numbered := columns.find(given)) and set(numbered) <= set(new):
        return numbered
    if columns.find_named_labels(new) or any(is_categorical(columns.values[i]) for i in new):
        return columns.choose_labels(None, texts, not_labels=training_columns)
    raise NoLabels(
        f"{columns.table.path} has no labels: it lacks the column {_joined_names(like.labels)!r}, "
        f"which holds them in {like.table.path.name}."
    )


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


def _joined_names(fields: list[Field]) -> str:
    """Return the fields' names joined by "+", as a column setting spells them."""
    return "+".join(one.name for one in fields)
