"""This module keeps tracking.json, which tells a run where its entry is.

The folder of a sweep or a search has the file too. There it describes the group of all its runs.
"""

import json
import logging
import os
import time
import uuid
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from sentilab.config import from_dict
from sentilab.config.checks import check_values
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.portable_paths import stored_path
from sentilab.tracking.contents import name_in_group
from sentilab.tracking.settings import MLFLOW_SERVER, TRACKERS, LoggerConfig, database_of
from sentilab.utils.files import explain_read_errors, readable_version, write_atomically

log = logging.getLogger(__name__)
RECORD, VERSION = "tracking.json", 1


@dataclass
class TrackingRecord:
    """A TrackingRecord holds the logger's settings, and identifies one entry or one group."""

    logger: LoggerConfig
    name: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    group: str | None = None  # This is the name of the run's sweep or search.
    group_id: str | None = None
    # The tracker has received everything up to this status of the run. None means it has gaps.
    sent: str | None = None

    def write(self, folder: RunFolder) -> None:
        """Write the record, with the database's path in a form that survives moving the project."""
        database = self.logger.database and stored_path(folder.path, self.logger.database)
        stored = asdict(replace(self, logger=replace(self.logger, database=database)))
        text = json.dumps({"format_version": VERSION} | stored, indent=2)
        write_atomically(folder.path / RECORD, f"{text}\n")


def read_record(folder: RunFolder) -> TrackingRecord | None:
    """Return the folder's record, or None if it has none. An unreadable one gets a warning."""
    if not (path := folder.path / RECORD).exists():
        return None
    try:
        with explain_read_errors(path):
            readable_version(stored := json.loads(path.read_bytes()), VERSION, path)
            del stored["format_version"]
            record = from_dict(TrackingRecord, stored)
            check_values(record.logger, f"{path}: logger.")
            if database := record.logger.database:
                record.logger.database = str((folder.path / Path(database).expanduser()).resolve())
            return record
    except (UserError, OSError) as error:
        log.warning("%s The entry that it names is not continued.", error)
        return None


def set_logger(folder: RunFolder, asked: LoggerConfig, kind: str) -> None:
    """Store the logger that a command has asked for in the folder of a run, a sweep or a search.

    The folder keeps its entry, and any earlier setting that the command leaves out. `kind` ends the
    default name, and is a word such as "sweep" or a recipe's name.
    """
    record = read_record(folder) if asked.tracker else None
    if record is None and asked.tracker not in TRACKERS:
        return
    if record and record.logger.tracker == asked.tracker:
        stated = {key: value for key, value in vars(asked).items() if value is not None}
        if os.environ.get(MLFLOW_SERVER):
            stated["database"] = asked.database
        asked = replace(record.logger, **stated)
    database = database_of(asked)
    logger = replace(asked, name=None, database=str(database) if database else None)
    record = record or TrackingRecord(logger, f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{kind}")
    if asked.name not in (None, record.name):
        record = replace(record, name=str(asked.name), sent=None)
    _with_logger(record, logger).write(folder)


def set_logger_like(earlier: RunFolder, folder: RunFolder) -> None:
    """Track the run in `folder` with the same logger settings as the `earlier` run that it extends.

    The new run gets an entry of its own. If the earlier run was not tracked, nothing happens.
    """
    if record := read_record(earlier):
        TrackingRecord(record.logger, f"{record.name}-longer").write(folder)


def add_to_group(group: RunFolder, job: Job, name: str) -> None:
    """Write a job's tracking.json, if its sweep or search in the folder `group` is tracked.

    A new entry is named after the settings that set the job apart, such as "seed=1". If there are
    none, or all of them are private, the entry is called `name`.
    """
    if shared := read_record(group):
        record = read_record(job.run) or TrackingRecord(shared.logger, name_in_group(job) or name)
        record = replace(record, group=shared.name, group_id=shared.id)
        _with_logger(record, shared.logger).write(job.run)


def _with_logger(record: TrackingRecord, logger: LoggerConfig) -> TrackingRecord:
    """Return the record with new logger settings.

    If any setting but the timeout has changed, `sent` is reset, so that the run is sent again.
    """
    is_same = replace(record.logger, timeout=logger.timeout) == logger
    return replace(record, logger=logger, sent=record.sent if is_same else None)
