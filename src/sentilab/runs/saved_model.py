"""The model/ folder: all that prediction needs."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from sentilab.config import DataConfig, ModelConfig, from_dict
from sentilab.config.checks import check_model
from sentilab.config.memory import block_parameters
from sentilab.data.seen import SeenTexts
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.model.fast.heads import GatedClassifier, PackedClassifier, PackedLM, WideAndDeep
from sentilab.model.linear import LinearClassifier
from sentilab.model.wide import NgramClassifier
from sentilab.runs.formats import Damaged, check_version, checksum, read_checked, reading
from sentilab.runs.seen_file import read_seen, seen_as_bytes
from sentilab.utils.devices import own_generators
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 4
WEIGHTS, CONFIG, TOKENIZER = "model.safetensors", "config.json", "tokenizer.json"
SEEN = "seen_texts.npz"  # prediction does without it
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
    files = {
        WEIGHTS: safetensors.torch.save(weights),
        TOKENIZER: spec.tokenizer.backend.to_str().encode(),
    }
    files |= {SEEN: seen_as_bytes(spec.seen)} if spec.seen else {}
    for name, content in files.items():
        write_atomically(folder / name, content)
    stored = spec.describe() | {"checksums": {name: checksum(files[name]) for name in files}}
    write_atomically(folder / CONFIG, json.dumps(stored, indent=2, ensure_ascii=False))


def load_model(folder: Path) -> tuple[ModelSpec, nn.Module]:
    """Into memory. A mapped file would leave a live model at the mercy of whoever writes to it."""
    if not folder.exists():
        raise Damaged(f"{folder} is missing.")
    with reading(folder / CONFIG):
        stored = json.loads((folder / CONFIG).read_bytes())
        check_version(stored, FORMAT_VERSION, folder / CONFIG)
        checksums = stored.get("checksums", {})

        def content(name: str) -> bytes:
            return read_checked(folder / name, checksums.get(name))

        with reading(folder / TOKENIZER):
            tokenizer = Tokenizer.from_str(content(TOKENIZER).decode())
        with reading(folder / WEIGHTS):
            weights = safetensors.torch.load(content(WEIGHTS))
        spec = ModelSpec.from_description(stored, tokenizer)
        _check_config(spec, weights, folder / CONFIG)
        if (folder / SEEN).exists() and content(SEEN):
            spec.seen = read_seen(folder / SEEN)
        with own_generators():
            model = spec.build()
        model.load_state_dict(weights, assign=True)
    return spec, model.eval()


def _check_config(spec: ModelSpec, weights: dict[str, Tensor], path: Path) -> None:
    """Before the model is built, which for absurd sizes would never end."""
    try:
        spec.check()
    except UserError as error:
        raise Damaged(f"{path} is damaged: {error}") from error
    if block_parameters(spec.config) > sum(tensor.numel() for tensor in weights.values()):
        raise Damaged(f"{path} is damaged: it describes a larger model than {WEIGHTS} holds.")
