"""How well a classifier does, as figures and as tables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.data.labels import ordered_values
from sentilab.tasks.answers import EXAMPLES, Answers
from sentilab.tasks.imbalance import are_uneven
from sentilab.tasks.task import Figures, Table

COVERAGES = 1.0, 0.9, 0.8, 0.7, 0.5, 0.25  # shares of the rows that get an answer
STEPS = 10_000  # thresholds are rounded down to these, so that they can be typed
MAX_MATRIX_CLASSES = 20


def measures(answers: Answers, labels: list[str], texts: list[str]) -> Figures:
    probabilities, targets, accuracy = answers.probabilities, answers.targets, answers.accuracy()
    order = np.argsort(ordered_values(labels) or range(len(labels)))
    confusion = metrics.confusion_matrix(probabilities, targets, answers.predicted)
    confusion, in_order = confusion[np.ix_(order, order)], [labels[label] for label in order]
    by_class = zip(*metrics.precision_recall_f1(confusion), confusion.sum(axis=1), strict=True)
    return {
        "labels": in_order,
        "accuracy": accuracy,
        "accuracy_interval": metrics.wilson_interval(accuracy, len(answers)),
        "macro_f1": metrics.macro_f1(confusion),
        **ordinal_measures(answers, labels),
        "roc_auc": metrics.roc_auc(probabilities, targets),
        "calibration_error": metrics.calibration_error(probabilities, targets),
        "coverage": coverage_curve(answers),
        "classes": {
            label: {"precision": precision, "recall": recall, "f1": f1, "rows": int(rows)}
            for label, (precision, recall, f1, rows) in zip(in_order, by_class, strict=True)
        },
        "confusion_matrix": confusion.tolist(),
        "confused_pairs": [
            {
                "label": labels[targets[rows[0]]],
                "predicted_label": labels[answers.predicted[rows[0]]],
                "rows": len(rows),
                "examples": [texts[row] for row in rows[:EXAMPLES] if texts and texts[row]],
            }
            for rows in answers.confused_pairs()
        ],
    }


def ordinal_measures(answers: Answers, labels: list[str]) -> Figures:
    """Among classes such as stars, a near miss is better than a far one."""
    if (values := ordered_values(labels)) is None:
        return {}
    predicted, actual = np.array(values, dtype=float)[
        np.array([answers.predicted, answers.targets])
    ]
    mae = float(np.abs(predicted - actual).mean())
    return {"mae": mae, "qwk": metrics.quadratic_kappa(predicted, actual)}


def at_threshold(answers: Answers, threshold: float) -> dict[str, Any]:
    answered = answers.confidence() >= threshold
    rows = int(answered.sum())
    accuracy = answers.take(answered).accuracy() if rows else None
    return {
        "min_confidence": threshold,
        "rows": rows,
        "coverage": rows / len(answers),
        "accuracy": accuracy,
        "accuracy_interval": None if accuracy is None else metrics.wilson_interval(accuracy, rows),
    }


def coverage_curve(
    answers: Answers, coverages: tuple[float, ...] = COVERAGES
) -> list[dict[str, Any]]:
    """At each of these coverages, or a little more where confidences tie."""
    steps = np.sort(np.floor(answers.confidence() * STEPS))[::-1]
    thresholds = (float(steps[math.ceil(share * len(steps)) - 1]) / STEPS for share in coverages)
    return [at_threshold(answers, one) for one in dict.fromkeys(thresholds)]


def worst_classes_first(scores: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """By F1. Two classes stay in their order, and one without rows goes last."""
    classes = list(scores["classes"].items())
    if len(classes) > 2:
        classes.sort(key=lambda named: named[1]["f1"])
    return sorted(classes, key=lambda named: not named[1]["rows"])


def tables(scores: Mapping[str, Any]) -> list[Table]:
    low, high = scores["accuracy_interval"]
    auc, labels = scores["roc_auc"], scores["labels"]
    overall = [["Accuracy", f"{scores['accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"]]
    uneven = are_uneven([of_class["rows"] for of_class in scores["classes"].values()])
    overall.insert(0 if uneven else 1, ["Macro-F1", f"{scores['macro_f1']:.4f}"])
    if "qwk" in scores:
        overall.append(["Mean absolute error", f"{scores['mae']:.3f}"])
        overall.append(["Quadratic kappa", f"{scores['qwk']:.3f}"])
    overall.append(["ROC-AUC", "needs two classes" if auc is None else f"{auc:.4f}"])
    overall.append(["Calibration error", f"{scores['calibration_error']:.4f}"])
    by_class = [["Class", "Precision", "Recall", "F1", "Rows"]]
    for label, own in worst_classes_first(scores):
        shares = [f"{own[name]:.4f}" for name in ("precision", "recall", "f1")]
        by_class.append([label, *shares, f"{own['rows']:,}"])
    matrix = [["True \\ predicted", *labels]] + [
        [label, *row] for label, row in zip(labels, scores["confusion_matrix"], strict=True)
    ]
    pairs = [["Most confused", "Predicted", "Rows", "For example"]] + [
        [pair["label"], pair["predicted_label"], pair["rows"], next(iter(pair["examples"]), "")]
        for pair in scores["confused_pairs"]
    ]
    shown = [overall, pairs, by_class] if len(labels) > 2 and pairs[1:] else [overall, by_class]
    if len(labels) <= MAX_MATRIX_CLASSES:
        shown.append(matrix)
    return [*shown, *_coverage_tables(scores)]


def _answered(point: dict[str, Any]) -> list[str]:
    accuracy = "none answered"
    if point["rows"]:
        low, high = point["accuracy_interval"]
        accuracy = f"{point['accuracy']:.2%} ({low:.2%} to {high:.2%})"
    return [f"{point['coverage']:.1%}", accuracy]


def _coverage_tables(scores: Mapping[str, Any]) -> list[Table]:
    header = ["Answered", "Accuracy of those"]
    points = [[f"{p['min_confidence']:.4f}", *_answered(p)] for p in scores.get("coverage", [])]
    tables = [[["--min-confidence", *header], *points]] if points else []
    if target := scores.get("target"):
        title = f"For {target['accuracy']:.1%}, --min-confidence {target['min_confidence']:g}"
        rows = {"Validation rows, which chose it": "validation", "Test rows": "test"}
        tables.append([[title, *header], *([n, *_answered(target[k])] for n, k in rows.items())])
    return tables
