"""This module writes a run's entry to MLflow. Only the sender's process imports it.

It uses MlflowClient, since `mlflow.start_run` would add the user's name and a script's path.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, RunTag

from sentilab.tracking.record import TrackingRecord
from sentilab.utils.files import replace_atomically, short_path

ID_TAG, STATUS_TAG = "sentilab.id", "sentilab.status"
STATUSES = {"finished": "FINISHED", "failed": "FAILED"}  # Any other ending is "KILLED".


class MlflowEntry:
    """An MlflowEntry is an MLflow run. The runs of a sweep or a search are nested in a parent."""

    def __init__(self, record: TrackingRecord, settings: dict[str, Any]) -> None:
        database = record.logger.database
        self.client = _sqlite_client(Path(database)) if database else MlflowClient()
        project = record.logger.project or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "sentilab"
        self.experiment = self._experiment_id(project)
        tags = {STATUS_TAG: "running"}
        if record.group and record.group_id:
            tags["mlflow.parentRunId"] = parent = self._run_id(record.group_id, record.group)
            self.client.set_terminated(parent)  # The parent is only a heading.
        self.id = self._run_id(record.id, record.name)
        self.client.update_run(self.id, "RUNNING", record.name)
        self._set(settings, tags)
        self.steps: dict[str, set[int]] = {}
        self.place = f"{record.name}, in the experiment {project}"
        self.place += f" of {short_path(Path(database))}." if database else "."

    def add_points(self, points: list[dict[str, Any]]) -> None:
        """Add the points that MLflow lacks. A resumed run may repeat some steps."""
        # `self.steps` stays empty if this call fails, so the next call asks MLflow for them again.
        steps, self.steps, new = self.steps, {}, []
        for point in points:
            for name, value in point["scores"].items():
                if name not in steps:
                    steps[name] = {m.step for m in self.client.get_metric_history(self.id, name)}
                if point["step"] not in steps[name]:
                    steps[name].add(point["step"])
                    new.append(Metric(name, value, point["time"], point["step"]))
        self.client.log_batch(self.id, new)
        self.steps = steps

    def end(self, status: str, settings: dict[str, Any], scores: dict[str, float]) -> None:
        known, now = self.client.get_run(self.id).data.metrics, int(1000 * time.time())
        changed = [Metric(name, x, now, 0) for name, x in scores.items() if known.get(name) != x]
        self.client.log_batch(self.id, changed)
        self._set(settings, {STATUS_TAG: status})
        self.client.set_terminated(self.id, STATUSES.get(status, "KILLED"))

    def _set(self, settings: dict[str, Any], tags: dict[str, str]) -> None:
        """Log settings as parameters. MLflow refuses to change one, so a new value is a tag."""
        run = self.client.get_run(self.id).data
        values = {key: str(value) for key, value in settings.items()}
        new = [Param(key, value) for key, value in values.items() if key not in run.params]
        changed = {k: v for k, v in values.items() if run.params.get(k, v) != v or k in run.tags}
        all_tags = [RunTag(*pair) for pair in (changed | tags).items()]
        self.client.log_batch(self.id, params=new, tags=all_tags)

    def _experiment_id(self, name: str) -> str:
        """Return the id of the experiment with this name, which is created if it is missing."""
        if found := self.client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self.client.create_experiment(name)
        except MlflowException:  # Another job of the sweep may have just created it.
            if found := self.client.get_experiment_by_name(name):
                return found.experiment_id
            raise

    def _run_id(self, our_id: str, name: str) -> str:
        """Return MLflow's id for the run that is tagged `our_id`, which is created if missing.

        Parallel jobs may each create their parent. They all then keep the oldest one.
        """

        def oldest() -> str | None:
            query, order = f"tags.`{ID_TAG}` = '{our_id}'", ["attributes.start_time ASC"]
            runs = self.client.search_runs([self.experiment], query, max_results=1, order_by=order)
            return runs[0].info.run_id if runs else None

        if found := oldest():
            return found
        own = self.client.create_run(self.experiment, None, {ID_TAG: our_id}, name).info.run_id
        if (kept := oldest() or own) != own:
            with suppress(MlflowException):  # A server may not let this user delete.
                self.client.delete_run(own)
        return kept


def _sqlite_client(database: Path) -> MlflowClient:
    """Return a client for a SQLite file, which is created if it is missing.

    MLflow takes seconds to make its tables, and cannot open a file in which that was cut short. The
    file is therefore made under another name, by one process at a time.
    """
    os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"  # No connection stays open.
    if not database.exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(database.with_name(f".{database.name}.lock")):
            if not database.exists():
                with replace_atomically(database) as draft:
                    MlflowClient(f"sqlite:///{draft}").search_experiments()
    return MlflowClient(f"sqlite:///{database}")
