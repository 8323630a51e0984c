"""This module computes a classifier's evaluation metrics, and formats them as tables.

Coverage is the share of the rows whose confidence reaches a threshold, and which therefore get an
answer.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.data.labels import ordered_values
from sentilab.tasks.answers import EXAMPLES, Answers
from sentilab.tasks.imbalance import are_imbalanced
from sentilab.tasks.task import MetricFields, TableCells

COVERAGES = 1.0, 0.9, 0.8, 0.7, 0.5, 0.25  # The coverage table has a row for each.
# Thresholds are rounded down to four decimals, so that a user can type them.
THRESHOLD_RESOLUTION = 10_000
MAX_MATRIX_CLASSES = 20
SCOPE_HEADINGS = {
    "out_of_scope_accepted": "Out of scope, accepted",
    "in_scope_refused": "In scope, refused",
}


def measures(
    answers: Answers, labels: list[str], texts: list[str], class_order: Sequence[str] = ()
) -> MetricFields:
    """Return the metrics that `evaluate --json` prints for a classifier."""
    probabilities, targets, accuracy = answers.probabilities, answers.targets, answers.accuracy()
    order = np.argsort(ordered_values(labels, class_order) or range(len(labels)))
    confusion = metrics.confusion_matrix(probabilities, targets, answers.predicted)
    confusion, in_order = confusion[np.ix_(order, order)], [labels[label] for label in order]
    by_class = zip(*metrics.precision_recall_f1(confusion), confusion.sum(axis=1), strict=True)
    return {
        "labels": in_order,
        "accuracy": accuracy,
        "accuracy_interval": answers.accuracy_interval(),
        "macro_f1": metrics.macro_f1(confusion),
        **ordinal_measures(answers, labels, class_order),
        "roc_auc": metrics.roc_auc(probabilities, targets),
        "calibration_error": metrics.calibration_error(probabilities, targets),
        "coverage": coverage_curve(answers),
        "classes": {
            label: {"precision": precision, "recall": recall, "f1": f1, "rows": int(rows)}
            for label, (precision, recall, f1, rows) in zip(in_order, by_class, strict=True)
        },
        "confusion_matrix": confusion.tolist(),
        "confused_pairs": [
            _pair_summary(answers, rows, labels, texts) for rows in answers.confused_pairs()
        ],
    }


def _pair_summary(
    answers: Answers, rows: np.ndarray, labels: list[str], texts: list[str]
) -> MetricFields:
    """Describe the mistakes between two classes, given the `rows` that confuse them.

    The result names the pair in its more common direction. Its "rows" counts both directions, and
    its "reversed_rows" counts the less common direction.
    """
    [(label, count)] = Counter(answers.targets[rows].tolist()).most_common(1)
    usual = rows[answers.targets[rows] == label]
    return {
        "label": labels[label],
        "predicted_label": labels[answers.predicted[usual[0]]],
        "rows": len(rows),
        "reversed_rows": len(rows) - count,
        "examples": [texts[row] for row in usual if texts and texts[row]][:EXAMPLES],
    }


def ordinal_measures(
    answers: Answers, labels: list[str], class_order: Sequence[str] = ()
) -> MetricFields:
    """Return the MAE and quadratic kappa for ordered classes such as stars, or else {}.

    Unlike accuracy, both metrics count a near miss as better than a far miss.
    """
    if (values := ordered_values(labels, class_order)) is None:
        return {}
    predicted, actual = np.array(values, dtype=float)[
        np.array([answers.predicted, answers.targets])
    ]
    mae = float(np.abs(predicted - actual).mean())
    return {"mae": mae, "qwk": metrics.quadratic_kappa(predicted, actual)}


def threshold_metrics(answers: Answers, threshold: float) -> dict[str, Any]:
    """Return the coverage and the accuracy of the rows whose confidence reaches `threshold`.

    A row is out of scope if the model lacks its label, which then has probability 0 in every row.
    If only some rows are out of scope, the result has two more shares: the out-of-scope rows that
    are answered, and the in-scope rows that are refused.
    """
    accepted = answers.confidence() >= threshold
    rows = int(accepted.sum())
    accuracy = answers.take(accepted).accuracy() if rows else None
    point = {
        "min_confidence": threshold,
        "rows": rows,
        "coverage": rows / len(answers),
        "accuracy": accuracy,
        "accuracy_interval": answers.take(accepted).accuracy_interval() if rows else None,
    }
    in_scope = np.isin(answers.targets, np.flatnonzero(answers.probabilities.any(axis=0)))
    if in_scope.any() and not in_scope.all():
        point["out_of_scope_accepted"] = float(accepted[~in_scope].mean())
        point["in_scope_refused"] = float(1 - accepted[in_scope].mean())
    return point


def coverage_curve(
    answers: Answers, coverages: tuple[float, ...] = COVERAGES
) -> list[dict[str, Any]]:
    """Return the threshold that gives each of these coverages, and the metrics there.

    Tied confidences can make a coverage slightly higher than requested.
    """
    levels = np.sort(np.floor(answers.confidence() * THRESHOLD_RESOLUTION))[::-1]
    thresholds = (
        float(levels[math.ceil(share * len(levels)) - 1]) / THRESHOLD_RESOLUTION
        for share in coverages
    )
    return [threshold_metrics(answers, threshold) for threshold in dict.fromkeys(thresholds)]


def sort_classes_by_f1(scores: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return each class's label and metrics, sorted from the lowest F1 to the highest.

    A binary classifier's two classes keep their order. A class without rows goes last.
    """
    classes = list(scores["classes"].items())
    if len(classes) > 2:
        classes.sort(key=lambda named: named[1]["f1"])
    return sorted(classes, key=lambda named: not named[1]["rows"])


