"""A job is the request for one run. A Result is its outcome."""

from dataclasses import dataclass, field
from pathlib import Path

from sentilab.config import Config, from_dict
from sentilab.config.schema import SearchConfig
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import reading_json
from sentilab.runs.portable_paths import located
from sentilab.runs.result import Result

BASELINE = "baseline"  # in place of a rung's name


@dataclass
class Job:
    config: Config
    overrides: list[str] = field(default_factory=list)  # as typed
    choices: dict[str, str] = field(default_factory=dict)  # experiment and recipe
    folder: Path | None = None  # None until a new one has been claimed
    subfolder: str = ""  # within a sweep's folder
    launcher: str = ""  # the class of a sweep's Hydra launcher
    search: SearchConfig = field(default_factory=SearchConfig)
    is_trial: bool = False  # of a search, so it is not tested
    avoids_seen_rows: bool = True  # its splits follow what its ancestors have seen
    rung: str = ""  # its name, in a ladder
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.
    name: str = ""  # In a sweep, this says what sets the job apart from the others.

    @classmethod
    def behind(cls, result: Result, run: RunFolder) -> "Job":
        """The job that began a run."""
        return cls(
            result.config,
            result.overrides,
            result.choices,
            run.path,
            flags=result.flags,
            name=result.name,
            is_trial=result.is_trial,
            avoids_seen_rows=result.avoids_seen_rows,
        )

    @property
    def run(self) -> RunFolder:
        assert self.folder is not None
        return RunFolder(self.folder / self.subfolder, self.name)


def read_jobs(sweep: RunFolder) -> list[Job]:
    with reading_json("sweep", sweep.sweep_jobs) as stored:
        jobs = (located(job, sweep.path) for job in stored["jobs"])
        return [from_dict(Job, job | {"folder": sweep.path}) for job in jobs]
