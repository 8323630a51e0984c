"""This module decides which columns of a table hold the text, the label and the other roles."""

from collections.abc import Iterator

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.labels import is_number, parse_number
from sentilab.errors import NoLabels, UserError
from sentilab.readers import label_sets
from sentilab.readers.selection import VERDICTS, Selection, joined_names
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.escaping import is_escaped_column
from sentilab.readers.tables.fields import Field
from sentilab.readers.tables.names import FLAGS, is_categorical
from sentilab.readers.tables.table import Table
from sentilab.utils.needs_setting import NeedsSetting

# This value of data.split_column says that no column gives the splits.
NO_COLUMN = "none"
YES_NO = {*FLAGS, "yes", "no", "y", "n", "x"}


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
        text_name = joined_names(like.texts)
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
    """Record in `chosen` how the label columns spell a row's labels.

    Several columns hold either class names or flags, which are yes-or-no values such as 0 and 1. A
    single column may hold lists of flags. One cell cannot show the form, so it is inferred from a
    sample of the first rows. Raise UserError if lists of flags may be annotators' votes.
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
    if same := columns.find(joined_names(like.labels)):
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
        f"{columns.table.path} has no labels: it lacks the column {joined_names(like.labels)!r}, "
        f"which holds them in {like.table.path.name}."
    )
