"""This module defines a model's prediction for one text, and the ways to print it.

The multi-label and regression tasks each have a subclass of Prediction.
"""

from dataclasses import dataclass
from heapq import nlargest
from operator import itemgetter
from typing import Any

from sentilab.errors import UserError
from sentilab.utils.text import make_printable

DECIMALS = 6  # Probabilities in an output file are rounded to this many decimals.


@dataclass(frozen=True)
class Decision:
    """A Decision holds the user's options for turning probabilities into an answer."""

    top_k: int | None = None  # Only this many probabilities are kept, the highest first.
    # A label with a lower probability is left out, so that a person can decide instead.
    min_confidence: float = 0.0
    threshold: float | None = None  # In a multi-label model, this replaces each label's threshold.

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise UserError("top-k must be 1 or more.")
        if not 0 <= self.min_confidence <= 1:
            raise UserError("min-confidence must be from 0 to 1, as in 0.9.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UserError("threshold must be from 0 to 1, as in 0.3.")

    def top_probabilities(self, probabilities: dict[str, float]) -> dict[str, float]:
        """Return the `top_k` highest probabilities, or all of them if `top_k` is not set."""
        if not self.top_k:
            return probabilities
        return dict(nlargest(self.top_k, probabilities.items(), key=itemgetter(1)))

    def columns(self, probabilities: dict[str, float]) -> dict[str, Any]:
        """Return the cells in which an output file shows one text's probabilities, by column.

        Without `top_k`, each class has a column. With `top_k`, each rank has a column for its label
        and a column for its probability, and `probabilities` must already be trimmed and sorted.
        """
        if not self.top_k:
            return {f"probability_{k}": round(p, DECIMALS) for k, p in probabilities.items()}
        cells: dict[str, Any] = {}
        for rank, (label, share) in enumerate(probabilities.items(), 1):
            cells |= {f"top_{rank}_label": label, f"top_{rank}_probability": round(share, DECIMALS)}
        return cells


@dataclass
class Prediction:
    """A Prediction holds the label, confidence and class probabilities for one text.

    A text without tokens has None for its label and confidence, and has no probabilities.
    """

    text: str
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]

    @property
    def is_empty(self) -> bool:
        """Return whether the text had no tokens, and therefore got no answer."""
        return not self.probabilities

    @property
    def label_to_explain(self) -> str | None:
        """Return the label that an explanation is about, if the answer can have several."""
        return None

    def apply_decision(self, decision: Decision) -> "Prediction":
        """Return the prediction with the user's options applied."""
        if decision.threshold is not None:
            raise UserError(
                "This model gives one class for each text, so threshold does not apply. "
                "To leave out an unsure class, use min-confidence."
            )
        label = self.label if (self.confidence or 0) >= decision.min_confidence else None
        return Prediction(
            self.text, label, self.confidence, decision.top_probabilities(self.probabilities)
        )

    def as_json(self, words: list[Any] | None = None) -> dict[str, Any]:
        """Return the JSON object that `predict --json` prints and that the server sends.

        `words` holds the scored words of an explanation, if the user asked for one.
        """
        explained = {} if words is None else {"words": [*map(vars, words)]}
        return {"text": self.text, **self._answer(), **explained}

    def _answer(self) -> dict[str, Any]:
        """Return the JSON fields that depend on the task."""
        return {name: getattr(self, name) for name in ("label", "confidence", "probabilities")}

    def columns(self, decision: Decision) -> dict[str, Any]:
        """Return the cells that an output file adds to this text's row."""
        confidence = round(self.confidence or 0.0, DECIMALS)
        cells = {"predicted_label": self.label, "confidence": confidence}
        return cells | decision.columns(self.probabilities)

    def verdict(self, shown: int = 1) -> str:
        """Return the label and its confidence as one line for the terminal.

        If `shown` is above 1, the other labels among the `shown` likeliest follow in brackets.
        """
        name = "(unsure)" if self.label is None else make_printable(self.label)
        others = self._others(shown, [self.label])
        return f"{name}  {self.confidence:.2%}" + (f"  [{others}]" if shown > 1 else "")

    def _others(self, shown: int, named: list[Any]) -> str:
        """Format the `shown` likeliest labels and their probabilities, except those in `named`."""
        likely = Decision(shown).top_probabilities(self.probabilities)
        return ", ".join(
            f"{make_printable(k)} {p:.2%}" for k, p in likely.items() if k not in named
        )
