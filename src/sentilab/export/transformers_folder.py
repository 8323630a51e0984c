"""A fine-tuned encoder in transformers' own layout: published/weights.py in reverse."""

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
# No family has these, so they must be at their defaults.
OURS_ALONE = "mixer", "window", "scale_embeddings", "ngram_buckets", "lsa_width"
LLAMA_ALONE = "norm_type", "bias", "kv_heads", "qk_norm"
THEIR_ACTIVATIONS = {"gelu_tanh": "gelu_new"}


def write(predictor: Predictor, result: Result | None, folder: Path) -> str:
    """-> where its answers differ from the run's"""
    spec = predictor.spec
    if not predictor.task.exclusive:
        raise UserError(f"This format is for classes. The default, onnx, takes task={spec.task}.")
    if list(spec.members) != ["transformer"]:
        raise UserError(
            f"transformers has no place for this model's linear part. To train an encoder alone: "
            f"{_command_for_an_encoder(result)}"
        )
    kind = _kind_of(spec)
    family, weights = FAMILIES[kind], dict(predictor.model.state_dict())
    for name in ("head.weight", "head.bias"):
        weights[name] = weights[name] / spec.temperature
    config, weights = with_stock_head(spec.config, weights, family)

    text = spec.tokenizer.cut_to(config.context)
    first_position = text.pad_id + 1 if family.counts_from_padding else 0
    stated = {
        "model_type": kind,
        "architectures": [f"{family.class_name}ForSequenceClassification"],
        "id2label": dict(enumerate(spec.labels)),
        "label2id": {label: number for number, label in enumerate(spec.labels)},
        "vocab_size": text.vocab_size,
        # GPT-2 pads with the token that ends a text, which its classifier would then pass over.
        "pad_token_id": None if config.causal and text.closing else text.pad_id,
        **dict.fromkeys(["bos_token_id", "eos_token_id"]),
        family.positions: first_position + text.max_length,
    }
    about_tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # any other would replace our normaliser
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": text.max_length,
        "pad_token": text.backend.id_to_token(text.pad_id),
    }
    files = {CONFIG: stated | _their_settings(config, family), TOKENIZER_CONFIG: about_tokenizer}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2), encoding="utf-8")
    text.backend.save(str(folder / TOKENIZER))
    theirs = _their_weights(config, weights, family, first_position)
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(theirs, {"format": "pt"}))
    return _differences(spec, text.max_length)


def _command_for_an_encoder(result: Result | None) -> str:
    if result is None:
        return train_command(["recipe=encoder"])
    of_the_data = [word for word in result.overrides if word.startswith(("data.", "experiment="))]
    if "init_from" in result.resolved:  # only a published parent is named there
        return train_command([*of_the_data, f"init_from={result.config.init_from}"])
    return train_command([*of_the_data, "recipe=encoder"])


def _kind_of(spec: ModelSpec) -> str:
    """The model_type that it came from or, for a run with no record of that, one that fits."""
    config, plain = spec.config, ModelConfig()
    if any(getattr(config, key) != getattr(plain, key) for key in LLAMA_ALONE):
        raise UserError("This format does not cover LLaMA's blocks. The default, onnx, does.")
    defaults = {key: getattr(plain, key) for key in (*OURS_ALONE, "causal", "embedding_norm")}
    for kind in [spec.family] if spec.family else FAMILIES:
        fits = replace(config, **defaults | FAMILIES[kind].fixed) == config
        if fits and not spec.tokenizer.keep_padding:
            return kind
    raise UserError(
        "transformers has no architecture like this model's. Only one that was trained with "
        "init_from=OWNER/NAME can go back there. The default format, onnx, takes any."
    )


def _their_settings(config: ModelConfig, family: Family) -> dict[str, Any]:
    ours = vars(config) | {"ffn": THEIR_ACTIVATIONS.get(config.ffn, config.ffn)}
    settings = {theirs: ours[key] for key, theirs in family.keys.items()} | family.write(config)
    return settings | ({"type_vocab_size": 1} if family.token_types else {})


def _their_weights(
    config: ModelConfig, ours: Weights, family: Family, first_position: int
) -> Weights:
    ours, theirs = dict(ours), {}
    if POSITIONS in ours:
        ours[f"{POSITIONS}.weight"] = torch.nn.functional.pad(
            ours[POSITIONS], (0, 0, first_position, 0)
        )
    if config.head == "linear":
        del ours["head.bias"]
    if family.token_types:  # loading has added it to every position
        theirs[f"{family.prefix}{family.token_types}.weight"] = torch.zeros(1, config.d_model)

    def put(layer: Layer, prefix: str) -> None:
        for kind in ("weight", "bias"):
            if f"{layer.ours[0]}.{kind}" in ours:
                whole = torch.cat([ours[f"{name}.{kind}"] for name in layer.ours])
                for name, part in zip(layer.theirs, whole.chunk(len(layer.theirs)), strict=True):
                    turned = part.t() if layer.transposed else part
                    theirs[f"{prefix}{name}.{kind}"] = turned.clone(
                        memory_format=torch.contiguous_format
                    )

    for layer in family.layers(config):
        put(layer, family.prefix)
    for layer in family.head_layers():  # BERT's pooler counts as a part of its stack
        put(layer, family.prefix if layer.theirs == ["pooler.dense"] else "")
    return theirs


def _differences(spec: ModelSpec, length: int) -> str:
    notes = [f"It reads {length:,} tokens, so call its pipeline with truncation=True."]
    if spec.tokenizer.truncation == "ends":
        notes.append("Of a longer text it then keeps the start, where the run keeps both ends.")
    if spec.decision.get("decision_weights"):
        notes.append("Its label is the likeliest class, where the run favours rare classes.")
    return " ".join(notes)
