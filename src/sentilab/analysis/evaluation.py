"""This module measures how well a model does on labelled rows, and lists its mistakes."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.analysis.as_trained import lacks_labels, training_selection
from sentilab.analysis.label_matching import match_labels
from sentilab.analysis.source_rows import SourceRows
from sentilab.config import DataConfig, FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data import imdb
from sentilab.data.corpus import Rows, first_occurrences
from sentilab.data.labels import MAX_CLASSES, label_key
from sentilab.data.near_duplicates import with_sketches
from sentilab.data.seen import warn_of_seen_rows
from sentilab.data.targets import FORMS
from sentilab.data.tokenizing import warn_if_unknown
from sentilab.errors import NoLabels, UserError
from sentilab.inference.predictor import Predictor
from sentilab.readers.imdb_copies import is_imdb
from sentilab.readers.label_forms import require_no_separator
from sentilab.readers.loading import read_test_records
from sentilab.readers.paths import expand_paths
from sentilab.readers.records import Records
from sentilab.readers.tables.writers import TableWriter
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import INCOMPLETE_RECORD, splits_of, texts_seen_by
from sentilab.runs.row_files import KeptMistakes
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


@dataclass
class ScoredRows:
    """This class holds a model's answers on labelled rows, with the texts and the class names.

    A row is seen if the model or an ancestor has trained or validated on it, on a near-duplicate of
    it, or on its group.
    """

    task: LabelledTask
    data: str
    labels: list[str]  # The model's labels come first, then the labels that it does not know.
    answers: Answers
    texts: list[str]  # A text that is unavailable is an empty string.
    places: list[str]  # These say where each row came from, such as "test row 7".
    seen_rows: int | None = None  # This counts the seen rows. It is None if that is unknown.
    unseen_accuracy: float | None = None  # It is set only if some rows are seen and some are not.
    # This mask marks the seen rows. It is empty for a run's stored test predictions.
    seen: np.ndarray = field(default_factory=lambda: np.empty(0))
    # These are the texts' word counts, for when the texts are unavailable.
    words: list[int] | None = None

    def __post_init__(self) -> None:
        self.answers = self.answers.pad_labels(len(self.labels))

    def metrics(self) -> dict[str, Any]:
        """Return the task's metrics, the constant baseline's score and the count of seen rows."""
        about = {"data": self.data, "rows": len(self.answers), "labels": self.labels}
        seen = {"seen_rows": self.seen_rows, "unseen_accuracy": self.unseen_accuracy}
        measures = self.task.measures(self.answers, self.labels, self.texts)
        return about | measures | self.task.against_constant(self.answers) | seen

    def unseen_answers(self) -> Answers:
        """Return the answers on the rows that the model has not trained or validated on."""
        return self.answers.take(~self.seen) if self.seen.any() else self.answers

    def mistakes(self) -> Iterator[list[Any]]:
        """Yield each mistake's place, label, answer, confidence and text, the worst first."""
        rows, form = self.answers.wrong_rows(), FORMS[self.task.label_form]
        wrong = self.answers.take(rows)
        sides = (form.decode(side, self.labels) for side in (wrong.targets, wrong.predicted))
        for row, label, answer, doubt in zip(rows, *sides, wrong.mistake_severity(), strict=True):
            yield [self.places[row], label, answer, round(float(doubt), 6), self.texts[row]]


def score_stored_test(run: RunFolder, with_texts: bool) -> ScoredRows:
    """Return a run's answers on its test rows, read from its stored predictions.

    If `with_texts` is true, all the test texts are read from the run's data. Otherwise only the
    texts that the run stored with its mistakes are filled in.
    """
    result = run.read_finished()
    task = replace(labelled_task(result.task, run.path), **result.decision)
    if not result.n_test:
        raise UserError(f"{run} has no test rows. Name labelled data to measure it on.")
    answers = run.read_predictions()
    texts, words = [], None
    if with_texts:
        texts = splits_of(result, run, only="test").test.texts
    elif run.mistakes.exists():
        with run.offer_repair():
            kept = KeptMistakes.read(run.mistakes)
        texts, words = [kept.texts.get(row, "") for row in range(result.n_test)], kept.words
    name, labels = f"{result.data}, test rows", result.labels + result.unseen_labels
    scored = ScoredRows(task, name, labels, answers, texts, _test_places(texts), words=words)
    scored.seen_rows, scored.unseen_accuracy = result.n_seen_test, result.unseen_test_accuracy
    for warning in result.warnings:
        log.warning("%s", warning)
    return scored


