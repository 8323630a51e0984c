"""How every command talks: results on stdout, notices on stderr, no traceback for a mistake."""

import errno
import io
import logging
import os
import sys
from collections.abc import Callable

from sentilab.errors import NeedsSetting, UserError
from sentilab.utils.allocator import keep_freed_memory

log = logging.getLogger("sentilab")


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = {logging.WARNING: "warning: ", logging.ERROR: "error: "}.get(record.levelno, "")
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)  # above any progress bar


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


def describe(error: Exception, flags: bool = False) -> str:
    if isinstance(error, NeedsSetting) and flags:
        return error.with_flag()
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). What was saved before is intact."
    return str(error)


def run_command(command: Callable[[], int | None], flags: bool = False) -> int:
    """The command's exit code. `flags`: it takes file options as flags, not as config keys."""
    set_up_console()
    try:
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
