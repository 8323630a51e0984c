"""This module defines the multi-label task, in which a text has any number of labels.

Each label is a separate yes-or-no question, and a text may have no label at all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sentilab import metrics
from sentilab.config.schema import LABEL_SETS
from sentilab.data.corpus import Rows
from sentilab.data.labels import JOINER
from sentilab.errors import UserError
from sentilab.tasks.answers import Answers
from sentilab.tasks.cautions import class_cautions
from sentilab.tasks.prediction import Decision, Prediction
from sentilab.tasks.task import LabelledTask, MetricFields, TableCells, to_same_type
from sentilab.tasks.thresholds import fit_platt, fit_thresholds
from sentilab.utils.text import make_printable

if TYPE_CHECKING:
    from torch import Tensor

EPSILON = 1e-7  # A float32 probability below 1 is at least about this far from 1.


@dataclass
class MultiLabelPrediction(Prediction):
    """A MultiLabelPrediction holds all the labels that apply to a text, in place of one label."""

    label: None = field(repr=False)
    confidence: None = field(repr=False)
    labels: list[str] = field(default_factory=list)  # The likeliest label comes first.

    @property
    def label_to_explain(self) -> str | None:
        """Return the likeliest label that applies. If none applies, return the likeliest of all."""
        if self.labels:
            return self.labels[0]
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    def apply_decision(self, decision: Decision) -> Prediction:
        labels, probabilities = self.labels, self.probabilities
        if decision.threshold is not None:
            labels = [name for name, p in probabilities.items() if p >= decision.threshold]
            labels.sort(key=probabilities.__getitem__, reverse=True)
        sure = [name for name in labels if probabilities[name] >= decision.min_confidence]
        kept = decision.top_probabilities(probabilities)
        return MultiLabelPrediction(self.text, None, None, kept, sure)

    def _answer(self) -> dict[str, Any]:
        return {"labels": self.labels, "probabilities": self.probabilities}

    def columns(self, decision: Decision) -> dict[str, Any]:
        return {"predicted_labels": JOINER.join(self.labels)} | decision.columns(self.probabilities)

    def verdict(self, shown: int = 1) -> str:
        probabilities = self.probabilities
        names = [
            make_printable(k) + (f" {probabilities[k]:.2%}" if k in probabilities else "")
            for k in self.labels
        ]
        others = self._others(shown, self.labels) if shown > 1 else ""
        return (", ".join(names) or "(no label applies)") + (f"  [{others}]" if others else "")


class MultiLabelAnswers(Answers):
    """MultiLabelAnswers hold the predicted and the true labels as booleans [rows, labels].

    The targets may have extra columns at the end, for labels that the model does not know.
    """

    def pad_labels(self, label_count: int) -> Self:
        arrays = self.probabilities, self.predicted, self.targets
        probabilities, predicted, targets = (metrics.widen(array, label_count) for array in arrays)
        return type(self)(probabilities, predicted, targets, self.groups)

    def are_right(self) -> np.ndarray:
        """Return whether each row has every one of its labels right."""
        return (self._padded_answers.predicted == self.targets).all(axis=1)

    def mistake_severity(self) -> np.ndarray:
        """Return each row's largest gap between a label's probability and its 0 or 1 target."""
        return np.abs(self._padded_answers.probabilities - self.targets).max(axis=1)

    def confused_pairs(self) -> list[np.ndarray]:
        return []

    def suspects(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self.wrong_rows(), {"confidence": self.mistake_severity().round(4)}

    def scores(self, split: str) -> dict[str, float]:
        names = "loss", "micro_f1", "macro_f1"
        return {f"{split}_{name}": float(self.row_scores(name).mean()) for name in names}

    def row_scores(self, metric: str) -> np.ndarray:
        padded, targets = self._padded_answers, self.targets
        if metric == "loss":
            target_probability = np.where(targets, padded.probabilities, 1 - padded.probabilities)
            return -np.log(target_probability.clip(min=metrics.LEAST_PROBABILITY)).sum(axis=1)
        hits, sizes = padded.predicted & targets, padded.predicted.astype(np.uint8) + targets
        if metric == "micro_f1":  # Micro-F1 pools the counts of all labels.
            hits, sizes = hits.sum(axis=1, keepdims=True), sizes.sum(axis=1, keepdims=True)
        # F1 = 2 * hits / size is not a mean over rows. Each row therefore gets the F1 plus the
        # row's first-order influence on it (the delta method).
        totals = sizes.sum(axis=0)
        f1, labels = 2 * hits.sum(axis=0) / totals.clip(min=1), max(1, np.count_nonzero(totals))
        influence = (2 * hits - f1 * sizes) @ (len(self) / totals.clip(min=1))
        return (f1.sum() + influence) / labels

    @property
    def _padded_answers(self) -> Self:
        """Return the answers padded with zeros to as many labels as the targets have."""
        return self.pad_labels(self.targets.shape[1])


@dataclass
class MultiLabel(LabelledTask):
    """A MultiLabel task gives each label its own probability and its own threshold.

    A label's probability is sigmoid(slope * logit + offset). The label applies if that probability
    reaches its threshold.
    """

    slope: float = 1.0
    offsets: Sequence[float] = ()  # Each label has one offset and one threshold.
    thresholds: Sequence[float] = ()

    label_form = LABEL_SETS
    metrics = ("micro_f1", "macro_f1", "loss")
    answers_type = MultiLabelAnswers
    output_description = (
        "Each label has its own probability, and applies if that reaches its threshold."
    )
    usage = """\
    thresholds = json.loads(about["thresholds"])
    print([label for label, p, least in zip(labels, row, thresholds) if p >= least])
