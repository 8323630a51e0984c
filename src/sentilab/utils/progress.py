"""Notices and progress bars, for a terminal or a notebook. A pipe gets a line now and then."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from sentilab.utils.text import without_controls

log = logging.getLogger(__name__)

SECONDS_A_LINE = 30
LINE = "{desc}: {unit} {n_fmt}/{total_fmt}{postfix}  ETA {remaining}"
COUNT = "{desc}: {unit} {n_fmt}"
QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = {logging.WARNING: "warning: ", logging.ERROR: "error: "}.get(record.levelno, "")
        message = prefix + without_controls(record.getMessage())
        tqdm.write(message, file=sys.stderr)  # above any progress bar


@contextmanager
def muted() -> Iterator[None]:
    """For one of many fits: only errors reach the handlers that are there by now."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    with ExitStack() as stack:
        for handler in logging.getLogger("sentilab").handlers:
            handler.filters.insert(0, is_error)  # A later filter must not count these as shown.
            stack.callback(handler.removeFilter, is_error)
        yield


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.getMessage().partition("\n")[0]
        if warning not in self.warnings:
            self.warnings.append(warning)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """The first line of each. A model card is handed on, so only a later line may quote a text."""
    logger, collector = logging.getLogger("sentilab"), _Collector()
    logger.addHandler(collector)
    try:
        yield collector.warnings
    finally:
        logger.removeHandler(collector)


class _LogLines:
    """A file for tqdm, in which each bar becomes a notice."""

    def write(self, bar: str) -> None:
        if bar.strip():
            log.info("%s", bar.strip())


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> Any:
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    if in_notebook and find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    if in_notebook or sys.stderr.isatty():
        options["dynamic_ncols"] = True
    else:
        # With miniters above 1, tqdm's monitor thread would print the same line again.
        options |= {"delay": SECONDS_A_LINE, "mininterval": SECONDS_A_LINE, "miniters": 1}
        options |= {"file": _LogLines(), "bar_format": LINE if total else COUNT, "position": 0}
    hidden = QUIET.get() or os.environ.get("RANK", "0") != "0"
    return tqdm(desc=description, total=total, unit=unit, disable=hidden, leave=False, **options)
