"""This module lets one command parse a user's files once, however often it asks for their rows.

`train` looks at the rows to choose a task, to choose an encoder and to check the job.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_parsed: ContextVar[dict[Hashable, Any] | None] = ContextVar("parsed", default=None)


@contextmanager
def reuse_reads() -> Iterator[None]:
    """Make `read_once` cache its results within this `with` block.

    Nested blocks share one cache, which is dropped when the outermost block ends.
    """
    outer = _parsed.get()
    before = _parsed.set({} if outer is None else outer)
    try:
        yield
    finally:
        _parsed.reset(before)


def read_once(key: Hashable, read: Callable[[], T]) -> T:
    """Return the result of `read`. Within `reuse_reads`, it is called only once for each key."""
    if (parsed := _parsed.get()) is None:
        return read()
    if key not in parsed:
        parsed[key] = read()
    return parsed[key]
