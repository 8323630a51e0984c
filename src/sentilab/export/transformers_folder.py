"""This module writes a fine-tuned model as a folder that Hugging Face's libraries can load.

A model that has its family's own head becomes a classifier of the transformers library. Any other
model becomes a bare encoder, and sentence_folder.py adds its pooling and its head.

This is the reverse of published/weights.py. In the names here, "ours" is sentilab's form of a
setting or a weight, and "theirs" is the form in transformers.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from sentilab.config import ModelConfig
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.export import sentence_folder
from sentilab.export.model_card import transformers_card
from sentilab.inference.predictor import Predictor
from sentilab.published.families import FAMILIES, Family, Layer
from sentilab.published.sentence_modules import LABELS, MODULES
from sentilab.published.weights import POSITIONS, Weights
from sentilab.runs.export_folder import CARD
from sentilab.runs.result import Result, train_command
from sentilab.runs.saved_model import CONFIG, TOKENIZER, WEIGHTS
from sentilab.runs.spec import ModelSpec

TOKENIZER_CONFIG = "tokenizer_config.json"
FILES = (
    CONFIG,
    WEIGHTS,
    TOKENIZER,
    TOKENIZER_CONFIG,
    CARD,
    *sentence_folder.FILES,
    *sentence_folder.FOLDERS,
)
# No architecture that can be exported has these settings, so they must be at their defaults.
SENTILAB_ONLY_KEYS = "mixer", "window", "scale_embeddings", "ngram_buckets", "lsa_width"
LLAMA_ONLY_KEYS = "norm_type", "bias", "kv_heads", "qk_norm"
THEIR_ACTIVATIONS = {"gelu_tanh": "gelu_new"}
PIPELINE_CODE = """\
from transformers import pipeline

classifier = pipeline("text-classification", {folder})
print(classifier(["Your first text", "Your second text"], truncation=True))
"""
SENTENCE_CODE = """\
import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

model = SentenceTransformer({folder})
labels = json.loads(Path({folder}, "{labels}").read_text())
logits = model.encode(["Your first text", "Your second text"], convert_to_tensor=True)
for row in logits.softmax(dim=1):
    print(labels[row.argmax()], row.max().item())
"""


def write(predictor: Predictor, result: Result | None, folder: Path) -> str:
    """Write a classifier to `folder` for transformers or for sentence-transformers.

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
    config, kind = spec.config, _model_type_of(spec)
    family, weights = FAMILIES[kind], dict(predictor.model.state_dict())
    has_own_head = _has_own_head(spec, family)
    if not (has_own_head or sentence_folder.can_hold(config)):
        own_head = " ".join(f"model.{key}={value}" for key, value in family.classifier.items())
        raise UserError(
            f"Neither transformers nor sentence-transformers has model.pooling={config.pooling} "
            f"with model.head={config.head} for this model. Use the default format, onnx, or train "
            f"with {own_head}."
        )
    for name in ("head.weight", "head.bias"):
        weights[name] = weights[name] / spec.temperature
    if has_own_head and config.head == "linear":
        weights = _move_head_bias_to_last_norm(weights)

    text = spec.tokenizer.cut_to(config.context)
    first_position = text.pad_id + 1 if family.counts_from_padding else 0
    model_config = {
        "model_type": kind,
        "architectures": [f"{family.class_name}Model"],
        "vocab_size": text.vocab_size,
        # GPT-2 pads with its end-of-text token. If that token were declared as padding, the
        # classifier in transformers would skip it at the end of a text.
        "pad_token_id": None if config.causal and text.closing else text.pad_id,
        **dict.fromkeys(["bos_token_id", "eos_token_id"]),
        family.positions: first_position + text.max_length,
    }
    if has_own_head:
        model_config |= {
            "architectures": [f"{family.class_name}ForSequenceClassification"],
            "id2label": dict(enumerate(spec.labels)),
            "label2id": {label: number for number, label in enumerate(spec.labels)},
        }
    else:
        # The labels stay out of config.json. A pipeline that is given this folder by mistake adds a
        # random head, whose answers must not look like real ones.
        sentence_folder.write_modules(config, weights, spec.labels, text.max_length, folder)
    sentence_folder.write_json(folder / CONFIG, model_config | _their_settings(config, family))
    theirs = _their_weights(config, weights, family, first_position, has_own_head)
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(theirs, {"format": "pt"}))
    _write_tokenizer(text, folder)

    differences = _differences(spec, text.max_length)
    card = transformers_card(result, predictor, differences, *loading_code(folder, "."))
    (folder / CARD).write_text(card, encoding="utf-8")
    return differences


