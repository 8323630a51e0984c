"""This module shows log messages and progress bars in a terminal or a notebook.

If stderr is a pipe or a file, a progress bar becomes an occasional line in the log.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from sentilab.utils.text import escape_controls

log = logging.getLogger(__name__)

SECONDS_PER_LINE = 30
LINE = "{desc}: {unit} {n_fmt}/{total_fmt}{postfix}  ETA {remaining}"
COUNT = "{desc}: {unit} {n_fmt}"
QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


class NoticeHandler(logging.Handler):
    """This logging handler prints to stderr, and marks warnings and errors with a prefix."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = {logging.WARNING: "warning: ", logging.ERROR: "error: "}.get(record.levelno, "")
        message = prefix + escape_controls(record.getMessage())
        tqdm.write(message, file=sys.stderr)  # tqdm prints the message above any progress bar.


@contextmanager
def mute_notices() -> Iterator[None]:
    """Hide all log messages but errors within the block, as for one fold or trial among many.

    A handler that is added inside the block still receives every message.
    """

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    with ExitStack() as stack:
        for handler in logging.getLogger("sentilab").handlers:
            handler.filters.insert(0, is_error)  # A later filter must not count these as shown.
            stack.callback(handler.removeFilter, is_error)
        yield


class _WarningCollector(logging.Handler):
    """This logging handler keeps the first line of each distinct warning."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.getMessage().partition("\n")[0]
        if warning not in self.warnings:
            self.warnings.append(warning)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the first line of each distinct warning logged in the block.

    These lines go into the model card, which users share. A warning must therefore quote a user's
    text only after its first line.
    """
    logger, collector = logging.getLogger("sentilab"), _WarningCollector()
    logger.addHandler(collector)
    try:
        yield collector.warnings
    finally:
        logger.removeHandler(collector)


class _LogLines:
    """This file-like object turns each progress bar that tqdm writes into a log message."""

    def write(self, bar: str) -> None:
        if bar.strip():
            log.info("%s", bar.strip())


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> Any:
    """Return a tqdm progress bar that suits a terminal, a notebook or a log file.

    The bar is hidden while QUIET is set. `options` are passed to tqdm.
    """
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    if in_notebook and find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    if in_notebook or sys.stderr.isatty():
        options["dynamic_ncols"] = True
    else:
        # With miniters above 1, tqdm's monitor thread would print the same line again.
        options |= {"delay": SECONDS_PER_LINE, "mininterval": SECONDS_PER_LINE, "miniters": 1}
        options |= {"file": _LogLines(), "bar_format": LINE if total else COUNT, "position": 0}
    return tqdm(
        desc=description, total=total, unit=unit, disable=QUIET.get(), leave=False, **options
    )
