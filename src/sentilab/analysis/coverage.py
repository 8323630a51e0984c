"""This module finds the confidence threshold at which a model reaches a target accuracy.

In selective classification, a model answers only above the threshold, and leaves the other rows to
a person. Coverage is the share of the rows that get an answer. Accuracy is measured on the answered
rows alone.
"""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import effective_rows
from sentilab.runs.folder import enclosing_run
from sentilab.runs.lineage import splits_of
from sentilab.tasks.answers import Answers
from sentilab.tasks.class_measures import THRESHOLD_RESOLUTION, threshold_metrics

FEWEST_ROWS = 30
ONE_SIDED_Z = 1.645  # A threshold that is just short of its target passes one time in twenty.


def threshold_for(accuracy: float, held_out: Answers) -> float:
    """Return the lowest threshold at which the answered rows reach `accuracy` beyond chance.

    The threshold is picked for its score on the held-out rows, so it does a little worse on new
    rows. It therefore has to pass a one-sided test of that accuracy, on enough independent rows.
    """
    levels, right = (
        np.floor(held_out.confidence() * THRESHOLD_RESOLUTION).astype(int),
        held_out.are_right(),
    )
    # Rows of one group are not independent, so each row counts as this fraction of a row.
    row_weight = (
        effective_rows(right.astype(float), held_out.groups) / len(levels) if len(levels) else 0
    )
    if (count := int(row_weight * len(levels))) < FEWEST_ROWS:
        raise UserError(
            f"A threshold needs {FEWEST_ROWS} independent rows that the model has not trained on, "
            f"and there are {count}. Name a larger file of labelled rows."
        )
    # For each possible threshold, count the answered rows and the right answers.
    rows, hits = (row_weight * np.bincount(levels, w)[::-1].cumsum()[::-1] for w in (None, right))
    margin = ONE_SIDED_Z * np.sqrt(rows * accuracy * (1 - accuracy))
    if not (enough := (rows >= FEWEST_ROWS) & (hits >= accuracy * rows + margin)).any():
        raise UserError(
            f"No threshold gives {accuracy:.1%} beyond chance on {len(levels):,} held-out rows. "
            f"The best accuracy on {FEWEST_ROWS} or more answered rows is "
            f"{(hits / rows)[rows >= FEWEST_ROWS].max(initial=0):.1%}."
        )
    # Every threshold up to the next row's confidence answers the same rows. Take the safest.
    lowest = int(enough.argmax())
    return int(levels[levels >= lowest].min()) / THRESHOLD_RESOLUTION if lowest else 0.0


def evaluate_accuracy_target(
    accuracy: float, test: Answers, model: Path, on_test: bool
) -> dict[str, Any]:
    """Return a confidence threshold that reaches `accuracy`, and how the threshold performs.

    Coverage and accuracy are measured on the `test` answers and on the model's validation rows. The
    threshold is normally chosen on the validation rows. If `on_test` is true, it is chosen on
    `test` instead. That is meant for answers on a file that the user has named.
    """
    splits = {"test": test}
    with suppress(UserError) if on_test else nullcontext():
        splits["validation"] = validation_answers(model)
    threshold = threshold_for(accuracy, test if on_test else splits["validation"])
    return {
        "accuracy": accuracy,
        "min_confidence": threshold,
        "chosen_on": "data" if on_test else "validation",
        **{split: threshold_metrics(answers, threshold) for split, answers in splits.items()},
    }


def validation_answers(model: Path) -> Answers:
    """Return the answers that the model gave on its validation rows, before it trained on them."""
    if (run := enclosing_run(model)) is None or model.is_file():
        raise UserError(
            f"{model} keeps no validation rows to find a threshold on. Pass the run folder instead."
        )
    result = run.read_finished()
    if run.val_predictions.exists():
        if not (answers := run.read_true_validation()):
            raise UserError(
                f"{run} was validated on its teacher's labels alone, which say nothing of its "
                "accuracy. Name a file of labelled rows."
            )
        return answers
    if not result.n_val or result.config.steps.refit:
        raise UserError(
            f"{run} holds no answers on validation rows. Use `train`, with data.val_size above 0."
        )
    val = splits_of(result, run).val
    return Predictor.load(run.path).answers(val.texts, val.targets)
