"""This module lists the runs under a folder, for `sentilab runs`."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sentilab.errors import UserError
from sentilab.metrics import METRICS, formatted
from sentilab.runs.choosing import runs_to_list
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result, train_command

log = logging.getLogger(__name__)
SPLITS = {"test": "test", "val": "validation"}
# The table has other columns for these keys.
SHOWN_ELSEWHERE = "recipe=", "data.path="


@dataclass
class ListedRun:
    """A ListedRun is one row of the list. Its fields are the keys that `--json` prints."""

    path: str
    date: str  # The run finished at this time, or else last wrote its result. It is in ISO 8601.
    status: str
    data: str
    recipe: str | None
    overrides: list[str]
    metric: str
    split: str | None  # The score is on the "test" rows if there are any, and otherwise on "val".
    score: float | None
    constant_score: float | None  # Giving every test row the same answer gets this score.
    beats_constant: bool | None

    def cells(self) -> list[str]:
        """Return the run's row of the table, with the date in local time."""
        date = datetime.fromisoformat(self.date).astimezone().strftime("%Y-%m-%d %H:%M")
        score = constant = ""
        if self.score is not None and self.split:
            name = METRICS[self.metric].name
            score = f"{formatted(self.metric, self.score)} {SPLITS[self.split]} {name}"
        if self.constant_score is not None:
            constant = formatted(self.metric, self.constant_score)
            constant += " (not beaten)" if self.beats_constant is False else ""
        others = (word for word in self.overrides if not word.startswith(SHOWN_ELSEWHERE))
        overrides = train_command(others).removeprefix("train").strip()
        described = self.path, date, self.status, self.data, self.recipe or ""
        return [*described, score, constant, overrides]


def list_runs(root: Path) -> list[ListedRun]:
    """Return the runs under a folder, newest first. A run that cannot be read gets a warning."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Name the folder that holds your runs.")
    listed = []
    for run in runs_to_list(root):
        try:
            listed.append(_describe(run, run.read_result()))
        except (UserError, OSError) as error:
            log.warning("Passing over a run: %s", error)
    return sorted(listed, key=lambda run: datetime.fromisoformat(run.date), reverse=True)


def as_table(runs: list[ListedRun]) -> list[list[str]]:
    """Return the runs as rows of cells, after a header."""
    header = ["Run", "Date", "Status", "Data", "Recipe", "Score", "Constant answer", "Overrides"]
    return [header, *(run.cells() for run in runs)]


def _describe(run: RunFolder, result: Result) -> ListedRun:
    """Return the row that lists a run.

    The row shows the task's main metric, whichever metric the run was ranked by. The score can then
    be compared with the score of always giving the same answer.
    """
    written = datetime.fromtimestamp(run.result.stat().st_mtime, UTC).isoformat()
    metric = result.main_metric
    # A run that trains further starts with a copy of the earlier run's scores.
    is_finished = result.status == "finished"
    splits = (split for split in SPLITS if is_finished and result.score(split, metric) is not None)
    split = next(splits, None)
    return ListedRun(
        path=str(run),
        date=result.finished_at or written,
        status=result.status,
        data=result.data_with_folder,
        recipe=result.choices.get("recipe"),
        overrides=result.overrides,
        metric=metric,
        split=split,
        score=result.score(split, metric) if split else None,
        constant_score=result.constant_score if split == "test" else None,
        beats_constant=result.beats_constant if split == "test" else None,
    )
