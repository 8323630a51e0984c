"""What can be chosen as text or label: a column, or a value inside its nested cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sentilab.readers.tables.table import cell_text

MAX_DEPTH, MAX_NESTED_FIELDS = 8, 1000


@dataclass(frozen=True)
class Field:
    name: str  # as "data.text" for {"data": {"text": ...}}
    column: int
    keys: tuple[str, ...] = ()

    @property
    def short_name(self) -> str:
        return self.keys[-1] if self.keys else self.name

    def of(self, cells: list[Any]) -> Any:
        """Its value in a row. A list of one value, however often, is that value."""
        cell = cells[self.column]
        if not self.keys and not isinstance(cell, list):
            return cell
        values = list({cell_text(value): value for value in _found(cell, self.keys)}.values())
        return values if values[1:] else next(iter(values), None)


def fields_in(columns: list[str], sample: list[list[Any]]) -> list[Field]:
    """The columns come first, so that their numbers hold."""
    nested: dict[Field, None] = {}
    for cells in sample:
        for column, cell in enumerate(cells):
            for keys in _paths(cell, ()) if isinstance(cell, list | dict) else ():
                if keys and len(nested) < MAX_NESTED_FIELDS:
                    nested[Field(".".join([columns[column], *keys]), column, keys)] = None
    return [*(Field(name, column) for column, name in enumerate(columns)), *nested]


def _paths(cell: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(cell, dict) and len(above) < MAX_DEPTH:
        for key, value in cell.items():
            yield from _paths(value, (*above, key))
    elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
        for item in cell:
            yield from _paths(item, above)
    else:
        yield above


def _found(cell: Any, keys: tuple[str, ...]) -> Iterator[Any]:
    for item in cell if isinstance(cell, list) else [cell]:
        if not keys and item is not None:
            yield item
        elif keys and isinstance(item, dict):
            yield from _found(item.get(keys[0]), keys[1:])
