"""Selective classification: answering only above a confidence, and leaving the rest to a person.

Coverage is the share of the rows that get an answer, and accuracy is measured on those.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.analysis.evaluation import Scored
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import run_around
from sentilab.runs.lineage import splits_of
from sentilab.tasks.answers import Answers
from sentilab.tasks.class_measures import STEPS, at_threshold


def threshold_for(accuracy: float, held_out: Answers) -> float:
    """The lowest at which the answered rows reach this accuracy."""
    steps = np.floor(held_out.confidence() * STEPS).astype(int)
    rows, hits = (np.bincount(steps, w)[::-1].cumsum()[::-1] for w in (None, held_out.are_right()))
    if not (enough := hits >= accuracy * rows).any():
        raise UserError(
            f"No threshold gives {accuracy:.1%} on the {len(steps):,} held-out rows. "
            f"The most is {(hits / rows).max():.1%}."
        )
    # Every threshold up to the next row's confidence answers the same rows. Take the safest.
    lowest = int(enough.argmax())
    return int(steps[steps >= lowest].min()) / STEPS if lowest else 0.0


def target_on_file(accuracy: float, scored: Scored, model: Path) -> dict[str, Any]:
    """The user's own rows choose the threshold, with any that are out of scope."""
    target = _target(accuracy, "data", scored.answers, scored.answers)
    with suppress(UserError):
        target["validation"] = at_threshold(validation_answers(model), target["min_confidence"])
    return target


def target_on_validation(accuracy: float, scored: Scored, model: Path) -> dict[str, Any]:
    """Validation rows choose it, and the test rows show what it does."""
    held_out = validation_answers(model)
    target = _target(accuracy, "validation", held_out, scored.answers)
    return target | {"validation": at_threshold(held_out, target["min_confidence"])}


def _target(accuracy: float, chosen_on: str, choosing: Answers, test: Answers) -> dict[str, Any]:
    threshold = threshold_for(accuracy, choosing)
    about = {"accuracy": accuracy, "min_confidence": threshold, "chosen_on": chosen_on}
    return about | {"test": at_threshold(test, threshold)}


def validation_answers(model: Path) -> Answers:
    """Of a model that had not yet trained on those rows."""
    if (run := run_around(model)) is None or model.is_file():
        raise UserError(f"{model} has no validation rows to find a threshold on. Name its run.")
    result = run.read_finished()
    if run.val_predictions.exists():
        return run.read_predictions("val")
    if not result.n_val or result.config.steps.refit:
        raise UserError(
            f"{run} holds no answers on validation rows. Use `train`, with data.val_size above 0."
        )
    val = splits_of(result, run).val
    return Predictor.load(run.path).answers(val.texts, val.targets)