def tables(scores: Mapping[str, Any]) -> list[TableCells]:
    """Format a classifier's metrics as tables for a person to read."""
    low, high = scores["accuracy_interval"]
    auc, labels = scores["roc_auc"], scores["labels"]
    overall = [["Accuracy", f"{scores['accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"]]
    uneven = are_imbalanced([of_class["rows"] for of_class in scores["classes"].values()])
    overall.insert(0 if uneven else 1, ["Macro-F1", f"{scores['macro_f1']:.4f}"])
    if "qwk" in scores:
        overall.append(["Mean absolute error", f"{scores['mae']:.3f}"])
        overall.append(["Quadratic kappa", f"{scores['qwk']:.3f}"])
    overall.append(["ROC-AUC", "needs two classes" if auc is None else f"{auc:.4f}"])
    overall.append(["Calibration error", f"{scores['calibration_error']:.4f}"])
    by_class = [["Class", "Precision", "Recall", "F1", "Rows"]]
    for label, class_metrics in sort_classes_by_f1(scores):
        shares = [f"{class_metrics[name]:.4f}" for name in ("precision", "recall", "f1")]
        by_class.append([label, *shares, f"{class_metrics['rows']:,}"])
    matrix = [["True \\ predicted", *labels]] + [
        [label, *row] for label, row in zip(labels, scores["confusion_matrix"], strict=True)
    ]
    pairs = [["Most confused", "With", "Rows", "For example"]]
    for pair in scores["confused_pairs"]:
        example = next(iter(pair["examples"]), "")
        pairs.append([pair["label"], pair["predicted_label"], pair["rows"], example])
    shown = [overall, pairs, by_class] if len(labels) > 2 and pairs[1:] else [overall, by_class]
    if len(labels) <= MAX_MATRIX_CLASSES:
        shown.append(matrix)
    return [*shown, *_coverage_tables(scores)]


def threshold_cells(point: dict[str, Any]) -> list[str]:
    """Return the table cells for one threshold: coverage, accuracy and any scope errors."""
    accuracy = "none answered"
    if point["rows"]:
        low, high = point["accuracy_interval"]
        accuracy = f"{point['accuracy']:.2%} ({low:.2%} to {high:.2%})"
    by_scope = [f"{point[name]:.1%}" for name in SCOPE_HEADINGS if name in point]
    return [f"{point['coverage']:.1%}", accuracy, *by_scope]


def _coverage_tables(scores: Mapping[str, Any]) -> list[TableCells]:
    """Return the table of thresholds, and a table for the user's target accuracy if any."""
    points = scores["coverage"]
    header = [
        "Answered",
        "Accuracy of those",
        *(SCOPE_HEADINGS[key] for key in SCOPE_HEADINGS if key in points[0]),
    ]
    rows = [[f"{point['min_confidence']:.4f}", *threshold_cells(point)] for point in points]
    tables = [[["--min-confidence", *header], *rows]]
    if target := scores.get("target"):
        title = f"For {target['accuracy']:.1%}, --min-confidence {target['min_confidence']:g}"
        rows = [["These rows, which chose it", *threshold_cells(target["test"])]]
        if target["chosen_on"] == "validation":
            rows = [["Validation rows, which chose it", *threshold_cells(target["validation"])]]
            rows.append(["Test rows", *threshold_cells(target["test"])])
            header = header[:2]
        tables.append([[title, *header], *(row[: 1 + len(header)] for row in rows)])
    return tables
