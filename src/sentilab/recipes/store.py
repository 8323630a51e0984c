"""A run is a sequence of steps, each of which leaves one file in checkpoints/."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sentilab.runs.checkpoints import read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.spec import ModelSpec
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.state import derive_seed

log = logging.getLogger(__name__)

Tensors = dict[str, Tensor]


class ModelWatcher(Callback):
    """A callback of this kind needs the tokenizer and the labels of the model that it watches."""

    def for_model(self, spec: ModelSpec) -> Callback:
        """Return the callback for a stage that trains the model that `spec` describes."""
        raise NotImplementedError


@dataclass(frozen=True)
class Store:
    """A step whose file exists is not taken again, which is how a run resumes."""

    folder: RunFolder
    seed: int
    callbacks: Sequence[Callback] = ()  # they watch every training step

    def file(self, step: str) -> Path:
        return self.folder.checkpoints / f"{step}.pt"

    def callbacks_for(self, spec: ModelSpec) -> list[Callback]:
        """Return the run's callbacks, ready to watch the model that `spec` describes."""
        return [
            one.for_model(spec) if isinstance(one, ModelWatcher) else one for one in self.callbacks
        ]

    def once(self, step: str, make: Callable[[], Any]) -> Any:
        """Made by the leading process, and read back by every process ever after."""
        path = self.file(step)
        if collectives.is_leader() and not path.exists():
            write_state(path, {"tensors": make()})
        return collectives.broadcast(lambda: read_state(path)["tensors"])

    def prepare(self, step: str, make: Callable[[], Tensors]) -> Tensors:
        """As `once`, for a longer step, which is announced and has randomness of its own."""

        def seeded() -> Tensors:
            log.info("%s: preparing", step)
            started = time.monotonic()
            torch.manual_seed(derive_seed(self.seed, step))
            made = make()
            log.info("%s: done in %.0f s", step, time.monotonic() - started)
            return made

        return self.once(step, seeded)
