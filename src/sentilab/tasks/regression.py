"""Giving a text a score, with an interval that holds the true one nine times in ten."""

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
from sentilab.tasks.score_scale import are_odd, compressed, expanded, log_unit_for
from sentilab.tasks.task import Figures, LabelledTask, Table, like
from sentilab.utils.text import listed

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
NORMAL_RADIUS = 1.645  # standard deviations that hold so much, where no rows are held out
SPARE_ROWS = 1  # the line is fitted on the rows that also set the radius, which flatters them
SLOPES = np.arange(17) / 8
OFFSETS = np.arange(-20, 21) / 20  # in standard deviations of the residuals
ROUNDING = 1e-6  # of float32, as a share of a score


@dataclass
class ScorePrediction(Prediction):
    label: None = field(repr=False)
    confidence: None = field(repr=False)
    probabilities: dict[str, float] = field(repr=False)
    score: float | None = None
    interval: list[float] | None = None  # low and high

    @property
    def is_empty(self) -> bool:
        return self.score is None

    def decided(self, decision: Decision) -> Prediction:
        if decision != Decision():
            raise UserError("This model gives scores, so top-k and min-confidence do not apply.")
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
    """In place of probabilities, a row has its score and the two ends of its interval."""

    doubt = "error"

    def widened(self, labels: int) -> Self:
        return self

    def are_right(self) -> np.ndarray:
        """Whether each interval holds the true score."""
        _, low, high = self.probabilities.T
        return np.isclose(self.targets.clip(low, high), self.targets, rtol=ROUNDING, atol=0)

    def gains_over(self, other: Answers) -> np.ndarray:
        """An error has to change by a tenth of the scores' standard deviation to count."""
        gains = other.row_scores("mae") - self.row_scores("mae")
        return np.sign(gains) * (np.abs(gains) > self.targets.std() / 10)

    def confidence(self) -> np.ndarray:
        """The larger a mistake, the sooner it is listed."""
        return self.row_scores("mae")

    def confused_pairs(self) -> list[np.ndarray]:
        return []

    def suspects(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self.wrong_rows(), {"error": self.confidence()}

    def scores(self, split: str) -> dict[str, float]:
        means = {f"{split}_{name}": float(self.row_scores(name).mean()) for name in ("loss", "mae")}
        return means | {f"{split}_spearman": metrics.spearman(self.predicted, self.targets)}

    def row_scores(self, metric: str) -> np.ndarray:
        """The loss is the squared error, as a share of the scores' variance."""
        errors = np.abs(self.predicted - self.targets)
        return errors if metric == "mae" else errors**2 / (self.targets.var() or 1)


@dataclass
class Regression(LabelledTask):
    """A model's one output is in standard units, (score - mean) / deviation.

    Skewed scores are first compressed, and the mean and the deviation are then of those values.
    """

    mean: float = 0.0
    deviation: float = 1.0
    lowest: float = 0.0  # of the scores that it has seen. No answer goes beyond these two
    highest: float = 0.0
    slope: float = 1.0  # these three are in standard units, and from held-out rows
    offset: float = 0.0
    radius: float = NORMAL_RADIUS
    log_unit: float = 0.0  # See score_scale.py.
    keeps_radius: bool = True  # An interval reaches inwards from an end of the scale by its radius.

    label_form = SCORES
    cuts_outputs = True
    metrics = ("mae", "loss")
    answers_type = ScoreAnswers
    model_title = "Text regressor"
    about_output = "Its three columns are the score, and the two ends of its 90% interval."
    usage = """\
    score, low, high = row
    print(score, low, high)
"""

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"trainer.label_smoothing": 0.0}

    def check(self, labels: list[str]) -> None:
        if not (np.isfinite([*vars(self).values()]).all() and self.lowest <= self.highest):
            raise UserError("The decision of a regression must hold numbers, from low to high.")

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return _about_odd_scores(rows, "They train as the nearest usual score")

    def for_targets(self, targets: np.ndarray, parents: Self | None, data: DataConfig) -> Self:
        unit = 0.0 if data.has_first_rules else log_unit_for(targets)
        usual = targets if data.has_first_rules else targets[~are_odd(targets, unit)]
        low, high = float(usual.min()), float(usual.max())
        if parents:  # Its weights are in its own units.
            low, high = min(low, parents.lowest), max(high, parents.highest)
            return type(self)(parents.mean, parents.deviation, low, high, log_unit=parents.log_unit)
        values = compressed(usual, unit)
        return type(self)(
            float(values.mean()), float(values.std()) or 1.0, low, high, log_unit=unit
        )

    def deciding_like(self, parents: Self, labels: int) -> Self:
        return replace(self, slope=parents.slope, offset=parents.offset, radius=parents.radius)

    def standardised(self, targets: Any) -> Any:
        return self._in_standard_units(targets.clip(self.lowest, self.highest))

    def _in_standard_units(self, scores: Any) -> Any:
        return (compressed(scores, self.log_unit) - self.mean) / self.deviation

    def _as_scores(self, standard: Any) -> Any:
        return expanded(self.mean + self.deviation * standard, self.log_unit)

    def _ends(self) -> list[float]:
        """Return the lowest and the highest score, in standard units."""
        return self.standardised(np.array([self.lowest, self.highest])).tolist()

    def in_own_units(self, logits: np.ndarray, source: Self) -> np.ndarray:
        return self._in_standard_units(source._as_scores(logits))

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """The squared error."""
        return (logits[:, 0] - self.standardised(targets).to(logits.dtype)).square()

    def fitted_on(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        """Squared errors teach a mean, but the least absolute error is at the median.

        So a line is fitted to the outputs. The interval is then conformal (Lei et al. 2018).
        """
        outputs, truth = logits[:, 0].astype(float), self.standardised(targets)
        ends = self._ends()
        offsets = OFFSETS * (outputs - truth).std()
        errors = [
            [np.abs((slope * outputs + offset).clip(*ends) - truth).mean() for offset in offsets]
            for slope in SLOPES
        ]
        best_slope, best_offset = np.unravel_index(np.argmin(errors), np.shape(errors))
        slope, offset = float(SLOPES[best_slope]), float(offsets[best_offset])

        needed = np.abs((slope * outputs + offset).clip(*ends) - truth)
        rank = math.ceil(COVERAGE * (len(needed) + 1)) + SPARE_ROWS
        radius = float(np.sort(needed)[min(rank, len(needed)) - 1])
        return replace(self, slope=slope, offset=offset, radius=radius)

    def probabilities(self, logits: Any) -> Any:
        """[rows, 3]: the score, and the two ends of its interval."""
        centre = self.slope * logits + self.offset
        if self.keeps_radius:
            centre = centre.clip(*self._ends())
        scores = self._as_scores(centre + like(logits, [0, -self.radius, self.radius]))
        return scores.clip(self.lowest, self.highest)

    def decide(self, probabilities: Any) -> Any:
        return probabilities[:, 0]

    def agree(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.abs(self._in_standard_units(one) - self._in_standard_units(other)) <= 0.1

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """The score. At an end of the scale only the interval may still move, so it counts too."""
        return probabilities.mean(axis=1)

    def evidence_in_logits(self, logits: np.ndarray) -> np.ndarray:
        """Return the score before it is cut to the scale, since a cut one no longer moves."""
        return self._as_scores(self.slope * logits[:, 0].astype(float) + self.offset)

    def prediction(self, text: str, labels: list[str], row: list[float], answer: Any) -> Prediction:
        return ScorePrediction(text, None, None, {}, answer, row[1:] or None)

    def test_figures(self, answers: Answers, labels: list[str]) -> Figures:
        return answers.scores("test") | {"test_coverage": answers.accuracy()}

    def test_cautions(self, answers: Answers, labels: list[str], rows: Rows) -> Iterator[str]:
        return _about_odd_scores(rows, "They are test rows, and may rule the test MAE")

    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        mae, held = metrics.rounded(figures["test_mae"]), figures["test_coverage"]
        return [
            f"Test MAE       {mae}, Spearman {figures['test_spearman']:.3f}",
            f"Intervals      {held:.1%} of the test rows are within their {COVERAGE:.0%} interval",
        ]

    def measures(self, answers: Answers, labels: list[str], texts: list[str]) -> Figures:
        errors, targets = answers.row_scores("mae"), answers.targets
        return {
            "mae": float(errors.mean()),
            "constant_mae": float(answers.as_constant().row_scores("mae").mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "spearman": metrics.spearman(answers.predicted, targets),
            "coverage": answers.accuracy(),
            "interval_width": float(np.diff(answers.probabilities[:, 1:]).mean()),
        }

    def tables(self, measures: Mapping[str, Any]) -> list[Table]:
        overall: Table = [
            ["Mean absolute error", metrics.rounded(measures["mae"])],
            ["Root mean square error", metrics.rounded(measures["rmse"])],
            ["Spearman", f"{measures['spearman']:.3f}"],
            [f"In their {COVERAGE:.0%} interval", f"{measures['coverage']:.1%}"],
            ["Its mean width", metrics.rounded(measures["interval_width"])],
        ]
        return [overall]


def _about_odd_scores(rows: Rows, consequence: str) -> Iterator[str]:
    odd = np.flatnonzero(are_odd(rows.targets, log_unit_for(rows.targets)))
    if len(odd):
        values = [f"{score:.7g}" for score in rows.targets[odd]]
        named = [f"{a} in {b}" for a, b in zip(values, rows.places_of(odd), strict=False)]
        yield (
            f"Scores far outside the range of the others: {listed(named or values)}. "
            f"{consequence}. If they are no real scores, delete those rows."
        )
