"""Whatever a run warns of is kept in its result, and so shown wherever its figures are."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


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
