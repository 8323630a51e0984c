"""One job in its folder: the lock, the processes, and the truth in result.json however it ends."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from sentilab import experiment, outcome
from sentilab.config import Config
from sentilab.data.splits import Splits
from sentilab.errors import Pruned, UserError
from sentilab.launch.stored_config import write_stored_config
from sentilab.launch.workers import check_parallel, process_count, threads_for_each, with_workers
from sentilab.model.custom_blocks import source_hashes
from sentilab.runs.code_version import CodeVersion, changed_files, current_code, source_file_hashes
from sentilab.runs.custom_code import allowing_code, warn_if_changed
from sentilab.runs.folder import RunFolder, with_rules_of
from sentilab.runs.job import Job
from sentilab.runs.lineage import (
    DataChanged,
    load_rows,
    require_same_data,
    seen_by_ancestors,
    splits_of,
)
from sentilab.runs.result import Result
from sentilab.runs.resuming import damage_to_outputs, require_same_training, set_damaged_steps_aside
from sentilab.runs.row_files import seen_as_bytes
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import raising_interrupts
from sentilab.utils.files import write_atomically
from sentilab.utils.progress import collecting_warnings
from sentilab.utils.text import listed
from sentilab.utils.threads import using_threads

log = logging.getLogger(__name__)
source_file_hashes()  # The files are read now, while they still match what has been imported.


def run_job(job: Job, splits: Splits | None = None, callbacks: Sequence[Callback] = ()) -> Result:
    """Start the job in its folder, or go on with it, or repair it, or find it done."""
    run, vetted = job.run, allowing_code(job.config.custom_classes)  # by `launch`
    with run.locked(), raising_interrupts(), vetted:
        if earlier := run.earlier_result(job.config):
            if earlier.status == "finished":
                if (damage := damage_to_outputs(run, earlier)) is None:
                    _check_data_of_finished(earlier, run, splits)
                    log.info("%s has already finished.", run)
                    return earlier
                splits = _data_to_rebuild_from(earlier, run, damage)
            set_damaged_steps_aside(run)
            require_same_training(run, earlier)
            config = with_rules_of(earlier.config, job.config)  # Its device may be another.
            job = replace(Job.behind(earlier, run), config=config)

        with run.logging(), collecting_warnings() as warnings:
            splits = splits or load_rows(job)
            begun, started = _begin(job, splits, earlier), time.monotonic()
            with (
                _recording_failure(begun, run, started),
                using_threads(begun.threads),
                with_workers(job, begun.processes, begun.threads),
            ):
                result = experiment.run(job, splits, callbacks)

        result = replace(
            result,
            status="finished",
            warnings=warnings,
            seconds=begun.seconds + time.monotonic() - started,
            finished_at=begun.finished_at or datetime.now(UTC).isoformat(),
            threads=begun.threads,
            processes=begun.processes,
            source_hashes=begun.source_hashes,
            code=begun.code,
        )
        result.write(run.result)
        return result


def _begin(job: Job, splits: Splits, earlier: Result | None) -> Result:
    """Writes what a resumed run will need to know of this one."""
    config, run = job.config, job.run
    check_parallel(config)
    result = earlier if earlier and earlier.fingerprints else outcome.describe(job, splits)
    require_same_data(result, run, splits)
    result = replace(result, code=_with_todays_code(earlier, config))
    threads, processes = result.threads, process_count(config)
    # Rounding depends on the number of threads, so a resumed run keeps its own.
    if not threads or processes != result.processes:
        threads = config.trainer.threads or threads_for_each(config)
    if config.init_from:
        write_atomically(run.inherited_texts, seen_as_bytes(seen_by_ancestors(config, run)))
    result = replace(
        result, status="running", error=None, config=config, threads=threads, processes=processes
    )
    result.write(run.result)
    write_stored_config(run, config, job.overrides)
    return result


def _with_todays_code(earlier: Result | None, config: Config) -> list[CodeVersion]:
    """Return the versions of the code that have trained a run, ending with the present one."""
    now = current_code(source_hashes(config))
    if earlier is None:
        return [now]
    if not earlier.code:  # An earlier release recorded only the hashes of custom blocks.
        warn_if_changed(earlier.source_hashes, config)
        return [CodeVersion(hash="unknown", commit=None, files={}), now]
    if changed := changed_files([earlier.code[-1], now]):
        log.warning("The source of %s has changed since the run began.", listed(changed))
        return [*earlier.code, now]
    return earlier.code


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
def _recording_failure(begun: Result, run: RunFolder, started: float) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        ended = replace(begun, seconds=begun.seconds + time.monotonic() - started)
        if isinstance(error, KeyboardInterrupt):
            ended.status = "interrupted"
        else:
            ended.status = "pruned" if isinstance(error, Pruned) else "failed"
            ended.error = str(error)
        with suppress(OSError):  # the disk may be what failed
            ended.write(run.result)
        raise
