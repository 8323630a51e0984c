"""This module writes a fine-tuned model as a folder that the transformers library can load.

It does the reverse of published/weights.py. In the names here, "ours" is sentilab's form of a
setting or a weight, and "theirs" is the form in transformers.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from sentilab.config import ModelConfig
from sentilab.errors import UserError
from sentilab.export.stock_head import with_stock_head
from sentilab.inference.predictor import Predictor
from sentilab.published.families import FAMILIES, Family, Layer
from sentilab.published.weights import POSITIONS, Weights
from sentilab.runs.result import Result, train_command
from sentilab.runs.saved_model import CONFIG, TOKENIZER, WEIGHTS
from sentilab.runs.spec import ModelSpec

TOKENIZER_CONFIG = "tokenizer_config.json"
FILES = CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG
# No architecture that can be exported has these settings, so they must be at their defaults.
SENTILAB_ONLY_KEYS = "mixer", "window", "scale_embeddings", "ngram_buckets", "lsa_width"
LLAMA_ONLY_KEYS = "norm_type", "bias", "kv_heads", "qk_norm"
THEIR_ACTIVATIONS = {"gelu_tanh": "gelu_new"}


def write(predictor: Predictor, result: Result | None, folder: Path) -> str:
    """Write a classifier to `folder` in the format of transformers.

    The returned notice says where the folder's answers can differ from the run's.
    """
    spec = predictor.spec
    if not predictor.task.is_single_label:
        raise UserError(f"This format is for classes. The default, onnx, takes task={spec.task}.")
    if list(spec.members) != ["transformer"]:
        raise UserError(
            f"transformers cannot load this model's linear part. To train an encoder alone: "
            f"{_command_for_an_encoder(result)}"
        )
    kind = _model_type_of(spec)
    family, weights = FAMILIES[kind], dict(predictor.model.state_dict())
    for name in ("head.weight", "head.bias"):
        weights[name] = weights[name] / spec.temperature
    config, weights = with_stock_head(spec.config, weights, family)

    text = spec.tokenizer.cut_to(config.context)
    first_position = text.pad_id + 1 if family.counts_from_padding else 0
    model_config = {
        "model_type": kind,
        "architectures": [f"{family.class_name}ForSequenceClassification"],
        "id2label": dict(enumerate(spec.labels)),
        "label2id": {label: number for number, label in enumerate(spec.labels)},
        "vocab_size": text.vocab_size,
        # GPT-2 pads with its end-of-text token. If that token were declared as padding, the
        # classifier in transformers would skip it at the end of a text.
        "pad_token_id": None if config.causal and text.closing else text.pad_id,
        **dict.fromkeys(["bos_token_id", "eos_token_id"]),
        family.positions: first_position + text.max_length,
    }
    tokenizer_config = {
        # Any other tokenizer class would replace sentilab's normaliser.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": text.max_length,
        "pad_token": text.backend.id_to_token(text.pad_id),
    }
    files = {
        CONFIG: model_config | _their_settings(config, family),
        TOKENIZER_CONFIG: tokenizer_config,
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2), encoding="utf-8")
    text.backend.save(str(folder / TOKENIZER))
    theirs = _their_weights(config, weights, family, first_position)
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(theirs, {"format": "pt"}))
    return _differences(spec, text.max_length)


def _command_for_an_encoder(result: Result | None) -> str:
    """Return the command that trains an encoder without a linear member on a run's data."""
    if result is None:
        return train_command(["recipe=encoder"])
    data_overrides = [
        word for word in result.overrides if word.startswith(("data.", "experiment="))
    ]
    if "init_from" in result.resolved:  # Only a published parent is recorded there.
        return train_command([*data_overrides, f"init_from={result.config.init_from}"])
    return train_command([*data_overrides, "recipe=encoder"])


def _model_type_of(spec: ModelSpec) -> str:
    """Return the model's `model_type` in transformers, or raise UserError if none fits.

    A model that records its published family must fit that family. Any other model gets the first
    family that fits.
    """
    config, plain = spec.config, ModelConfig()
    if any(getattr(config, key) != getattr(plain, key) for key in LLAMA_ONLY_KEYS):
        raise UserError("This format does not cover LLaMA's blocks. The default, onnx, does.")
    defaults = {
        key: getattr(plain, key) for key in (*SENTILAB_ONLY_KEYS, "causal", "embedding_norm")
    }
    for kind in [spec.family] if spec.family else FAMILIES:
        fits = replace(config, **defaults | FAMILIES[kind].fixed_settings) == config
        if fits and not spec.tokenizer.keep_padding:
            return kind
    raise UserError(
        "transformers has no architecture like this model's. This format is for models that were "
        "trained with init_from=OWNER/NAME. The default format, onnx, takes any architecture."
    )


def _their_settings(config: ModelConfig, family: Family) -> dict[str, Any]:
    """Return the model's settings under the keys that its family's config.json uses."""
    ours = vars(config) | {"ffn": THEIR_ACTIVATIONS.get(config.ffn, config.ffn)}
    settings = {theirs: ours[key] for key, theirs in family.config_keys.items()} | family.write(
        config
    )
    return settings | ({"type_vocab_size": 1} if family.token_types else {})


def _their_weights(
    config: ModelConfig, ours: Weights, family: Family, first_position: int
) -> Weights:
    """Return the weights under the names, and in the shapes, that transformers uses.

    `first_position` is the row of the position embeddings that the family gives the first token.
    """
    ours, theirs = dict(ours), {}
    if POSITIONS in ours:
        ours[f"{POSITIONS}.weight"] = torch.nn.functional.pad(
            ours[POSITIONS], (0, 0, first_position, 0)
        )
    if config.head == "linear":
        del ours["head.bias"]
    # Loading added the token type's vector to every position embedding, so zeros are left.
    if family.token_types:
        theirs[f"{family.prefix}{family.token_types}.weight"] = torch.zeros(1, config.d_model)

    def copy_layer(layer: Layer, prefix: str) -> None:
        """Copy a layer's weight and bias into `theirs`, joined, split or transposed as needed."""
        for kind in ("weight", "bias"):
            if f"{layer.ours[0]}.{kind}" in ours:
                whole = torch.cat([ours[f"{name}.{kind}"] for name in layer.ours])
                for name, part in zip(layer.theirs, whole.chunk(len(layer.theirs)), strict=True):
                    tensor = part.t() if layer.transposed else part
                    theirs[f"{prefix}{name}.{kind}"] = tensor.clone(
                        memory_format=torch.contiguous_format
                    )

    for layer in family.layers(config):
        copy_layer(layer, family.prefix)
    for layer in family.head_layers():  # BERT's pooler is stored under the encoder's prefix.
        copy_layer(layer, family.prefix if layer.theirs == ["pooler.dense"] else "")
    return theirs


def _differences(spec: ModelSpec, length: int) -> str:
    """Return a notice on where the exported model's answers can differ from the run's."""
    notes = [f"It reads {length:,} tokens, so call its pipeline with truncation=True."]
    if spec.tokenizer.truncation == "ends":
        notes.append("It then keeps the start of a longer text, whereas the run keeps both ends.")
    if spec.decision.get("decision_weights"):
        notes.append("Its label is the likeliest class, whereas the run favours rare classes.")
    return " ".join(notes)
