"""This module runs one job in its folder.

It locks the folder, starts any worker processes, and records in result.json how the run ended, even
after a failure or an interrupt.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from sentilab import experiment, outcome, tracking
from sentilab.config import Config
from sentilab.custom.permission import allow_custom_code, warn_if_changed
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.launch.stored_config import write_stored_config
from sentilab.launch.workers import (
    check_callbacks,
    check_parallel,
    process_count,
    run_workers,
    threads_per_process,
)
from sentilab.runs.code_version import CodeVersion, changed_files, current_code, source_file_hashes
from sentilab.runs.folder import RunFolder, with_rules_of
from sentilab.runs.job import Job
from sentilab.runs.lineage import (
    DataChanged,
    load_rows,
    require_same_data,
    splits_of,
    store_inherited_texts,
)
from sentilab.runs.result import Result
from sentilab.runs.resuming import (
    find_output_damage,
    require_same_training,
    set_damaged_stages_aside,
)
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import raise_interrupts
from sentilab.utils.progress import collect_warnings
from sentilab.utils.text import format_list
from sentilab.utils.threads import use_threads

log = logging.getLogger(__name__)
source_file_hashes()  # The files are read now, while they still match what has been imported.


def run_job(job: Job, splits: Splits | None = None, callbacks: Sequence[Callback] = ()) -> Result:
    """Run a job in its folder, and return the result.

    An interrupted run resumes. A finished run returns its stored result, unless its output files
    are damaged, in which case they are rebuilt. `splits` is the job's data, if the caller has
    already loaded it.
    """
    check_callbacks(callbacks, job.config)
    # The caller has already checked that the user permits these custom classes.
    run, code_permission = job.run, allow_custom_code(job.config.custom_classes)
    with run.hold_lock(), raise_interrupts(), code_permission, tracking.track(job) as trackers:
        if earlier := run.earlier_result(job.config):
            if earlier.status == "finished":
                if (damage := find_output_damage(run, earlier)) is None:
                    _check_data_of_finished(earlier, run, splits)
                    log.info("%s has already finished.", run)
                    return earlier
                splits = _data_to_rebuild_from(earlier, run, damage)
            set_damaged_stages_aside(run)
            require_same_training(run, earlier)
            # The job's config is kept, since it may name another device than the earlier one.
            config = with_rules_of(earlier.config, job.config)
            job = replace(Job.from_result(earlier, run), config=config)

        with run.log_to_file(), collect_warnings() as warnings:
            splits = splits or load_rows(job)
            running, started = _begin(job, splits, earlier), time.monotonic()
            with (
                _record_failure(running, run, started),
                use_threads(running.threads),
                run_workers(job, splits, running.processes, running.threads),
            ):
                result = experiment.run(job, splits, [*trackers, *callbacks])

        result = replace(
            result,
            status="finished",
            warnings=warnings,
            seconds=running.seconds + time.monotonic() - started,
            finished_at=running.finished_at or datetime.now(UTC).isoformat(),
            threads=running.threads,
            processes=running.processes,
            source_hashes=running.source_hashes,
            code=running.code,
        )
        result.write(run.result)
        return result


def _begin(job: Job, splits: Splits, earlier: Result | None) -> Result:
    """Mark the run as running in result.json, and store what is needed to resume it."""
    config, run = job.config, job.run
    check_parallel(config)
    result = earlier if earlier and earlier.fingerprints else outcome.describe(job, splits)
    require_same_data(result, run, splits)
    result = replace(result, code=_code_versions(earlier, config))
    threads, processes = result.threads, process_count(config)
    # Floating-point rounding depends on the thread count, so a resumed run keeps its earlier count.
    if not threads or processes != result.processes:
        threads = config.trainer.threads or threads_per_process(config)
    store_inherited_texts(config, run)
    result = replace(
        result, status="running", error=None, config=config, threads=threads, processes=processes
    )
    result.write(run.result)
    write_stored_config(run, config, job.overrides)
    return result


def _code_versions(earlier: Result | None, config: Config) -> list[CodeVersion]:
    """Return the versions of the code that have trained a run, ending with the present one."""
    now = current_code(config)
    if earlier is None:
        return [now]
    if not earlier.code:  # An earlier release recorded only the hashes of custom blocks.
        warn_if_changed(earlier.source_hashes, config)
        return [CodeVersion(hash="unknown", commit=None, files={}), now]
    if changed := changed_files([earlier.code[-1], now]):
        log.warning("The source of %s has changed since the run began.", format_list(changed))
        return [*earlier.code, now]
    return earlier.code


def _check_data_of_finished(result: Result, run: RunFolder, splits: Splits | None) -> None:
    """Raise DataChanged if a finished run's data has changed, since its metrics would mislead."""
    try:
        require_same_data(result, run, splits or splits_of(result, run))
    except DataChanged:
        raise
    except UserError as error:
        log.warning("Cannot tell whether the data has changed since. %s", error)


def _data_to_rebuild_from(result: Result, run: RunFolder, damage: str) -> Splits:
    """Load the data from which a damaged run will be rebuilt, and warn of the damage.

    Call this before writing anything, so that a run that cannot be rebuilt keeps its result.
    """
    try:
        splits = splits_of(result, run)
    except UserError as error:
        raise UserError(f"{damage} It cannot be rebuilt without its data. {error}") from error
    log.warning("%s Rebuilding it: any stage without a checkpoint runs again.", damage)
    return splits


@contextmanager
def _record_failure(running: Result, run: RunFolder, started: float) -> Iterator[None]:
    """Record the run as interrupted or failed if the block raises, and then re-raise."""
    try:
        yield
    except BaseException as error:
        ended = replace(running, seconds=running.seconds + time.monotonic() - started)
        if isinstance(error, KeyboardInterrupt):
            ended.status = "interrupted"
        else:
            ended.status, ended.error = "failed", str(error)
        with suppress(OSError):  # A full disk may be what caused the failure.
            ended.write(run.result)
        raise
