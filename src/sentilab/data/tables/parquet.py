"""Parquet."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sentilab.config import FileOptions
from sentilab.data.tables.table import Row, Table
from sentilab.errors import UserError


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path} is truncated, or is not Parquet ({error}).") from None


def open_parquet(path: Path, options: FileOptions) -> Table:
    def rows() -> Iterator[Row]:
        with _opened(path) as file:
            number = 0
            for batch in file.iter_batches(1024):
                for cells in zip(*(column.to_pylist() for column in batch), strict=True):
                    number += 1
                    yield number, list(cells)

    with _opened(path) as file:
        schema = file.schema_arrow
    # The datasets library stores classes as numbers, and their names beside them.
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    class_names = {name: kind["names"] for name, kind in features.items() if "names" in kind}
    return Table(path, schema.names, rows, schema=schema, class_names=class_names)
