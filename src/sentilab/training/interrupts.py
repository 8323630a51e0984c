"""Ctrl-C and SIGTERM as one exception, which never lands inside an update."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sentilab import distributed
from sentilab.errors import Interrupted


@contextmanager
def _handling(action: Callable[[int], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # signals reach the main thread alone
        return
    if not distributed.is_leader():
        yield  # the leader decides when to stop, and needs the others to finish its update
        return
    previous = {
        number: signal.signal(number, lambda received, _: action(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _raise(number: int) -> None:
    raise Interrupted(number)


@contextmanager
def raising_interrupts() -> Iterator[None]:
    with _handling(_raise):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal waits for the end of the block."""
    received: list[int] = []
    with _handling(received.append):
        yield
    if received:
        _raise(received[0])
