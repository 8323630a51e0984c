"""This module saves and loads a run's model/ folder, which holds all that prediction needs."""

import json
from pathlib import Path

import safetensors.torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from sentilab.config.schema import DENOISING
from sentilab.ensemble.ensemble import TRANSFORMER_MEMBERS
from sentilab.errors import DamagedFile, UserError
from sentilab.runs.formats import as_json, checksum, read_with_checksum
from sentilab.runs.migrations import VERSIONS, migrate
from sentilab.runs.packed_tensors import pack_tensors, unpack_tensors
from sentilab.runs.row_files import SEEN, read_seen, seen_as_bytes
from sentilab.runs.spec import ModelSpec
from sentilab.utils.devices import preserve_random_state
from sentilab.utils.files import explain_read_errors, readable_version, write_atomically

WEIGHTS, CONFIG, TOKENIZER = "model.safetensors", "config.json", "tokenizer.json"


def save_model(folder: Path, spec: ModelSpec, model: nn.Module) -> dict[str, Tensor]:
    """Write a model folder, and return the weights as they are stored there."""
    weights = pack_tensors({name: t.cpu().contiguous() for name, t in model.state_dict().items()})
    files = {
        WEIGHTS: safetensors.torch.save(weights),
        TOKENIZER: spec.tokenizer.backend.to_str().encode(),
    }
    files |= {SEEN: seen_as_bytes(spec.seen)} if spec.seen else {}
    for name, content in files.items():
        write_atomically(folder / name, content)
    stored = spec.describe() | {"checksums": {name: checksum(files[name]) for name in files}}
    write_atomically(folder / CONFIG, as_json("model", stored))
    return weights


def load_model(folder: Path) -> tuple[ModelSpec, nn.Module]:
    """Return the spec and the model in a model folder, with the model in eval mode.

    The weights are read into memory. If they were memory-mapped, a later write to the file would
    change the loaded model.
    """
    if not folder.exists():
        raise DamagedFile(f"{folder} is missing.")
    with explain_read_errors(folder / CONFIG):
        stored = json.loads((folder / CONFIG).read_bytes())
        # A newer version may have other files, so it is refused before any is read.
        readable_version(stored, VERSIONS["model"], folder / CONFIG)
        checksums = stored.get("checksums", {})

        def content(name: str) -> bytes:
            return read_with_checksum(folder / name, checksums.get(name))

        with explain_read_errors(folder / TOKENIZER):
            tokenizer = Tokenizer.from_str(content(TOKENIZER).decode())
        with explain_read_errors(folder / WEIGHTS):
            stored["weights"] = unpack_tensors(safetensors.torch.load(content(WEIGHTS)))
        stored = migrate("model", stored, folder / CONFIG)
        weights = stored["weights"]
        spec = ModelSpec.from_description(stored, tokenizer)
        _check_config(spec, weights, folder / CONFIG)
        if (folder / SEEN).exists() and content(SEEN):
            spec.seen = read_seen(folder / SEEN)
        with preserve_random_state():
            model = spec.build_stored(folder)
        model.load_state_dict(weights, assign=True)
    return spec, model.eval()


def _check_config(spec: ModelSpec, weights: dict[str, Tensor], path: Path) -> None:
    """Raise Damaged if the spec is invalid, or describes more parameters than `weights` holds.

    Call this before the model is built, since building a model of an absurd size would never end.
    """
    try:
        spec.check()
    except UserError as error:
        raise DamagedFile(f"{path} is damaged: {error}") from error
    if spec.members and set(TRANSFORMER_MEMBERS).isdisjoint(spec.members):
        return
    min_parameters = spec.config.block_parameters
    if spec.task == DENOISING:
        min_parameters += spec.config.decoder_layers * spec.config.d_model**2
    if min_parameters > sum(tensor.numel() for tensor in weights.values()):
        raise DamagedFile(f"{path} is damaged: it describes a larger model than {WEIGHTS} holds.")
