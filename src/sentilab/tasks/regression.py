"""This module defines regression, the task that gives each text a score and a 90% interval."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sentilab import metrics
from sentilab.config import DataConfig
from sentilab.config.schema import SCORES
from sentilab.data.corpus import Rows
from sentilab.errors import UserError
from sentilab.tasks.answers import Answers
from sentilab.tasks.prediction import Decision, Prediction
from sentilab.tasks.score_scale import choose_log_unit, compress_scores, expand_scores, outlier_mask
from sentilab.tasks.task import LabelledTask, MetricFields, TableCells, to_same_type
from sentilab.utils.text import format_list

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
# A normal distribution has 90% of its mass within this many standard deviations. This radius is
# used when no rows are held out.
NORMAL_RADIUS = 1.645
# The same rows fit the line and set the radius, so their errors look too small. The radius
# therefore covers this many extra rows.
SPARE_ROWS = 1
SLOPES = np.arange(17) / 8
OFFSETS = np.arange(-20, 21) / 20  # The unit is the residuals' standard deviation.
ROUNDING = 1e-6  # This relative tolerance allows for float32 rounding.


@dataclass
class ScorePrediction(Prediction):
    """A ScorePrediction holds a text's score and interval, in place of a label."""

    label: None = field(repr=False)
    confidence: None = field(repr=False)
    probabilities: dict[str, float] = field(repr=False)
    score: float | None = None
    interval: list[float] | None = None  # This holds the low end and the high end.

    @property
    def is_empty(self) -> bool:
        return self.score is None

    def apply_decision(self, decision: Decision) -> Prediction:
        if decision != Decision():
            raise UserError(
                "This model gives scores, so top-k, min-confidence and threshold do not apply."
            )
        return self

    def _answer(self) -> dict[str, Any]:
        return {"score": self.score, "interval": self.interval}

    def columns(self, decision: Decision) -> dict[str, Any]:
        names = "predicted_score", "interval_low", "interval_high"
        numbers = [self.score, *(self.interval or [])]
        return {name: float(f"{x:.7g}") for name, x in zip(names, numbers, strict=True)}

    def verdict(self, shown: int = 1) -> str:
        score, low, high = map(metrics.rounded, [self.score or 0.0, *(self.interval or [])])
        return f"{score}  ({low} to {high})"