def read_labelled_records(
    predictor: Predictor, source: DataConfig, renamed: Mapping[str, str]
) -> Records | None:
    """Read the labelled rows of a data set, or return None if the data has no labels.

    `renamed` maps labels in the data to the model's labels, as the flag --map does.
    """
    if lacks_labels(source, Path(source.path), predictor.path, [*predictor.labels, *renamed]):
        return None
    try:
        records = _read_records(source.path, source)
    except NoLabels:
        return None
    if source.label_form == LABEL_SETS and not source.label_separator:
        names = set(FORMS[LABEL_SETS].label_names(records.labels))
        require_no_separator(names.difference(predictor.labels), predictor.labels)
    if records.is_unlabeled and "-1" not in predictor.labels:
        return None
    for note in records.notes:
        log.info("%s", note)
    for caution in records.cautions:
        log.warning("%s", caution)
    return records


def score_records(
    predictor: Predictor, data: str, records: Records, given: Mapping[str, str]
) -> ScoredRows:
    """Predict labelled records, and return the answers with the seen rows marked.

    `data` names the records in messages. `given` maps their labels to the model's labels.
    """
    form = FORMS[predictor.task.label_form]
    written = form.label_names(records.labels)
    matched = match_labels(written, predictor.labels, given)
    if renamed := [f"{key} as {name}" for key, name in matched.items() if key != label_key(name)]:
        log.info("Reading the label %s.", ", ".join(renamed))
    unknown = [name for name in matched.values() if name not in predictor.labels]
    if len(unknown) > MAX_CLASSES:
        raise UserError(f"{data} has {len(matched):,} labels; the limit is {MAX_CLASSES:,}.")
    if unknown:
        shown = ", ".join(map(repr, unknown[:20]))
        log.warning("Labels never seen in training, whose rows count as wrong: %s.", shown)
    labels = predictor.labels + unknown
    numbers = {label: labels.index(matched[label_key(label)]) for label in set(written)}
    targets = form.encode(records.labels, numbers, records.places)
    warn_if_unknown(predictor.spec.tokenizer, records.texts)
    answers = predictor.answers(records.texts, targets, "evaluate")
    rows = with_sketches(records.to_unlabeled_rows())
    groups = first_occurrences(rows.texts if rows.named_groups is None else rows.named_groups)
    answers = replace(answers, groups=groups)
    scored = ScoredRows(predictor.task, data, labels, answers, records.texts, records.places)
    return _with_seen_rows(scored, predictor, rows)


def _with_seen_rows(scored: ScoredRows, predictor: Predictor, rows: Rows) -> ScoredRows:
    """Mark the rows that the model has seen in training, and warn if there are any."""
    record = predictor.spec.seen or texts_seen_by(predictor.path)
    seen = record.unfit_for_test(rows)
    accuracy = scored.task.unseen_row_accuracy(seen, scored.answers)
    warn_of_seen_rows(seen, "rows", accuracy)
    if not record.complete:
        log.warning("%s", INCOMPLETE_RECORD)
    count = int(seen.sum()) if seen.any() or record.complete else None
    return replace(scored, seen=seen, seen_rows=count, unseen_accuracy=accuracy)


def _read_records(data: str, options: FileOptions) -> Records:
    """Read the rows to evaluate on, from the user's files or from IMDB's test split."""
    if not is_imdb(data):
        return read_test_records(data, options)
    corpus = imdb.load_imdb(data)
    assert corpus.test is not None
    places = _test_places(corpus.test.texts)
    return Records(corpus.test.texts, [corpus.labels[t] for t in corpus.test.targets], places)


def _test_places(texts: list[str]) -> list[str]:
    return [f"test row {number}" for number in range(1, len(texts) + 1)]


def write_mistakes(scored: ScoredRows, source: DataConfig, writer: TableWriter) -> None:
    """Write a table of the mistakes, each with the other columns of its row in `source`."""
    paths, mistakes = source.test_path or source.path, list(scored.mistakes())
    own_files = paths is not None and not is_imdb(expand_paths(paths)[0])
    like = training_selection(source) if source.test_path else None
    read = read_test_records(paths, source, like).selections if own_files else []
    tables = SourceRows(read, {text for *_, text in mistakes})
    rows = []
    for place, label, answer, doubt, text in mistakes:
        cells = row.others if (row := tables.take(text, place, label)) else {}
        rows.append([place, label, answer, doubt, text, *map(cells.get, tables.columns)])
    columns = ["where", "label", "predicted_label", scored.answers.severity_heading, "text"]
    writer.write_list(columns + tables.columns, rows)
    log.info("Wrote %d mistakes to %s.", len(rows), writer.path)
