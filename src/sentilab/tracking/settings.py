"""This module defines the `logger.*` settings, and checks them."""

import os
from dataclasses import dataclass
from pathlib import Path

from sentilab.config.checks import check_values
from sentilab.config.schema import number, one_of
from sentilab.errors import UserError
from sentilab.runs.outputs import check_writable
from sentilab.utils import extras

TRACKERS = {"mlflow": "MLflow", "wandb": "Weights & Biases"}
OFF = "none"
DATABASE = "mlflow.db"  # MLflow's own commands look for this file too.
# A server's address is read only from the environment. If a run's folder could name one, then
# resuming a stranger's run would send the user's credentials there.
MLFLOW_SERVER = "MLFLOW_TRACKING_URI"
ONLY_FOR = {"database": "mlflow", "entity": "wandb", "offline": "wandb"}


@dataclass
class LoggerConfig:
    """The `logger.*` settings choose a tracker. They are not part of any run's config."""

    # `logger=NAME` sets this. With null, a new run is not tracked, and a resumed run keeps its own.
    tracker: str | None = one_of(None, *TRACKERS, OFF)
    # This names the MLflow experiment or the W&B project. Null takes MLFLOW_EXPERIMENT_NAME or
    # WANDB_PROJECT, and otherwise "sentilab".
    project: str | None = None
    # This names the entry of a single run, or the group of a sweep or a search. Null makes a name
    # from the time.
    name: str | None = None
    # MLflow writes to this SQLite file. Null takes MLFLOW_TRACKING_URI, and otherwise mlflow.db.
    database: str | None = None
    # This is the W&B team or user. Null leaves the choice to W&B.
    entity: str | None = None
    # True makes W&B write files, which `wandb sync` uploads later. Null follows WANDB_MODE.
    offline: bool | None = None
    # When a run has ended, it waits at most this many seconds for the tracker.
    timeout: float = number(30.0, 1e-3, 86_400)


def check_logger(logger: LoggerConfig) -> None:
    """Raise UserError if a setting is wrong or has no effect, or if the library is missing."""
    check_values(logger, "logger.")
    for name, default in vars(LoggerConfig()).items():
        users = [ONLY_FOR[name]] if name in ONLY_FOR else [*TRACKERS]
        if name != "tracker" and getattr(logger, name) != default and logger.tracker not in users:
            raise UserError(f"logger.{name} needs logger={' or logger='.join(users)}.")
    if logger.tracker == "wandb" and set(logger.project or "") & set("/\\#?%:"):
        raise UserError("A W&B project's name cannot have / \\ # ? % or :. Change logger.project.")
    if logger.tracker in TRACKERS:
        extras.require(logger.tracker)
    if logger.database and ":/" in logger.database[2:]:  # On Windows, C:/ starts a file's path.
        raise UserError(f"logger.database takes a file. For an address, set {MLFLOW_SERVER}.")
    if database := database_of(logger):
        check_writable(database, overwrite=True)


def database_of(logger: LoggerConfig) -> Path | None:
    """Return the SQLite file that the settings choose for MLflow, or None if they choose none."""
    if logger.tracker != "mlflow" or (not logger.database and os.environ.get(MLFLOW_SERVER)):
        return None
    return Path(logger.database or DATABASE).expanduser().resolve()
