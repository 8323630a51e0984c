"""Labels for texts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from sentilab.data.tokens import TokenRows
from sentilab.errors import UserError
from sentilab.inference.scoring import compute_logits
from sentilab.metrics import softmax
from sentilab.runs.folder import newest_classifier
from sentilab.runs.loading import load_for_task
from sentilab.runs.saved_model import ModelSpec
from sentilab.utils.devices import choose_device

if TYPE_CHECKING:
    from sentilab.inference.explain import Word


@dataclass
class Prediction:
    """A text without tokens gets None for its label and confidence, and no probabilities."""

    text: str
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]


class Predictor:
    """One may serve several threads at once."""

    def __init__(self, spec: ModelSpec, model: nn.Module, path: Path | None = None) -> None:
        self.spec, self.model, self.path = spec, model.eval(), path
        self.labels = spec.labels

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, device: str = "cpu") -> "Predictor":
        """From a run, a model folder, a checkpoint or a hub id; by default the newest run."""
        chosen = newest_classifier().path if path is None else Path(path).expanduser()
        spec, model = load_for_task(chosen, "classification")
        chosen = chosen.absolute() if chosen.exists() else chosen
        return cls(spec, model.to(choose_device(device)), chosen)

    def explain(self, text: str) -> "list[Word]":
        """How much each word speaks for the text's label."""
        from sentilab.inference.explain import explain

        return explain(self, self.predict(text)[0])

    def predict(self, texts: str | Iterable[str]) -> list[Prediction]:
        texts = [texts] if isinstance(texts, str) else list(texts)
        return self.answer(texts, self.encode(texts))

    def encode(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        """The tokens of each text that has any, by the text's index."""
        tokenizer = self.spec.tokenizer
        markers = tokenizer.opening + tokenizer.closing
        return {
            index: tokenizer.truncate_and_pad(ids)
            for index, ids in enumerate(tokenizer.tokenize(checked_texts(texts)))
            if len(ids) > markers and not texts[index].isspace()
        }

    def answer(self, texts: Sequence[str], rows: dict[int, np.ndarray]) -> list[Prediction]:
        predictions = [Prediction(text, None, None, {}) for text in texts]
        for index, row in zip(rows, self.probabilities(list(rows.values())).tolist(), strict=True):
            by_label = dict(zip(self.labels, row, strict=True))
            label = max(by_label, key=by_label.__getitem__)
            predictions[index] = Prediction(texts[index], label, by_label[label], by_label)
        return predictions

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """[rows, classes] for texts that `spec.tokenizer` has encoded."""
        if not rows:
            return np.empty((0, len(self.labels)))
        return softmax(compute_logits(self.model, rows, description) / self.spec.temperature)


def checked_texts(texts: Sequence[str]) -> Sequence[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is a {type(text).__name__}, not a str.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"Text {number} is not valid UTF-8.") from None
    return texts
