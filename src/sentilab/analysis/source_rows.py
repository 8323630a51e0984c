"""This module finds the row of a user's table that a text came from.

Lists of mistakes and of suspect labels can then show the columns that training does not read.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sentilab.data.labels import JOINER, label_key, split_label_set
from sentilab.readers.selection import Selection
from sentilab.readers.tables.writers import distinct_names


@dataclass
class SourceRow:
    """A SourceRow is one row of a user's table, with its location and its other columns."""

    number: int  # Rows count from 1, after the header. A blank row counts too, as in a spreadsheet.
    place: str
    label: str
    others: dict[str, Any]  # These are the cells besides the text and the label, by column name.


class SourceRows:
    """This class looks up the rows of a user's tables by their text."""

    def __init__(self, tables: list[Selection], wanted: set[str], name_files: bool = False) -> None:
        """Index the rows whose text is `wanted`. `name_files` adds each row's file as a column."""
        self.by_text: dict[str, list[SourceRow]] = defaultdict(list)
        self.columns = [*dict.fromkeys(name for one in tables for name in _other_columns(one))]
        for chosen in tables:
            file = {"file": chosen.table.path.name} if name_files else {}
            columns = _other_columns(chosen)
            for number, (line, cells, text) in enumerate(chosen.rows(), 1):
                if text in wanted and not chosen.is_rejected(cells) and not chosen.is_header(cells):
                    place = f"{chosen.table.unit} {line}"
                    label = JOINER.join(split_label_set(chosen.label_of(cells, place)))
                    others = file | {name: cells[column] for name, column in columns.items()}
                    self.by_text[text].append(SourceRow(number, place, label, others))

    def take(self, text: str, place: str, label: str) -> SourceRow | None:
        """Remove and return a row with this text, or return None if no such row is left.

        Among rows with the same text, a matching place is preferred, and then a matching label.
        """
        copies = self.by_text[text]
        in_place = (n for n, row in enumerate(copies) if row.place == place)
        alike = (n for n, row in enumerate(copies) if label_key(row.label) == label_key(label))
        return copies.pop(next(chain(in_place, alike), 0)) if copies else None


def _other_columns(chosen: Selection) -> dict[str, int]:
    """Map the name of each column to its index, leaving out the text column and the label column.

    A column stays if the text or the label is only a part of it, or is built from several columns.
    """
    alone = [fields[0] for fields in (chosen.texts, chosen.labels) if len(fields) == 1]
    shown = {field.column for field in alone if not field.keys}
    names = distinct_names(chosen.table.columns)
    return {name: column for column, name in enumerate(names) if column not in shown}
