"""The description of a model, as its config.json, its checkpoints and its export hold it."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from sentilab.config import DataConfig, ModelConfig, from_dict
from sentilab.config.checks import check_model
from sentilab.config.schema import DENOISING
from sentilab.data.seen import SeenTexts
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.runs.own_code import require_permission, warn_if_changed

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 4
MIN_TEMPERATURE = 1e-6


@dataclass
class ModelSpec:
    """Everything about a model but its weights."""

    config: ModelConfig
    tokenizer: TextTokenizer
    labels: list[str]  # a language model has none
    trained_on: str
    temperature: float = 1.0  # probabilities = softmax(logits / temperature)
    task: str = "classification"
    seen: SeenTexts | None = None  # by it and its ancestors, if it has a record
    source_hashes: dict[str, str] = field(default_factory=dict)  # of the user's own blocks

    def build_stored(self, source: Path) -> "nn.Module":
        """For a spec that comes from a file."""
        require_permission(self.config, source)
        warn_if_changed(self.source_hashes, self.config)
        return self.build()

    def build(self) -> "nn.Module":
        # Imported here, since an export has a spec and no torch.
        from sentilab.model.fast.heads import (
            GatedClassifier,
            PackedClassifier,
            PackedEncoderDecoder,
            PackedLM,
            WideAndDeep,
        )
        from sentilab.model.linear import LinearClassifier
        from sentilab.model.wide import NgramClassifier

        if self.config.kind == "nbsvm":
            return LinearClassifier(len(self.labels))
        if self.config.kind == "linear":
            return NgramClassifier(len(self.labels), self.config.pair_window or 0)
        tokenizer = self.tokenizer
        if self.task == DENOISING:
            return PackedEncoderDecoder(self.config, tokenizer.vocab_size, tokenizer.max_length)
        if not self.labels:
            return PackedLM(self.config, tokenizer.vocab_size, tokenizer.max_length)
        if self.config.gate:
            return GatedClassifier(self.config, tokenizer.vocab_size, tokenizer.max_length)
        kind = WideAndDeep if self.config.kind == "wide_and_deep" else PackedClassifier
        return kind(self.config, tokenizer.vocab_size, tokenizer.max_length, len(self.labels))

    def check(self) -> None:
        """Refuse what training could not have made."""
        text, labels, temperature = self.tokenizer, self.labels, self.temperature
        data = DataConfig(
            max_length=text.max_length, truncation=text.truncation, keep_padding=text.keep_padding
        )
        check_model(self.config, data, self.task)
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise UserError("labels must be a list of strings.")
        if len(set(labels)) < len(labels):
            raise UserError("labels must all be different.")
        if self.task == "classification" and len(labels) < 2:
            raise UserError("A classifier needs two labels or more.")
        if type(temperature) not in (int, float) or not MIN_TEMPERATURE <= temperature < math.inf:
            raise UserError(f"temperature={temperature!r} is not a positive number.")

    def describe(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "labels": self.labels,
            "trained_on": self.trained_on,
            "temperature": self.temperature,
            "text": {
                "max_length": self.tokenizer.max_length,
                "truncation": self.tokenizer.truncation,
                "keep_padding": self.tokenizer.keep_padding,
            },
            "model": asdict(self.config),
            "source_hashes": self.source_hashes,
        }

    @classmethod
    def from_description(cls, stored: dict[str, Any], tokenizer: Tokenizer) -> "ModelSpec":
        return cls(
            from_dict(ModelConfig, stored["model"]),
            TextTokenizer(tokenizer, **stored["text"]),
            stored["labels"],
            stored["trained_on"],
            stored["temperature"],
            stored["task"],
            source_hashes=stored.get("source_hashes", {}),
        )
