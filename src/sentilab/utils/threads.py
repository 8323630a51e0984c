"""Keeping a CPU's cores busy with small pieces of work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

Piece = TypeVar("Piece")
Made = TypeVar("Made")


def one_for_each_core(work: Callable[[Piece], Made], pieces: Sequence[Piece]) -> Iterator[Made]:
    """As `map`. It is far quicker than sharing each small operation out between the cores."""
    if not 1 < torch.get_num_threads() <= len(pieces):
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(torch.get_num_threads(), initializer=_use_one_core) as pool:
        yield from pool.map(work, pieces)


def _use_one_core() -> None:
    """For this thread alone, where torch.set_num_threads would reach the whole program."""
    torch.get_num_threads()  # torch sets a thread's count when it is first asked
    _openmp().limit(limits=1)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):  # NumPy's and SciPy's
            yield
    finally:
        torch.set_num_threads(previous)
