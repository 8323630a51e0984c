"""The rows of a user's table, with the cells that training does not read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sentilab.data.labels import JOINER, names_in_set
from sentilab.data.selection import Selection
from sentilab.data.tables.writers import distinct_names


@dataclass
class SourceRow:
    number: int  # from 1, without the header; a blank row counts, as in a spreadsheet
    place: str
    text: str
    label: str
    others: dict[str, Any]  # by column


def other_columns(chosen: Selection) -> dict[str, int]:
    """All but those that the text and the label already show whole."""
    alone = [fields[0] for fields in (chosen.texts, chosen.labels) if len(fields) == 1]
    shown = {field.column for field in alone if not field.keys}
    names = distinct_names(chosen.table.columns)
    return {name: column for column, name in enumerate(names) if column not in shown}


def source_rows(chosen: Selection) -> Iterator[SourceRow]:
    columns = other_columns(chosen)
    for number, (line, cells) in enumerate(chosen.table.rows(), 1):
        if cells and not chosen.is_rejected(cells) and not chosen.is_header(cells):
            place = f"{chosen.table.unit} {line}"
            text = chosen.text_of(cells, place)
            label = JOINER.join(names_in_set(chosen.label_of(cells, place)))
            yield SourceRow(number, place, text, label, {n: cells[c] for n, c in columns.items()})
