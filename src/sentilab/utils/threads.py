"""This module spreads small pieces of work over a CPU's cores, and sets thread counts."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

Piece = TypeVar("Piece")
Output = TypeVar("Output")


def parallel_map(work: Callable[[Piece], Output], pieces: Sequence[Piece]) -> Iterator[Output]:
    """Yield `work(piece)` for each piece in order, computed by one thread for each core.

    Giving each core a whole piece is far quicker than splitting every small operation among the
    cores. With fewer pieces than threads, the calling thread does all the work.
    """
    if not 1 < torch.get_num_threads() <= len(pieces):
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(torch.get_num_threads(), initializer=_use_one_core) as pool:
        yield from pool.map(work, pieces)


def _use_one_core() -> None:
    """Limit the calling thread to one core. torch.set_num_threads would limit every thread."""
    torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit.
    _openmp().limit(limits=1)


@cache
def _openmp() -> Any:
    """Return the controller of OpenMP's thread pools, which torch uses on a CPU."""
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Make torch, NumPy and SciPy use `count` threads within the block."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):  # NumPy and SciPy compute through BLAS.
            yield
    finally:
        torch.set_num_threads(previous)
