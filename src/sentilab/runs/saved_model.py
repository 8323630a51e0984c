"""The model/ folder: all that prediction needs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from tokenizers import Tokenizer
from torch import nn

from sentilab.config import ModelConfig, from_dict
from sentilab.data.tokens import TextTokenizer
from sentilab.model.fast.heads import GatedClassifier, PackedClassifier, PackedLM, WideAndDeep
from sentilab.model.linear import LinearClassifier
from sentilab.model.wide import NgramClassifier
from sentilab.runs.formats import check_version, reading
from sentilab.utils.devices import own_generators
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 3
WEIGHTS, CONFIG, TOKENIZER = "model.safetensors", "config.json", "tokenizer.json"


@dataclass
class ModelSpec:
    """Everything about a model but its weights."""

    config: ModelConfig
    tokenizer: TextTokenizer
    labels: list[str]  # a language model has none
    trained_on: str
    temperature: float = 1.0  # probabilities = softmax(logits / temperature)
    task: str = "classification"

    def build(self) -> nn.Module:
        if self.config.kind == "nbsvm":
            return LinearClassifier(len(self.labels))
        if self.config.kind == "linear":
            return NgramClassifier(len(self.labels), self.config.pair_window or 0)
        tokenizer = self.tokenizer
        if not self.labels:
            return PackedLM(self.config, tokenizer.vocab_size, tokenizer.max_length)
        if self.config.gate:
            return GatedClassifier(self.config, tokenizer.vocab_size, tokenizer.max_length)
        kind = WideAndDeep if self.config.kind == "wide_and_deep" else PackedClassifier
        return kind(self.config, tokenizer.vocab_size, tokenizer.max_length, len(self.labels))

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
        )


def save_model(folder: Path, spec: ModelSpec, model: nn.Module) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    write_atomically(folder / WEIGHTS, safetensors.torch.save(weights))
    write_atomically(folder / TOKENIZER, spec.tokenizer.backend.to_str())
    write_atomically(folder / CONFIG, json.dumps(spec.describe(), indent=2, ensure_ascii=False))


def load_model(folder: Path) -> tuple[ModelSpec, nn.Module]:
    with reading(folder / CONFIG):
        stored = json.loads((folder / CONFIG).read_bytes())
        check_version(stored, FORMAT_VERSION, folder / CONFIG)
        with reading(folder / TOKENIZER):
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        spec = ModelSpec.from_description(stored, tokenizer)
        with own_generators():
            model = spec.build()
    with reading(folder / WEIGHTS):
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS), assign=True)
    return spec, model.eval()
