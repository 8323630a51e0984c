"""This module sets up the console, and handles errors and signals, for every command.

Results go to stdout, and notices go to stderr. A user's mistake gets a message without a traceback.
"""

import ctypes
import errno
import io
import logging
import os
import platform
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from sentilab.custom.permission import allow_custom_code
from sentilab.errors import UserError
from sentilab.training.interrupts import interrupt_on_termination
from sentilab.utils.needs_setting import NeedsSetting
from sentilab.utils.progress import NoticeHandler
from sentilab.utils.text import escape_controls

log = logging.getLogger("sentilab")


def set_up_console() -> None:
    """Send notices to stderr, quieten the Hugging Face libraries, and tune the memory allocator."""
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console in an encoding such as cp949 cannot print emoji.
            stream.reconfigure(errors="backslashreplace")
    if not any(isinstance(handler, NoticeHandler) for handler in log.handlers):
        log.addHandler(NoticeHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False  # A full disk then gets one message, not one for each log line.
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def show(text: str) -> None:
    """Print a result without any control characters that a user's texts or labels may hold."""
    print(escape_controls(text), flush=True)


def describe_error(error: Exception, flags: bool = False) -> str:
    """Return the message that the user sees for an error.

    Some messages advise the user to change a setting. With `flags`, such a message names a flag,
    such as --text-column, in place of the config key.
    """
    if isinstance(error, NeedsSetting) and flags:
        return error.message_with_flag()
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). What was saved before is intact."
    return str(error)


def add_trust_flags(parser: ArgumentParser) -> None:
    """Add the flags with which a user says how far a stored model may be trusted."""
    parser.add_argument(
        "--allow-code", action="store_true", help="let a model import the blocks that it names"
    )


def run_command(
    command: Callable[[], int | None], args: Namespace | None = None, flags: bool = False
) -> int:
    """Run a command and return its exit code. A user's mistake is printed without a traceback.

    `args` holds the parsed arguments. Only --allow-code, which `add_trust_flags` adds, is read from
    them. With `flags`, error messages advise flags, such as --text-column, in place of config keys.
    """
    set_up_console()
    try:
        with allow_custom_code(getattr(args, "allow_code", False)), interrupt_on_termination():
            code = command() or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # The reader has closed the pipe, as in `predict | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        log.error("%s", describe_error(error, flags))
        return 1
    except KeyboardInterrupt as interrupt:
        return getattr(interrupt, "exit_code", 130)


def stop_spinning_if_busy() -> None:
    """Make OpenMP's idle threads sleep instead of spin, if other programs are using the cores.

    Spinning between operations is fastest while each thread has its own core. When threads must
    share a core, a spinning thread stalls a working one. OpenMP reads the setting when torch is
    imported, so a later call does nothing.
    """
    if "torch" in sys.modules:
        return
    import psutil

    loads = psutil.cpu_percent(interval=0.1, percpu=True)
    usable_cores = os.sched_getaffinity(0) if sys.platform == "linux" else range(len(loads))
    idle = sum(1 - load / 100 for core, load in enumerate(loads) if core in usable_cores)
    if idle < min(len(usable_cores), psutil.cpu_count(logical=False) or 1) - 0.5:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def keep_freed_memory() -> None:
    """Make glibc keep freed memory, so that large temporary tensors cause fewer page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # These are the M_* constants of malloc.h.
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)
