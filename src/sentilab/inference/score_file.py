"""This module writes a copy of a user's file, with the model's answer added to each row."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sentilab.config import FileOptions
from sentilab.inference.predictor import Predictor
from sentilab.readers.column_roles import select
from sentilab.readers.selection import Selection
from sentilab.readers.tables.formats import open_table
from sentilab.readers.tables.writers import TableWriter, distinct_names
from sentilab.tasks.prediction import Decision
from sentilab.utils.progress import progress_bar

log = logging.getLogger(__name__)
# These limit a chunk, so that a large file is never in memory at once.
CHUNK_ROWS, CHUNK_CHARACTERS = 4096, 4_000_000
T = TypeVar("T")
Chunk = list[tuple[list[Any], str]]  # A chunk has each row's cells and its text.


def score_file(
    predictor: Predictor,
    source: Path,
    target: Path,
    options: FileOptions,
    escape: bool = True,
    decision: Decision | None = None,
) -> None:
    """Write the rows of `source` to `target`, with columns for the predictions added.

    `options` says how to read the source. `escape` keeps a spreadsheet from reading a cell as a
    formula. `decision` holds the user's top-k, minimum confidence and threshold.
    """
    writer, decision = TableWriter(target, escape=escape), decision or Decision()
    sample = predictor.example_prediction(decision).columns(decision)
    added = {name: pa.scalar("" if cell is None else cell).type for name, cell in sample.items()}
    table = open_table(source, options)
    writer.separator, writer.bom = table.separator or ",", table.wants_bom
    selection = select(table, options, labelled=False)
    log.info("%s: %s", source.name, " ".join([selection.describe(), *table.notes]))

    total = 0  # A first pass over the file finds any bad row before the slow predictions begin.
    rows = chain.from_iterable(_chunks(selection))
    for total, (cells, _) in enumerate(progress_bar("read", None, "row", iterable=rows), 1):
        writer.check_fits(total, cells)

    columns = table.columns + distinct_names([*table.columns, *added])[len(table.columns) :]
    types = table.schema.types if table.schema else [None] * len(table.columns)
    unlabeled = unsure = 0

    def encode_chunk(chunk: Chunk) -> tuple[Chunk, list[str], dict[int, np.ndarray]]:
        texts = [text for _, text in chunk]
        return chunk, texts, predictor.encode(texts)

    def scored_rows() -> Iterator[list[Any]]:
        nonlocal unlabeled, unsure
        with progress_bar("predict", total, "row") as bar:
            for chunk, texts, tokens in _prefetch(map(encode_chunk, _chunks(selection))):
                answers = predictor.predictions(texts, tokens)
                for (cells, _), answer in zip(chunk, answers, strict=True):
                    if answer.is_empty:
                        unlabeled += 1
                        yield cells and cells + [None] * len(added)
                    else:
                        new = [*answer.apply_decision(decision).columns(decision).values()]
                        unsure += new[0] is None
                        yield cells + new
                bar.update(len(chunk))

    writer.write(columns, scored_rows(), [*types, *added.values()])
    log.info("Wrote %s rows to %s.", f"{total:,}", target)
    if unlabeled:
        log.info("Rows without text, and so without a label: %s.", f"{unlabeled:,}")
    if unsure:
        log.info("Rows below the confidence, and so without a label: %s.", f"{unsure:,}")
    if writer.escaped_cells:
        log.info(
            "Cells that start with = + - or @ got an apostrophe, so that a spreadsheet shows them "
            "as text: %s. --no-escape turns this off.",
            f"{writer.escaped_cells:,}",
        )


def _prefetch(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, while another thread prepares the next item.

    The next chunk is then tokenized while the current chunk is scored and written.
    """
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _chunks(selection: Selection) -> Iterator[Chunk]:
    """Yield the file's rows in chunks of limited size. The last chunk may be empty."""
    chunk: Chunk = []
    size = 0
    for _, cells, text in selection.rows():
        chunk.append((cells, text))
        size += len(text)
        if len(chunk) == CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    yield chunk
