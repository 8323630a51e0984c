"""This module lists a table's fields, which are its columns and the values nested in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sentilab.readers.tables.table import cell_text

MAX_DEPTH, MAX_NESTED_FIELDS = 8, 1000


@dataclass(frozen=True)
class Field:
    """A Field is a column, or a value nested in a column's cells, that can be a text or a label."""

    name: str  # The name is "data.text" for the value in {"data": {"text": ...}}.
    column: int
    keys: tuple[str, ...] = ()  # These lead from the column's cell to the nested value.

    @property
    def short_name(self) -> str:
        """Return the last part of the name, such as "text" for "data.text"."""
        return self.keys[-1] if self.keys else self.name

    def value_in(self, cells: list[Any]) -> Any:
        """Return the field's value in a row.

        Repeats in a list are dropped. A list that is left with one value gives that value, and an
        empty list gives None.
        """
        cell = cells[self.column]
        if not self.keys and not isinstance(cell, list):
            return cell
        values = list({cell_text(value): value for value in _values_at(cell, self.keys)}.values())
        return values if values[1:] else next(iter(values), None)


def fields_in(columns: list[str], sample: list[list[Any]]) -> list[Field]:
    """Return a field for each column, and then one for each nested value in the sample rows.

    The columns come first, so that a column's index is also the index of its field.
    """
    nested: dict[Field, None] = {}
    for cells in sample:
        for column, cell in enumerate(cells):
            for keys in _key_paths(cell, ()) if isinstance(cell, list | dict) else ():
                if keys and len(nested) < MAX_NESTED_FIELDS:
                    nested[Field(".".join([columns[column], *keys]), column, keys)] = None
    return [*(Field(name, column) for column, name in enumerate(columns)), *nested]


def _key_paths(cell: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each value nested in a cell. `above` leads to the cell itself."""
    if isinstance(cell, dict) and len(above) < MAX_DEPTH:
        for key, value in cell.items():
            yield from _key_paths(value, (*above, key))
    elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
        for item in cell:
            yield from _key_paths(item, above)
    else:
        yield above


def _values_at(cell: Any, keys: tuple[str, ...]) -> Iterator[Any]:
    """Yield every value that `keys` lead to in a cell, looking into each item of any list."""
    for item in cell if isinstance(cell, list) else [cell]:
        if not keys and item is not None:
            yield item
        elif keys and isinstance(item, dict):
            yield from _values_at(item.get(keys[0]), keys[1:])
