"""This module stores a sweep's planned jobs, and hands them to Hydra's launcher.

The stored list lets a sweep resume from any working folder, and lets a later command add jobs.
"""

import re
from dataclasses import asdict, replace
from itertools import count
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf

from sentilab.config import Config, flatten, typed_keys
from sentilab.errors import UserError
from sentilab.launch.compose import LaunchPlan, use_hydra
from sentilab.launch.overrides import literal
from sentilab.runs.folder import MOVABLE_KEYS, RunFolder
from sentilab.runs.formats import as_json
from sentilab.runs.job import Job, read_jobs
from sentilab.runs.portable_paths import with_relative_paths
from sentilab.utils.files import explain_read_errors, write_atomically

MAX_NAME_BYTES = 120


def write_jobs(sweep: RunFolder, jobs: list[Job]) -> None:
    """Write the list of jobs to the sweep's folder, with paths that survive moving the project."""
    stored = [asdict(replace(job, folder=None)) for job in jobs]
    stored = [with_relative_paths(job, sweep.path) for job in stored]
    write_atomically(sweep.sweep_jobs, as_json("sweep", {"jobs": stored}))


def read_sweep(sweep: RunFolder) -> LaunchPlan:
    """Return the jobs and the overrides that are stored in a sweep's folder."""
    if not sweep.sweep_jobs.exists():
        raise UserError(
            f"{sweep} has no list of its jobs. Resume each of its runs, or repeat the sweep's "
            "command with that folder as hydra.sweep.dir."
        )
    with explain_read_errors(sweep.sweep_record):
        typed: Any = OmegaConf.to_container(OmegaConf.load(sweep.sweep_record).hydra.overrides)
    return LaunchPlan(read_jobs(sweep), [*typed["task"], *typed["hydra"]], is_sweep=True)


def merge_jobs(earlier: list[Job], jobs: list[Job]) -> tuple[list[Job], list[Job]]:
    """Merge new jobs into a sweep, and return the new jobs and all of the sweep's jobs.

    A job with the same config as an `earlier` job takes that job's subfolder. Any other job gets a
    free subfolder. Each job also gets a name.
    """
    taken = {job.subfolder for job in earlier}
    free = (str(number) for number in count() if str(number) not in taken)
    others, placed = {job.subfolder: _identity(job.config) for job in earlier}, []
    for job in jobs:
        identity = _identity(job.config)
        subfolder = next((name for name in others if others[name] == identity), None)
        if subfolder is None:
            renumber = earlier and (job.subfolder.isdecimal() or job.subfolder in taken)
            subfolder = next(free) if renumber else job.subfolder
        others.pop(subfolder, None)
        placed.append(replace(job, subfolder=subfolder))
    names = {job.subfolder: job.name for job in earlier}
    placed = [
        replace(job, name=names.get(job.subfolder, _name(job, earlier + placed))) for job in placed
    ]
    return placed, list({job.subfolder: job for job in earlier + placed}.values())


def _name(job: Job, every: list[Job]) -> str:
    """Return what sets a job apart from the others in its sweep, as a safe name for a folder."""
    shared = set(job.overrides).intersection(*(other.overrides for other in every))
    words = [word.lstrip("+") for word in job.overrides if word not in shared]
    if job.rung:
        words = [job.rung, *(word for word in words if "seed=" in word)]
    # Only the last part of a path is kept, since the rest is unlikely to differ.
    words = [re.sub(r"=.*[/\\]", "=", word).replace("'", "") for word in words]
    name = re.sub(r"[^\w.,=+-]+", "_", ",".join(words))
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip(".")


def _identity(config: Config) -> dict[str, Any]:
    """Return the settings that decide whether two jobs are the same run. Devices do not count."""
    ignored = *MOVABLE_KEYS, "data.rules_version"
    return {key: value for key, value in flatten(config).items() if key not in ignored}


def launch_jobs(sweep: RunFolder, overrides: list[str], jobs: list[Job], task: Any) -> None:
    """Have the configured Hydra launcher call `task` once for each job.

    This does what Hydra's own sweeper does, but it accepts any list of jobs, not only a grid.
    """
    with use_hydra() as hydra:
        words = [word for word in overrides if "hydra.sweep.dir" not in typed_keys([word])]
        words += [f"hydra.sweep.dir={literal(str(sweep.path))}", "hydra.mode=MULTIRUN"]
        config = hydra.compose_config(
            "config", words, RunMode.MULTIRUN, with_log_configuration=True
        )
        context = HydraContext(hydra.config_loader, Callbacks(config))
        context.callbacks.on_multirun_start(config=config, config_name="config")
        write_atomically(sweep.sweep_record, OmegaConf.to_yaml(config))
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        each = [[*job.overrides, f"hydra.sweep.subdir={literal(job.subfolder)}"] for job in jobs]
        for outcome in launcher.launch(each, initial_job_idx=0):
            _ = outcome.return_value  # Reading the value re-raises any error from the job.
        context.callbacks.on_multirun_end(config=config, config_name="config")