"""

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return class_cautions(labels, rows, known)

    def check(self, labels: list[str]) -> None:
        for values in (self.offsets, self.thresholds):
            if len(values) not in (0, len(labels)) or not np.isfinite([self.slope, *values]).all():
                raise UserError("offsets and thresholds must hold a number for each label.")

    def initial_biases(self, targets: np.ndarray) -> np.ndarray:
        """Return the log-odds of each label in the training rows, as the head's initial biases.

        Otherwise the first steps would only learn that most labels are rare (Lin et al. 2017).
        """
        return np.log((targets.sum(axis=0) + 1) / ((~targets).sum(axis=0) + 1))

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Return each row's binary cross-entropy, summed over the labels."""
        from torch.nn.functional import binary_cross_entropy_with_logits

        goals = (1 - smoothing) * targets.to(logits.dtype) + smoothing / max(2, logits.shape[1])
        return binary_cross_entropy_with_logits(logits, goals, reduction="none").sum(dim=1)

    def fit_rule(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        slope, offsets = fit_platt(logits, targets)
        calibrated = replace(self, slope=slope, offsets=offsets.tolist())
        thresholds = fit_thresholds(calibrated.outputs(logits), targets)
        return replace(calibrated, thresholds=thresholds.tolist())

    def inherit_rule(self, parent: Self, label_count: int) -> Self:
        """Return the task with the parent's decision rule, extended to `label_count` labels.

        A new label gets the median of the parent's offsets, and the median of its thresholds.
        """

        def extend(values: Sequence[float]) -> list[float]:
            new_labels = label_count - len(values)
            return np.pad(values, (0, new_labels), "median").tolist() if values else []

        offsets, thresholds = extend(parent.offsets), extend(parent.thresholds)
        return replace(parent, offsets=offsets, thresholds=thresholds)

    def outputs(self, logits: Any) -> Any:
        log_odds = self.slope * logits + to_same_type(logits, self.offsets or [0.0])
        return metrics.sigmoid(log_odds) if isinstance(logits, np.ndarray) else log_odds.sigmoid()

    def decide(self, outputs: Any) -> Any:
        return outputs >= to_same_type(outputs, self.thresholds or [0.5])

    def soft_targets(self, outputs: np.ndarray) -> np.ndarray:
        """Return the probabilities with their odds scaled so that each threshold becomes 0.5."""
        thresholds = np.array(self.thresholds or [0.5]).clip(1e-6, 1 - 1e-6)
        applies, does_not = outputs * (1 - thresholds), (1 - outputs) * thresholds
        return applies / (applies + does_not)

    def margins(self, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs - np.array(self.thresholds or [0.5])).min(axis=1)

    def graph_metadata(self, labels: list[str]) -> dict[str, Any]:
        return {"thresholds": self.thresholds or [0.5] * len(labels)}

    def evidence(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's log-odds of the label that is likeliest in the first row.

        To explain another label, pass that label's column alone.
        """
        probabilities = outputs[:, outputs[0].argmax()].clip(EPSILON**4, 1 - EPSILON**2)
        return np.log(probabilities / (1 - probabilities))

    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        probabilities = dict(zip(labels, row, strict=False))
        names = [label for label, applies in zip(labels, answer or (), strict=False) if applies]
        names.sort(key=probabilities.__getitem__, reverse=True)
        return MultiLabelPrediction(text, None, None, probabilities, names)

    def test_metrics(self, answers: Answers, labels: list[str]) -> MetricFields:
        return answers.scores("test") | {"test_class_sizes": answers.targets.sum(axis=0).tolist()}

    def summary(self, results: Mapping[str, Any]) -> list[str]:
        micro, macro = results["test_micro_f1"], results["test_macro_f1"]
        return [f"Test micro-F1  {micro:.3f}, macro-F1 {macro:.3f}"]

    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> MetricFields:
        predicted, targets = answers.predicted, answers.targets
        counts = (predicted & targets).sum(axis=0), predicted.sum(axis=0), targets.sum(axis=0)
        thresholds = dict(zip(labels, self.thresholds, strict=False))
        by_label = zip(labels, *metrics.from_counts(*counts), counts[-1].tolist(), strict=True)
        return {
            "micro_f1": float(answers.row_scores("micro_f1").mean()),
            "macro_f1": float(answers.row_scores("macro_f1").mean()),
            "exact_match": answers.accuracy(),
            "without_label": float((~predicted.any(axis=1)).mean()),
            "classes": {
                label: {"precision": precision, "recall": recall, "f1": f1, "rows": rows}
                | {"threshold": thresholds.get(label)}
                for label, precision, recall, f1, rows in by_label
            },
        }

    def tables(self, measures: Mapping[str, Any]) -> list[TableCells]:
        overall: TableCells = [
            ["Micro-F1", f"{measures['micro_f1']:.3f}"],
            ["Macro-F1", f"{measures['macro_f1']:.3f}"],
            ["Every label right", f"{measures['exact_match']:.1%}"],
            ["Given no label", f"{measures['without_label']:.1%}"],
        ]
        by_label: TableCells = [["Label", "Precision", "Recall", "F1", "Support", "Threshold"]]
        for label, values in sorted(measures["classes"].items(), key=lambda pair: -pair[1]["rows"]):
            shares = [f"{values[name]:.3f}" for name in ("precision", "recall", "f1")]
            threshold = f"{values['threshold']:.2f}" if values["threshold"] else ""
            by_label.append([label, *shares, f"{values['rows']:,}", threshold])
        return [overall, by_label]
