"""This module starts or resumes a run, sweep or search, for both `train` and the Python API."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from sentilab import tracking
from sentilab.config import Config, check, typed_keys, with_values
from sentilab.custom.permission import require_permission_to_resume
from sentilab.errors import UserError
from sentilab.launch import search
from sentilab.launch.compose import LaunchPlan, compose_logger, plan
from sentilab.launch.overrides import FOLDER_KEYS, is_logger_override
from sentilab.launch.stored_config import write_stored_config
from sentilab.launch.sweep_record import launch_jobs, merge_jobs, read_sweep, write_jobs
from sentilab.parallel.torchrun import refuse_torchrun
from sentilab.readers.read_cache import reuse_reads
from sentilab.runs.folder import MOVABLE_KEYS, RunFolder
from sentilab.runs.job import Job

if TYPE_CHECKING:
    from sentilab.training.callbacks import Callback

log = logging.getLogger(__name__)

# A runner calls run_job with a job and its splits, and may print the result. In a sweep, it may be
# called in another process.
Runner = Callable[[Job, Any], object]


@dataclass
class LaunchResult:
    """A LaunchResult holds the output folder of one `train` command, and the runs in it."""

    folder: Path
    runs: list[RunFolder]
    is_sweep: bool
    outcome: Any = None  # This is what the runner returned. It is None for a sweep.
    summary: str = ""  # The command prints this after the run's own summary.


def launch(
    words: Sequence[str],
    runner: Runner,
    multirun: bool = False,
    config_dir: Path | None = None,
    config_file: Path | None = None,
    trial_callbacks: Sequence["Callback"] = (),
) -> LaunchResult:
    """Start or resume the run, sweep or search that the overrides ask for.

    `runner` is called for each job, except for a search's trials, which get `trial_callbacks`. The
    remaining arguments are passed to `compose.plan`.
    """
    settings = dict(word.partition("=")[::2] for word in words if not is_logger_override(word))
    if "resume" in settings:
        folder = RunFolder(Path(settings.pop("resume")).expanduser())
        tracking.check_logger(logger := compose_logger(words))
        return _resume(folder, settings, logger, runner, trial_callbacks)
    with reuse_reads():  # Planning reads the data to choose a task, and claiming checks it.
        planned = plan(words, multirun, config_dir, config_file)
        tracking.check_logger(planned.logger)
        is_search = search.is_requested(planned)
        single = None if is_search or planned.is_sweep else _claim_single_run(planned)
    if single:
        return _launch_run(*single, planned.logger, runner)
    refuse_torchrun()
    if is_search:
        return _test_winner(*search.start(planned, trial_callbacks), runner)
    return _launch_sweep(planned, runner)


def _claim_single_run(planned: LaunchPlan) -> tuple[Job, Any]:
    """Check the plan's only job, and return the job and its splits. The job's folder is now set."""
    # This imports torch, which is slow, so it comes after the overrides have been checked.
    from sentilab.launch.preflight import claim_folder

    folder, splits = claim_folder(planned.jobs, sweeping=False)
    for key in sorted(typed_keys(planned.overrides) - FOLDER_KEYS - {"hydra.searchpath"}):
        if key.startswith("hydra"):
            log.warning("%s has no effect on this run: it is for sweeps.", key)
    return replace(planned.jobs[0], folder=folder), splits


def _launch_run(
    job: Job, splits: Any, logger: tracking.LoggerConfig, runner: Runner
) -> LaunchResult:
    """Have the runner carry out a single run."""
    tracking.set_logger(job.run, logger, "-".join(job.choices.values()) or "run")
    return LaunchResult(job.run.path, [job.run], False, runner(job, splits))


def _test_winner(folder: RunFolder, winner: Job, splits: Any, runner: Runner) -> LaunchResult:
    """Have the runner test the winner of the search in `folder`."""
    outcome = runner(winner, splits)
    summary = search.summary(folder) if winner.run.is_finished() else ""
    return LaunchResult(folder.path, [winner.run], False, outcome, summary)


def _resume(
    folder: RunFolder,
    settings: dict[str, str],
    logger: tracking.LoggerConfig,
    runner: Runner,
    trial_callbacks: Sequence["Callback"],
) -> LaunchResult:
    """Resume the run, sweep or search in the folder. `settings` holds the other overrides.

    A finished single run trains further in a new folder if `settings` has trainer.epochs.
    """
    if folder.search_record.exists():
        adjust = partial(_with_typed_devices, settings=settings, run=folder)
        winner = search.resume(folder, adjust, logger, trial_callbacks)
        return _test_winner(folder, winner, None, runner)
    if folder.sweep_record.exists():
        refuse_torchrun()
        planned = read_sweep(folder)
        jobs = [
            replace(job, config=_with_typed_devices(job.config, settings, folder))
            for job in planned.jobs
        ]
        return _launch_sweep(replace(planned, jobs=jobs, logger=logger), runner, resuming=True)
    epochs = settings.pop("trainer.epochs", None) if folder.is_finished() else None
    target = settings.pop("hydra.run.dir", None) if epochs else None
    job = Job.from_result(folder.read_result(), folder)
    job = replace(job, config=_with_typed_devices(job.config, settings, folder))
    if epochs is not None:
        from sentilab.launch.further_training import longer_job

        job = longer_job(folder, job, epochs, Path(target).expanduser() if target else None)
        tracking.set_logger_like(folder, job.run)
    return _launch_run(job, None, logger, runner)


def _with_typed_devices(config: Config, settings: dict[str, Any], run: RunFolder) -> Config:
    """Return a stored config with the device settings that were typed beside `resume`.

    Any other setting raises UserError.
    """
    require_permission_to_resume(config, run)
    if fixed := [key for key in settings if key not in MOVABLE_KEYS]:
        raise UserError(
            f"A resumed run keeps its config, so {', '.join(fixed)} cannot be set. "
            "Only trainer.device, trainer.devices and the logger may change, "
            "and trainer.epochs once a single run has finished."
        )
    devices = settings.get("trainer.devices", str(config.trainer.devices))
    if not devices.isdecimal():
        raise UserError(f"trainer.devices={devices} is not a whole number.")
    config = with_values(config, settings | {"trainer.devices": int(devices)})
    check(config)
    return config


def _launch_sweep(planned: LaunchPlan, runner: Runner, resuming: bool = False) -> LaunchResult:
    """Run the jobs of a sweep. If the folder already holds a sweep, add the jobs to that sweep."""
    from sentilab.launch.cluster import explain_lost_jobs
    from sentilab.launch.preflight import claim_folder
    from sentilab.training.interrupts import raise_interrupts

    folder = planned.jobs[0].folder
    before = RunFolder(folder) if folder and _holds_sweep(RunFolder(folder)) else None
    # Without the lock, two commands that extend one sweep could overwrite each other's jobs.
    with before.hold_lock() if before else nullcontext():
        jobs, every = merge_jobs(read_sweep(before).jobs if before else [], planned.jobs)
        sweep = RunFolder(claim_folder(jobs, True, every, resuming)[0])
        write_jobs(sweep, every)
        tracking.set_logger(sweep, planned.logger, "sweep")
        for number, job in enumerate(every):
            tracking.add_to_group(sweep, replace(job, folder=sweep.path), f"job {number}")
    log.info("Sweep of %d jobs in %s.", len(every), sweep)
    try:
        # SIGTERM must stop a launcher's workers, just as Ctrl-C does.
        with raise_interrupts(), explain_lost_jobs():
            gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
            run_one = partial(_run_sweep_job, runner, jobs, os.getpid(), gpus)
            launch_jobs(sweep, planned.overrides, jobs, run_one)
    except (KeyboardInterrupt, UserError):
        log.info("To go on with the whole sweep:\n  %s", sweep.resume_command)
        raise
    return LaunchResult(sweep.path, [RunFolder(sweep.path / job.subfolder) for job in every], True)


def _holds_sweep(folder: RunFolder) -> bool:
    return folder.sweep_jobs.exists() and folder.sweep_record.exists()


def _run_sweep_job(
    runner: Runner, jobs: list[Job], launcher_pid: int, gpus: str | None, _: DictConfig
) -> object:
    """Run the planned job whose number Hydra's launcher has set.

    The config that Hydra passes is ignored, because composing it again would make it depend on the
    working folder.
    """
    from sentilab.launch.cluster import is_local, requeue_if_preempted, reveal_gpus
    from sentilab.launch.orphans import stop_with_launcher

    settings = HydraConfig.get()
    job = replace(jobs[settings.job.num], folder=Path(settings.runtime.output_dir), subfolder="")
    reveal_gpus(job.launcher, gpus)
    # This replaces the config file that Hydra has just written.
    write_stored_config(job.run, job.config, job.overrides)
    orphan_guard = stop_with_launcher(launcher_pid) if is_local(job.launcher) else nullcontext()
    with orphan_guard, requeue_if_preempted(job.launcher):
        return runner(job, None)
