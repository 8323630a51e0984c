"""Labels for texts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from sentilab.data.tokens import TokenRows
from sentilab.devices import choose_device, keep_freed_memory
from sentilab.errors import UserError
from sentilab.inference.scoring import compute_logits
from sentilab.metrics import softmax
from sentilab.runs.checkpoints import load_checkpoint_model
from sentilab.runs.folder import RunFolder, newest_classifier
from sentilab.runs.saved_model import CONFIG, WEIGHTS, ModelSpec, load_model


@dataclass
class Prediction:
    """A text without tokens gets None for its label and confidence, and no probabilities."""

    text: str
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]


class Predictor:
    def __init__(self, spec: ModelSpec, model: nn.Module) -> None:
        self.spec, self.model = spec, model.eval()
        self.labels = spec.labels
        keep_freed_memory()

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, device: str = "cpu") -> "Predictor":
        """From a run, its model folder or a checkpoint file; by default the newest run."""
        spec, model = _load(newest_classifier().path if path is None else Path(path).expanduser())
        return cls(spec, model.to(choose_device(device)))

    def predict(self, texts: str | Iterable[str]) -> list[Prediction]:
        texts = [texts] if isinstance(texts, str) else list(texts)
        return self.answer(texts, self.encode(texts))

    def encode(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        """The tokens of each text that has any, by the text's index."""
        encoder = self.spec.encoder
        markers = encoder.opening + encoder.closing
        return {
            index: encoder.fit(ids)
            for index, ids in enumerate(encoder.tokenize(_checked(texts)))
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
        """[rows, classes] for texts that `spec.encoder` has encoded."""
        if not rows:
            return np.empty((0, len(self.labels)))
        return softmax(compute_logits(self.model, rows, description) / self.spec.temperature)


def _checked(texts: Sequence[str]) -> Sequence[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is a {type(text).__name__}, not a str.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"Text {number} is not valid UTF-8.") from None
    return texts


def _load(path: Path) -> tuple[ModelSpec, nn.Module]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a run, its model folder or a checkpoint.")
    if path.is_file():
        return load_model(path.parent) if path.name == WEIGHTS else load_checkpoint_model(path)
    if (path / CONFIG).exists() or (path / WEIGHTS).exists():
        return load_model(path)
    run = RunFolder(path)
    if run.model.is_dir():
        return load_model(run.model)
    if run.result.exists():
        raise UserError(
            f"{run} has not finished. Name a file in its checkpoints/ folder, "
            f"or go on with it: {run.resume_command}"
        )
    raise UserError(f"{path} holds no model. Name one run, its model folder or a checkpoint.")