def loading_code(folder: Path, name: str) -> tuple[str, str]:
    """Return the package that loads the export in `folder`, and Python code that predicts with it.

    The code refers to the folder by the path `name`.
    """
    path = json.dumps(name, ensure_ascii=False)
    if (folder / MODULES).exists():
        return "sentence-transformers", SENTENCE_CODE.format(folder=path, labels=LABELS)
    return "transformers[torch]", PIPELINE_CODE.format(folder=path)


def _has_own_head(spec: ModelSpec, family: Family) -> bool:
    """Return whether the family's classifier in transformers has the model's pooling and head."""
    config, own = spec.config, {"head": "linear"} | family.classifier
    # A family that names no pooling, such as ModernBERT, offers both "first" and "mean".
    poolings = [own["pooling"]] if "pooling" in own else ["first", "mean"]
    # A linear head's bias moves into the last norm, which needs a dimension for each class.
    bias_fits = config.head != "linear" or len(spec.labels) <= config.d_model
    return config.pooling in poolings and config.head == own["head"] and bias_fits


def _move_head_bias_to_last_norm(weights: Weights) -> Weights:
    """Return weights that give the same probabilities, but have no bias in the head.

    GPT-2's classifier in transformers has no such bias. A vector `shift` is added to the bias of
    the last norm instead. It is chosen so that `head.weight @ shift` acts as the old bias did.
    """
    matrix, bias = weights["head.weight"].double(), weights["head.bias"].double()
    # Softmax ignores the mean of the logits, and matching that mean could take a huge shift.
    shift = torch.linalg.pinv(matrix - matrix.mean(dim=0)) @ (bias - bias.mean())
    moved = weights | {"encoder.norm.bias": weights["encoder.norm.bias"] + shift.float()}
    del moved["head.bias"]
    return moved


def _write_tokenizer(text: TextTokenizer, folder: Path) -> None:
    """Write the tokenizer, and the config with which transformers loads it unchanged."""
    text.backend.save(str(folder / TOKENIZER))
    tokenizer_config = {
        # Any other tokenizer class would replace sentilab's normaliser.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": text.max_length,
        "pad_token": text.backend.id_to_token(text.pad_id),
    }
    sentence_folder.write_json(folder / TOKENIZER_CONFIG, tokenizer_config)


def _command_for_an_encoder(result: Result | None) -> str:
    """Return the command that trains an encoder without a linear member on a run's data."""
    if result is None:
        return train_command(["recipe=encoder"])
    data_overrides = [
        word for word in result.overrides if word.startswith(("data.", "experiment="))
    ]
    # `resolved` has the key "init_from" only if the parent is a published model.
    if "init_from" in result.resolved:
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
    config: ModelConfig, ours: Weights, family: Family, first_position: int, with_head: bool
) -> Weights:
    """Return the weights under the names, and in the shapes, that transformers uses.

    `first_position` is the row of the position embeddings that the family gives the first token.
    Without `with_head`, the weights are those of the family's bare encoder.
    """
    ours, theirs = dict(ours), {}
    encoder_prefix = family.prefix if with_head else ""
    if POSITIONS in ours:
        ours[f"{POSITIONS}.weight"] = torch.nn.functional.pad(
            ours[POSITIONS], (0, 0, first_position, 0)
        )
    # Loading added the token type's vector to every position embedding, so zeros are left.
    if family.token_types:
        theirs[f"{encoder_prefix}{family.token_types}.weight"] = torch.zeros(1, config.d_model)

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
        copy_layer(layer, encoder_prefix)
    if with_head:
        for layer in family.head_layers():  # BERT's pooler is stored under the encoder's prefix.
            copy_layer(layer, encoder_prefix if layer.theirs == [family.pooler] else "")
    elif family.pooler:  # No answer depends on this layer, but transformers warns if it is missing.
        theirs[f"{family.pooler}.weight"] = torch.eye(config.d_model)
        theirs[f"{family.pooler}.bias"] = torch.zeros(config.d_model)
    return theirs


def _differences(spec: ModelSpec, length: int) -> str:
    """Return a notice on where the exported model's answers can differ from the run's."""
    notes = [f"The export reads the first {length:,} tokens of a text."]
    if spec.tokenizer.truncation == "ends":
        notes.append("The run keeps both ends of a longer text, so their answers can differ there.")
    if spec.decision.get("decision_weights"):
        notes.append("The export's label is the likeliest class, but the run favours rare ones.")
    return " ".join(notes)
