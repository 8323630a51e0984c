"""This module offers the `train` command as a Python function."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sentilab.analysis.summary import leaderboard, summary
from sentilab.api.guest import preserve_host_state
from sentilab.custom.permission import allow_custom_code
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.launch.jobs import run_job
from sentilab.launch.overrides import literal
from sentilab.launch.start import launch
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.result import Result
from sentilab.training.callbacks import Callback

log = logging.getLogger(__name__)

MULTIRUN = ("-m", "--multirun")


@dataclass(frozen=True, repr=False)
class Run:
    """A Run holds a finished training run's folder and result. Its repr is the run's summary."""

    path: Path
    result: Result

    def predictor(self, device: str = "cpu", allow_code: bool = False) -> Predictor:
        """Load the run's model for predicting. `allow_code` lets it import custom blocks."""
        return Predictor.load(self.path, device, allow_code)

    def __repr__(self) -> str:
        return summary(self.result, RunFolder(self.path))


@dataclass(frozen=True, repr=False)
class Sweep:
    """A Sweep holds a finished sweep's folder and runs. Its repr is the leaderboard."""

    path: Path
    runs: list[Run]

    def __repr__(self) -> str:
        return leaderboard(RunFolder(self.path), [RunFolder(run.path) for run in self.runs])


def train(
    *overrides: str,
    output: str | os.PathLike[str] | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    verbose: bool = True,
    allow_code: bool = False,
    callbacks: Iterable[Callback] = (),
) -> Run | Sweep:
    """Train as the `train` command would with these arguments, and return the Run or Sweep.

    The arguments may include "-m" and "resume=RUN". `output` is the folder to write to, and
    `config_dir` is a folder of the user's own config files. `allow_code` lets a saved model import
    its custom blocks. The Trainer calls `callbacks` after its own, in every run and trial.

    UserError is raised where the command would exit with a message. In a sweep, the other jobs
    finish first.
    """
    own = list(callbacks) if isinstance(callbacks, Iterable) else None
    if own is None or not all(isinstance(callback, Callback) for callback in own):
        raise UserError(
            "callbacks takes a list of instances of sentilab.training.callbacks.Callback, "
            "as in callbacks=[MyCallback()]."
        )
    words = [word for word in overrides if word not in MULTIRUN]
    multirun = len(words) < len(overrides)
    if output is not None:
        folder = literal(str(Path(output).expanduser()))
        # Resuming takes the path as it is, without Hydra's quoting.
        is_resumed = any(word.startswith("resume=") for word in words)
        words.append(f"hydra.run.dir={Path(output) if is_resumed else folder}")
    with preserve_host_state(verbose), allow_custom_code(allow_code):
        own_configs = None if config_dir is None else Path(config_dir)
        runner = partial(_run_job, verbose, own)
        launched = launch(words, runner, multirun, own_configs, trial_callbacks=own)
    runs = [Run(run.path.absolute(), run.read_finished()) for run in launched.runs]
    return Sweep(launched.folder.absolute(), runs) if launched.is_sweep else runs[0]


def _run_job(verbose: bool, callbacks: list[Callback], job: Job, splits: Splits | None) -> None:
    with preserve_host_state(verbose):  # A launcher may have started a new process.
        log.info("Run folder: %s", job.run)
        if callbacks and job.config.model.is_linear and not job.config.data.folds:
            log.warning("A linear model is solved without the Trainer, so no callback is called.")
        run_job(job, splits, callbacks)
