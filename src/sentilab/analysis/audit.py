"""What is wrong with a data set's labels, and which of its texts repeat."""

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
from sentilab.cross_validation import out_of_fold
from sentilab.data.corpus import Corpus, Rows, TrainingData
from sentilab.data.holdout import grouped
from sentilab.data.near_duplicates import groups_of, sketches_of
from sentilab.data.splits import make_splits
from sentilab.readers.imdb_copies import is_imdb
from sentilab.readers.loading import load_corpus, read_splits, training_rows
from sentilab.readers.paths import names_in
from sentilab.runs.folder import RunFolder
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.utils.files import read_only_cache

log = logging.getLogger(__name__)
FOLDS, MORE_FOLDS, FEW_ROWS = 5, 10, 5000
SET_ASIDE = 0.05  # of the rows, at most
Table = tuple[list[str], list[list[Any]]]  # columns and rows


@dataclass
class Audit:
    figures: dict[str, Any]
    suspects: Table
    duplicates: Table


def audit(config: Config) -> Audit:
    corpus = load_corpus(config.data)
    rows, labels, sources = corpus.train, corpus.labels, _sources(config.data, corpus)
    for note in corpus.notes:
        log.info("%s", note)
    splits = make_splits(corpus, replace(config.data, folds=None))
    answers = held_out_answers(config, corpus.name, labels, grouped(rows, config.data))
    suspects, how_wrong = answers.suspects()

    texts = rows.texts + splits.val.texts + splits.test.texts
    groups = dict(zip(texts, groups_of(sketches_of(texts)).tolist(), strict=True))
    alike, same = _repeated(groups[text] for text in rows.texts), _repeated(rows.texts)
    torn = [twins for twins in same if len(np.unique(rows.targets[twins], axis=0)) > 1]
    near = [twins for twins in alike if len({rows.texts[row] for row in twins}) > 1]

    def overlap(held: Rows, earlier: list[str]) -> dict[str, int]:
        exact, similar = set(earlier), {groups[text] for text in earlier}
        copies = sum(text in exact for text in held.texts)
        matches = sum(groups[text] in similar for text in held.texts)
        return {"rows": len(held), "copies": copies, "near_duplicates": matches - copies}

    def table(chosen: Iterable[int], **columns: Any) -> Table:
        """`columns` have a cell for each row of the data."""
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
        "with_different_labels": [[sources[row].number for row in twins] for twins in torn],
        "near_duplicates": [[sources[row].number for row in twins] for twins in near],
        "validation_overlap": overlap(splits.val, splits.train.texts),
        "test_overlap": overlap(splits.test, splits.train.texts + splits.val.texts),
    }
    columns = {name: cells.tolist() for name, cells in how_wrong.items()}
    listed = table(suspects, suggested=rows.form.spelled(answers.predicted, labels), **columns)
    numbers = {row: number for number, twins in enumerate(alike, 1) for row in twins}
    return Audit(figures, listed, table(numbers, group=numbers))


def held_out_answers(config: Config, name: str, labels: list[str], rows: Rows) -> Answers:
    """Each is from a model that has not seen the row's label.

    Wrong labels mislead those models too, so they are fitted again without the worst suspects.
    """
    folds = min(MORE_FOLDS if len(rows) <= FEW_ROWS else FOLDS, len(set(rows.originals())))
    config = with_values(config, {"data.folds": config.data.folds or folds})
    data = TrainingData(name, labels, rows, rows.none(), [])

    def scored(suspect: np.ndarray | None) -> Answers:
        with tempfile.TemporaryDirectory() as scratch, read_only_cache():
            folder = RunFolder(Path(scratch))
            logits, _ = out_of_fold(experiment.fit, config, data, folder, suspect=suspect)
        task = labelled_task(config.task).for_targets(rows.targets, None, config.data)
        logits /= task.temperature(logits, rows.targets)
        task = task.fitted_on(logits, rows.targets)
        return task.answers(task.probabilities(logits), rows.targets)

    worst = scored(None).suspects()[0][: int(SET_ASIDE * len(rows))]
    log.info("Again, without training on the %d most suspect rows.", len(worst))
    return scored(np.isin(np.arange(len(rows)), worst))


def _repeated(keys: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each key that has several."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [twins for twins in rows.values() if twins[1:]]


def _sources(data: DataConfig, corpus: Corpus) -> list[SourceRow]:
    """One for each training row. Where those are in several files, each names its own."""
    rows = corpus.train
    labels = rows.form.spelled(rows.targets, corpus.labels)
    if is_imdb(names_in(data.path)[0]):
        return [SourceRow(number, "", label, {}) for number, label in enumerate(labels, 1)]
    records = training_rows(read_splits(data.path, data, data.subset))
    tables = SourceRows(records.selections, set(rows.texts), len(records.selections) > 1)
    every = enumerate(zip(rows.texts, records.places, labels, strict=True), 1)
    return [
        tables.take(text, place, label) or SourceRow(number, place, label, {"file": place})
        for number, (text, place, label) in every
    ]
