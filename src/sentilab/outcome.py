"""This module produces a run's output: its notices, its result and its files."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from sentilab.config import Config
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.labels import are_sentiments
from sentilab.data.seen import Role, SeenTexts, warn_of_seen_rows
from sentilab.data.splits import Splits
from sentilab.data.targets import Classes
from sentilab.inference.predictor import Predictor
from sentilab.metrics import figure_names
from sentilab.model.custom_blocks import source_hashes
from sentilab.recipes.recipe import FittedModel
from sentilab.recipes.reference_run import extensions_needed
from sentilab.recipes.stages.training import ClassifierScores
from sentilab.recipes.store import ModelWatcher, Store
from sentilab.recipes.unused_settings import (
    warn_after_training,
    warn_before_training,
)
from sentilab.runs.checkpoints import add_finished_model, read_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.hparams import log_hparams
from sentilab.runs.job import Job
from sentilab.runs.lineage import INCOMPLETE_RECORD, texts_seen_after_fit, texts_seen_at_start
from sentilab.runs.result import Result
from sentilab.runs.row_files import KeptMistakes, read_answers, write_answers
from sentilab.runs.saved_model import save_model
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import get_task
from sentilab.tasks.answers import Answers
from sentilab.training.callbacks import Callback
from sentilab.training.checkpoint_format import epoch_file
from sentilab.training.state import Metrics
from sentilab.training.trainer import Trainer
from sentilab.utils.devices import choose_device
from sentilab.utils.text import format_list

log = logging.getLogger(__name__)

LIBRARIES = ("sentilab", "torch", "numpy", "tokenizers", "scikit-learn", "hydra-core")


def announce(job: Job, splits: Splits) -> None:
    """Log the sizes of the splits, and warn of problems in the data and of unused settings."""
    counts = len(splits.train), len(splits.val), len(splits.test), len(splits.unlabeled)
    log.info("%s: %d train, %d validation, %d test, %d unlabeled rows.", splits.name, *counts)
    if job.config.data.label_form:
        log.info("The task is %s.", job.config.task)
    for note in splits.notes:
        log.info("%s", note)
    for caution in splits.cautions:
        log.warning("%s", caution)
    warn_before_training(job, splits)
    needs = extensions_needed(job.config, splits.without_test())
    if needs and job.choices.get("recipe") == "reference":
        log.info("recipes/reference.py lacks %s, so a fuller recipe runs.", format_list(needs))


def describe(job: Job, splits: Splits) -> Result:
    """Return a Result with the fields that are known before training."""
    config, labelled = job.config, get_task(job.config.task).has_labels
    return Result(
        task=config.task,
        config=config,
        overrides=job.overrides,
        choices=job.choices,
        flags=job.flags,
        name=job.name,
        skips_test=job.skips_test,
        avoids_seen_rows=job.avoids_seen_rows,
        source_hashes=source_hashes(config),
        data=splits.name,
        fingerprints=splits.fingerprints(),
        labels=splits.labels if labelled else [],
        unseen_labels=splits.unseen_labels if labelled else [],
        suits_film_reviews=labelled and _suits_film_reviews(splits),
        n_train=len(splits.train),
        class_sizes=splits.train.label_counts(0).tolist() if labelled else [],
        split=splits.method,
        n_val=len(splits.val),
        n_test=0 if job.skips_test else len(splits.test),
        n_unlabeled=len(splits.unlabeled),
        n_shared_texts=splits.shared_texts,
        device=choose_device(config.trainer.device).type,
        versions=_versions(),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _suits_film_reviews(splits: Splits) -> bool:
    """Return whether the model can be tried on English film reviews.

    The classes must be sentiments, and the training texts almost all ASCII.
    """
    sample = splits.train.texts[:: max(1, len(splits.train) // 1000)]
    openings = "".join(text[:200] for text in sample)
    is_ascii = len(openings.encode()) < 1.02 * len(openings)
    return are_sentiments(splits.labels) and is_ascii and isinstance(splits.train.form, Classes)


def texts_to_be_seen(config: Config, data: TrainingData, store: Store, refits: bool) -> SeenTexts:
    """Return the texts that the model and its ancestors will have seen once it is fitted.

    `refits` says whether the model's final fit includes the validation rows. This function also
    warns of validation texts that the model or an ancestor trains on.
    """
    trained = store.from_leader(lambda: texts_seen_at_start(config, store.folder))
    seen = texts_seen_after_fit(data, trained, refits)
    if not seen.complete:
        log.warning("%s", INCOMPLETE_RECORD)
    # Only a user's validation file can overlap the training rows. Our own split never does.
    if config.data.val_path:
        trained = trained.with_rows(data.train, Role.TRAINED)
    warn_of_seen_rows(
        trained.roles_of(data.val.with_true_labels()) == Role.TRAINED, "validation texts"
    )
    return seen


class TestCurve(ModelWatcher):
    """This callback scores the test rows after every epoch. The scores decide nothing."""

    def __init__(self, rows: Rows, spec: ModelSpec | None = None) -> None:
        self.rows, self.spec = rows, spec

    def for_model(self, spec: ModelSpec) -> Callback:
        return TestCurve(self.rows, spec)

    def epoch_metrics(self, trainer: Trainer) -> Metrics:
        if not ((spec := self.spec) and spec.labels):  # Pretraining has no labels to test.
            return {}
        task = spec.labelled_task()
        rows = task.rows_with_a_loss(self.rows, len(spec.labels))
        return ClassifierScores(task, "test")(trainer.model, task.examples(spec.tokenizer, rows))


def predict_examples(fitted: FittedModel, texts: Sequence[str]) -> list[dict[str, Any]]:
    """Return the model's predictions for the example texts that come with some data sets."""
    return [*map(asdict, Predictor(fitted.spec, fitted.model).predict(texts))]


