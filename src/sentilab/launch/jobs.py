"""One job in its folder: the lock, the processes, and the truth in result.json however it ends."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sentilab import experiment
from sentilab.config import flatten, with_values
from sentilab.data.splits import Splits
from sentilab.errors import Pruned, UserError
from sentilab.launch.workers import check_parallel, process_count, threads_for_each, with_workers
from sentilab.runs.folder import MOVABLE, RunFolder
from sentilab.runs.lineage import DataChanged, require_same_data, splits_of
from sentilab.runs.own_code import allowing_code, require_permission
from sentilab.runs.repair import damage_to_outputs, set_damaged_steps_aside
from sentilab.runs.result import Result
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import raising_interrupts
from sentilab.utils.devices import using_threads

log = logging.getLogger(__name__)


def run_experiment(
    request: Result,
    run: RunFolder,
    splits: Splits | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Start `request.config` in the folder, or go on with it, or repair it, or find it done."""
    vetted = allowing_code(request.config.model.own_blocks.values())  # by `launch`
    with run.locked(), raising_interrupts(), vetted:
        result = run.earlier_result(request.config, request.overrides) or request
        require_permission(result.config.model, run)
        if result.status == "finished":
            if (damage := damage_to_outputs(run, result)) is None:
                _check_data_of_finished(result, run, splits)
                log.info("%s has already finished.", run)
                return result
            splits = _data_to_rebuild_from(result, run, damage)
        set_damaged_steps_aside(run)
        moved = {key: value for key, value in flatten(request.config).items() if key in MOVABLE}
        config, threads = with_values(result.config, moved), result.threads
        check_parallel(config)
        processes = process_count(config)
        # Rounding depends on the number of threads, so a resumed run keeps its own.
        if not threads or processes != result.processes:
            threads = config.trainer.threads or threads_for_each(config)
        result = replace(
            result, config=config, task=config.task, threads=threads, processes=processes
        )
        result, started = replace(result, status="running", error=None), time.monotonic()
        result.write(run.result)
        with run.logging(), _recording_failure(run, started), using_threads(threads):
            log.info("Run folder: %s", run)
            with with_workers(result, run):
                result = experiment.run(result, run, splits, callbacks)
        finished_at = result.finished_at or datetime.now(UTC).isoformat()
        return _ended(result, run, started, status="finished", finished_at=finished_at)


def _check_data_of_finished(result: Result, run: RunFolder, splits: Splits | None) -> None:
    """Its figures must not pass for those of other data."""
    try:
        require_same_data(result, run, splits or splits_of(result, run))
    except DataChanged:
        raise
    except UserError as error:
        log.warning("Cannot tell whether the data has changed since. %s", error)


def _data_to_rebuild_from(result: Result, run: RunFolder, damage: str) -> Splits:
    """Read before anything is written, so that a run that cannot be rebuilt keeps its result."""
    try:
        splits = splits_of(result, run)
    except UserError as error:
        raise UserError(f"{damage} It cannot be rebuilt without its data. {error}") from error
    log.warning("%s Rebuilding it: a step without a checkpoint is taken again.", damage)
    return splits


@contextmanager
def _recording_failure(run: RunFolder, started: float) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        stopped = isinstance(error, KeyboardInterrupt)
        status, cause = ("interrupted", None) if stopped else ("failed", str(error))
        status = "pruned" if isinstance(error, Pruned) else status
        with suppress(OSError, UserError):  # the disk may be what failed
            _ended(run.read_result(), run, started, status=status, error=cause)
        raise


def _ended(result: Result, run: RunFolder, started: float, **outcome: Any) -> Result:
    result = replace(result, seconds=result.seconds + time.monotonic() - started, **outcome)
    result.write(run.result)
    return result
