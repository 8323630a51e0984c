"""This module picks the unlabeled rows that are most worth labelling, by margin sampling.

A row's margin is small when the model is torn between two answers.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.config import FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data.corpus import Rows
from sentilab.data.near_duplicates import groups_of, with_sketches
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.readers.column_roles import select
from sentilab.readers.label_sets import NOT_LABELLED
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.formats import open_table
from sentilab.readers.tables.writers import TableWriter
from sentilab.runs.lineage import texts_seen_by

LABEL = "label"


@dataclass
class Pool:
    """A Pool holds the rows that could be labelled, without any column that looks like a label."""

    columns: list[str]
    cells: dict[str, list[Any]]  # This maps each text to the cells of its row.

    @classmethod
    def from_file(cls, file: Path, options: FileOptions, wanted: set[str]) -> "Pool":
        """Read the first row of the file for each of the `wanted` texts."""
        table = open_table(file, options)
        chosen, columns = select(table, options, labelled=False), Columns(table)
        texts = {field.column for field in chosen.texts}
        others = [index for index in range(len(table.columns)) if index not in texts]
        labels = {index for index in others if columns.find_named_labels([index])}
        labels |= set(columns.find(options.label_column)) if options.label_column else set()
        kept = sorted(texts | set(others) - labels) if table.has_header else []
        cells: dict[str, list[Any]] = {}
        for _, row, text in chosen.rows():
            if text in wanted:
                cells.setdefault(text, [row[index] for index in kept] or [text])
        return cls([table.columns[index] for index in kept] or ["text"], cells)


def write_rows_to_label(predictor: Predictor, pool: Pool, count: int, writer: TableWriter) -> int:
    """Write up to `count` rows with the smallest margins, and return how many were written.

    Rows whose true labels the model has seen are left out. Only one row is taken from each group
    of near-duplicates.
    """
    rows = with_sketches(Rows.without_labels(list(pool.cells)))
    tokens = predictor.encode(rows.texts)
    seen = texts_seen_by(predictor.path).labelled_part().unfit_for_test(rows)
    new = np.intersect1d(np.flatnonzero(~seen), list(tokens))
    if not len(new):
        raise UserError("Every row has a label already, or the model has trained on it.")
    # Shuffling breaks ties between equal margins at random.
    new = np.random.default_rng(0).permutation(new)
    outputs = predictor.probabilities([tokens[row] for row in new], "rank")
    ranked = new[np.argsort(predictor.task.margins(outputs), kind="stable")]
    assert rows.sketches is not None
    _, firsts = np.unique(groups_of(rows.sketches)[ranked], return_index=True)
    # In multi-label data an empty cell may mean "no label applies", so a marker is written.
    to_do = NOT_LABELLED if predictor.task.label_form == LABEL_SETS else None
    chosen = [[*pool.cells[rows.texts[row]], to_do] for row in ranked[np.sort(firsts)][:count]]
    writer.write_list([*pool.columns, LABEL], chosen)
    return len(chosen)