def check_test_rows(
    result: Result, fitted: FittedModel, test: Rows, answers: Answers | None
) -> Result:
    """Return the result with the number of seen test rows, and the accuracy on the other rows.

    A test row is seen if the model or an ancestor trained or validated on it, on a near-duplicate
    or on its group. This function also warns of such rows, of what the test metrics hide, and of
    settings that had no effect.
    """
    seen, accuracy = cast(SeenTexts, fitted.spec.seen).unfit_for_test(test), None
    if answers:
        task = fitted.spec.labelled_task()
        for caution in task.test_cautions(answers, result.labels, test):
            log.warning("%s", caution)
        accuracy = task.unseen_row_accuracy(seen, answers)
    warn_of_seen_rows(seen, "test texts", accuracy)
    warn_after_training(result)
    return replace(result, n_seen_test=int(seen.sum()), unseen_test_accuracy=accuracy)


def save(
    run: RunFolder, result: Result, fitted: FittedModel, splits: Splits, answers: Answers | None
) -> None:
    """Write the run's predictions, mistakes, model and TensorBoard hyperparameters.

    `answers` holds the model's answers on the test rows, if there are any.
    """
    if fitted.val_answers:
        validated = splits.validating_rows(result.config.data)
        write_answers(
            run.val_predictions, replace(fitted.val_answers, groups=validated.originals())
        )
    if answers:
        write_answers(run.predictions, answers)
        # The mistakes are chosen from the stored answers, which are rounded.
        stored = read_answers(run.predictions, result.task)
        KeptMistakes.from_answers(stored, splits.test.texts).write(run.mistakes)
    # A later update holds out the rows that are marked here, and so can train on its new rows.
    seen = cast(SeenTexts, fitted.spec.seen).with_rows(splits.held_out, Role.TESTED)
    weights = save_model(run.model, replace(fitted.spec, seen=seen), fitted.model)
    for checkpoint in _last_checkpoints(run, result):
        add_finished_model(checkpoint, fitted.spec, weights)

    names = "train_loss", "test_perplexity", *figure_names()
    known = {name: x for name, x in result.figures.items() if name in names and x is not None}
    log_hparams(run.tensorboard, result.choices | result.settings | result.resolved, known)


def _last_checkpoints(run: RunFolder, result: Result) -> list[Path]:
    """Return the checkpoints that get the finished model: train.pt and the kept epoch's file."""
    if result.skips_test or not (last := run.checkpoints / "train.pt").exists():
        return []
    kept = len(result.history["train"])
    if (trainer := result.config.trainer).keep_epochs and trainer.keep == "best":
        kept = read_state(last)["progress"]["best_epoch"] or kept
    return [file for file in (last, epoch_file(run.checkpoints, kept)) if file.exists()]
