"""This package is the hyperparameter search, which `search.trials` or `search.minutes` starts.

A *trial* is a training run that is scored on validation rows and never tested. The best trial is
the *winner*, and only the winner is tested. `trials.py` runs the trials, `space.py` says which
values they may take, `record.py` stores them, and `report.py` shows them.

The functions here import Optuna and torch only when they need them, since both are slow to load.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sentilab.config import Config, typed_keys
from sentilab.config.checks import check_values
from sentilab.errors import UserError
from sentilab.launch.compose import LaunchPlan
from sentilab.launch.request import RANGE_PREFIX
from sentilab.launch.search.record import SearchRecord
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.tracking import LoggerConfig

if TYPE_CHECKING:
    from sentilab.data.splits import Splits
    from sentilab.training.callbacks import Callback


def is_requested(planned: LaunchPlan) -> bool:
    """Return whether a command asks for a search, and raise UserError if it does so wrongly."""
    check_values(planned.search, "search.")
    is_on = planned.search.trials is not None or planned.search.minutes is not None
    if not is_on and any(key.startswith(RANGE_PREFIX) for key in typed_keys(planned.overrides)):
        raise UserError("search.space needs a search. Add search.trials=20 or search.minutes=10.")
    return is_on


def start(planned: LaunchPlan, callbacks: Sequence["Callback"]) -> tuple[RunFolder, Job, "Splits"]:
    """Run a search's trials. Return its folder, the job that tests the winner, and the data."""
    from sentilab.launch.search.trials import begin_search, run_search

    folder, record, splits = begin_search(planned)
    return folder, run_search(folder, record, splits, planned.logger, callbacks), splits


def resume(
    folder: RunFolder,
    adjust: Callable[[Config], Config],
    logger: LoggerConfig,
    callbacks: Sequence["Callback"],
) -> Job:
    """Run the trials that a stored search has left, and return the job that tests the winner.

    `adjust` may change the stored config, such as by choosing another device.
    """
    from sentilab.launch.search.trials import run_search

    record = SearchRecord.read(folder.search_record)
    record.config = adjust(record.config)
    return run_search(folder, record, None, logger, callbacks)


def summary(folder: RunFolder) -> str:
    """Return a search's outcome, each key's importance, and the command to repeat the winner."""
    record = SearchRecord.read(folder.search_record)
    lines = [f"Search         {record.outcome()}"]
    if shares := [f"{key} {share:.0%}" for key, share in record.importances.items()]:
        lines.append(f"What mattered  {', '.join(shares)}")
    return "\n".join([*lines, f"Repeat it      {folder.winner.read_result().command}"])
