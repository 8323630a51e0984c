"""This module turns Ctrl-C, SIGTERM and SIGHUP into one exception, and can delay it.

The Trainer delays the exception during an optimiser step, so no checkpoint holds half a step.
"""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sentilab.errors import Interrupted

# A closed terminal sends SIGHUP. It is left out on Windows, which lacks it, and under nohup, which
# ignores it.
_HANGUP = [
    number
    for number in signal.Signals
    if number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_DFL
]
_stop_signals: ContextVar[tuple[int, ...]] = ContextVar(
    "stop_signals", default=(signal.SIGINT, signal.SIGTERM, *_HANGUP)
)


@contextmanager
def stop_on(*numbers: int) -> Iterator[None]:
    """Make the signals in `numbers` the only ones that stop training within the `with` block.

    They replace the usual stop signals, SIGINT, SIGTERM and SIGHUP.
    """
    before = _stop_signals.set(numbers)
    try:
        yield
    finally:
        _stop_signals.reset(before)


@contextmanager
def _handle_signals(numbers: Iterable[int], action: Callable[[int], None]) -> Iterator[None]:
    """Call `action` with the signal's number whenever one of `numbers` arrives within the block."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread receives signals.
        return
    previous = {
        number: signal.signal(number, lambda received, _: action(received)) for number in numbers
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _raise_interrupted(number: int) -> None:
    raise Interrupted(number)


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP end any command as Ctrl-C does, which removes half-written files.

    A signal that nohup ignores, or that the host program handles, is left as it is.
    """
    fatal = [n for n in (signal.SIGTERM, *_HANGUP) if signal.getsignal(n) == signal.SIG_DFL]
    with _handle_signals(fatal, _raise_interrupted):
        yield


@contextmanager
def raise_interrupts() -> Iterator[None]:
    """Raise Interrupted as soon as a stop signal arrives within the block."""
    with _handle_signals(_stop_signals.get(), _raise_interrupted):
        yield


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delay any stop signal until the block has finished, and then raise Interrupted."""
    received: list[int] = []
    with _handle_signals(_stop_signals.get(), received.append):
        yield
    if received:
        _raise_interrupted(received[0])
