"""A process that `train` has started ends when `train` does, even if that is killed."""

import _thread
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import psutil

POLL_SECONDS, SAVING_SECONDS = 0.2, 10
_at_work = threading.Lock()


@contextmanager
def stopping_with(launcher_pid: int) -> Iterator[None]:
    """If the launcher dies, the block is interrupted as by Ctrl-C, and then the process ends."""
    if launcher_pid == os.getpid():
        yield
        return
    with _at_work:
        end_with(launcher_pid)
        yield


@cache
def end_with(launcher_pid: int) -> None:
    threading.Thread(target=_watch, args=[launcher_pid], daemon=True).start()


def _watch(launcher_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(launcher_pid)
        while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    _thread.interrupt_main()
    while not _at_work.acquire(timeout=SAVING_SECONDS):
        _thread.interrupt_main()
    os._exit(1)  # a pool's worker would take the next job
