"""This module passes values between the processes that train one model together.

It wraps the collective operations of torch.distributed, so that they also work in a single process.
Process 0 is the *leader*, and only the leader reads and writes the run folder.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from sentilab.errors import LostProcess

T = TypeVar("T")
LOST = "Another training process has died or stopped answering."
# This is set once an exchange between GPUs may have been cut short, which leaves wrong gradients.
cut_short = threading.Event()


def is_initialized() -> bool:
    """Return whether this process has joined a torch.distributed process group."""
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    """Return this process's number, counting from 0."""
    return dist.get_rank() if is_initialized() else 0


def world_size() -> int:
    """Return the number of processes that train together."""
    return dist.get_world_size() if is_initialized() else 1


def is_leader() -> bool:
    """Return whether this is process 0, which reads and writes the run folder."""
    return rank() == 0


def shard() -> slice:
    """Return the slice that selects this process's items. Each item goes to exactly one process."""
    return slice(rank(), None, world_size())


def seed_by_rank() -> None:
    """Give each process a different random seed. Until then, they all draw the same numbers."""
    if world_size() > 1:
        torch.manual_seed(int(torch.randint(2**31, ())) + rank())


@contextmanager
def detect_lost_process() -> Iterator[None]:
    """Raise LostProcess if a collective operation within the block fails."""
    try:
        yield
    # Every backend reports a closed connection or a timeout this way.
    except RuntimeError as error:
        raise LostProcess(LOST) from error


def abort() -> None:
    """Abort the process group, so that leaving it does not wait for the other processes."""
    if (group := dist.group.WORLD) is not None:
        group.abort()


def check_not_cut_short() -> None:
    """Raise LostProcess if an exchange between GPUs was aborted because a process died.

    An aborted exchange leaves wrong gradients, so call this before saving any weights.
    """
    if cut_short.is_set():
        raise LostProcess(LOST)


def all_reduce(tensor: Tensor) -> Tensor:
    """Sum the tensor over all processes, in place, and return it."""
    if world_size() > 1:
        with detect_lost_process():
            dist.all_reduce(tensor)
    return tensor


def broadcast(make: Callable[[], T]) -> T:
    """Call `make` in the leader only, and return its result in every process."""
    box: list[Any] = [make() if is_leader() else None]
    if world_size() > 1:
        with detect_lost_process():
            dist.broadcast_object_list(box)
    return box[0]


def all_gather(value: T) -> list[T]:
    """Return the value from every process, in order of rank."""
    values = [value] * world_size()
    if world_size() > 1:
        with detect_lost_process():
            dist.all_gather_object(values, value)
    return values


def all_gather_rows(*tensors: Tensor) -> list[Tensor]:
    """Return each tensor concatenated across all processes, along its first dimension.

    Within one process, all the tensors must have the same number of rows. That number may differ
    between processes.
    """
    if world_size() == 1:
        return list(tensors)
    counts, results = all_gather(len(tensors[0])), []
    for rows in tensors:
        padded = rows.new_zeros(max(counts), *rows.shape[1:])
        padded[: len(rows)] = rows
        parts = [torch.empty_like(padded) for _ in counts]
        with detect_lost_process():
            dist.all_gather(parts, padded)
        results.append(torch.cat([part[:n] for part, n in zip(parts, counts, strict=True)]))
    return results
