"""Labels for texts."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sentilab.data.tokens import TokenRows
from sentilab.errors import UserError
from sentilab.inference.explain import Word, occlusion
from sentilab.inference.exported import Graph
from sentilab.runs.custom_code import allowing_code
from sentilab.runs.export_folder import is_export, load_export
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.answers import Answers
from sentilab.tasks.prediction import Decision, Prediction

# What needs torch is imported where it is used, since an export does without.
if TYPE_CHECKING:
    from torch import nn


log = logging.getLogger(__name__)
TINY = 1e-45  # the least float32


@dataclass
class Attention:
    tokens: list[str]
    weights: dict[int, np.ndarray]  # [heads, query, key] for each layer that attends, from 0


class Predictor:
    """One may serve several threads at once."""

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
        """From a run, a sweep, a model folder, an export, a checkpoint or a hub id.

        Without a path, it is the newest run, or the winner of the newest sweep. `allow_code` lets
        the model import the blocks that it names.
        """
        if path is None:
            from sentilab.runs.choosing import default_run

            path = default_run().path
        if is_export(chosen := Path(path).expanduser()):
            if device not in ("cpu", "auto"):
                raise UserError(f"An export runs on the CPU. For {device}, name its run.")
            return ExportedPredictor(chosen)
        from sentilab.runs.choosing import winner_of
        from sentilab.runs.loading import load_any
        from sentilab.utils.devices import choose_device

        with allowing_code(allow_code):
            spec, model = load_any(chosen := winner_of(chosen))
        if spec.is_midway and spec.labels:
            log.warning(
                "%s is from the middle of training, so it is uncalibrated, and lacks any other "
                "member of its run's model. Its answers can differ from the finished run's.",
                chosen,
            )
        chosen = chosen.absolute() if chosen.exists() else chosen
        return cls(spec, model.to(choose_device(device)), chosen)

    def explain(self, text: str) -> list[Word]:
        """How much each word speaks for the text's label, or raises its score."""
        return self.words_behind(self.predict(text)[0])

    def attention(self, text: str) -> Attention:
        """Where each token of the text looks, in each layer and head."""
        from sentilab.inference.attention_maps import attention_maps

        tokenizer = self.spec.tokenizer.cut_to(self.spec.config.context)
        (row,) = tokenizer.encode(checked_texts([text]))
        if len(row) == 0:
            raise UserError("An empty text has no attention maps.")
        tokens = [tokenizer.backend.decode([token], skip_special_tokens=False) for token in row]
        return Attention(tokens, attention_maps(self.model, row))

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """Return one vector for each text, as an array [texts, D], from the model's Transformer."""
        from sentilab.inference.text_vectors import text_vectors

        texts = [texts] if isinstance(texts, str) else list(texts)
        return text_vectors(self.model, self.spec.tokenizer.encode(checked_texts(texts)))

    def words_behind(self, prediction: Prediction) -> list[Word]:
        if prediction.is_empty:
            return []
        return occlusion(prediction.text, self.spec.tokenizer, self._evidence)

    def _evidence(self, rows: TokenRows) -> np.ndarray:
        return self.task.evidence_in_logits(self.logits(rows))

    def predict(
        self, texts: str | Iterable[str], top_k: int | None = None, min_confidence: float = 0.0
    ) -> list[Prediction]:
        """See `Decision` for the two options."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        decision = Decision(top_k, min_confidence)
        return [one.decided(decision) for one in self.predictions(texts, self.encode(texts))]

    def encode(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        """The tokens of each text that has any, by the text's index."""
        tokenizer = self.spec.tokenizer
        markers = tokenizer.opening + tokenizer.closing
        return {
            index: tokenizer.truncate_and_pad(ids)
            for index, ids in enumerate(tokenizer.tokenize(checked_texts(texts)))
            if len(ids) > markers and not texts[index].isspace()
        }

    def predictions(self, texts: Sequence[str], rows: dict[int, np.ndarray]) -> list[Prediction]:
        outputs = self.probabilities(list(rows.values()))
        decided = zip(outputs.tolist(), self.task.decide(outputs).tolist(), strict=True)
        by_index = dict(zip(rows, decided, strict=True))
        return [
            self.task.prediction(text, self.labels, *by_index.get(index, ([], None)))
            for index, text in enumerate(texts)
        ]

    def sample(self, decision: Decision) -> Prediction:
        """A made-up one, in the shape of every answer. A decision that cannot apply is refused."""
        outputs = self.task.probabilities(np.zeros((1, len(self.labels))))
        [row], [answer] = outputs.tolist(), self.task.decide(outputs).tolist()
        return self.task.prediction("", self.labels, row, answer).decided(decision)

    def answers(
        self, texts: Sequence[str], targets: np.ndarray, description: str | None = None
    ) -> Answers:
        """On labelled texts. Here even an empty one gets a class."""
        rows = self.spec.tokenizer.encode(texts)
        return self.task.answers(self.probabilities(rows, description), targets)

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """The task's outputs for rows of `spec.tokenizer`. A description shows a bar."""
        if not rows:
            return self.task.probabilities(np.empty((0, len(self.labels))))
        return self._outputs(rows, description)

    def _outputs(self, rows: TokenRows, description: str | None) -> np.ndarray:
        return self.task.probabilities(self.logits(rows, description))

    def logits(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """Calibrated."""
        from sentilab.training.scoring import compute_logits

        return compute_logits(self.model, rows, description)


class ExportedPredictor(Predictor):
    def __init__(self, folder: Path) -> None:
        self.spec, session = load_export(folder)
        self.graph, self.path = Graph(session, self.spec.config.window_size), folder.absolute()
        self.labels, self.task = self.spec.labels, self.spec.labelled_task(folder)

    def attention(self, text: str) -> Attention:
        raise UserError("An export has no attention maps. Load the run that it was made from.")

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        raise UserError("An export gives no text vectors. Load the run that it was made from.")

    def _evidence(self, rows: TokenRows) -> np.ndarray:
        if of_logits := self.graph.of_logits():
            return self.task.evidence_in_logits(of_logits.probabilities(rows))
        return self.task.evidence(self.probabilities(rows))

    def _outputs(self, rows: TokenRows, description: str | None) -> np.ndarray:
        outputs = self.graph.probabilities(rows, description)
        return outputs.clip(min=TINY) if self.task.exclusive else outputs  # to take their logs


def checked_texts(texts: Sequence[str]) -> Sequence[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is a {type(text).__name__}, not a str.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"Text {number} is not valid UTF-8.") from None
    return texts