class ScoreAnswers(Answers):
    """ScoreAnswers hold a regression's predicted scores beside the true scores.

    Each row of outputs holds a score and the two ends of its interval, and no probabilities.
    """

    severity_heading = "error"

    def pad_labels(self, label_count: int) -> Self:
        return self

    def are_right(self) -> np.ndarray:
        """Return whether each row's interval contains the true score."""
        _, low, high = self.probabilities.T
        return np.isclose(self.targets.clip(low, high), self.targets, rtol=ROUNDING, atol=0)

    def gains_over(self, other: Answers) -> np.ndarray:
        """Return 1 for each row with a smaller error than in `other`, and -1 for a larger error.

        A row gets 0 unless the errors differ by more than a tenth of the true scores' standard
        deviation.
        """
        gains = other.row_scores("mae") - self.row_scores("mae")
        return np.sign(gains) * (np.abs(gains) > self.targets.std() / 10)

    def mistake_severity(self) -> np.ndarray:
        """Return each row's absolute error, so that the largest mistakes are listed first."""
        return self.row_scores("mae")

    def confused_pairs(self) -> list[np.ndarray]:
        return []

    def suspects(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self.wrong_rows(), {"error": self.mistake_severity()}

    def scores(self, split: str) -> dict[str, float]:
        means = {f"{split}_{name}": float(self.row_scores(name).mean()) for name in ("loss", "mae")}
        return means | {f"{split}_spearman": metrics.spearman(self.predicted, self.targets)}

    def row_scores(self, metric: str) -> np.ndarray:
        """Return each row's absolute error for "mae", and otherwise its loss.

        The loss is the squared error divided by the variance of the true scores.
        """
        errors = np.abs(self.predicted - self.targets)
        return errors if metric == "mae" else errors**2 / (self.targets.var() or 1)


@dataclass
class Regression(LabelledTask):
    """A Regression task turns a model's single logit into a score and an interval.

    The logit is in standard units, (score - mean) / deviation. Skewed scores are first put on a
    logarithmic scale, and `mean` and `deviation` then describe the transformed values.
    """

    mean: float = 0.0
    deviation: float = 1.0
    # Outputs are clipped to the range of the training scores, from `lowest` to `highest`.
    lowest: float = 0.0
    highest: float = 0.0
    # Held-out rows fit the line `slope * logit + offset`, and the interval's half-width `radius`.
    # All three work in standard units.
    slope: float = 1.0
    offset: float = 0.0
    radius: float = NORMAL_RADIUS
    log_unit: float = 0.0  # This sets the logarithmic scale in score_scale.py. 0 turns it off.
    # If true, the interval of a clipped score still extends inwards by the whole radius. This is
    # false only in models that older versions saved.
    keeps_radius: bool = True

    label_form = SCORES
    clips_outputs = True
    metrics = ("mae", "loss")
    answers_type = ScoreAnswers
    model_title = "Text regressor"
    output_description = (
        "The output's three columns are the score, and the two ends of its 90% interval."
    )
    usage = """\
    score, low, high = row
    print(score, low, high)
"""

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"trainer.label_smoothing": 0.0}

    def check(self, labels: list[str]) -> None:
        if not (np.isfinite([*vars(self).values()]).all() and self.lowest <= self.highest):
            raise UserError("A regression's decision needs finite numbers, and lowest <= highest.")

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return _outlier_warnings(rows, "Training clips them to the range of the other scores")

    def fit_target_scale(self, targets: np.ndarray, parent: Self | None, data: DataConfig) -> Self:
        """Return the task with its scale and range taken from these scores, without outliers."""
        unit = 0.0 if data.has_first_rules else choose_log_unit(targets)
        usual = targets if data.has_first_rules else targets[~outlier_mask(targets, unit)]
        low, high = float(usual.min()), float(usual.max())
        # The parent's weights predict in the parent's units, so an update keeps those units.
        if parent:
            low, high = min(low, parent.lowest), max(high, parent.highest)
            return type(self)(parent.mean, parent.deviation, low, high, log_unit=parent.log_unit)
        values = compress_scores(usual, unit)
        return type(self)(
            float(values.mean()), float(values.std()) or 1.0, low, high, log_unit=unit
        )

    def inherit_rule(self, parent: Self, label_count: int) -> Self:
        return replace(self, slope=parent.slope, offset=parent.offset, radius=parent.radius)

    def standardise(self, targets: Any) -> Any:
        return self._in_standard_units(targets.clip(self.lowest, self.highest))

    def _in_standard_units(self, scores: Any) -> Any:
        return (compress_scores(scores, self.log_unit) - self.mean) / self.deviation

    def _as_scores(self, standard: Any) -> Any:
        """Convert values in standard units back to the scale of the user's scores."""
        return expand_scores(self.mean + self.deviation * standard, self.log_unit)

    def _standard_range(self) -> list[float]:
        """Return the lowest and the highest score, in standard units."""
        return self.standardise(np.array([self.lowest, self.highest])).tolist()

    def convert_logits(self, logits: np.ndarray, source: Self) -> np.ndarray:
        return self._in_standard_units(source._as_scores(logits))

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Return each row's squared error, in standard units."""
        return (logits[:, 0] - self.standardise(targets).to(logits.dtype)).square()

    def fit_rule(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        """Return the task with its `slope`, `offset` and `radius` fitted to held-out rows.

        Training on the squared error teaches the mean, but the median minimises the absolute error.
        A grid search therefore finds the line `slope * logit + offset` with the least absolute
        error. The radius is half the width of the interval. It is a quantile of the remaining
        errors, as in conformal prediction (Lei et al. 2018).
        """
        predicted, truth = logits[:, 0].astype(float), self.standardise(targets)
        ends = self._standard_range()
        offsets = OFFSETS * (predicted - truth).std()
        errors = [
            [np.abs((slope * predicted + offset).clip(*ends) - truth).mean() for offset in offsets]
            for slope in SLOPES
        ]
        best_slope, best_offset = np.unravel_index(np.argmin(errors), np.shape(errors))
        slope, offset = float(SLOPES[best_slope]), float(offsets[best_offset])

        residuals = np.abs((slope * predicted + offset).clip(*ends) - truth)
        rank = math.ceil(COVERAGE * (len(residuals) + 1)) + SPARE_ROWS
        radius = float(np.sort(residuals)[min(rank, len(residuals)) - 1])
        return replace(self, slope=slope, offset=offset, radius=radius)

    def outputs(self, logits: Any) -> Any:
        """Return each row's score and the two ends of its interval, with shape [rows, 3]."""
        centre = self.slope * logits + self.offset
        if self.keeps_radius:
            centre = centre.clip(*self._standard_range())
        scores = self._as_scores(centre + to_same_type(logits, [0, -self.radius, self.radius]))
        return scores.clip(self.lowest, self.highest)

    def decide(self, outputs: Any) -> Any:
        return outputs[:, 0]

    def agree(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return whether each pair of scores is within a tenth of a standard deviation."""
        return np.abs(self._in_standard_units(one) - self._in_standard_units(other)) <= 0.1

    def evidence(self, outputs: np.ndarray) -> np.ndarray:
        """Return the mean of three values in each row: the score and both ends of its interval.

        An explanation measures how this mean changes when a word is masked. The ends are included
        because one of them may still change when the score itself is clipped.
        """
        return outputs.mean(axis=1)

    def logit_evidence(self, logits: np.ndarray) -> np.ndarray:
        """Return each row's unclipped score, since a clipped score hides the effect of a word."""
        return self._as_scores(self.slope * logits[:, 0].astype(float) + self.offset)

    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        return ScorePrediction(text, None, None, {}, answer, row[1:] or None)

    def test_metrics(self, answers: Answers, labels: list[str]) -> MetricFields:
        return answers.scores("test") | {"test_coverage": answers.accuracy()}

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        return _outlier_warnings(rows, "They are test rows, and may dominate the test MAE")

    def summary(self, results: Mapping[str, Any]) -> list[str]:
        mae, share = metrics.rounded(results["test_mae"]), results["test_coverage"]
        return [
            f"Test MAE       {mae}, Spearman {results['test_spearman']:.3f}",
            f"Intervals      {share:.1%} of the test rows are within their {COVERAGE:.0%} interval",
        ]

    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> MetricFields:
        errors, targets = answers.row_scores("mae"), answers.targets
        return {
            "mae": float(errors.mean()),
            "constant_mae": float(answers.constant_baseline().row_scores("mae").mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "spearman": metrics.spearman(answers.predicted, targets),
            "coverage": answers.accuracy(),
            "interval_width": float(np.diff(answers.probabilities[:, 1:]).mean()),
        }

    def tables(self, measures: Mapping[str, Any]) -> list[TableCells]:
        overall: TableCells = [
            ["Mean absolute error", metrics.rounded(measures["mae"])],
            ["Root mean square error", metrics.rounded(measures["rmse"])],
            ["Spearman", f"{measures['spearman']:.3f}"],
            [f"In their {COVERAGE:.0%} interval", f"{measures['coverage']:.1%}"],
            ["Mean interval width", metrics.rounded(measures["interval_width"])],
        ]
        return [overall]


def _outlier_warnings(rows: Rows, consequence: str) -> Iterator[str]:
    """Yield a warning that names any outlier scores, and says their `consequence`."""
    outliers = np.flatnonzero(outlier_mask(rows.targets, choose_log_unit(rows.targets)))
    if len(outliers):
        values = [f"{score:.7g}" for score in rows.targets[outliers]]
        named = [f"{a} in {b}" for a, b in zip(values, rows.places_of(outliers), strict=False)]
        yield (
            f"Scores far outside the range of the others: {format_list(named or values)}. "
            f"{consequence}. If they are not real scores, delete those rows."
        )
