"""This module checks for overfitting, by comparing scores on training, validation and test rows."""

import logging
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.analysis.report import plots
from sentilab.analysis.report.learning_curves import (
    count_passes,
    learning_curves,
    with_one_validation_line,
)
from sentilab.data.corpus import Rows
from sentilab.data.splits import Splits
from sentilab.ensemble.ensemble import TRANSFORMER_MEMBERS
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import METRICS
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of, texts_seen_by
from sentilab.runs.ranking import ENOUGH_ROWS
from sentilab.runs.result import Result
from sentilab.tasks.answers import Answers

log = logging.getLogger(__name__)
MOST_ROWS, MOST_CHARACTERS = 2000, 1_000_000  # These limit the sample of training rows.
RISE = 1.05  # A validation loss above this multiple of its minimum has risen by more than noise.
# Overfitting is mild if new rows cost at most this share of the lead over the baseline.
MILD = 0.25
UNKNOWN = "The rows cannot tell."
LEARNED_LITTLE = (
    "On new rows it is not clearly better than the baseline. Either the texts do not contain what "
    "decides their labels, or it needs more rows or more training."
)


def overfitting_section(run: RunFolder, result: Result, predictor: Predictor) -> dict[str, Any]:
    """Return the answer, the table of scores and the curves for the section on overfitting."""
    metric = predictor.task.metrics[0]
    splits = _read_splits(run, result) if result.n_train else None
    training = _training_answers(splits.train.with_true_labels(), predictor) if splits else None
    answers = {
        "Training": training,
        "Validation": run.read_true_validation() if run.val_predictions.exists() else None,
        "Test": run.read_predictions() if result.n_test else None,
    }
    found = {name: one for name, one in answers.items() if one}
    evidence = _without_seen_test_rows(found, run, splits) if result.n_seen_test else found
    answer, reasons = judge_overfitting(metric, evidence)
    return {
        "answer": answer,
        "reasons": reasons,
        "table": _score_table(result, metric, found) if found else None,
        "has_training_score": "Training" in found,
    } | _curves(run, result, predictor)


def _score_table(result: Result, metric: str, found: dict[str, Answers]) -> list[list[str]]:
    """Return the scores of the model, its parts and the baseline, with a column for each split."""
    rows: dict[str, dict[str, Any]] = {
        "This model": {name: one.row_scores(metric).mean() for name, one in found.items()}
    }
    if "train" in result.history:  # Without a Transformer, the linear part is the whole model.
        for part, title in (("linear", "Its linear part"), ("transformer", "Its Transformer")):
            val, test = (result.score(f"{part}_{split}", metric) for split in ("val", "test"))
            if val is not None or test is not None:
                rows[f"{title} alone"] = {"Validation": val, "Test": test}
    rows["Baseline: always the same answer"] = {
        name: one.constant_baseline().row_scores(metric).mean() for name, one in found.items()
    }
    table = [[METRICS[metric].title, *found]]
    for title, scores in rows.items():
        cells = ("" if x is None else metrics.formatted(metric, x) for x in map(scores.get, found))
        table.append([title, *cells])
    return [*table, ["Rows", *(f"{len(one):,}" for one in found.values())]]


def _without_seen_test_rows(
    answers: dict[str, Answers], run: RunFolder, splits: Splits | None
) -> dict[str, Answers]:
    """Return the answers without the test rows that the model has seen, which hide overfitting.

    If those rows can no longer be identified, all the test rows are left out.
    """
    others = dict(answers)
    test = others.pop("Test")
    if not splits or len(splits.test) != len(test):
        return others
    seen = texts_seen_by(run.path).unfit_for_test(splits.test)
    return others if seen.all() else others | {"Test": test.take(~seen)}


def _read_splits(run: RunFolder, result: Result) -> Splits | None:
    """Return the run's rows, or None if its training rows are gone or have changed."""
    try:
        return splits_of(result, run, only="train").with_classes(result.labels)
    except UserError as error:
        log.warning("The page does without the training rows, which cannot be read. %s", error)
        return None


