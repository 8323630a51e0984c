"""The processes that train one model together. Alone, each function here does the obvious.

Process 0 leads: it alone reads and writes the run folder.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from sentilab.errors import LostProcess

T = TypeVar("T")


def is_initialized() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if is_initialized() else 1


def is_leader() -> bool:
    return rank() == 0


def shard() -> slice:
    """This process's part of a sequence. Each item falls to one process, and none is repeated."""
    return slice(rank(), None, world_size())


def seed_by_rank() -> None:
    """Until this call, all processes draw the same numbers."""
    if world_size() > 1:
        torch.manual_seed(int(torch.randint(2**31, ())) + rank())


@contextmanager
def communicating() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # how every backend reports a closed connection or a timeout
        raise LostProcess("Another training process has died or stopped answering.") from error


def abort() -> None:
    """Give up on the others, so that leaving the process group does not wait for them."""
    if (group := dist.group.WORLD) is not None:
        group.abort()


def all_reduce(tensor: Tensor) -> Tensor:
    """Over all processes, in place."""
    if world_size() > 1:
        with communicating():
            dist.all_reduce(tensor)
    return tensor


def broadcast(make: Callable[[], T]) -> T:
    """Only the leader calls `make`, and everyone gets the result."""
    box: list[Any] = [make() if is_leader() else None]
    if world_size() > 1:
        with communicating():
            dist.broadcast_object_list(box)
    return box[0]


def all_gather(value: T) -> list[T]:
    values = [value] * world_size()
    if world_size() > 1:
        with communicating():
            dist.all_gather_object(values, value)
    return values


def all_gather_rows(*tensors: Tensor) -> list[Tensor]:
    """The rows of all processes. The tensors have equally many, but each process its own number."""
    if world_size() == 1:
        return list(tensors)
    counts, results = all_gather(len(tensors[0])), []
    for rows in tensors:
        padded = rows.new_zeros(max(counts), *rows.shape[1:])
        padded[: len(rows)] = rows
        parts = [torch.empty_like(padded) for _ in counts]
        with communicating():
            dist.all_gather(parts, padded)
        results.append(torch.cat([part[:n] for part, n in zip(parts, counts, strict=True)]))
    return results
