"""k-fold cross-validation: every training row is scored by a model that has not seen it."""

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
from sentilab.recipes.recipe import Fitted
from sentilab.recipes.steps.fitted_ensemble import FittedEnsemble
from sentilab.recipes.store import Store
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import seen_by_ancestors
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.tasks.classification import ABSENT
from sentilab.tasks.task import LabelledTask
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.data_parallel import shared_logits
from sentilab.utils.progress import muted

log = logging.getLogger(__name__)
Fit = Callable[[Config, TrainingData, RunFolder], Fitted]


def out_of_fold(
    fit: Fit,
    config: Config,
    data: TrainingData,
    folder: RunFolder,
    callbacks: Sequence[Callback] = (),
    suspect: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """-> logits [rows, classes], and each row's fold. `suspect` marks rows that do not train."""
    assert config.data.folds
    rows, count, task = data.train, config.data.folds, labelled_task(config.task)
    task = task.for_targets(rows.targets, None, config.data)
    folds, logits = folds_of(rows, count, config.data.seed), np.zeros((len(rows), len(data.labels)))
    strata = rows.strata()
    for fold in range(count):
        held = np.flatnonzero(folds == fold)
        rest = np.flatnonzero(folds != fold)
        if suspect is not None and len(np.unique(strata[rest][~suspect[rest]])) > 1:
            rest = rest[~suspect[rest]]
        others = replace(data, train=rows.take(rest))
        score = partial(_fit_and_score, fit, config, others, rows.take(held), task)
        logits[held] = _fold_step(score, Store(folder, config.seed), f"fold_{fold + 1}")
        scores = task.answers(task.probabilities(logits[held]), rows.targets[held]).scores("val")
        log.info("fold %d/%d: %s", fold + 1, count, metrics.headline(scores).replace(":", ""))
        for callback in callbacks:
            callback.on_fold_end(fold + 1, count, scores)
    return logits, folds


def _fold_step(score: Callable[[RunFolder], np.ndarray], store: Store, step: str) -> np.ndarray:
    """Its model is fitted in a folder of its own, and only its logits are kept."""
    scratch, logits = RunFolder(store.folder.checkpoints / step), np.empty(0)
    if not collectives.broadcast(store.file(step).exists):
        with muted():
            logits = score(scratch)
    stored = store.once(step, lambda: torch.from_numpy(logits))
    if collectives.is_leader():
        shutil.rmtree(scratch.path, ignore_errors=True)
    return stored.numpy()


def _fit_and_score(
    fit: Fit, config: Config, data: TrainingData, held: Rows, task: LabelledTask, folder: RunFolder
) -> np.ndarray:
    """Return a fold model's logits on the rows that it left out, in the units of `task`."""
    known, train = np.arange(len(data.labels)), data.train
    # A parent may know a class that has no rows here. A new classifier needs rows of every class.
    if task.exclusive and not config.init_from:
        known = np.unique(train.targets)
        train = replace(train, targets=np.searchsorted(known, train.targets))
    renumbered = replace(data, labels=[data.labels[target] for target in known], train=train)
    fitted = fit(with_values(config, {"data.folds": None}), renumbered, folder)
    tokens = fitted.spec.tokenizer.encode(held.texts)
    logits = np.full((len(held), len(data.labels)), ABSENT)
    logits[:, known] = shared_logits(fitted.model, tokens)
    # Every fold of an update has its parent's units, as the final model will.
    return logits if config.init_from else task.in_own_units(logits, fitted.spec.labelled_task())


def cross_validated(
    fit: Fit, config: Config, data: TrainingData, folder: RunFolder, callbacks: Sequence[Callback]
) -> Fitted:
    """A model fitted on all the rows, which the folds' models score and calibrate."""
    targets, metric = data.train.targets, config.trainer.metric
    inherited = collectives.broadcast(lambda: seen_by_ancestors(config, folder))
    if config.init_weights:
        warn_of_seen_rows(inherited.roles_of(data.train) == Role.TRAINED, "cross-validated texts")
    logits, folds = out_of_fold(fit, config, data, folder, callbacks)
    fitted = cast(FittedEnsemble, fit(with_values(config, {"data.folds": None}), data, folder))

    temperature = fitted.spec.labelled_task().temperature(logits, targets)
    sizes = data.train.sizes(len(data.labels))
    fitted = fitted.deciding(config, sizes, logits / temperature, targets)
    fitted = fitted.calibrated(temperature, logits, targets)
    answers = cast(Answers, fitted.val_answers)
    of_folds = [answers.take(folds == fold).scores("val") for fold in np.unique(folds)]
    score = fitted.val_figures[f"val_{metric}"]
    low, high = metrics.fold_interval(score, [scores[f"val_{metric}"] for scores in of_folds])
    if not METRICS[metric].is_error:  # folds that agree by chance must not hide a small sample
        rows = metrics.effective_rows(answers.row_scores(metric), data.train.originals())
        ends = metrics.wilson_interval(score, rows)
        low, high = min(low, ends[0]), min(1.0, max(high, ends[1]))
    figures = {"folds": of_folds, "val_interval": [low, high]}
    spec = replace(fitted.spec, calibration_rows=len(targets))
    return replace(fitted, spec=spec, val_figures=fitted.val_figures | figures)
