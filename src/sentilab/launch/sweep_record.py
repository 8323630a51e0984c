"""A sweep's jobs as they were planned, so that it resumes from any folder and can be extended."""

import json
from contextlib import chdir
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf

from sentilab.config import flatten, from_dict
from sentilab.config.schema import SearchConfig
from sentilab.launch.compose import Job, composing, plan
from sentilab.launch.overrides import literal
from sentilab.runs.folder import MOVABLE, RunFolder, fixed_overrides
from sentilab.runs.formats import check_version, reading
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 1


def write_jobs(sweep: RunFolder, jobs: list[Job]) -> None:
    stored = [asdict(replace(job, folder=None, search=SearchConfig())) for job in jobs]
    write_atomically(
        sweep.sweep_jobs, json.dumps({"format_version": FORMAT_VERSION, "jobs": stored})
    )


def read_sweep(sweep: RunFolder) -> tuple[list[str], list[Job]]:
    """The overrides that Hydra launches it with, and its jobs."""
    with reading(sweep.sweep_record):
        settings = OmegaConf.load(sweep.sweep_record).hydra
        typed: Any = OmegaConf.to_container(settings.overrides)
        place = f"hydra.sweep.dir={literal(str(sweep.path))}"
        overrides, origin = [*typed["task"], *typed["hydra"], place], Path(settings.runtime.cwd)
    if not sweep.sweep_jobs.exists():  # older releases kept only the words, with relative paths
        with chdir(origin if origin.is_dir() else Path.cwd()):
            return overrides, plan(overrides, sweeping=True)
    with reading(sweep.sweep_jobs):
        stored = json.loads(sweep.sweep_jobs.read_bytes())
        check_version(stored, FORMAT_VERSION, sweep.sweep_jobs)
        return overrides, [from_dict(Job, job | {"folder": sweep.path}) for job in stored["jobs"]]


def joined(earlier: list[Job], jobs: list[Job]) -> tuple[list[Job], list[Job]]:
    """-> `jobs`, each in the subfolder that it had or a free one, and every job of the sweep"""
    taken = {job.subfolder for job in earlier}
    free = (str(number) for number in count() if str(number) not in taken)
    others, placed = {job.subfolder: _identities(job) for job in earlier}, []
    for job in jobs:
        own = _identities(job)
        subfolder = next((name for name, theirs in others.items() if own & theirs), None)
        if subfolder is None:
            renumber = earlier and (job.subfolder.isdecimal() or job.subfolder in taken)
            subfolder = next(free) if renumber else job.subfolder
        others.pop(subfolder, None)
        placed.append(replace(job, subfolder=subfolder))
    return placed, list({job.subfolder: job for job in earlier + placed}.values())


def _identities(job: Job) -> set[object]:
    """The same words are the same job too: an older release may have read them otherwise."""
    fixed = {key: value for key, value in flatten(job.config).items() if key not in MOVABLE}
    return {repr(fixed), frozenset(fixed_overrides(job.overrides))}


def launch_jobs(sweep: RunFolder, overrides: list[str], jobs: list[Job], task: Any) -> None:
    """As Hydra's own sweeper does, but for any list of jobs, and not only a grid."""
    with composing() as hydra:
        words = [*overrides, "hydra.mode=MULTIRUN"]
        config = hydra.compose_config(
            "config", words, RunMode.MULTIRUN, with_log_configuration=True
        )
        context = HydraContext(hydra.config_loader, Callbacks(config))
        context.callbacks.on_multirun_start(config=config, config_name="config")
        write_atomically(sweep.sweep_record, OmegaConf.to_yaml(config))
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        each = [[*job.overrides, f"hydra.sweep.subdir={literal(job.subfolder)}"] for job in jobs]
        for outcome in launcher.launch(each, initial_job_idx=0):
            _ = outcome.return_value  # raises what the job raised
        context.callbacks.on_multirun_end(config=config, config_name="config")
