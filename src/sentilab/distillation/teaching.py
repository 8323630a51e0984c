"""This module has a teacher label a run's unlabeled texts, and compares the student with it."""

import logging
from dataclasses import replace

import numpy as np

from sentilab.config import Config
from sentilab.data.corpus import digest
from sentilab.data.labels import label_key
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import METRICS, formatted
from sentilab.recipes.recipe import FittedModel
from sentilab.recipes.store import Store
from sentilab.runs.folder import RunFolder
from sentilab.runs.pseudo_labels import PseudoLabels, pseudo_label_file
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import MetricFields
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)


def add_teachers_labels(config: Config, run: RunFolder, splits: Splits) -> Splits:
    """Return the splits with the teacher's answers as the labels of the unlabeled texts.

    A run without a teacher gets its splits back unchanged.
    """
    if not config.teacher:
        return splits
    splits = splits.as_read or splits
    if not splits.unlabeled:
        raise UserError(
            f"Every text in {splits.name} has a label, so the teacher has nothing to label. "
            "Give it more texts in data.unlabeled_path."
        )

    def label_once() -> PseudoLabels:
        if not pseudo_label_file(run).exists():
            _ask_teacher(config, splits).write(run)
        return PseudoLabels.read(run)

    return Store(run, config.seed).from_leader(label_once).add_to(splits, config.data)


def _ask_teacher(config: Config, splits: Splits) -> PseudoLabels:
    """Return the teacher's answers, with the labels numbered as in `splits`."""
    teacher = Predictor.load(config.teacher, choose_device(config.trainer.device).type)
    log.info("The teacher labels %s texts.", f"{len(splits.unlabeled):,}")
    texts, count = splits.unlabeled + splits.test.texts, len(splits.unlabeled)
    outputs = teacher.probabilities(teacher.spec.tokenizer.encode(texts), "teacher")
    decisions, soft = teacher.task.decide(outputs), teacher.task.soft_targets(outputs)

    if teacher.task.is_single_label and not splits.train and len(set(decisions[:count])) == 1:
        raise UserError(
            f"The teacher calls every text {teacher.labels[decisions[0]]!r}, so a student has "
            "nothing to learn. Give it texts of the other classes too."
        )
    if sorted(map(label_key, splits.labels)) != sorted(map(label_key, teacher.labels)):
        raise UserError(f"The teacher's classes have changed: {', '.join(teacher.labels[:10])}.")
    numbers = _class_numbers(teacher.labels, splits)
    decisions = splits.train.form.renumber(decisions, numbers, len(splits.labels))
    if soft.size:
        soft = soft[:, np.argsort(numbers)]
    soft = soft[:count].astype(np.float32)
    return PseudoLabels(decisions[:count], soft, decisions[count:])


def compare_with_teacher(
    config: Config, run: RunFolder, splits: Splits, student: FittedModel, answers: Answers | None
) -> MetricFields:
    """Return how often the student agrees with its teacher, and the teacher's own test score.

    `answers` holds the student's answers on the test rows, if there are any.
    """
    if not config.teacher:
        return {}
    task, figures, sentences = student.spec.labelled_task(), dict[str, object](), []
    held_out = splits.validating_rows(config.data)
    if student.val_answers and held_out.is_pseudo is not None and held_out.is_pseudo.any():
        val = student.val_answers.take(held_out.is_pseudo)
        labels = held_out.form.decode(held_out.targets, splits.labels)
        figures["pseudo_val_fingerprint"] = digest([*held_out.texts, *labels])
        figures["n_pseudo_val"] = len(val)
        figures["teacher_val_agreement"] = share = float(
            task.agree(val.predicted, val.targets).mean()
        )
        sentences.append(
            f"The student agrees with it on {share:.1%} of {len(val):,} held-out texts."
        )
    if answers:
        teachers, metric = replace(answers, predicted=_test_answers(run, splits)), task.metrics[0]
        figures[f"teacher_test_{metric}"] = score = float(teachers.row_scores(metric).mean())
        share = float(task.agree(answers.predicted, teachers.predicted).mean())
        figures["teacher_test_agreement"] = share
        sentences.append(
            f"Its own test {METRICS[metric].name} is {formatted(metric, score)}, "
            f"and the two agree on {share:.1%} of the test rows."
        )
    return figures | {"remarks": {"Teacher": " ".join(sentences)} if sentences else {}}


def _test_answers(run: RunFolder, splits: Splits) -> np.ndarray:
    """Return the teacher's answers on the test rows, with the labels numbered as in `splits`.

    The labels may have been renumbered since the teacher was asked.
    """
    numbers = _class_numbers((splits.as_read or splits).labels, splits)
    stored = PseudoLabels.read(run).test_predicted
    return splits.test.form.renumber(stored, numbers, len(splits.labels))


def _class_numbers(labels: list[str], splits: Splits) -> np.ndarray:
    """Return the number that each of these labels has in `splits`, however it is spelled."""
    keys = [label_key(label) for label in splits.labels]
    return np.array([keys.index(label_key(label)) for label in labels])
