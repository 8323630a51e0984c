"""This module follows one run, and passes its settings, curves and result to the sender."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from sentilab.errors import UserError
from sentilab.runs.job import Job
from sentilab.runs.result import Result
from sentilab.tracking import contents
from sentilab.tracking.connection import Connection
from sentilab.tracking.record import TrackingRecord, read_record
from sentilab.tracking.settings import MLFLOW_SERVER, TRACKERS
from sentilab.training.callbacks import Callback
from sentilab.training.state import Metrics
from sentilab.training.trainer import Trainer

log = logging.getLogger(__name__)


class Tracking(Callback):
    """This callback sends a tracker the same curves that TensorBoard gets.

    `has_gaps` says that the tracker may have missed earlier points, as when the run was killed. The
    epochs in the run's stored history are then sent too.
    """

    def __init__(self, connection: Connection, has_gaps: bool) -> None:
        self.connection, self.has_gaps = connection, has_gaps
        self.stages: set[str] = set()  # The Trainer has reported these stages as they trained.

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self._send_stored_epochs(trainer.name, trainer.state.history)
        self.stages.add(trainer.name)
        yield

    def on_log(self, trainer: Trainer, scores: Metrics) -> None:
        self._send_step(trainer.name, trainer.state.global_step, scores)

    def send_result(self, result: Result, status: str) -> None:
        """Send the run's status and final scores.

        The folds' scores are sent first. If the tracker has gaps, so are the stored epochs of each
        stage that this callback did not see in training.
        """
        self.has_gaps |= bool(result.folds)  # With folds, the Trainer is given no callbacks.
        for number, fold in enumerate(result.folds, 1):
            self._send_point("fold", number, {f"fold/{name}": x for name, x in fold.items()})
        for stage in result.history.keys() - self.stages:
            self._send_stored_epochs(stage, result.history[stage])
        scores = contents.final_scores(result) if status == "finished" else {}
        outcome = contents.public_outcome(result)
        self.connection.send(kind="end", status=status, settings=outcome, scores=scores)

    def _send_stored_epochs(self, stage: str, history: list[Metrics]) -> None:
        # A linear model's history has a loss, but no steps.
        for epoch in (one for one in history if self.has_gaps and "position" in one):
            scores = {f"epoch_{name}": epoch[name] for name in epoch.keys() - {"epoch", "position"}}
            self._send_step(stage, int(epoch["position"]), scores)

    def _send_step(self, stage: str, step: int, scores: Metrics) -> None:
        """Send one step's scores under TensorBoard's names, such as "val/loss".

        Any stage but "train" puts its own name in front, as in "pretrain/val/loss".
        """
        prefix = "" if stage == "train" else f"{stage}/"
        named = {prefix + name.replace("_", "/", 1): x for name, x in scores.items()}
        self._send_point(f"{prefix}step", step, named)

    def _send_point(self, axis: str, step: int, scores: Metrics) -> None:
        numbers, now = contents.finite_numbers(scores), int(1000 * time.time())
        self.connection.send(kind="point", axis=axis, step=step, time=now, scores=numbers)


@contextmanager
def tracking(job: Job) -> Iterator[list[Callback]]:
    """Open a tracked job's entry, yield its callback, and close the entry after the block."""
    run, record = job.run, read_record(job.run)
    if record is None or not _can_send(record) or (record.sent == "finished" and run.is_finished()):
        yield []
        return
    replace(record, sent=None).write(run)  # If this process is killed, the entry has gaps.
    connection = Connection(record.logger)
    connection.send(kind="open", record=asdict(record), settings=contents.public_settings(job))
    callback, status = Tracking(connection, has_gaps=record.sent is None), "finished"
    try:
        yield [callback]
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        status = "interrupted" if is_interrupt else getattr(error, "run_status", "failed")
        raise
    finally:
        result = Result()
        with suppress(UserError, OSError):  # The run may have failed before it wrote a result.
            result = run.read_result()
        status = "finished" if result.status == "finished" else status
        callback.send_result(result, status)
        if problem := connection.close():
            log.warning(
                "%s did not get all of %s: %s\nThe run itself is not affected. To send it: %s",
                *(connection.title, run, problem, run.resume_command),
            )
        else:
            with suppress(OSError):
                replace(record, sent=status).write(run)


def _can_send(record: TrackingRecord) -> bool:
    """Return whether the record names a tracker that the run can be sent to.

    An MLflow server's address comes from the environment. If the address is needed but is not set,
    this logs a warning and returns False.
    """
    if (logger := record.logger).tracker == "mlflow" and not (
        logger.database or os.environ.get(MLFLOW_SERVER)
    ):
        log.warning("This run's entry is on an MLflow server. To send it, set %s.", MLFLOW_SERVER)
        return False
    return logger.tracker in TRACKERS