def _training_answers(train: Rows, predictor: Predictor) -> Answers | None:
    """Return the model's answers on a sample of its training rows, or None if there are none."""
    if not train:
        return None
    order = np.random.default_rng(0).permutation(len(train))[:MOST_ROWS]
    affordable = np.cumsum([len(train.texts[row]) for row in order]).searchsorted(MOST_CHARACTERS)
    sample = train.take(order[: max(2, affordable)])
    return predictor.answers(sample.texts, sample.targets, "training rows")


def judge_overfitting(metric: str, answers: dict[str, Answers]) -> tuple[str, str]:
    """Return a short answer to whether a model overfits, and the reasons for that answer.

    `answers` holds the model's answers on its "Training", "Validation" and "Test" rows, if any.
    """
    split = next((name for name in ("Test", "Validation") if name in answers), None)
    if split is None:
        return UNKNOWN, (
            "This run has no held-out rows with true labels. To measure the model, give a file of "
            "labelled rows to sentilab evaluate."
        )
    held, baseline = answers[split], answers[split].constant_baseline()
    is_useful = held.clearly_beats(baseline, metric)
    outlook = "On new rows it beats the baseline." if is_useful else LEARNED_LITTLE
    if "Training" not in answers:
        return UNKNOWN, f"There are no labelled training rows to compare with. {outlook}"

    pair = answers["Training"], held
    on_training, on_held, on_baseline = (one.row_scores(metric).mean() for one in (*pair, baseline))
    variance = sum(metrics.variance_of_mean(one.row_scores(metric), one.groups)[0] for one in pair)
    gap = metrics.merit(metric, on_training - on_held)
    scores = (
        f"Its {METRICS[metric].name} is {metrics.formatted(metric, on_training)} on rows that it "
        f"trained on, and {metrics.formatted(metric, on_held)} on the {split.lower()} rows"
    )
    if gap <= metrics.Z_95 * variance**0.5:
        if len(held) < ENOUGH_ROWS:
            return UNKNOWN, f"{scores}. Those {len(held)} rows are too few to judge by. {outlook}"
        answer = "No." if is_useful else "No, but it has learned little."
        return answer, f"{scores}. A gap of that size could be chance. {outlook}"
    if not is_useful:
        return "Yes, badly.", f"{scores}, so it has memorised its training rows. {outlook}"
    lost = gap / metrics.merit(metric, on_training - on_baseline)
    return "Yes, but only mildly." if lost <= MILD else "Yes.", (
        f"{scores}, so it has memorised some of its training rows. On new rows it keeps "
        f"{1 - lost:.0%} of its lead over the baseline. Expect the {split.lower()} score in use. "
        "More training rows usually narrow the gap."
    )


def _curves(run: RunFolder, result: Result, predictor: Predictor) -> dict[str, Any]:
    """Return the page's values for the Transformer's learning curves.

    If the curves say nothing about overfitting, the value "why_aside" gives the reason.
    """
    members, metric = predictor.spec.members, predictor.task.metrics[0]
    lines = {
        measure: with_one_validation_line(learning_curves(run, result, measure))
        for measure in ("loss", metric)
    }
    # Without a training line, the metric's curve would add nothing to the score in the table.
    if "training" not in lines[metric]:
        del lines[metric]
    aside = ""
    if count_passes(result) <= 1:
        aside = "it read no training row twice"
    elif not lines["loss"].keys() - {"training"}:
        aside = "it was scored on no held-out rows while it trained"
    elif members and not any(any(members.get(name, ())) for name in TRANSFORMER_MEMBERS):
        aside = "the saved model gives it no weight"
    is_a_part = len(members) > 1
    title = "The Transformer alone, in training" if is_a_part else "This model, in training"
    return {
        "curves": {name: plots.curves(part, name, title) for name, part in lines.items() if part},
        "has_training_line": "training" in lines["loss"],
        "why_aside": aside,
        "is_a_part": is_a_part,
        "advice": "" if aside or is_a_part else _epoch_advice(result),
    }


def _epoch_advice(result: Result) -> str:
    """Return advice to keep the best epoch if the validation loss rose after it, or else ""."""
    losses = [epoch["val_loss"] for epoch in result.history.get("train", []) if "val_loss" in epoch]
    if not losses or losses[-1] <= RISE * min(losses) or result.config.trainer.keep == "best":
        return ""
    best = losses.index(min(losses)) + 1
    return f"Its validation loss rose after epoch {best}, so try trainer.keep=best."
