"""Parquet and Arrow."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.table import Row, Table

Batches = tuple[pa.Schema, Iterator[pa.RecordBatch]]


def open_parquet(path: Path, options: FileOptions) -> Table:
    def batches(file: IO[bytes]) -> Batches:
        reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        return reader.schema_arrow, reader.iter_batches(1024)

    return _table(path, "Parquet", batches)


def open_arrow(path: Path, options: FileOptions) -> Table:
    """The stream format, in which the datasets library saves."""

    def batches(file: IO[bytes]) -> Batches:
        reader = pa.ipc.open_stream(file)
        return reader.schema, iter(reader)

    return _table(path, "an Arrow stream", batches)


def _table(path: Path, kind: str, batches: Callable[[IO[bytes]], Batches]) -> Table:
    @contextmanager
    def opened() -> Iterator[Batches]:
        with path.open("rb") as file:
            try:
                yield batches(file)
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{path} is truncated, or is not {kind} ({error}).") from None

    def rows() -> Iterator[Row]:
        with opened() as (_, parts):
            columns = ([column.to_pylist() for column in batch] for batch in parts)
            cells = (list(row) for part in columns for row in zip(*part, strict=True))
            yield from enumerate(cells, 1)

    with opened() as (schema, _):
        # The datasets library stores classes as numbers, and their names beside them.
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    items = {name: _item_of(feature) for name, feature in features.items()}
    class_names = {name: item["names"] for name, item in items.items() if "names" in item}
    return Table(path, schema.names, rows, schema=schema, class_names=class_names)


def _item_of(feature: Any) -> Any:
    """Of a column of lists, what describes their items."""
    return feature[0] if isinstance(feature, list) else feature.get("feature", feature)
