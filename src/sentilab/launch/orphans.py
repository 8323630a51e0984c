"""This module ends the processes that `train` has started if `train` itself is killed.

The *launcher* here is the `train` process that started the current one.
"""

import _thread
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import psutil

POLL_SECONDS, SAVING_SECONDS = 0.2, 10
_job_lock = threading.Lock()


@contextmanager
def stop_with_launcher(launcher_pid: int) -> Iterator[None]:
    """Interrupt the block as Ctrl-C would if the launcher dies, and then end this process.

    The block gets time to save a checkpoint. Within the launcher itself, this function does
    nothing.
    """
    if launcher_pid == os.getpid():
        yield
        return
    with _job_lock:
        exit_with_launcher(launcher_pid)
        yield


@cache
def exit_with_launcher(launcher_pid: int) -> None:
    """Start a background thread that ends this process when the launcher dies."""
    threading.Thread(target=_watch_launcher, args=[launcher_pid], daemon=True).start()


def _watch_launcher(launcher_pid: int) -> None:
    """Wait for the launcher to die, interrupt the main thread until its job stops, and exit."""
    with suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(launcher_pid)
        while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    _thread.interrupt_main()
    while not _job_lock.acquire(timeout=SAVING_SECONDS):
        _thread.interrupt_main()
    os._exit(1)  # Otherwise a worker in a process pool would take the next job.
