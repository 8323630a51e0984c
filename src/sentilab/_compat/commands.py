"""The parts of `train`, as they were cut."""

import os
import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from sentilab.cli import train
from sentilab.launch import preflight
from sentilab.launch import start as starting
from sentilab.launch.cluster import explaining_lost_jobs
from sentilab.launch.compose import CONF, Job, explaining_errors
from sentilab.runs.folder import RunFolder
from sentilab.training.interrupts import raising_interrupts


def launch(arguments: list[str]) -> None:
    own, sys.argv = sys.argv, ["train", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of exiting
    try:
        with raising_interrupts(), explaining_errors(), explaining_lost_jobs():
            hydra.main(f"pkg://{CONF}", "config", version_base="1.3")(hydra_job)()
    finally:
        sys.argv = own


def hydra_job(composed: DictConfig) -> None:
    starting._hydra_job(train.run_job, None, composed)


def start(overrides: list[str], sweeping: bool) -> int:
    return train.train(train.parse([*overrides, *["--multirun"] * sweeping]))


def start_run(overrides: list[str], run: RunFolder) -> int:
    return start([*overrides, f"hydra.run.dir={run.path}"], sweeping=False)


def start_sweep(overrides: list[str], folder: Path, runs: list[RunFolder]) -> int:
    return start([*overrides, f"hydra.sweep.dir={folder}"], sweeping=True)


def claim_folder(jobs: list[Job], sweeping: bool) -> Path:
    return preflight.claim_folder(jobs, sweeping)[0]


def resume(settings: dict[str, str]) -> int:
    return start([f"{key}={value}" for key, value in settings.items()], sweeping=False)
