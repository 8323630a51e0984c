"""The guard that every file which a user names for a command to write must pass."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sentilab.config import DataConfig, Paths
from sentilab.data.paths import files_in, names_in
from sentilab.errors import UserError
from sentilab.runs.folder import RESULT, RunFolder, runs_under

WEIGHT_FILES = ("model.safetensors", "model.onnx")
BESIDE_WEIGHTS = ("config.json", "tokenizer.json", "export.json")


def check_output(target: Path, data: Paths = None, model: Path | None = None) -> None:
    """Refuse, before the work begins, a file that cannot be written or must not be replaced.

    That is any file of `data`, of the data that `model` was trained on, or of any stored run.
    """
    place = Path(os.path.realpath(target))
    folder = next(parent for parent in place.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{target} cannot be written: {folder} is not a writable folder.")
    if not place.exists():
        return
    if not place.is_file():
        problem = "is a folder" if place.is_dir() else "is not a regular file"
    elif _is_stored(place):
        problem = "is part of a run or a model"
    elif any(place.samefile(file) for file in _files_of(data)):
        problem = "is the input, or part of it"
    elif any(place.samefile(file) for file in _training_files(model)):
        problem = "is the input that the model was trained or tested on, or part of it"
    elif not place.stat().st_mode & 0o222:
        problem = "is read-only"
    else:
        return
    raise UserError(f"{target} {problem}. Choose another file to write.")


def training_data(model: Path) -> list[DataConfig]:
    """Of the run that holds this model or checkpoint, or of each run of a sweep."""
    around = [RunFolder(folder) for folder in (model, *model.resolve().parents[:2])]
    configs = []
    for run in [run for run in around if run.result.is_file()][:1] or runs_under(model):
        with suppress(UserError):  # a model works without its run's record
            configs.append(run.read_result().config.data)
    return configs


def _is_stored(file: Path) -> bool:
    if file.name == RESULT:
        run = RunFolder(file.parent)
        return any(part.exists() for part in (run.model, run.checkpoints, run.log))
    around = RunFolder(file.parent)
    if file in (around.mistakes, around.sweep_jobs, around.search_record):
        return any(
            part.exists() for part in (around.result, around.sweep_record, around.trial(0).path)
        )
    has_weights = any(file.with_name(name).exists() for name in WEIGHT_FILES)
    in_a_run = RunFolder(file.parent.parent).model == file.parent
    return has_weights and (in_a_run or file.name in BESIDE_WEIGHTS)


def _training_files(model: Path | None) -> Iterator[Path]:
    for config in training_data(model) if model else []:
        for paths in config.paths().values():
            with suppress(UserError):  # the files have gone
                yield from _files_of(paths)


def _files_of(paths: Paths) -> Iterator[Path]:
    for path in map(Path, names_in(paths) if paths else []):
        if path.is_dir():
            yield from (path / name for name in files_in(path))
        elif path.exists():
            yield path
