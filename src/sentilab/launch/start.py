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

from sentilab.config import Config, check, with_values
from sentilab.errors import UserError
from sentilab.launch.compose import (
    Job,
    composing,
    interpreted,
    plan,
    recorded_choices,
    recorded_overrides,
    to_config,
)
from sentilab.launch.orphans import stopping_with
from sentilab.launch.overrides import literal
from sentilab.launch.sweep_record import joined, launch_jobs, read_sweep, write_jobs
from sentilab.runs.folder import MOVABLE, RunFolder
from sentilab.runs.own_code import require_permission_to_resume
from sentilab.runs.result import Result, typed_keys
from sentilab.runs.search_record import SearchRecord

log = logging.getLogger(__name__)
# Calls run_experiment, perhaps in another process, and decides what to show of it.
Runner = Callable[[Result, RunFolder, Any], object]


@dataclass
class Launched:
    folder: Path
    runs: list[RunFolder]
    is_sweep: bool
    outcome: Any = None  # of a single run: what the runner returned


def launch(
    words: Sequence[str], runner: Runner, multirun: bool = False, config_dir: Path | None = None
) -> Launched:
    settings = dict(word.partition("=")[::2] for word in words)
    if "resume" not in settings:
        overrides, sweeping = interpreted(words, multirun, config_dir)
        jobs = plan(overrides, sweeping)
        if jobs[0].search.is_on:
            return _search(jobs[0], sweeping, runner)
    else:
        run = RunFolder(Path(settings.pop("resume")).expanduser())
        if run.search_record.exists():
            return _resumed_search(run, settings, runner)
        if not (sweeping := run.sweep_record.exists()):
            result = run.read_result()
            result = replace(result, config=_moved(result.config, settings, run))
            return Launched(run.path, [run], False, runner(result, run, None))
        overrides, jobs = read_sweep(run)
        jobs = [replace(job, config=_moved(job.config, settings, run)) for job in jobs]
    if sweeping:
        return _sweep(overrides, jobs, runner)

    from sentilab.launch.preflight import claim_folder  # and torch, which a typo need not wait for

    folder, splits = claim_folder(jobs, sweeping=False)
    runs, overrides = [RunFolder(folder)], _in_folder(overrides, "hydra.run.dir", folder)
    if is_finished(runs[0]):  # Hydra would write its record again
        return Launched(folder, runs, False, runner(runs[0].read_result(), runs[0], splits))
    with composing() as hydra:
        job = hydra.run("config", partial(_hydra_job, runner, splits), overrides)
    return Launched(folder, runs, False, job.return_value)


def _in_folder(overrides: list[str], key: str, folder: Path) -> list[str]:
    others = (word for word in overrides if key not in typed_keys([word]))
    return [*others, f"{key}={literal(str(folder))}"]


def is_finished(run: RunFolder) -> bool:
    return run.result.exists() and run.read_result().status == "finished"


def is_one_of_several() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _hydra_job(runner: Runner, splits: Any, composed: DictConfig) -> object:
    settings: DictConfig = HydraConfig.get()  # type: ignore[assignment]
    overrides, choices = recorded_overrides(settings), recorded_choices(settings)
    request = Result(config=to_config(composed, overrides), overrides=overrides, choices=choices)
    return runner(request, RunFolder(Path(settings.runtime.output_dir)), splits)


def _sweep_job(runner: Runner, jobs: list[Job], launcher_pid: int, _: DictConfig) -> object:
    """As it was planned. Composed again, it would depend on the working folder."""
    from sentilab.launch.cluster import is_local, requeued_if_preempted

    settings = HydraConfig.get()
    job = jobs[settings.job.num]
    request = Result(config=job.config, overrides=job.overrides, choices=job.choices)
    tied = stopping_with(launcher_pid) if is_local(job.launcher) else nullcontext()
    with tied, requeued_if_preempted(job.launcher):
        return runner(request, RunFolder(Path(settings.runtime.output_dir)), None)


def _sweep(overrides: list[str], jobs: list[Job], runner: Runner) -> Launched:
    """In a folder that holds a sweep already, these jobs join it."""
    from sentilab.launch.cluster import explaining_lost_jobs
    from sentilab.launch.preflight import claim_folder
    from sentilab.training.interrupts import raising_interrupts

    if is_one_of_several():
        raise UserError("torchrun starts a single run. For a sweep, set trainer.devices instead.")
    before = RunFolder(jobs[0].folder) if jobs[0].folder else None
    before = before if before and before.sweep_record.exists() else None
    with before.locked() if before else nullcontext():  # or one of two commands would lose its jobs
        jobs, every = joined(read_sweep(before)[1] if before else [], jobs)
        sweep = RunFolder(claim_folder(jobs, True, every)[0])
        write_jobs(sweep, every)
    log.info("Sweep of %d jobs in %s.", len(every), sweep)
    try:
        # SIGTERM, too, has to stop a launcher's workers.
        with raising_interrupts(), explaining_lost_jobs():
            overrides = _in_folder(overrides, "hydra.sweep.dir", sweep.path)
            launch_jobs(sweep, overrides, jobs, partial(_sweep_job, runner, jobs, os.getpid()))
    except (KeyboardInterrupt, UserError):
        log.info("To go on with the whole sweep:\n  %s", sweep.resume_command)
        raise
    return Launched(sweep.path, [RunFolder(sweep.path / job.subfolder) for job in every], True)


def _search(job: Job, sweeping: bool, runner: Runner) -> Launched:
    from sentilab.launch.search import begin_search, run_search

    if sweeping or is_one_of_several():
        raise UserError(
            "A search goes with neither a sweep nor torchrun. To have it try several values, "
            "write them as in search.space.trainer.lr=1e-3,1e-2."
        )
    search, record, splits = begin_search(job)
    winner = run_search(search, record, splits)
    return Launched(search.path, [search.winner], False, runner(winner, search.winner, splits))


def _resumed_search(search: RunFolder, settings: dict[str, str], runner: Runner) -> Launched:
    from sentilab.launch.search import run_search

    record = SearchRecord.read(search.search_record)
    record.config = _moved(record.config, settings, search)
    winner = run_search(search, record, None)
    return Launched(search.path, [search.winner], False, runner(winner, search.winner, None))


def _moved(config: Config, settings: dict[str, Any], run: RunFolder) -> Config:
    """A stored config, with the settings typed beside `resume`."""
    require_permission_to_resume(config.model, run)
    if fixed := [key for key in settings if key not in MOVABLE]:
        raise UserError(
            f"A resumed run keeps its config, so {', '.join(fixed)} cannot be set. "
            "Only trainer.device and trainer.devices may change."
        )
    devices = settings.get("trainer.devices", str(config.trainer.devices))
    if not devices.isdecimal():
        raise UserError(f"trainer.devices={devices} is not a whole number.")
    config = with_values(config, settings | {"trainer.devices": int(devices)})
    check(config)
    return config
