"""This module adds a classifier's pooling and head to a folder, as sentence-transformers modules.

The folder already holds the encoder, in the format of transformers.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import safetensors.torch

from sentilab.config import ModelConfig
from sentilab.published.sentence_modules import HEADS, LABELS, MODULES, NORM_EPS, TEXT_CONFIG
from sentilab.published.weights import Weights
from sentilab.runs.saved_model import CONFIG, WEIGHTS

# Old and new releases of sentence-transformers all read these names of classes and poolings.
PACKAGE = "sentence_transformers.models"
POOLING_FLAGS = {
    "mean": "pooling_mode_mean_tokens",
    "first": "pooling_mode_cls_token",
    "last": "pooling_mode_lasttoken",
}
POOLING = "1_Pooling"
FILES = MODULES, LABELS, TEXT_CONFIG
FOLDERS = POOLING, "2_Dense", "3_Dense", "3_LayerNorm", "4_Dense"


def can_hold(config: ModelConfig) -> bool:
    """Return whether sentence-transformers has modules for the model's pooling and head."""
    same_norm = config.head != "gelu_norm" or config.norm_eps == NORM_EPS
    return config.pooling in POOLING_FLAGS and same_norm


def write_modules(
    config: ModelConfig, weights: Weights, labels: list[str], max_length: int, folder: Path
) -> None:
    """Write the pooling and the head of a SequenceClassifier, and the list of all its modules."""
    flags = {flag: pooling == config.pooling for pooling, flag in POOLING_FLAGS.items()}
    write_json(folder / POOLING / CONFIG, {"word_embedding_dimension": config.d_model} | flags)
    kinds = {"": "Transformer", POOLING: "Pooling"}
    for module in HEADS[config.head]:
        path = f"{len(kinds)}_{module.kind}"
        kinds[path] = module.kind
        weight, bias = weights[f"{module.ours}.weight"], weights[f"{module.ours}.bias"]
        settings: dict[str, Any] = {"dimension": config.d_model}
        if module.kind == "Dense":
            settings = {
                "in_features": config.d_model,
                "out_features": len(weight),
                "bias": True,
                "activation_function": f"torch.nn.{module.activation}",
            }
        write_json(folder / path / CONFIG, settings)
        tensors = {f"{module.layer}.weight": weight.contiguous(), f"{module.layer}.bias": bias}
        (folder / path / WEIGHTS).write_bytes(safetensors.torch.save(tensors))
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"{PACKAGE}.{kind}"}
        for index, (path, kind) in enumerate(kinds.items())
    ]
    write_json(folder / MODULES, modules)
    write_json(folder / TEXT_CONFIG, {"max_seq_length": max_length})
    write_json(folder / LABELS, labels)


def remove_modules(folder: Path) -> None:
    """Delete an earlier export's modules, which would otherwise be loaded with a new encoder."""
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    for name in FOLDERS:
        if (folder / name).exists():
            shutil.rmtree(folder / name)


def write_json(file: Path, content: Any) -> None:
    """Write `content` to a JSON file, and create the file's folder if it is missing."""
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content, indent=2), encoding="utf-8")
