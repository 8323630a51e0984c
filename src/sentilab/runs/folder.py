"""This module names the files in a run folder, guards who writes there, and finds runs.

A *run* is one training of one config. A *sweep* is a folder of runs with different overrides. A
*search* is a folder of trial runs, whose best trial is tested as its winner.
"""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import Timeout

from sentilab.config import Config, flatten, with_values
from sentilab.errors import DamagedFile, UserError
from sentilab.runs.lock import lock_folder
from sentilab.runs.portable_paths import without_private_folders
from sentilab.runs.result import Result
from sentilab.runs.row_files import read_answers
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.utils.files import OUTPUTS, PARTIAL, short_path
from sentilab.utils.text import shell_word

RESULT = "result.json"
# These keys may change when a run is resumed, as when it moves from a GPU machine to a laptop.
MOVABLE_KEYS = ("trainer.device", "trainer.devices")


class _SharedLogFormatter(logging.Formatter):
    """This formatter shortens paths, so that a shared train.log hides the user's name."""

    def format(self, record: logging.LogRecord) -> str:
        return without_private_folders(super().format(record))


@dataclass(unsafe_hash=True)
class RunFolder:
    """A RunFolder knows the paths of the files in the folder of a run, a sweep or a search.

    The folder need not exist yet.
    """

    path: Path
    # TensorBoard names a run by its folder, so a sweep's runs keep their curves under this name.
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        self.result = self.path / RESULT
        self.model = self.path / "model"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard" / self.name
        self.stored_config = self.path / ".hydra" / "config.yaml"
        self.log = self.path / "train.log"
        self.predictions = self.path / "test_predictions.npz"
        self.val_predictions = self.path / "val_predictions.npz"
        self.mistakes = self.path / "test_mistakes.json"
        self.inherited_texts = self.path / "inherited_texts.npz"
        self.sweep_record = self.path / "multirun.yaml"
        self.sweep_jobs = self.path / "jobs.json"
        self.search_record = self.path / "search.json"

    def __str__(self) -> str:
        return short_path(self.path)

    @property
    def winner(self) -> "RunFolder":
        """Return the folder of this search's winning run."""
        return RunFolder(self.path / "winner")

    def trial(self, number: int) -> "RunFolder":
        """Return the folder of one of this search's trials. The first trial is 0."""
        return RunFolder(self.path / "trials" / str(number))

    @property
    def records(self) -> tuple[Path, ...]:
        """Return the paths of the files that mark a folder as a run, as a sweep and as a search."""
        return self.result, self.sweep_record, self.search_record

    def owns(self, file: Path) -> bool:
        """Return whether a file is one of this folder's JSON records.

        The name alone does not decide, since a user may have an unrelated result.json. The
        neighbouring files must also look like those of a run, a sweep or a search.
        """
        stored = self.result, self.mistakes, self.sweep_jobs, self.search_record
        signs = self.model, self.checkpoints, self.log, self.sweep_record, self.trial(0).path
        return file in stored and any(sign.exists() for sign in signs)

    @property
    def resume_command(self) -> str:
        """Return the command that resumes this run, sweep or search."""
        return f"train resume={shell_word(str(self))}"

    def read_result(self) -> Result:
        """Return the run's result, or raise UserError if result.json is missing or damaged."""
        if not self.result.exists():
            raise UserError(f"{self} is not a run folder: it has no {RESULT}.")
        try:
            return Result.read(self.result)
        except DamagedFile as error:
            usable = f" Its model is in {short_path(self.model)}." if self.model.is_dir() else ""
            raise DamagedFile(
                f"{error} The run's settings and figures are lost.{usable}"
            ) from error

    def is_finished(self) -> bool:
        return self.result.exists() and self.read_result().status == "finished"

    def predictions_on(self, split: str) -> Path:
        """Return the file of the run's answers on its "test" or its "val" rows."""
        return self.predictions if split == "test" else self.val_predictions

    def read_predictions(self, split: str = "test") -> Answers:
        """Return the run's stored answers on its "test" or its "val" rows."""
        labelled_task(task := self.read_result().task, self.path)
        with self.offer_repair():
            return read_answers(self.predictions_on(split), task)

    def read_true_validation(self) -> Answers:
        """Return the run's stored answers on the validation rows that have true labels."""
        answers = self.read_predictions("val")
        return answers.take(np.arange(len(answers) - self.read_result().n_pseudo_val))

    @contextmanager
    def offer_repair(self) -> Iterator[None]:
        """Add advice on repairing this run to any DamagedFile error from the `with` block."""
        try:
            yield
        except DamagedFile as error:
            raise DamagedFile(f"{error} {self._repair_advice()}") from error

    def _repair_advice(self) -> str:
        """Return the advice on how to rebuild this run's damaged files."""
        data = self.read_result().config.data
        if data.source == "python" and data.path is None:
            return "Its rows were given in Python, and are not stored. Fit and save it again."
        if any(self.checkpoints.glob("*.pt")):
            return f"To rebuild it from the run's checkpoints and data: {self.resume_command}"
        return f"The checkpoints are gone too. To train it again: {self.resume_command}"

    def read_finished(self) -> Result:
        """Return the run's result, or raise UserError if the run has not finished."""
        result = self.read_result()
        if result.status == "pruned":
            raise UserError(
                f"{self} is a trial that its search stopped early. Use the search's winner."
            )
        if result.status != "finished":
            raise UserError(f"{self} has not finished. Go on with it: {self.resume_command}")
        return result

    def earlier_result(self, config: Config) -> Result | None:
        """Return the result of the run that is already in this folder, or None if there is none.

        Only a run with the same config may be continued, though its devices may differ. A run with
        another config raises UserError, and so does a model or a search without a result.
        """
        if not self.result.exists():
            parts = self.model, self.checkpoints, self.search_record
            if self.path.is_file() or any(part.exists() for part in parts):
                raise UserError(f"{self} is in the way. Choose another hydra.run.dir.")
            return None
        result = self.read_result()
        old, new = flatten(result.config), flatten(with_rules_of(result.config, config))
        changed = [key for key in new if old[key] != new[key] and key not in MOVABLE_KEYS]
        if changed:
            examples = "; ".join(f"{key} is {old[key]}, not {new[key]}" for key in changed[:3])
            raise UserError(
                f"{self} holds a run with another config ({examples}). Choose another folder."
            )
        return result

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Lock the folder for training, and delete any partly written files in it.

        If another process holds the lock, this raises UserError.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = lock_folder(self.path)
        except Timeout:
            raise UserError(f"Another process is training in {self}.") from None
        with lock:
            for folder in (self.path, self.model, self.checkpoints):
                # A killed process left this file behind.
                for leftover in folder.glob(f".*{PARTIAL}"):
                    leftover.unlink()
            yield

    @contextmanager
    def log_to_file(self) -> Iterator[None]:
        """Copy log messages to train.log during the `with` block, and any error that ends it."""
        handler = logging.FileHandler(self.log, encoding="utf-8")
        handler.setFormatter(_SharedLogFormatter("%(asctime)s %(message)s"))
        logger = logging.getLogger("sentilab")
        logger.addHandler(handler)
        try:
            yield
        except BaseException as error:
            reason = "Interrupted." if isinstance(error, KeyboardInterrupt) else f"error: {error}"
            handler.handle(logging.makeLogRecord({"msg": reason}))
            raise
        finally:
            logger.removeHandler(handler)
            with suppress(OSError):
                handler.close()


