"""This module saves the result of each stage of a recipe, so that a run can resume.

A stage is one part of a recipe, such as fitting the linear model or pretraining. Each stage leaves
one file in the run's checkpoints/ folder.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from sentilab.parallel import collectives
from sentilab.parallel.training import DataParallel, SharedCheckpointing
from sentilab.runs.checkpoints import RunCheckpoints, read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.spec import ModelSpec
from sentilab.training.callbacks import Callback, Checkpointing, Monitoring
from sentilab.training.state import derive_seed

log = logging.getLogger(__name__)

T = TypeVar("T")
Tensors = dict[str, Tensor]


class ModelWatcher(Callback):
    """A ModelWatcher is a callback that needs the tokenizer and labels of the model in training.

    The Store calls `for_model` for each stage, and the Trainer uses the callback that it returns.
    """

    def for_model(self, spec: ModelSpec) -> Callback:
        """Return the callback for a stage that trains the model that `spec` describes."""
        raise NotImplementedError


@dataclass(frozen=True)
class Store:
    """A Store keeps one file for each stage of a run, and skips a stage whose file exists."""

    folder: RunFolder
    seed: int
    callbacks: Sequence[Callback] = ()  # These are added to every stage that uses the Trainer.

    def file(self, stage: str) -> Path:
        """Return the path of the file that holds a stage's result."""
        return self.folder.checkpoints / f"{stage}.pt"

    def callbacks_for(self, spec: ModelSpec) -> list[Callback]:
        """Return the run's callbacks, ready to watch the model that `spec` describes."""
        sharing = [DataParallel()] if collectives.world_size() > 1 else []
        own = [
            callback.for_model(spec) if isinstance(callback, ModelWatcher) else callback
            for callback in self.callbacks
        ]
        return [*sharing, *own]

    def checkpointing(self, stage: str, spec: ModelSpec) -> Checkpointing:
        """Return the callback that saves and resumes a stage that trains the model of `spec`."""
        return SharedCheckpointing(self.file(stage), RunCheckpoints(spec))

    def monitoring(self, stage: str) -> Monitoring:
        """Return the callback that shows a stage's progress, and writes its TensorBoard curves."""
        board = self.folder.tensorboard if stage == "train" else self.folder.tensorboard / stage
        return Monitoring(board if collectives.is_leader() else None)

    def from_leader(self, use_folder: Callable[[], T]) -> T:
        """Call a function that uses the run folder, and return its result.

        In a run with several processes, only the leader has the folder. It alone makes the call,
        and all processes receive the result.
        """
        return collectives.broadcast(use_folder)

    def compute_once(self, stage: str, compute: Callable[[], Any]) -> Any:
        """Return the stage's stored result, after calling `compute` if none is stored yet."""

        def compute_or_read() -> Any:
            if not (path := self.file(stage)).exists():
                write_state(path, {"tensors": compute()})
            return read_state(path)["tensors"]

        return self.from_leader(compute_or_read)

    def prepare(self, stage: str, compute: Callable[[], Tensors]) -> Tensors:
        """Return the result of a slow stage, which is computed only if it is not stored yet.

        This method also logs the stage's start and duration, and seeds torch for the stage.
        """

        def compute_with_seed() -> Tensors:
            log.info("%s: preparing", stage)
            started = time.monotonic()
            torch.manual_seed(derive_seed(self.seed, stage))
            tensors = compute()
            log.info("%s: done in %.0f s", stage, time.monotonic() - started)
            return tensors

        return self.compute_once(stage, compute_with_seed)
