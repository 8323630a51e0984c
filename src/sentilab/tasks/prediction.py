"""What a model says of one text. A task whose answer is no single class has a subclass."""

from dataclasses import dataclass
from heapq import nlargest
from operator import itemgetter
from typing import Any

from sentilab.errors import UserError
from sentilab.utils.text import printable

DECIMALS = 6  # of a probability in a file


@dataclass(frozen=True)
class Decision:
    """What a user asks of an answer."""

    top_k: int | None = None  # keep only so many probabilities, the highest first
    min_confidence: float = 0.0  # below it a label is left out, so that a person can take over

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise UserError("top-k must be 1 or more.")
        if not 0 <= self.min_confidence <= 1:
            raise UserError("min-confidence must be from 0 to 1, as in 0.9.")

    def kept(self, probabilities: dict[str, float]) -> dict[str, float]:
        if not self.top_k:
            return probabilities
        return dict(nlargest(self.top_k, probabilities.items(), key=itemgetter(1)))

    def columns(self, probabilities: dict[str, float]) -> dict[str, Any]:
        """Those that are kept, as cells of a scored file."""
        if not self.top_k:
            return {f"probability_{k}": round(p, DECIMALS) for k, p in probabilities.items()}
        cells: dict[str, Any] = {}
        for rank, (label, share) in enumerate(probabilities.items(), 1):
            cells |= {f"top_{rank}_label": label, f"top_{rank}_probability": round(share, DECIMALS)}
        return cells


@dataclass
class Prediction:
    """A text without tokens gets None for its label and confidence, and no probabilities."""

    text: str
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]

    @property
    def is_empty(self) -> bool:
        return not self.probabilities

    def decided(self, decision: Decision) -> "Prediction":
        label = self.label if (self.confidence or 0) >= decision.min_confidence else None
        return Prediction(self.text, label, self.confidence, decision.kept(self.probabilities))

    def as_json(self, words: list[Any] | None = None) -> dict[str, Any]:
        """As `predict --json` prints it, and the server answers."""
        explained = {} if words is None else {"words": [*map(vars, words)]}
        return {"text": self.text, **self._answer(), **explained}

    def _answer(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("label", "confidence", "probabilities")}

    def columns(self, decision: Decision) -> dict[str, Any]:
        """What a scored file adds to its row."""
        confidence = round(self.confidence or 0.0, DECIMALS)
        cells = {"predicted_label": self.label, "confidence": confidence}
        return cells | decision.columns(self.probabilities)

    def verdict(self, shown: int = 1) -> str:
        """The label and its confidence, and in brackets the others among the `shown` likeliest."""
        name = "(unsure)" if self.label is None else printable(self.label)
        others = self._others(shown, [self.label])
        return f"{name}  {self.confidence:.2%}" + (f"  [{others}]" if shown > 1 else "")

    def _others(self, shown: int, named: list[Any]) -> str:
        likely = Decision(shown).kept(self.probabilities)
        return ", ".join(f"{printable(k)} {p:.2%}" for k, p in likely.items() if k not in named)
