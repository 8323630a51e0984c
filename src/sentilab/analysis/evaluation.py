"""How well a model does on labelled rows."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.analysis.as_trained import lacks_labels
from sentilab.analysis.label_matching import match_labels
from sentilab.config import DataConfig, FileOptions
from sentilab.config.schema import LABEL_SETS
from sentilab.data import imdb
from sentilab.data.corpus import Rows
from sentilab.data.label_forms import require_no_separator
from sentilab.data.labels import MAX_CLASSES, label_key
from sentilab.data.records import Records
from sentilab.data.seen import NO_RECORD, about_seen_rows
from sentilab.data.sources import read_test_records
from sentilab.data.targets import FORMS
from sentilab.data.vocabulary import warn_if_unknown
from sentilab.errors import NoLabels, UserError
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import INCOMPLETE, seen_by, splits_of
from sentilab.runs.row_files import KeptMistakes
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


@dataclass
class Scored:
    """A model's answers, with the texts and the names of the classes."""

    task: LabelledTask
    data: str
    labels: list[str]  # the model's, then any that it does not know
    answers: Answers
    texts: list[str]  # one that is not at hand is empty
    places: list[str]
    seen_rows: int | None = None  # that the model or an ancestor has trained on
    unseen_accuracy: float | None = None  # on the others, if there are both kinds
    seen: np.ndarray = field(default_factory=lambda: np.empty(0))  # of a file: which rows those are
    words: list[int] | None = None  # each text's length, where the texts are not at hand

    def __post_init__(self) -> None:
        self.answers = self.answers.widened(len(self.labels))

    def metrics(self) -> dict[str, Any]:
        about = {"data": self.data, "rows": len(self.answers), "labels": self.labels}
        seen = {"seen_rows": self.seen_rows, "unseen_accuracy": self.unseen_accuracy}
        return about | self.task.measures(self.answers, self.labels, self.texts) | seen

    @property
    def mistake_columns(self) -> list[str]:
        return ["where", "label", "predicted_label", self.answers.doubt, "text"]

    def mistakes(self) -> Iterator[list[Any]]:
        """Rows of those columns, the worst first."""
        rows, form = self.answers.wrong_rows(), FORMS[self.task.label_form]
        wrong = self.answers.take(rows)
        sides = (form.spelled(side, self.labels) for side in (wrong.targets, wrong.predicted))
        for row, label, answer, doubt in zip(rows, *sides, wrong.confidence(), strict=True):
            yield [self.places[row], label, answer, round(float(doubt), 6), self.texts[row]]


def score_stored_test(run: RunFolder, with_texts: bool) -> Scored:
    """From the run's stored predictions. Texts beyond those that it kept need its data."""
    result = run.read_finished()
    task = labelled_task(result.task, run.path)
    if not result.n_test:
        raise UserError(f"{run} has no test rows. Name labelled data to measure it on.")
    answers = run.read_predictions()
    texts, words = [], None
    if with_texts:
        texts = splits_of(result, run, only="test").test.texts
    elif run.mistakes.exists():
        with run.offering_repair():
            kept = KeptMistakes.read(run.mistakes)
        texts, words = [kept.texts.get(row, "") for row in range(result.n_test)], kept.words
    places = _test_places(texts)
    labels = result.labels + result.unseen_labels
    name = f"{result.data}, test rows"
    scored = Scored(
        replace(task, **result.decision), name, labels, answers, texts, places, words=words
    )
    for warning in result.warnings:
        log.warning("%s", warning)
    return replace(
        scored, seen_rows=result.n_seen_test, unseen_accuracy=result.unseen_test_accuracy
    )


def read_labelled(predictor: Predictor, source: DataConfig, model: Path) -> Records | None:
    """None if the data has no labels."""
    if lacks_labels(source, Path(source.path), model, predictor.labels):
        return None
    try:
        records = _read(source.path, source)
    except NoLabels:
        return None
    if source.label_form == LABEL_SETS and not source.label_separator:
        names = set(FORMS[LABEL_SETS].names_in(records.labels))
        require_no_separator(names.difference(predictor.labels), predictor.labels)
    return None if records.all_unlabeled and "-1" not in predictor.labels else records


def score_records(
    predictor: Predictor, data: str, records: Records, given: Mapping[str, str]
) -> Scored:
    for note in records.notes:
        log.info("%s", note)
    form = FORMS[predictor.task.label_form]
    written = form.names_in(records.labels)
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
    scored = Scored(predictor.task, data, labels, answers, records.texts, records.places)
    return _with_seen_rows(scored, predictor)


def _with_seen_rows(scored: Scored, predictor: Predictor) -> Scored:
    record = predictor.spec.seen or (seen_by(predictor.path) if predictor.path else NO_RECORD)
    seen = record.unfit_for_test(Rows.without_labels(scored.texts).sketched())
    count, accuracy = int(seen.sum()), None
    if 0 < count < len(seen) and scored.task.exclusive:
        accuracy = scored.answers.take(~seen).accuracy()
    if count:
        log.warning("%s", about_seen_rows(count, f"{len(seen):,} rows", accuracy))
    if not record.complete:
        log.warning("%s", INCOMPLETE)
    known = count or record.complete
    return replace(scored, seen=seen, seen_rows=count if known else None, unseen_accuracy=accuracy)


def _read(data: str, options: FileOptions) -> Records:
    if not imdb.is_imdb(data):
        return read_test_records(data, options)
    corpus = imdb.load_imdb(None if data == imdb.REPO else Path(data), with_unlabeled=False)
    assert corpus.test is not None
    places = _test_places(corpus.test.texts)
    return Records(corpus.test.texts, [corpus.labels[t] for t in corpus.test.targets], places)


def _test_places(texts: list[str]) -> list[str]:
    return [f"test row {number}" for number in range(1, len(texts) + 1)]
