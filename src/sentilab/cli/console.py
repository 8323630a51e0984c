"""How every command talks: results on stdout, notices on stderr, no traceback for a mistake."""

import ctypes
import errno
import io
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sentilab.errors import Interrupted, NeedsSetting, UserError
from sentilab.runs.custom_code import allowing_code
from sentilab.utils.progress import Notices
from sentilab.utils.text import without_controls

log = logging.getLogger("sentilab")


def set_up_console() -> None:
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # emoji on a cp949 console
    if not any(isinstance(handler, Notices) for handler in log.handlers):
        log.addHandler(Notices())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False  # a full disk gets one message, not one for each log line
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def show(text: str) -> None:
    """Print a result. Labels, texts and file names in it are the user's, and may hold anything."""
    print(without_controls(text), flush=True)


def describe(error: Exception, flags: bool = False) -> str:
    if isinstance(error, NeedsSetting) and flags:
        return error.with_flag()
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). What was saved before is intact."
    return str(error)


def run_command(
    command: Callable[[], int | None], flags: bool = False, allow_code: bool = False
) -> int:
    """The command's exit code. `flags`: it takes file options as flags, not as config keys."""
    set_up_console()
    try:
        with allowing_code(allow_code), _cleaning_up_on_signals():
            code = command() or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as in `predict | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        log.error("%s", describe(error, flags))
        return 1
    except KeyboardInterrupt as interrupt:
        return getattr(interrupt, "exit_code", 130)


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP end a command as Ctrl-C does, which removes half-written files."""

    def interrupt(number: int, _: object) -> None:
        raise Interrupted(number)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP") and is_main]
    # A signal that nohup ignores, or that the host program handles, is left as it is.
    handled = [one for one in fatal if signal.getsignal(one) == signal.SIG_DFL]
    for one in handled:
        signal.signal(one, interrupt)
    try:
        yield
    finally:
        for one in handled:
            signal.signal(one, signal.SIG_DFL)


def stop_spinning_if_busy() -> None:
    """OpenMP's threads spin between operations, which is quickest while each has a core. If one
    must share, its spinning partner stalls it. OpenMP reads the choice when torch is imported.
    """
    if "torch" in sys.modules:
        return
    import psutil

    loads = psutil.cpu_percent(interval=0.1, percpu=True)
    ours = os.sched_getaffinity(0) if sys.platform == "linux" else range(len(loads))
    idle = sum(1 - load / 100 for core, load in enumerate(loads) if core in ours)
    if idle < min(len(ours), psutil.cpu_count(logical=False) or 1) - 0.5:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def keep_freed_memory() -> None:
    """Stop glibc from returning each large temporary to the kernel and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # M_* in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)
