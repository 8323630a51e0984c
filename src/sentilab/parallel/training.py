"""This module keeps the Trainers of several processes in step, from outside the training loop.

DistributedDataParallel is not used, for two reasons. It merges sparse gradients by row, which
changes RowAdagrad's steps. It also cannot send sparse gradients between GPUs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from sentilab.errors import LostProcess
from sentilab.parallel import collectives
from sentilab.training.callbacks import Callback, Checkpointing, copy_weights_to_cpu
from sentilab.training.checkpoint_format import CheckpointFormat, State
from sentilab.training.optimizers import join_lookups
from sentilab.training.trainer import Trainer


class DataParallel(Callback):
    """This callback gives every process the same starting weights and the same gradients."""

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        # A shared seed is not enough, because it may give different weights on another processor.
        weights = collectives.broadcast(lambda: copy_weights_to_cpu(trainer.model))
        trainer.model.load_state_dict(weights)
        yield

    def on_backward_end(self, trainer: Trainer, totals: Tensor) -> None:
        collectives.all_reduce(totals[:2])  # The processes add up their loss and correct guesses.
        _sum_gradients(trainer.optimizers.dense)
        for table, lookups in trainer.optimizers.lookups.items():
            rows, gradients = collectives.all_gather_rows(*join_lookups(table, lookups))
            lookups[:] = [(rows, gradients)]


def _sum_gradients(dense: list[nn.Parameter]) -> None:
    """Replace each parameter's gradient with its sum over all processes."""
    local = [torch.zeros_like(p) if p.grad is None else p.grad for p in dense]
    total = collectives.all_reduce(torch.cat([gradient.flatten() for gradient in local]))
    for parameter, gradient in zip(dense, total.split([p.numel() for p in dense]), strict=True):
        parameter.grad = gradient.view_as(parameter)


@dataclass
class LeaderCheckpoints(CheckpointFormat):
    """This class lets only the leader touch the checkpoint files, and shares what it reads."""

    files: CheckpointFormat

    def exists(self, path: Path) -> bool:
        return collectives.broadcast(lambda: self.files.exists(path))

    def write(self, path: Path, state: State) -> None:
        if collectives.is_leader():
            collectives.check_not_cut_short()
            self.files.write(path, state)

    def read(self, path: Path) -> State:
        return collectives.broadcast(lambda: self.files.read(path))


class SharedCheckpointing(Checkpointing):
    """This callback saves through the leader, and also does so when another process is lost."""

    save_on = KeyboardInterrupt, LostProcess

    def __init__(self, path: Path, file_format: CheckpointFormat) -> None:
        super().__init__(path, LeaderCheckpoints(file_format))
