"""This module opens Parquet and Arrow files as tables."""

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
    """Open a Parquet file as a table that is read a batch at a time."""

    def batches(file: IO[bytes]) -> Batches:
        reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        return reader.schema_arrow, reader.iter_batches(1024)

    return _table_from_batches(path, "Parquet", batches)


def open_arrow(path: Path, options: FileOptions) -> Table:
    """Open a file in Arrow's stream format, which is the format that the datasets library saves."""

    def batches(file: IO[bytes]) -> Batches:
        reader = pa.ipc.open_stream(file)
        return reader.schema, iter(reader)

    return _table_from_batches(path, "an Arrow stream", batches)


def _table_from_batches(path: Path, kind: str, batches: Callable[[IO[bytes]], Batches]) -> Table:
    """Return a table of the record batches that `batches` reads from the open file.

    `kind` names the format in error messages.
    """

    @contextmanager
    def open_batches() -> Iterator[Batches]:
        with path.open("rb") as file:
            try:
                yield batches(file)
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{path} is truncated, or is not {kind} ({error}).") from None

    def rows() -> Iterator[Row]:
        with open_batches() as (_, parts):
            columns = ([column.to_pylist() for column in batch] for batch in parts)
            cells = (list(row) for part in columns for row in zip(*part, strict=True))
            yield from enumerate(cells, 1)

    with open_batches() as (schema, _):
        # The datasets library stores classes as numbers, and their names in the metadata.
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    items = {name: _item_feature(feature) for name, feature in features.items()}
    class_names = {name: item["names"] for name, item in items.items() if "names" in item}
    return Table(path, schema.names, rows, schema=schema, class_names=class_names)


def _item_feature(feature: Any) -> Any:
    """Return the type of a list column's items, or the type of any other column unchanged.

    A *feature* is the datasets library's description of a column's type.
    """
    return feature[0] if isinstance(feature, list) else feature.get("feature", feature)
