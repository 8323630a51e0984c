"""This module audits a data set for wrong labels, repeated texts and overlap between splits.

A suspect is a row whose label disagrees with the out-of-fold prediction for that row.
"""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sentilab import experiment
from sentilab.analysis.source_rows import SourceRow, SourceRows
from sentilab.config import Config, DataConfig, with_values
from sentilab.cross_validation import out_of_fold_logits, out_of_fold_task
from sentilab.data.corpus import Corpus, Rows, TrainingData
from sentilab.data.holdout import assign_groups
from sentilab.data.near_duplicates import groups_of, sketches_of
from sentilab.data.splits import make_splits
from sentilab.readers.imdb_copies import is_imdb
from sentilab.readers.loading import load_corpus, read_splits, training_rows
from sentilab.readers.paths import expand_paths
from sentilab.runs.folder import RunFolder
from sentilab.tasks.answers import Answers
from sentilab.utils.files import read_only_cache

log = logging.getLogger(__name__)
FOLDS, MORE_FOLDS, FEW_ROWS = 5, 10, 5000
SET_ASIDE = 0.05  # At most this share of the rows is left out of the second fit as suspect.
MANY_ROWS = 20_000
Listing = tuple[list[str], list[list[Any]]]  # This holds the column names and the rows.


@dataclass
class Audit:
    """An Audit holds the summary counts, the list of suspects and the list of duplicates."""

    figures: dict[str, Any]
    suspects: Listing
    duplicates: Listing


def audit(config: Config) -> Audit:
    """Find the suspect labels, the duplicates and the overlap between splits in a data set."""
    corpus = load_corpus(config.data)
    rows, labels, sources = corpus.train, corpus.labels, _source_rows(config.data, corpus)
    for note in corpus.notes:
        log.info("%s", note)
    splits = make_splits(corpus, replace(config.data, folds=None))
    answers = held_out_answers(config, corpus.name, labels, assign_groups(rows, config.data))
    suspects, how_wrong = answers.suspects()

    texts = rows.texts + splits.val.texts + splits.test.texts
    groups = dict(zip(texts, groups_of(sketches_of(texts)).tolist(), strict=True))
    alike, same = (
        _rows_with_equal_keys(groups[text] for text in rows.texts),
        _rows_with_equal_keys(rows.texts),
    )
    conflicting = [twins for twins in same if len(np.unique(rows.targets[twins], axis=0)) > 1]
    near = [twins for twins in alike if len({rows.texts[row] for row in twins}) > 1]

    def overlap(held: Rows, earlier: list[str]) -> dict[str, int]:
        """Count the `held` rows that are copies or near-duplicates of an `earlier` text."""
        exact, similar = set(earlier), {groups[text] for text in earlier}
        copies = sum(text in exact for text in held.texts)
        matches = sum(groups[text] in similar for text in held.texts)
        return {"rows": len(held), "copies": copies, "near_duplicates": matches - copies}

    def table(chosen: Iterable[int], **columns: Any) -> Listing:
        """Return the column names and the cells of a table that lists the `chosen` rows.

        Each keyword argument adds a column. Its value is indexed by the row's position in the data.
        """
        chosen = list(chosen)
        others = list(dict.fromkeys(name for row in chosen for name in sources[row].others))
        return ["row", "text", "label", *columns, *others], [
            [
                *(sources[row].number, rows.texts[row], sources[row].label),
                *(cells[row] for cells in columns.values()),
                *map(sources[row].others.get, others),
            ]
            for row in chosen
        ]

    figures = {
        "data": corpus.name,
        "rows": len(rows),
        "suspects": len(suspects),
        "repeated_texts": len(same),
        "with_different_labels": [[sources[row].number for row in twins] for twins in conflicting],
        "near_duplicates": [[sources[row].number for row in twins] for twins in near],
        "validation_overlap": overlap(splits.val, splits.train.texts),
        "test_overlap": overlap(splits.test, splits.train.texts + splits.val.texts),
    }
    columns = {name: cells.tolist() for name, cells in how_wrong.items()}
    listed = table(suspects, suggested=rows.form.decode(answers.predicted, labels), **columns)
    numbers = {row: number for number, twins in enumerate(alike, 1) for row in twins}
    return Audit(figures, listed, table(numbers, group=numbers))


def held_out_answers(config: Config, name: str, labels: list[str], rows: Rows) -> Answers:
    """Return an out-of-fold answer for each row, from a model that has not seen the row's label.

    Wrong labels mislead those models too, so they are fitted again without the worst suspects.
    """
    folds = min(MORE_FOLDS if len(rows) <= FEW_ROWS else FOLDS, len(set(rows.originals())))
    config = with_values(config, {"data.folds": config.data.folds or folds})
    if len(rows) > MANY_ROWS:  # The answers are calibrated below, so no model needs its own folds.
        config = with_values(config, {"steps.calibration_rows": 0, "steps.logit_adjustment": 0.0})
    data = TrainingData(name, labels, rows, rows.empty_copy(), [])

    def cross_validate(suspect: np.ndarray | None) -> Answers:
        """Return calibrated out-of-fold answers, without training on the `suspect` rows."""
        with tempfile.TemporaryDirectory() as scratch, read_only_cache():
            folder = RunFolder(Path(scratch))
            logits, _ = out_of_fold_logits(experiment.fit, config, data, folder, suspect=suspect)
        task = out_of_fold_task(config, rows)
        logits /= task.temperature(logits, rows.targets)
        task = task.fit_rule(logits, rows.targets)
        return task.answers(task.outputs(logits), rows.targets)

    worst = cross_validate(None).suspects()[0][: int(SET_ASIDE * len(rows))]
    log.info("Fitting again, without training on the %d most suspect rows.", len(worst))
    return cross_validate(np.isin(np.arange(len(rows)), worst))


def _rows_with_equal_keys(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return a list of row indices for each key that occurs more than once."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [twins for twins in rows.values() if twins[1:]]


def _source_rows(data: DataConfig, corpus: Corpus) -> list[SourceRow]:
    """Return the row of the user's table that each training row came from.

    If the rows come from several files, each row names its file.
    """
    rows = corpus.train
    labels = rows.form.decode(rows.targets, corpus.labels)
    if is_imdb(expand_paths(data.path)[0]):
        return [SourceRow(number, "", label, {}) for number, label in enumerate(labels, 1)]
    records = training_rows(read_splits(data.path, data, data.subset))
    tables = SourceRows(records.selections, set(rows.texts), len(records.selections) > 1)
    every = enumerate(zip(rows.texts, records.places, labels, strict=True), 1)
    return [
        tables.take(text, place, label) or SourceRow(number, place, label, {"file": place})
        for number, (text, place, label) in every
    ]
