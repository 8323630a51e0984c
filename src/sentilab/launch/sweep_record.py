"""A sweep's jobs as they were planned, so that it resumes the same from any folder."""

import json
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from sentilab.config import from_dict
from sentilab.launch.compose import Job, plan
from sentilab.launch.overrides import literal
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import check_version, reading
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 1


def write_jobs(sweep: RunFolder, jobs: list[Job]) -> None:
    stored = [asdict(replace(job, folder=None)) for job in jobs]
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
