"""This package sends a run's settings, curves and result to MLflow or to Weights & Biases.

Such a service is a *tracker*, and the `logger.*` settings choose one. What a tracker holds for one
run is that run's *entry*. A run is tracked if its folder has a tracking.json.

`record.py` keeps that file, and `contents.py` decides what may be sent. `callback.py` passes the
contents to `sender.py`, which runs in a process of its own and calls the tracker's library.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sentilab.runs.job import Job
from sentilab.tracking.record import RECORD, add_to_group, set_logger, set_logger_like
from sentilab.tracking.settings import LoggerConfig, check_logger

if TYPE_CHECKING:
    from sentilab.training.callbacks import Callback

__all__ = [
    "RECORD",
    "LoggerConfig",
    "add_to_group",
    "check_logger",
    "set_logger",
    "set_logger_like",
    "track",
]


@contextmanager
def track(job: Job) -> Iterator[list["Callback"]]:
    """Yield the callbacks that send a job's curves, and send its result.json after the block.

    The list is empty if the job is not tracked. A tracker's failure never raises an error.
    """
    from sentilab.tracking.callback import tracking  # This imports torch, which is slow.

    with tracking(job) as callbacks:
        yield callbacks
