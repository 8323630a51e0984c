"""Run folders: their layout, who may write to one, and how to find them."""

import itertools
import logging
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from sentilab.config import Config, flatten, with_values
from sentilab.errors import Damaged, UserError
from sentilab.runs.portable_paths import without_private_folders
from sentilab.runs.result import Result
from sentilab.runs.row_files import read_answers
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers
from sentilab.utils.files import OUTPUTS, PARTIAL, short_path

RESULT = "result.json"
MOVABLE = ("trainer.device", "trainer.devices")  # as from a GPU machine to a laptop
log = logging.getLogger(__name__)


class _SharedLogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_private_folders(super().format(record))


@dataclass(unsafe_hash=True)
class RunFolder:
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
        """Of a search."""
        return RunFolder(self.path / "winner")

    def trial(self, number: int) -> "RunFolder":
        return RunFolder(self.path / "trials" / str(number))

    @property
    def resume_command(self) -> str:
        return f"train resume={shlex.quote(str(self))}"

    def read_result(self) -> Result:
        if not self.result.exists():
            raise UserError(f"{self} is not a run folder: it has no {RESULT}.")
        try:
            return Result.read(self.result)
        except Damaged as error:
            usable = f" Its model is in {short_path(self.model)}." if self.model.is_dir() else ""
            raise Damaged(f"{error} The run's settings and figures are lost.{usable}") from error

    def is_finished(self) -> bool:
        return self.result.exists() and self.read_result().status == "finished"

    def predictions_on(self, split: str) -> Path:
        """Return the file of the run's answers on its "test" or its "val" rows."""
        return self.predictions if split == "test" else self.val_predictions

    def read_predictions(self, split: str = "test") -> Answers:
        labelled_task(task := self.read_result().task, self.path)
        with self.offering_repair():
            return read_answers(self.predictions_on(split), task)

    @contextmanager
    def offering_repair(self) -> Iterator[None]:
        """Damage to a file of this run comes with what to do about it."""
        try:
            yield
        except Damaged as error:
            raise Damaged(f"{error} {self._repair()}") from error

    def _repair(self) -> str:
        data = self.read_result().config.data
        if data.source == "python" and data.path is None:
            return "Its rows were given in Python, and are not stored. Fit and save it again."
        if any(self.checkpoints.glob("*.pt")):
            return f"To rebuild it from the run's checkpoints and data: {self.resume_command}"
        return f"The checkpoints are gone too. To train it again: {self.resume_command}"

    def read_finished(self) -> Result:
        result = self.read_result()
        if result.status == "pruned":
            raise UserError(f"{self} is a trial that its search gave up.")
        if result.status != "finished":
            raise UserError(f"{self} has not finished. Go on with it: {self.resume_command}")
        return result

    def earlier_result(self, config: Config) -> Result | None:
        """The one rule for a folder in use: the same config goes on, and another is refused."""
        if not self.result.exists():
            parts = self.model, self.checkpoints, self.search_record
            if self.path.is_file() or any(part.exists() for part in parts):
                raise UserError(f"{self} is in the way. Choose another hydra.run.dir.")
            return None
        result = self.read_result()
        old, new = flatten(result.config), flatten(with_rules_of(result.config, config))
        changed = [key for key in new if old[key] != new[key] and key not in MOVABLE]
        if changed:
            examples = "; ".join(f"{key} is {old[key]}, not {new[key]}" for key in changed[:3])
            raise UserError(
                f"{self} holds a run with another config ({examples}). Choose another folder."
            )
        return result

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by the process that trains here. The system frees it when that process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another process is training in {self}.") from None
        with lock:
            for folder in (self.path, self.model, self.checkpoints):
                for leftover in folder.glob(f".*{PARTIAL}"):  # of a killed process
                    leftover.unlink()
            yield

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Copy notices into train.log, and with them whatever ends the block early."""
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
    """Return the config with a stored run's `data.rules_version`, if that is an earlier one."""
    version = min(stored.data.rules_version, config.data.rules_version)
    return with_values(config, {"data.rules_version": version})


def run_around(path: Path) -> RunFolder | None:
    """The run that `path` is, or whose model or checkpoint it is."""
    path = path.absolute()
    parts = (part for part in (path, path.parent) if part.name in ("model", "checkpoints"))
    runs = map(RunFolder, [path, *(part.parent for part in parts)])
    return next((run for run in runs if run.result.exists()), None)


def new_folder(name: str) -> Path:
    """A folder under outputs/ that is this caller's alone, since mkdir succeeds only once."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    OUTPUTS.mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        path = OUTPUTS / (stem if attempt == 1 else f"{stem}_{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def runs_under(root: Path) -> list[RunFolder]:
    """In natural order: a sweep's job 2 comes before its job 10."""
    folders = (result.parent for result in root.rglob(RESULT))
    return [RunFolder(p) for p in sorted(folders, key=lambda p: (p.parent, len(p.name), p.name))]


def finished_runs(paths: Iterable[Path]) -> list[RunFolder]:
    """The runs named, those inside the sweeps named, and the winners of searches."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        runs = [RunFolder(path)] if RunFolder(path).result.exists() else runs_under(path)
        if not RunFolder(path.absolute().parent).search_record.exists():  # as in SEARCH/trials
            runs = [run for run in runs if run.path == path or not _is_trial(run)] or runs
        if not runs:
            raise UserError(f"{path} is neither a run nor a sweep: it holds no {RESULT}.")
        for run in runs:
            if (status := run.read_result().status) == "finished":
                found[run.path.resolve()] = run
            elif status != "pruned":
                log.warning("Leaving out %s, which is %s.", run, status)
    if not found:
        raise UserError("None of these runs has finished. Go on with `train resume=RUN`.")
    return list(found.values())


def _is_trial(run: RunFolder) -> bool:
    return RunFolder(run.path.parent.parent).search_record.exists()
