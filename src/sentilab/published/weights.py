"""This module loads a published model's weights into our Transformer, and reads its tokenizer."""

from pathlib import Path

import safetensors.torch
import torch
from tokenizers import Tokenizer, normalizers, processors
from torch import Tensor, nn

from sentilab.data.tokenizer_files import load_pretrained
from sentilab.data.tokens import END_OF_TEXT
from sentilab.errors import UserError
from sentilab.published.source import PublishedModel

WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"
# The first BERT checkpoints use these older names for the norms' parameters.
OLD_NAMES = {"Norm.gamma": "Norm.weight", "Norm.beta": "Norm.bias"}
TOKENS, POSITIONS = "encoder.embedding.tokens.weight", "encoder.embedding.positions"
Weights = dict[str, Tensor]


def assign_weights(model: nn.Module, source: PublishedModel, theirs: Weights) -> None:
    """Load the published weights into our model, or raise UserError if they do not fit."""
    try:
        model.load_state_dict(_convert_weights(source, theirs, model.state_dict()), assign=True)
    except KeyError as error:
        raise UserError(f"{source.path} lacks the weight {error.args[0]}.") from error
    except RuntimeError as error:
        cause = str(error).splitlines()[:2][-1].strip()
        raise UserError(
            f"The weights of {source.path} do not fit its config or tokenizer: {cause}"
        ) from error


def read_weights(source: PublishedModel) -> Weights:
    """Return a model's tensors from its safetensors files, without the family's name prefix.

    Pickle files are never read, because a pickle can run code as it loads.
    """
    files = [source.file(WEIGHTS)]
    if files == [None] and (shards := source.read(f"{WEIGHTS}.index.json").get("weight_map")):
        files = [source.file(name) for name in sorted(set(shards.values()))]
    weights: Weights = {}
    for file in files:
        weights |= _read_tensors(source, file)
    for folder in source.sentence.head_folders:
        tensors = _read_tensors(source, source.file(f"{folder}/{WEIGHTS}"))
        weights |= {f"{folder}/{name}": tensor for name, tensor in tensors.items()}
    for old, new in OLD_NAMES.items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    return {name.removeprefix(source.family.prefix): tensor for name, tensor in weights.items()}


def _read_tensors(source: PublishedModel, file: Path | None) -> Weights:
    """Return a safetensors file's tensors, or raise UserError if it is missing or damaged."""
    if file is None:
        raise UserError(
            f"{source.path} has no {WEIGHTS}, or lacks a part of it. Other formats are not "
            "loaded, since they can hold code."
        )
    try:
        return safetensors.torch.load_file(file)
    except safetensors.SafetensorError as error:
        raise UserError(f"{file} is damaged or incomplete ({error}). Get it again.") from error


def _convert_weights(source: PublishedModel, theirs: Weights, wanted: Weights) -> Weights:
    """Return the published weights under our names, for the state dict `wanted`.

    The tensors are float32 copies, so they do not depend on the memory-mapped file.
    """
    family, ours = source.family, {}
    for layer in [*family.layers(source.config), *source.head_layers()]:
        weight = torch.cat([theirs[f"{name}.weight"] for name in layer.theirs]).float()
        weight = weight.t().contiguous() if layer.transposed else weight
        for name, part in zip(layer.ours, weight.chunk(len(layer.ours)), strict=True):
            ours[f"{name}.weight"] = part
        if (bias := f"{layer.ours[0]}.bias") in wanted:
            optional = family.optional_biases or bias == "head.bias"  # GPT-2's head has no bias.
            if optional and f"{layer.theirs[0]}.bias" not in theirs:
                ours[bias] = torch.zeros(len(weight))
            else:
                ours[bias] = torch.cat([theirs[f"{name}.bias"] for name in layer.theirs]).float()

    # Some checkpoints have more embedding rows than their tokenizer has tokens.
    ours[TOKENS] = ours[TOKENS][: len(wanted[TOKENS])]
    if POSITIONS in wanted:
        table = ours.pop(f"{POSITIONS}.weight")
        ours[POSITIONS] = table[source.first_position :][: source.max_length]
    if family.token_types:
        ours[POSITIONS] += theirs[f"{family.token_types}.weight"][0]
    return ours


def read_tokenizer(source: PublishedModel) -> Tokenizer:
    """Return a published model's tokenizer, set up to read texts as its pretraining did."""
    if source.file(TOKENIZER) is None:
        source.file("tokenizer_config.json")
        if not all([*map(source.file, source.family.vocabulary)] or [None]):
            raise UserError(f"{source.path} has no {TOKENIZER}, nor a vocabulary to make one from.")
    backend = load_pretrained(str(source.folder))
    backend.no_truncation()
    backend.no_padding()
    earlier = [backend.normalizer] if backend.normalizer else []
    if source.sentence.lowercase and not any(part.normalize_str("A") == "a" for part in earlier):
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *earlier])
    if source.task == "causal_lm":
        _add_end_marker(backend, source)
    return backend


def _add_end_marker(backend: Tokenizer, source: PublishedModel) -> None:
    """Make a causal model's tokenizer append an end-of-text token, as pretraining did."""
    stated = source.config_json.get("eos_token_id") or 0
    stated = stated[0] if isinstance(stated, list) else stated
    end = backend.token_to_id(END_OF_TEXT)
    if end is None:
        end = stated % backend.get_vocab_size()
    opening = backend.encode("").ids[:1]  # LLaMA's tokenizer opens a text, and GPT-2's does not.
    markers = [
        {"id": name, "ids": ids, "tokens": [*map(backend.id_to_token, ids)]}
        for name, ids in (("start", opening), ("end", [end]))
        if ids
    ]
    template = "start $A end" if opening else "$A end"
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=markers)
