"""What `train` does with its words, for the command and for Python alike."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from sentilab.config import Config, check, typed_keys, with_values
from sentilab.errors import UserError
from sentilab.launch.compose import Plan, plan
from sentilab.launch.overrides import FOLDER_KEYS
from sentilab.launch.stored_config import write_stored_config
from sentilab.launch.sweep_record import joined, launch_jobs, read_sweep, write_jobs
from sentilab.runs.custom_code import require_permission_to_resume
from sentilab.runs.folder import MOVABLE, RunFolder
from sentilab.runs.job import Job
from sentilab.runs.search_record import SearchRecord

log = logging.getLogger(__name__)

# Calls run_job with a job and its splits, perhaps in another process, and shows what it likes.
Runner = Callable[[Job, Any], object]


@dataclass
class Launched:
    folder: Path
    runs: list[RunFolder]
    is_sweep: bool
    outcome: Any = None  # of a single run: what the runner returned


def launch(
    words: Sequence[str],
    runner: Runner,
    multirun: bool = False,
    config_dir: Path | None = None,
    config_file: Path | None = None,
) -> Launched:
    """Start or resume the run, sweep or search that the words ask for."""
    settings = dict(word.partition("=")[::2] for word in words)
    if "resume" in settings:
        return _resume(RunFolder(Path(settings.pop("resume")).expanduser()), settings, runner)
    planned = plan(words, multirun, config_dir, config_file)
    if planned.jobs[0].search.is_on:
        return _search(planned, runner)
    if planned.is_sweep:
        return _sweep(planned, runner)

    from sentilab.launch.preflight import claim_folder  # and torch, which a typo need not wait for

    folder, splits = claim_folder(planned.jobs, sweeping=False)
    job = replace(planned.jobs[0], folder=folder)
    for key in sorted(typed_keys(planned.overrides) - FOLDER_KEYS - {"hydra.searchpath"}):
        if key.startswith("hydra"):
            log.warning("%s has no effect on this run: it is for sweeps.", key)
    return Launched(folder, [job.run], False, runner(job, splits))


def is_one_of_several() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _resume(folder: RunFolder, settings: dict[str, str], runner: Runner) -> Launched:
    if folder.search_record.exists():
        from sentilab.launch.search import run_search

        record = SearchRecord.read(folder.search_record)
        record.config = _moved(record.config, settings, folder)
        winner = run_search(folder, record, None)
        return Launched(folder.path, [folder.winner], False, runner(winner, None))
    if folder.sweep_record.exists():
        planned = read_sweep(folder)
        jobs = [replace(job, config=_moved(job.config, settings, folder)) for job in planned.jobs]
        return _sweep(replace(planned, jobs=jobs), runner, resuming=True)
    epochs = settings.pop("trainer.epochs", None) if folder.is_finished() else None
    target = settings.pop("hydra.run.dir", None) if epochs else None
    job = Job.behind(folder.read_result(), folder)
    job = replace(job, config=_moved(job.config, settings, folder))
    if epochs is not None:
        from sentilab.launch.further_training import longer_job

        job = longer_job(folder, job, epochs, Path(target).expanduser() if target else None)
    return Launched(job.run.path, [job.run], False, runner(job, None))


def _moved(config: Config, settings: dict[str, Any], run: RunFolder) -> Config:
    """A stored config, with the settings typed beside `resume`."""
    require_permission_to_resume(config, run)
    if fixed := [key for key in settings if key not in MOVABLE]:
        raise UserError(
            f"A resumed run keeps its config, so {', '.join(fixed)} cannot be set. "
            "Only trainer.device and trainer.devices may change, "
            "and trainer.epochs once a single run has finished."
        )
    devices = settings.get("trainer.devices", str(config.trainer.devices))
    if not devices.isdecimal():
        raise UserError(f"trainer.devices={devices} is not a whole number.")
    config = with_values(config, settings | {"trainer.devices": int(devices)})
    check(config)
    return config


def _sweep(planned: Plan, runner: Runner, resuming: bool = False) -> Launched:
    """In a folder that holds a sweep already, these jobs join it."""
    from sentilab.launch.cluster import explaining_lost_jobs
    from sentilab.launch.preflight import claim_folder
    from sentilab.training.interrupts import raising_interrupts

    if is_one_of_several():
        raise UserError("torchrun starts a single run. For a sweep, set trainer.devices instead.")
    folder = planned.jobs[0].folder
    before = RunFolder(folder) if folder and _holds_sweep(RunFolder(folder)) else None
    with before.locked() if before else nullcontext():  # or one of two commands would lose its jobs
        jobs, every = joined(read_sweep(before).jobs if before else [], planned.jobs)
        sweep = RunFolder(claim_folder(jobs, True, every, resuming)[0])
        write_jobs(sweep, every)
    log.info("Sweep of %d jobs in %s.", len(every), sweep)
    try:
        # SIGTERM, too, has to stop a launcher's workers.
        with raising_interrupts(), explaining_lost_jobs():
            run_one = partial(_sweep_job, runner, jobs, os.getpid())
            launch_jobs(sweep, planned.overrides, jobs, run_one)
    except (KeyboardInterrupt, UserError):
        log.info("To go on with the whole sweep:\n  %s", sweep.resume_command)
        raise
    return Launched(sweep.path, [RunFolder(sweep.path / job.subfolder) for job in every], True)


def _holds_sweep(folder: RunFolder) -> bool:
    return folder.sweep_jobs.exists() and folder.sweep_record.exists()


def _sweep_job(runner: Runner, jobs: list[Job], launcher_pid: int, _: DictConfig) -> object:
    """As it was planned. Composed again, it would depend on the working folder."""
    from sentilab.launch.cluster import is_local, requeued_if_preempted
    from sentilab.launch.orphans import stopping_with

    settings = HydraConfig.get()
    job = replace(jobs[settings.job.num], folder=Path(settings.runtime.output_dir), subfolder="")
    write_stored_config(job.run, job.config, job.overrides)  # Hydra has just written its own.
    tied = stopping_with(launcher_pid) if is_local(job.launcher) else nullcontext()
    with tied, requeued_if_preempted(job.launcher):
        return runner(job, None)


def _search(planned: Plan, runner: Runner) -> Launched:
    from sentilab.launch.search import begin_search, run_search

    if planned.is_sweep or is_one_of_several():
        raise UserError(
            "A search goes with neither a sweep nor torchrun. To have it try several values, "
            "write them as in search.space.trainer.lr=1e-3,1e-2."
        )
    search, record, splits = begin_search(planned.jobs[0])
    winner = run_search(search, record, splits)
    return Launched(search.path, [search.winner], False, runner(winner, splits))
