"""This module reads and writes a run's checkpoints, each of which holds one stage's state.

A checkpoint holds only types that `torch.load(weights_only=True)` accepts, so loading it runs no
code.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from sentilab.ensemble.subwords import fold_subwords
from sentilab.errors import UserError
from sentilab.runs.migrations import migrate
from sentilab.runs.packed_tensors import unpack_tensors
from sentilab.runs.spec import ModelSpec
from sentilab.training.checkpoint_format import CheckpointFormat, State
from sentilab.utils.devices import preserve_random_state
from sentilab.utils.files import explain_read_errors

FINISHED = "finished"  # Under this key, a run's last checkpoint also holds its finished model.


@dataclass
class RunCheckpoints(CheckpointFormat):
    """This class reads and writes checkpoints that hold the model's spec beside its weights.

    The spec lets a checkpoint be used without its run, to predict or to start another run.
    """

    spec: ModelSpec | None = None  # A checkpoint that holds no model has no spec.

    def write(self, path: Path, state: State) -> None:
        if spec := self.spec:
            state = {"spec": spec.describe(), "tokenizer": spec.tokenizer.backend.to_str(), **state}
        super().write(path, state)

    def read(self, path: Path) -> State:
        with explain_read_errors(path):
            return migrate("checkpoint", super().read(path), path)


def write_state(path: Path, state: State, spec: ModelSpec | None = None) -> None:
    """Save a file in a run's checkpoints folder. `spec` describes the model in state["model"]."""
    RunCheckpoints(spec).write(path, state)


def read_state(path: Path) -> State:
    """Load a file of a run's checkpoints folder, and migrate it to the current format."""
    return RunCheckpoints().read(path)


def spec_from_state(state: dict[str, Any]) -> ModelSpec:
    """Return the spec of the model in a checkpoint's state."""
    return ModelSpec.from_description(state["spec"], Tokenizer.from_str(state["tokenizer"]))


def load_checkpoint_model(path: Path) -> tuple[ModelSpec, nn.Module]:
    """Return the spec and the model in a checkpoint.

    If the file also holds its run's finished model, the finished model is returned.
    """
    state = read_state(path)
    if "spec" not in state:
        raise UserError(
            f"{path} holds no classifier or language model. Use the run's checkpoints/train.pt."
        )
    with explain_read_errors(path), preserve_random_state():
        if finished := state.get(FINISHED):
            state |= {"spec": finished["spec"], "model": unpack_tensors(finished["model"])}
        spec = spec_from_state(state)
        spec.is_midway = not finished and state["step"] != "parent"
        model = spec.build_stored(path)
        # Pretraining has a layer of its own, which is no part of the model.
        weights = fold_subwords(state["model"])
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return spec, model.eval()


def add_finished_model(path: Path, spec: ModelSpec, weights: dict[str, Tensor]) -> None:
    """Store a run's finished model in a checkpoint, so that both give the same predictions.

    The finished model can differ from the model that the checkpoint already holds. It may have a
    calibration, further ensemble members or an earlier epoch's weights. `weights` may be compressed
    by packed_tensors.py, as in a model folder.
    """
    state, shared = read_state(path), {}
    for name, tensor in weights.items():
        # torch.save stores a tensor only once, however often it occurs.
        twin = state["model"].get(name.removeprefix("members.transformer."))
        shared[name] = twin if twin is not None and torch.equal(twin, tensor) else tensor
    write_state(path, state | {FINISHED: {"spec": spec.describe(), "model": shared}})


def copy_without_finished_model(source: str, target: str) -> None:
    """Copy a file of a run's checkpoints folder, without the finished model if it holds one."""
    state = read_state(Path(source)) if source.endswith(".pt") else {}
    if state.pop(FINISHED, None):
        write_state(Path(target), state)
    else:
        shutil.copy(source, target)
