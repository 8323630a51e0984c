"""This module runs k-fold cross-validation.

Every training row is scored by a model that did not train on it, which gives out-of-fold logits.
"""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch

from sentilab import metrics
from sentilab.config import Config, with_values
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.holdout import folds_of
from sentilab.data.seen import Role, warn_of_seen_rows
from sentilab.metrics import METRICS
from sentilab.parallel.sharing import distributed_logits
from sentilab.recipes.recipe import FittedModel
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble
from sentilab.recipes.store import Store
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import texts_seen_at_start
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.tasks.classification import ABSENT_LOGIT
from sentilab.tasks.task import LabelledTask
from sentilab.training.callbacks import Callback
from sentilab.utils.progress import mute_notices

log = logging.getLogger(__name__)
FitFunction = Callable[[Config, TrainingData, RunFolder], FittedModel]


def out_of_fold_task(config: Config, rows: Rows) -> LabelledTask:
    """Return the config's task, with its target scale fitted on all of these rows.

    In regression, each fold standardises its targets differently. The logits of every fold are
    converted to this task's scale, so that they can be put together.
    """
    return labelled_task(config.task).fit_target_scale(rows.targets, None, config.data)


def out_of_fold_logits(
    fit: FitFunction,
    config: Config,
    data: TrainingData,
    folder: RunFolder,
    callbacks: Sequence[Callback] = (),
    suspect: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows' out-of-fold logits [rows, classes], and each row's fold number.

    `suspect` is a boolean mask of rows whose labels may be wrong. Such rows are scored but not
    trained on, unless leaving them out would leave only one class.
    """
    assert config.data.folds
    rows, count, task = data.train, config.data.folds, out_of_fold_task(config, data.train)
    folds, logits = folds_of(rows, count, config.data.seed), np.zeros((len(rows), len(data.labels)))
    strata = rows.strata()
    for fold in range(count):
        held_out = np.flatnonzero(folds == fold)
        training = np.flatnonzero(folds != fold)
        if suspect is not None and len(np.unique(strata[training][~suspect[training]])) > 1:
            training = training[~suspect[training]]
        fold_data = replace(data, train=rows.take(training))
        score = partial(_fit_and_score, fit, config, fold_data, rows.take(held_out), task)
        logits[held_out] = _fold_logits(score, Store(folder, config.seed), f"fold_{fold + 1}")
        answers = task.answers(task.outputs(logits[held_out]), rows.targets[held_out])
        scores = answers.scores("val")
        log.info("fold %d/%d: %s", fold + 1, count, metrics.headline(scores).replace(":", ""))
        for callback in callbacks:
            callback.on_fold_end(fold + 1, count, scores)
    return logits, folds


def _fold_logits(score: Callable[[RunFolder], np.ndarray], store: Store, stage: str) -> np.ndarray:
    """Return one fold's stored logits, after calling `score` if they are not stored yet.

    `score` fits the fold's model in a scratch folder, which is then deleted.
    """
    scratch, logits = RunFolder(store.folder.checkpoints / stage), np.empty(0)
    if not store.from_leader(store.file(stage).exists):
        with mute_notices():
            logits = score(scratch)
    stored = store.compute_once(stage, lambda: torch.from_numpy(logits))
    store.from_leader(lambda: shutil.rmtree(scratch.path, ignore_errors=True))
    return stored.numpy()


def _fit_and_score(
    fit: FitFunction,
    config: Config,
    data: TrainingData,
    held_out: Rows,
    task: LabelledTask,
    folder: RunFolder,
) -> np.ndarray:
    """Fit one fold's model, and return its logits on the held-out rows.

    In regression, each fold standardises its targets differently. The logits are therefore
    converted to the scale that `task` uses.
    """
    known, train = np.arange(len(data.labels)), data.train
    # A parent may know a class that has no rows here. A new classifier needs rows of every class.
    if task.is_single_label and not config.init_from:
        known = np.unique(train.targets)
        soft = None if train.soft_targets is None else train.soft_targets[:, known]
        train = replace(train, targets=np.searchsorted(known, train.targets), soft_targets=soft)
    renumbered = replace(data, labels=[data.labels[target] for target in known], train=train)
    fitted = fit(with_values(config, {"data.folds": None}), renumbered, folder)
    tokens = fitted.spec.tokenizer.encode(held_out.texts)
    logits = np.full((len(held_out), len(data.labels)), ABSENT_LOGIT)
    logits[:, known] = distributed_logits(fitted.model, tokens)
    return task.convert_logits(logits, fitted.spec.labelled_task())


def cross_validate(
    fit: FitFunction,
    config: Config,
    data: TrainingData,
    folder: RunFolder,
    callbacks: Sequence[Callback],
) -> FittedModel:
    """Return a model that is fitted on all the training rows and validated by cross-validation.

    The out-of-fold logits give the model its temperature, its decision rule, its validation metrics
    and a confidence interval.
    """
    targets, metric = data.train.targets, config.trainer.metric
    inherited = Store(folder, config.seed).from_leader(lambda: texts_seen_at_start(config, folder))
    warn_of_seen_rows(inherited.roles_of(data.train) == Role.TRAINED, "cross-validated texts")
    logits, folds = out_of_fold_logits(fit, config, data, folder, callbacks)
    fitted = cast(FittedEnsemble, fit(with_values(config, {"data.folds": None}), data, folder))

    task = fitted.spec.labelled_task()
    logits = task.convert_logits(logits, out_of_fold_task(config, data.train))
    temperature = task.temperature(logits, targets)
    sizes = data.train.label_counts(len(data.labels))
    fitted = fitted.with_decision_rule(config, sizes, logits / temperature, targets)
    fitted = fitted.with_calibration(temperature, logits, targets)
    answers = cast(Answers, fitted.val_answers)
    fold_scores = [answers.take(folds == fold).scores("val") for fold in np.unique(folds)]
    score = fitted.val_figures[f"val_{metric}"]
    low, high = metrics.fold_interval(score, [scores[f"val_{metric}"] for scores in fold_scores])
    # Folds can agree by chance on a small sample, so the interval is widened to include the
    # Wilson score interval.
    if not METRICS[metric].is_error:
        rows = metrics.effective_rows(answers.row_scores(metric), data.train.originals())
        ends = metrics.wilson_interval(score, rows)
        low, high = min(low, ends[0]), min(1.0, max(high, ends[1]))
    figures = {"folds": fold_scores, "val_interval": [low, high]}
    spec = replace(fitted.spec, calibration_rows=len(targets))
    return replace(fitted, spec=spec, val_figures=fitted.val_figures | figures)
