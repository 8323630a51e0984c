"""This module writes a run's entry to Weights & Biases. Only the sender's process imports it."""

import os
from pathlib import Path
from typing import Any

import wandb

from sentilab.tracking.record import TrackingRecord
from sentilab.utils.files import short_path

# By default, W&B also records the console, the command, paths, git's state and the machine.
PRIVACY: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "docker": "",
    "host": "",
    "sagemaker_disable": True,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
MODES: dict[bool | None, Any] = {True: "offline", False: "online", None: None}


class WandbEntry:
    """A WandbEntry is a W&B run. The runs of a sweep or a search share a group."""

    def __init__(self, record: TrackingRecord, settings: dict[str, Any]) -> None:
        logger = record.logger
        self.run = wandb.init(
            project=logger.project or os.environ.get("WANDB_PROJECT") or "sentilab",
            entity=logger.entity,
            id=record.id,
            name=record.name,
            group=record.group,
            config=settings,
            allow_val_change=True,  # A resumed run may have another device.
            resume="allow",
            mode=MODES[logger.offline],
            settings=wandb.Settings(silent=True, **PRIVACY),
        )
        self.run.summary["status"] = "running"
        self.curves: set[str] = set()
        folder = short_path(Path(self.run.dir).parent)
        self.place = f"To upload it: wandb sync {folder}" if self.run.offline else str(self.run.url)

    def add_points(self, points: list[dict[str, Any]]) -> None:
        """Add points to the curves, each with its stage's own step counter as the x axis.

        W&B's built-in step cannot be used. It may only rise, whereas each stage counts from the
        start.
        """
        for point in points:
            for name in point["scores"].keys() - self.curves:
                self.run.define_metric(name, step_metric=point["axis"])
                self.curves.add(name)
            self.run.log(point["scores"] | {point["axis"]: point["step"]})

    def end(self, status: str, settings: dict[str, Any], scores: dict[str, float]) -> None:
        self.run.config.update(settings, allow_val_change=True)
        self.run.summary.update(scores | {"status": status})
        self.run.finish(0 if status in ("finished", "pruned") else 1)
