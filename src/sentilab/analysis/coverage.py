"""Selective classification: answering only above a confidence, and leaving the rest to a person.

Coverage is the share of the rows that get an answer, and accuracy is measured on those.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import run_around
from sentilab.runs.formats import require_task
from sentilab.runs.lineage import splits_of
from sentilab.runs.predictions import StoredPredictions

COVERAGES = 1.0, 0.9, 0.8, 0.7, 0.5, 0.25
STEPS = 10_000  # thresholds are rounded down to these, so that they can be typed


def at_threshold(
    probabilities: np.ndarray, targets: np.ndarray, threshold: float
) -> dict[str, Any]:
    answered = probabilities.max(axis=1) >= threshold
    rows = int(answered.sum())
    accuracy = metrics.accuracy(probabilities[answered], targets[answered]) if rows else None
    return {
        "min_confidence": threshold,
        "rows": rows,
        "coverage": rows / len(targets),
        "accuracy": accuracy,
        "accuracy_interval": None if accuracy is None else metrics.wilson_interval(accuracy, rows),
    }


def coverage_curve(
    probabilities: np.ndarray, targets: np.ndarray, coverages: tuple[float, ...] = COVERAGES
) -> list[dict[str, Any]]:
    """At each of these coverages, or a little more where confidences tie."""
    steps = np.sort(np.floor(probabilities.max(axis=1) * STEPS))[::-1]
    thresholds = (float(steps[math.ceil(share * len(steps)) - 1]) / STEPS for share in coverages)
    return [at_threshold(probabilities, targets, one) for one in dict.fromkeys(thresholds)]


def threshold_for(accuracy: float, held_out: StoredPredictions) -> float:
    """The lowest at which the answered rows reach this accuracy."""
    steps = np.floor(held_out.probabilities.max(axis=1).astype(float) * STEPS).astype(int)
    rows, hits = (np.bincount(steps, w)[::-1].cumsum()[::-1] for w in (None, held_out.are_right()))
    if not (enough := hits >= accuracy * rows).any():
        raise UserError(
            f"No threshold gives {accuracy:.1%} on the {len(steps):,} validation rows. "
            f"The most is {(hits / rows).max():.1%}."
        )
    # Every threshold up to the next row's confidence answers the same rows. Take the safest.
    lowest = int(enough.argmax())
    return int(steps[steps >= lowest].min()) / STEPS if lowest else 0.0


def validation_answers(model: Path) -> StoredPredictions:
    """Of a model that had not yet trained on those rows."""
    if (run := run_around(model)) is None or model.is_file():
        raise UserError(f"{model} has no validation rows to find a threshold on. Name its run.")
    result = run.read_finished()
    require_task("classification", result.task, run.path)
    if run.val_predictions.exists():
        return StoredPredictions.read(run.val_predictions)
    if not result.n_val or (result.config.steps.refit and result.config.model.has_ngram_svm):
        raise UserError(
            f"{run} holds no answers on validation rows. Use `train`, with data.val_size above 0."
        )
    val, predictor = splits_of(result, run).val, Predictor.load(run.path)
    probabilities = predictor.probabilities(predictor.spec.tokenizer.encode(val.texts))
    return StoredPredictions(probabilities, val.targets)
