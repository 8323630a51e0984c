"""Selective classification: answering only above a confidence, and leaving the rest to a person.

Coverage is the share of the rows that get an answer, and accuracy is measured on those.
"""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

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


def target(accuracy: float, test: Answers, model: Path, on_test: bool) -> dict[str, Any]:
    """Validation rows choose the threshold, or else the user's own, which may be out of scope."""
    splits = {"test": test}
    with suppress(UserError) if on_test else nullcontext():
        splits["validation"] = validation_answers(model)
    threshold = threshold_for(accuracy, test if on_test else splits["validation"])
    return {
        "accuracy": accuracy,
        "min_confidence": threshold,
        "chosen_on": "data" if on_test else "validation",
        **{split: at_threshold(answers, threshold) for split, answers in splits.items()},
    }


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
