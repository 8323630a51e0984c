"""This module defines Job, the request for one training run. A Result is a job's outcome."""

from dataclasses import dataclass, field
from pathlib import Path

from sentilab.config import Config, from_dict
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import open_stored_json
from sentilab.runs.portable_paths import with_absolute_paths
from sentilab.runs.result import Result

BASELINE = "baseline"  # A ladder's baseline job has this in place of a rung's name.


@dataclass
class Job:
    """A Job says which config to train, how the user asked for it, and which folder to use."""

    config: Config
    overrides: list[str] = field(default_factory=list)  # They are kept as the user typed them.
    choices: dict[str, str] = field(default_factory=dict)  # These name the experiment and recipe.
    folder: Path | None = None  # This is None until a new folder has been created for the job.
    subfolder: str = ""  # This is the run's path within a sweep's folder.
    launcher: str = ""  # This names the class of a sweep's Hydra launcher.
    skips_test: bool = False  # The run is a trial, which is scored on validation rows alone.
    avoids_seen_rows: bool = True  # The splits take account of the rows that ancestors have seen.
    # A ladder is a sweep that adds one change at each rung. This names the job's rung.
    rung: str = ""
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.
    name: str = ""  # In a sweep, this says what sets the job apart from the others.

    @classmethod
    def from_result(cls, result: Result, run: RunFolder) -> "Job":
        """Return the job that began a run, rebuilt from the run's result."""
        return cls(
            result.config,
            result.overrides,
            result.choices,
            run.path,
            flags=result.flags,
            name=result.name,
            skips_test=result.skips_test,
            avoids_seen_rows=result.avoids_seen_rows,
        )

    @property
    def run(self) -> RunFolder:
        """Return the job's run folder. `folder` must have been set."""
        assert self.folder is not None
        return RunFolder(self.folder / self.subfolder, self.name)


def read_jobs(sweep: RunFolder) -> list[Job]:
    """Return the jobs that a sweep's jobs.json lists."""
    with open_stored_json("sweep", sweep.sweep_jobs) as stored:
        jobs = (with_absolute_paths(job, sweep.path) for job in stored["jobs"])
        return [from_dict(Job, job | {"folder": sweep.path}) for job in jobs]
