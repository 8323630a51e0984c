"""A copy of a user's file, with the model's answer added to each row."""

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
from sentilab.readers.selection import Selection, select
from sentilab.readers.tables.formats import open_table
from sentilab.readers.tables.writers import TableWriter, distinct_names
from sentilab.tasks.prediction import Decision
from sentilab.utils.progress import progress_bar

log = logging.getLogger(__name__)
CHUNK_ROWS, CHUNK_CHARACTERS = 4096, 4_000_000  # in memory at a time
T = TypeVar("T")
Chunk = list[tuple[list[Any], str]]  # each row's cells and its text


def score_file(
    predictor: Predictor,
    source: Path,
    target: Path,
    options: FileOptions,
    escape: bool = True,
    decision: Decision | None = None,
) -> None:
    writer, decision = TableWriter(target, escape=escape), decision or Decision()
    sample = predictor.sample(decision).columns(decision)
    added = {name: pa.scalar("" if cell is None else cell).type for name, cell in sample.items()}
    table = open_table(source, options)
    writer.separator, writer.bom = table.separator or ",", table.wants_bom
    chosen = select(table, options, labelled=False)
    log.info("%s: %s", source.name, " ".join([chosen.describe(), *table.notes]))

    total = 0  # a first pass, so that a bad row is met before the long work
    rows = chain.from_iterable(_chunks(chosen))
    for total, (cells, _) in enumerate(progress_bar("read", None, "row", iterable=rows), 1):
        writer.check_fits(total, cells)

    columns = table.columns + distinct_names([*table.columns, *added])[len(table.columns) :]
    types = table.schema.types if table.schema else [None] * len(table.columns)
    unlabeled = unsure = 0

    def encoded(chunk: Chunk) -> tuple[Chunk, list[str], dict[int, np.ndarray]]:
        texts = [text for _, text in chunk]
        return chunk, texts, predictor.encode(texts)

    def scored_rows() -> Iterator[list[Any]]:
        nonlocal unlabeled, unsure
        with progress_bar("predict", total, "row") as bar:
            for chunk, texts, tokens in _one_ahead(map(encoded, _chunks(chosen))):
                answers = predictor.predictions(texts, tokens)
                for (cells, _), answer in zip(chunk, answers, strict=True):
                    if answer.is_empty:
                        unlabeled += 1
                        yield cells and cells + [None] * len(added)
                    else:
                        new = [*answer.decided(decision).columns(decision).values()]
                        unsure += new[0] is None
                        yield cells + new
                bar.update(len(chunk))

    writer.write(columns, scored_rows(), [*types, *added.values()])
    log.info("Wrote %s rows to %s.", f"{total:,}", target)
    if unlabeled:
        log.info("Rows without text, and so without a label: %s.", f"{unlabeled:,}")
    if unsure:
        log.info("Rows below the confidence, and so without a label: %s.", f"{unsure:,}")
    if writer.escaped:
        log.info(
            "Cells that start with = + - or @ got an apostrophe, so that a spreadsheet shows them "
            "as text: %s. --no-escape turns this off.",
            f"{writer.escaped:,}",
        )


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item on another thread, so that no core idles while rows are written."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _chunks(chosen: Selection) -> Iterator[Chunk]:
    chunk: Chunk = []
    size = 0
    for _, cells, text in chosen.rows():
        chunk.append((cells, text))
        size += len(text)
        if len(chunk) == CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    yield chunk
