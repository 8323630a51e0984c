"""This module defines Predictor, which loads a saved model and predicts labels for texts."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from sentilab.custom.permission import allow_custom_code
from sentilab.data.tokens import TokenRows
from sentilab.errors import UserError
from sentilab.inference.excerpt import make_excerpt
from sentilab.inference.explain import Word, occlusion
from sentilab.inference.exported import Graph
from sentilab.runs.export_folder import is_export, load_export
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.answers import Answers
from sentilab.tasks.prediction import Decision, Prediction
from sentilab.utils.text import format_list

# Modules that need torch are imported where they are used, since an export predicts without torch.
if TYPE_CHECKING:
    from torch import nn


log = logging.getLogger(__name__)


@dataclass
class Attention:
    """An Attention holds a text's tokens and a model's attention weights between them."""

    tokens: list[str]
    # Each attention layer has an array [heads, query, key]. The layers count from 0.
    weights: dict[int, np.ndarray]


class Predictor:
    """A Predictor gives a trained model's answers for texts, and explains them.

    Create one with `Predictor.load`. Several threads may use the same Predictor at once.
    """

    def __init__(self, spec: ModelSpec, model: "nn.Module", path: Path = Path()) -> None:
        self.spec, self.model, self.path = spec, model.eval(), path
        self.labels, self.task = spec.labels, spec.labelled_task(path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        device: str = "cpu",
        allow_code: bool = False,
    ) -> "Predictor":
        """Load a predictor from a run, sweep, model folder, export, checkpoint or hub id.

        Without a path, the newest run is used, or the winner of the newest sweep. `allow_code` lets
        the model import the custom blocks that it names.
        """
        if not find_spec("torch") and not (path and is_export(Path(path).expanduser())):
            raise UserError(
                "Without torch, only an export can be loaded. Run `sentilab export RUN` where the "
                "model was trained, and name the folder that it writes."
            )
        if path is None:
            from sentilab.runs.choosing import default_run

            path = default_run().path
        if is_export(chosen := Path(path).expanduser()):
            if device not in ("cpu", "auto"):
                raise UserError(f"An export runs on the CPU. To use {device}, pass its run folder.")
            return ExportedPredictor(chosen)
        from sentilab.runs.choosing import winner_of
        from sentilab.runs.loading import load_any_model
        from sentilab.utils.devices import choose_device

        with allow_custom_code(allow_code):
            spec, model = load_any_model(chosen := winner_of(chosen))
        if spec.is_midway and spec.labels:
            log.warning(
                "%s is from the middle of training, so it is uncalibrated, and lacks any other "
                "member of its run's model. Its answers can differ from the finished run's.",
                chosen,
            )
        chosen = chosen.absolute() if chosen.exists() else chosen
        return cls(spec, model.to(choose_device(device)), chosen)

    def explain(self, text: str, label: str | None = None) -> list[Word]:
        """Return the text's words, each scored by how much it supports the prediction.

        For a regressor, a word's score is how much the word raises the output. A multi-label model
        explains `label`, which is by default the likeliest of the labels that apply.
        """
        return self.explain_prediction(self.predict(text)[0], label)

    def attention(self, text: str) -> Attention:
        """Return the text's tokens, and the attention weights of each layer and head."""
        from sentilab.inference.attention_maps import attention_maps

        tokenizer = self.spec.tokenizer.cut_to(self.spec.config.context)
        (row,) = tokenizer.encode(self._excerpts([text]))
        if len(row) == 0:
            raise UserError("An empty text has no attention maps.")
        tokens = [tokenizer.backend.decode([token], skip_special_tokens=False) for token in row]
        return Attention(tokens, attention_maps(self.model, row))

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """Return one vector for each text, as an array [texts, D], from the model's Transformer."""
        from sentilab.inference.text_vectors import text_vectors

        texts = [texts] if isinstance(texts, str) else list(texts)
        return text_vectors(self.model, self.spec.tokenizer.encode(self._excerpts(texts)))

    def explain_prediction(
        self, prediction: Prediction, label: str | None = None, cancel: Event | None = None
    ) -> list[Word]:
        """Return the scored words of `explain` for a prediction that has already been made.

        If another thread sets `cancel`, the work ends early with CancelledError.
        """
        self.check_explained_label(label)
        if prediction.is_empty:
            return []
        label = prediction.label_to_explain if label is None else label

        def evidence(rows: TokenRows) -> np.ndarray:
            if label is None:
                return self._evidence(rows)
            return self.task.evidence(self.probabilities(rows)[:, [self.labels.index(label)]])

        return occlusion(prediction.text, self.spec.tokenizer, evidence, cancel)

    def check_explained_label(self, label: str | None) -> None:
        """Raise UserError if `label` is given, and is not a label that this model can explain."""
        if label is None:
            return
        if self.example_prediction(Decision()).label_to_explain is None:
            raise UserError("Only a multi-label model can explain a label of your choice.")
        if label not in self.labels:
            raise UserError(f"The label to explain must be one of {format_list(self.labels)}.")

    def _evidence(self, rows: TokenRows) -> np.ndarray:
        """Return how strongly each row of tokens supports the answer that the first row gets.

        In an explanation, the first row is the whole text. Each other row has one word hidden.
        """
        return self.task.logit_evidence(self.logits(rows))

    def predict(
        self,
        texts: str | Iterable[str],
        top_k: int | None = None,
        min_confidence: float = 0.0,
        threshold: float | None = None,
    ) -> list[Prediction]:
        """Return a prediction for each text. A single string gives a list of one prediction.

        `top_k` keeps only that many of the highest probabilities. A prediction whose confidence is
        below `min_confidence` gets None as its label. For a multi-label model, `threshold` replaces
        every label's own threshold.
        """
        texts = [texts] if isinstance(texts, str) else list(texts)
        decision = Decision(top_k, min_confidence, threshold)
        return [one.apply_decision(decision) for one in self.predictions(texts, self.encode(texts))]

    def encode(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        """Return each text's token ids by the text's index, leaving out empty texts."""
        tokenizer = self.spec.tokenizer
        markers = tokenizer.opening + tokenizer.closing
        return {
            index: tokenizer.truncate_and_pad(ids)
            for index, ids in enumerate(tokenizer.tokenize(self._excerpts(texts)))
            if len(ids) > markers and not texts[index].isspace()
        }

    def _excerpts(self, texts: Sequence[str]) -> list[str]:
        """Check the texts, and return each without the part that the model would not read."""
        return [make_excerpt(text, self.spec.tokenizer).text for text in check_texts(texts)]

    def predictions(self, texts: Sequence[str], rows: dict[int, np.ndarray]) -> list[Prediction]:
        """Return a prediction for each text, given the `rows` that `encode` made of the texts.

        A text without a row gets an empty prediction.
        """
        outputs = self.probabilities(list(rows.values()))
        decided = zip(outputs.tolist(), self.task.decide(outputs).tolist(), strict=True)
        by_index = dict(zip(rows, decided, strict=True))
        return [
            self.task.prediction(text, self.labels, *by_index.get(index, ([], None)))
            for index, text in enumerate(texts)
        ]

    def example_prediction(self, decision: Decision) -> Prediction:
        """Return a made-up prediction that has the same fields as this model's real ones.

        This raises UserError if the options in `decision` do not apply to the model's task.
        """
        outputs = self.task.outputs(np.zeros((1, len(self.labels))))
        [row], [answer] = outputs.tolist(), self.task.decide(outputs).tolist()
        return self.task.prediction("", self.labels, row, answer).apply_decision(decision)

    def answers(
        self, texts: Sequence[str], targets: np.ndarray, description: str | None = None
    ) -> Answers:
        """Return the model's answers on labelled texts, with their targets, for evaluation.

        Unlike in `predict`, even an empty text gets an answer.
        """
        rows = self.spec.tokenizer.encode(self._excerpts(texts))
        return self.task.answers(self.probabilities(rows, description), targets)

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """Return the task's outputs for rows of token ids from `spec.tokenizer`.

        The outputs are probabilities [rows, labels], or a regressor's scores. If `description` is
        given, a progress bar with that title is shown.
        """
        if not rows:
            return self.task.outputs(np.empty((0, len(self.labels))))
        return self._outputs(rows, description)

    def _outputs(self, rows: TokenRows, description: str | None) -> np.ndarray:
        """Return the task's outputs for one or more rows of token ids."""
        return self.task.outputs(self.logits(rows, description))

    def logits(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """Return the calibrated logits [rows, labels] for rows of token ids."""
        from sentilab.training.scoring import compute_logits

        return compute_logits(self.model, rows, description)


class ExportedPredictor(Predictor):
    """An ExportedPredictor predicts with an ONNX export, and needs no torch."""

    def __init__(self, folder: Path) -> None:
        self.spec, session = load_export(folder)
        self.graph, self.path = Graph(session, self.spec.config.window_size), folder.absolute()
        self.labels, self.task = self.spec.labels, self.spec.labelled_task(folder)

    def attention(self, text: str) -> Attention:
        raise UserError("An export has no attention maps. Load the run that it was made from.")

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        raise UserError("An export gives no text vectors. Load the run that it was made from.")

    def _evidence(self, rows: TokenRows) -> np.ndarray:
        if logits_graph := self.graph.with_logits_output():
            return self.task.logit_evidence(logits_graph.probabilities(rows))
        return self.task.evidence(self.probabilities(rows))

    def _outputs(self, rows: TokenRows, description: str | None) -> np.ndarray:
        return self.graph.probabilities(rows, description).clip(min=self.task.lowest_output)


def check_texts(texts: Sequence[str]) -> Sequence[str]:
    """Return the texts unchanged, or raise an error if one is not a str or not valid UTF-8."""
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is a {type(text).__name__}, not a str.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"Text {number} is not valid UTF-8.") from None
    return texts
