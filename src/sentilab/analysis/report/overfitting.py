"""This module checks for overfitting, by comparing scores on training, validation and test rows."""

import logging
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import METRICS
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.runs.remarks import remarks_on
from sentilab.runs.result import Result
from sentilab.tasks.answers import Answers

log = logging.getLogger(__name__)
MOST_ROWS, MOST_CHARACTERS = 2000, 1_000_000  # These limit the sample of training rows.
RISE = 1.05  # A validation loss above this multiple of its minimum has risen by more than noise.


def overfitting_section(run: RunFolder, predictor: Predictor) -> dict[str, Any]:
    """Return the table of scores and the verdict for the report's section on overfitting."""
    result = run.read_finished()
    metric = predictor.task.metrics[0]
    answers = {"Training": _training_answers(run, result, predictor)}
    answers["Validation"] = run.read_predictions("val") if run.val_predictions.exists() else None
    answers["Test"] = run.read_predictions() if result.n_test else None
    found = {name: one for name, one in answers.items() if one}
    scores = {name: one.row_scores(metric) for name, one in found.items()}
    constant = {name: one.constant_baseline().row_scores(metric) for name, one in found.items()}

    def row(title: str, by_split: dict[str, Any]) -> list[str]:
        means = [by_split.get(name) for name in found]
        return [title, *("" if x is None else metrics.formatted(metric, np.mean(x)) for x in means)]

    table = [[METRICS[metric].title, *found]]
    table.append(row("This model", scores))
    linear = {"Validation": result.linear_val_accuracy, "Test": result.linear_test_accuracy}
    if "Linear part" in remarks_on(result):
        table.append(row("Its linear part", linear))
    table.append(row("Baseline: always the same answer", constant))
    table.append(["Rows", *(f"{len(one):,}" for one in found.values())])
    held_out = next((name for name in ("Test", "Validation") if name in found), None)
    verdict = "No rows were held out, so its score on new texts is unknown."
    if held_out:
        is_useful = predictor.task.against_constant(found[held_out])["beats_constant"]
        verdict = _verdict(metric, scores.get("Training"), scores[held_out], is_useful)
    return {"table": table, "verdict": f"{verdict} {_epoch_advice(result)}".strip()}


def _training_answers(run: RunFolder, result: Result, predictor: Predictor) -> Answers | None:
    """Return the model's answers on a sample of its training rows, or None if they are gone."""
    try:
        train = splits_of(result, run, only="train").with_classes(result.labels).train
    except UserError as error:
        log.warning("The page does without the training rows, which cannot be read. %s", error)
        return None
    order = np.random.default_rng(0).permutation(len(train))[:MOST_ROWS]
    affordable = np.cumsum([len(train.texts[row]) for row in order]).searchsorted(MOST_CHARACTERS)
    sample = train.take(order[: max(2, affordable)])
    return predictor.answers(sample.texts, sample.targets, "training rows")


def _verdict(
    metric: str, trained: np.ndarray | None, held: np.ndarray, beats_constant: bool
) -> str:
    """Say in words whether the model overfits, from its per-row training and held-out scores."""

    def is_clearly_better(one: np.ndarray, other: np.ndarray) -> bool:
        error = np.sqrt(one.var() / len(one) + other.var() / len(other))
        return metrics.merit(metric, one.mean() - other.mean()) > metrics.Z_95 * error

    memorised = trained is not None and is_clearly_better(trained, held)
    if not beats_constant:
        opening = "Yes: it has memorised its training rows, and on" if memorised else "On"
        return (
            f"{opening} new rows it is not clearly better than the baseline. Either the texts do "
            "not contain what decides their labels, or there are too few rows."
        )
    if trained is None:
        return "It beats the baseline on new rows. Its training rows were unavailable to compare."
    if memorised:
        return (
            "It does better on the rows that it trained on than on new ones, so it has memorised "
            "some. That is usual, and it still beats the baseline. Expect the held-out score in "
            "use, and add rows to raise it."
        )
    return "No: it does about as well on new rows as on those that it trained on."


def _epoch_advice(result: Result) -> str:
    """Return advice to keep the best epoch if the validation loss rose after it, or else ""."""
    losses = [epoch["val_loss"] for epoch in result.history.get("train", []) if "val_loss" in epoch]
    if not losses or losses[-1] <= RISE * min(losses) or result.config.trainer.keep == "best":
        return ""
    best = losses.index(min(losses)) + 1
    return f"Its Transformer's validation loss rose after epoch {best}, so try trainer.keep=best."
