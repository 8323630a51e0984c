"""Checkpoint files: a training step's whole state, in types that weights_only=True accepts."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn

from sentilab.errors import UserError
from sentilab.runs.formats import check_archive, check_version, reading
from sentilab.runs.spec import ModelSpec
from sentilab.utils.devices import own_generators
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 3


def write_state(path: Path, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch.save on a file would hide a full disk behind a RuntimeError
    torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
    write_atomically(path, buffer.getbuffer())


def read_state(path: Path) -> dict[str, Any]:
    with reading(path):
        check_archive(path)
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        check_version(state, FORMAT_VERSION, path)
    return state


@dataclass
class Checkpoint:
    """The file of one training step. With the model's spec, it can predict alone."""

    path: Path
    spec: ModelSpec | None = None

    @property
    def step(self) -> str:
        return self.path.stem

    def save(self, state: dict[str, Any]) -> None:
        if self.spec:
            state = {
                "spec": self.spec.describe(),
                "tokenizer": self.spec.tokenizer.backend.to_str(),
            } | state
        write_state(self.path, {"step": self.step, **state})

    def load(self) -> dict[str, Any] | None:
        return read_state(self.path) if self.path.exists() else None


def load_checkpoint_model(path: Path) -> tuple[ModelSpec, nn.Module]:
    state = read_state(path)
    if "spec" not in state or state.get("objective") != state["spec"]["task"]:
        raise UserError(
            f"{path} holds no classifier or language model. Use the run's checkpoints/train.pt."
        )
    with reading(path), own_generators():
        spec = ModelSpec.from_description(state["spec"], Tokenizer.from_str(state["tokenizer"]))
        model = spec.build_stored(path)
        model.load_state_dict(state["model"])
    return spec, model.eval()
