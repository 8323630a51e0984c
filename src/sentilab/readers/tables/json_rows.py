"""This module opens JSON and JSON Lines files as tables."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.names import KNOWN_NAMES
from sentilab.readers.tables.table import Row, Table, read_lines

MAX_JSON_CHARACTERS = 2**31 - 1  # A whole .json file may be one line.
RecordSource = Callable[[], Iterator[tuple[int, Any]]]


def open_json_lines(path: Path, options: FileOptions) -> Table:
    """Open a file that has one JSON record on each line."""

    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, options.encoding), 1):
            try:
                yield number, json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(f"{path}: line {number} is not whole JSON ({cause}).") from None

    return _table_from_records(path, records, "line")


def open_json(path: Path, options: FileOptions) -> Table:
    """Open a JSON file of records. A file of several JSON values is read as JSON Lines."""
    try:
        document = json.loads("".join(read_lines(path, options.encoding, MAX_JSON_CHARACTERS)))
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return open_json_lines(path, options)
        raise UserError(f"{path} is truncated, or is not JSON ({error}).") from None
    records = _records_in(path, document)
    return _table_from_records(path, lambda: enumerate(records, 1), "record")


def _records_in(path: Path, document: Any) -> list[Any]:
    """Return the records of a JSON document, which may be arranged by row or by column."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        values = list(document.values())
        nested = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(nested) == 1:  # The records are wrapped, as in {"data": [{...}, ...]}.
            return nested[0]
        if document.keys() - {"index"} == {"columns", "data"}:  # This is pandas' orient="split".
            with suppress(TypeError, ValueError):
                names = [*map(str, document["columns"])]
                records = [dict(zip(names, row, strict=True)) for row in document["data"]]
                return _add_ids(records, document.get("index", range(len(records))))
        if not any(isinstance(value, list | dict) for value in values):
            return [document]
        # By default, pandas writes columns as in {"text": {"0": ...}}.
        if all(isinstance(value, dict) for value in values):
            keys = list(dict.fromkeys(key for column in values for key in column))
            names_outside = KNOWN_NAMES.isdisjoint(keys) and KNOWN_NAMES.intersection(document)
            if names_outside or all(key.isdigit() for key in keys):
                records = [{name: document[name].get(key) for name in document} for key in keys]
                return _add_ids(records, keys)
            return _add_ids(values, document)  # The keys are ids, as in {"id 1": {...}, ...}.
        lengths = {len(value) if isinstance(value, list) else None for value in values}
        # Each column is a list, as in {"text": [...]}.
        if not nested and len(lengths) == 1 and None not in lengths:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    raise UserError(f'{path} must hold one list of records, as in [{{"text": ..., "label": ...}}].')


def _add_ids(records: list[dict[str, Any]], ids: Iterable[Any]) -> list[dict[str, Any]]:
    """Return the records with `ids` added as a last column, one id for each record.

    Ids that merely count the records from 0 are not added.
    """
    ids = list(ids)
    if [*map(str, ids)] == [*map(str, range(len(records)))]:
        return records
    taken = {name for record in records for name in record}
    column = next((name for name in ("id", "index", "idx") if name not in taken), "record_id")
    return [record | {column: key} for record, key in zip(records, ids, strict=True)]


def _table_from_records(path: Path, records: RecordSource, unit: str) -> Table:
    """Return a table with a column for each key in the records. A bare string is a "text" cell."""

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in records():
            if not isinstance(record, dict | str):
                raise UserError(f"{path}: {unit} {number} is not a JSON object.")
            yield number, {"text": record} if isinstance(record, str) else record

    def rows() -> Iterator[Row]:
        for number, record in objects():
            yield number, [record.get(name) for name in columns] if record else []

    columns = list(dict.fromkeys(name for _, record in objects() for name in record))
    if not columns:
        raise UserError(f"{path} is empty.")
    return Table(path, columns, rows, unit)
