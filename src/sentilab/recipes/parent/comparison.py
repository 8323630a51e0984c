"""This module relates a parent's classes and test score to the data of its child."""

import logging

from sentilab.config import Config
from sentilab.data.corpus import Rows
from sentilab.data.splits import Splits
from sentilab.inference.predictor import Predictor
from sentilab.recipes.parent.model import PARENT_FILE, Parent, starting_point
from sentilab.recipes.store import Store
from sentilab.runs.checkpoints import (
    load_checkpoint_model,
)
from sentilab.runs.folder import RunFolder
from sentilab.tasks.task import MetricFields
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)


def parents_score(config: Config, run: RunFolder, labels: list[str], test: Rows) -> MetricFields:
    """Return the test score of an update's parent, by the task's usual metric.

    A test row whose label the parent lacks counts as wrong. A run that is not an update gets an
    empty dictionary.
    """
    if not (config.init_from and config.init_weights and config.init_labels and test):
        return {}
    spec, model = load_checkpoint_model(run.checkpoints / PARENT_FILE)
    if not spec.labels or spec.task != config.task or labels[: len(spec.labels)] != spec.labels:
        return {}
    predictor = Predictor(spec, model.to(choose_device(config.trainer.device)))
    answers = predictor.answers(test.texts, test.targets, "parent")
    metric = predictor.task.metrics[0]
    return {f"parent_test_{metric}": float(answers.row_scores(metric).mean())}


def add_parents_classes(config: Config, run: RunFolder, splits: Splits) -> Splits:
    """Add the parent's classes to the new data's, and log how many are kept or new."""
    parent = starting_point(config, Store(run, config.seed))
    if not (isinstance(parent, Parent) and parent.spec.labels):
        return splits
    if not (known := parent.known_classes(splits.labels)):
        if config.init_labels:
            log.warning("The earlier model has other classes, so its head is not used.")
        return splits
    merged = splits.with_classes(known)
    absent, added = len(merged.labels) - len(splits.labels), len(merged.labels) - len(known)
    counts = len(known), absent, added
    log.info("Keeping %d classes, %d of them without rows here, and adding %d.", *counts)
    return merged
