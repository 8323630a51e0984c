"""Checkpoint files: a training step's whole state, in types that weights_only=True accepts."""

import io
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn

from sentilab.errors import UserError
from sentilab.runs.formats import check_archive, reading, versioned
from sentilab.runs.migrations import migrate
from sentilab.runs.spec import ModelSpec
from sentilab.utils.devices import own_generators
from sentilab.utils.files import write_atomically


def write_state(path: Path, state: dict[str, Any], spec: ModelSpec | None = None) -> None:
    """With the spec of state["model"], the file can predict alone, or start another run."""
    if spec:
        state = {"spec": spec.describe(), "tokenizer": spec.tokenizer.backend.to_str(), **state}
    buffer = io.BytesIO()  # torch.save on a file would hide a full disk behind a RuntimeError
    torch.save(versioned("checkpoint", {"step": path.stem, **state}), buffer)
    write_atomically(path, buffer.getbuffer())


def read_state(path: Path) -> dict[str, Any]:
    with reading(path):
        check_archive(path)
        return migrate("checkpoint", torch.load(path, map_location="cpu", weights_only=True), path)


def spec_in(state: dict[str, Any]) -> ModelSpec:
    return ModelSpec.from_description(state["spec"], Tokenizer.from_str(state["tokenizer"]))


def load_checkpoint_model(path: Path) -> tuple[ModelSpec, nn.Module]:
    state = read_state(path)
    if "spec" not in state:
        raise UserError(
            f"{path} holds no classifier or language model. Use the run's checkpoints/train.pt."
        )
    with reading(path), own_generators():
        spec = spec_in(state)
        model = spec.build_stored(path)
        # Pretraining has a layer of its own, which is no part of the model.
        model.load_state_dict({name: state["model"][name] for name in model.state_dict()})
    return spec, model.eval()
