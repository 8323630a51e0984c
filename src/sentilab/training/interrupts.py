"""Ctrl-C, SIGTERM and SIGHUP as one exception, which never lands inside an update."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sentilab.errors import Interrupted
from sentilab.training import collectives

# A closed terminal sends SIGHUP, which Windows lacks and nohup has a process ignore.
_HANGUP = [
    number
    for number in signal.Signals
    if number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_DFL
]
_stop_signals: ContextVar[tuple[int, ...]] = ContextVar(
    "stop_signals", default=(signal.SIGINT, signal.SIGTERM, *_HANGUP)
)


@contextmanager
def stopping_on(*numbers: int) -> Iterator[None]:
    """Within the block, these take the place of the usual three."""
    before = _stop_signals.set(numbers)
    try:
        yield
    finally:
        _stop_signals.reset(before)


@contextmanager
def _handling(action: Callable[[int], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # signals reach the main thread alone
        return
    if not collectives.is_leader():
        yield  # the leader decides when to stop, and needs the others to finish its update
        return
    previous = {
        number: signal.signal(number, lambda received, _: action(received))
        for number in _stop_signals.get()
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