def with_rules_of(stored: Config, config: Config) -> Config:
    """Return `config` with the lower of the two configs' values of `data.rules_version`.

    That key is the version of the rules that read and split the data. A run that began under older
    rules keeps them, so that it gets the same rows again.
    """
    version = min(stored.data.rules_version, config.data.rules_version)
    return with_values(config, {"data.rules_version": version})


def enclosing_run(path: Path) -> RunFolder | None:
    """Return the run folder that `path` belongs to, or None if it belongs to no run.

    `path` may be the run folder itself, its model or checkpoints folder, or a file in either.
    """
    path = path.absolute()
    parts = (part for part in (path, path.parent) if part.name in ("model", "checkpoints"))
    runs = map(RunFolder, [path, *(part.parent for part in parts)])
    return next((run for run in runs if run.result.exists()), None)


def new_folder(name: str) -> Path:
    """Create and return a new folder under outputs/, named after the time and `name`.

    Two processes never get the same folder, since mkdir succeeds only once for a path.
    """
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    OUTPUTS.mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        path = OUTPUTS / (stem if attempt == 1 else f"{stem}_{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def runs_under(root: Path) -> list[RunFolder]:
    """Return all runs below a folder in natural order, so that run 2 comes before run 10."""
    folders = (result.parent for result in root.rglob(RESULT))
    return [RunFolder(p) for p in sorted(folders, key=lambda p: (p.parent, len(p.name), p.name))]
