"""This module reads `data.classes`, and decides whether a file has labels of those classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sentilab.config import DataConfig, FileOptions
from sentilab.config.schema import SCORES
from sentilab.data.labels import MAX_CLASSES, label_key, tidy
from sentilab.errors import UserError
from sentilab.readers.column_roles import select
from sentilab.readers.selection import clean_text
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.formats import open_table
from sentilab.utils.needs_setting import NeedsSetting
from sentilab.utils.text import format_list

NAME_COLUMNS = "name", "class", "label"
DESCRIPTION = "description"


def with_class_file(config: DataConfig) -> DataConfig:
    """Return the config with an absolute path in `data.classes`, if that names a file."""
    if not isinstance(config.classes, str):
        return config
    if not (path := Path(config.classes).expanduser()).is_file():
        raise UserError(
            f"data.classes={config.classes} is not a file. "
            "To list the names, write them as in 'data.classes=[billing,delivery]'."
        )
    return replace(config, classes=str(path.resolve()))


def read_classes(config: DataConfig) -> dict[str, str]:
    """Return each class's name and its description, which is "" if the user gave none."""
    if isinstance(config.classes, str):
        pairs = _read_class_file(Path(config.classes))
    else:
        pairs = [(tidy(str(name)), "") for name in config.classes or []]
    keys = [label_key(name) for name, _ in pairs]
    if "" in keys:
        raise UserError("A class in data.classes has no name.")
    if repeated := [name for n, (name, _) in enumerate(pairs) if keys[n] in keys[:n]]:
        raise UserError(f"data.classes names {repeated[0]!r} twice.")
    if config.classes is not None and not config.label_form and not 2 <= len(pairs) <= MAX_CLASSES:
        raise UserError(f"data.classes needs 2 to {MAX_CLASSES:,} classes, not {len(pairs):,}.")
    return dict(pairs)


def _read_class_file(path: Path) -> list[tuple[str, str]]:
    """Return the name and the description in each row of a table of classes."""
    table = open_table(path, FileOptions(header=True if path.suffix != ".txt" else None))
    header = [label_key(column) for column in table.columns]
    name = next((header.index(column) for column in NAME_COLUMNS if column in header), None)
    if name is None and (table.has_header or len(header) > 1):
        raise UserError(
            f"{path} needs a first row with the columns name and description, or name alone. "
            "A .txt file may instead have one name on each line."
        )
    columns = [name or 0, *([header.index(DESCRIPTION)] if DESCRIPTION in header else [])]
    pairs = []
    for number, cells in table.rows():
        where = f"{path}: {table.unit} {number}"
        if any(values := [clean_text(cells[column], where) for column in columns if cells]):
            pairs.append((tidy(values[0]), " ".join(values[1:])))
        if len(pairs) > MAX_CLASSES:
            break
    return pairs


def may_have_labels(path: Path, config: DataConfig, classes: Sequence[str]) -> bool:
    """Return whether a file may have a column with labels of these classes.

    The user must have named that column, or it must have a name such as "label", or hold one of the
    classes. Any other column, such as a ticket's priority, is never taken for the label.
    """
    if config.label_column or not path.is_file():
        return True
    with suppress(NeedsSetting):  # Reading the texts will ask the same question.
        table = open_table(path, config)
        columns, texts = Columns(table), select(table, config, labelled=False).texts
        others = [index for index, field in enumerate(columns.fields) if field not in texts]
        if columns.find_named_labels(others):
            return True
        cells = {
            cell for index in others for cell in (columns.names[index], *columns.values[index])
        }
        keys = set(map(label_key, classes))
        return config.label_form != SCORES and not keys.isdisjoint(map(label_key, cells))
    return False


def require_known_classes(found: Sequence[str], classes: Sequence[str], name: str) -> None:
    """Raise UserError if the data called `name` has a label that is not among the classes."""
    keys = set(map(label_key, classes))
    if unknown := [repr(label) for label in found if label_key(label) not in keys]:
        raise UserError(
            f"{name} has the labels {format_list(unknown)}, which are not among the classes: "
            f"{format_list(list(classes))}. Correct them, or name another data.label_column."
        )


def check_class_order(labels: Sequence[str], order: Sequence[str]) -> None:
    """Raise UserError unless `data.class_order` lists each of the labels once."""
    keys = [label_key(name) for name in order]
    if len(set(keys)) < len(keys):
        raise UserError("data.class_order names a class twice.")
    if missing := [repr(label) for label in labels if label_key(label) not in keys]:
        raise UserError(
            f"data.class_order must list every class, and lacks {format_list(missing)}."
        )
