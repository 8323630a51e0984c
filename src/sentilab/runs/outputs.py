"""This module checks that a command can write its output file without destroying anything."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sentilab.config import DataConfig, Paths
from sentilab.errors import UserError
from sentilab.readers.paths import expand_paths, files_in
from sentilab.runs.folder import RunFolder, runs_under

WEIGHT_FILES = ("model.safetensors", "model.onnx")
MODEL_FILES = (*WEIGHT_FILES, "config.json", "tokenizer.json", "export.json", "modules.json")


def check_output(target: Path, overwrite: bool, *inputs: Paths) -> None:
    """Raise UserError unless a command may write to `target`.

    Call this before the work begins. Even with `overwrite`, the target may not be one of the
    `inputs`, or part of a run or a saved model.
    """
    place = Path(os.path.realpath(target))
    if place.is_file():
        if _belongs_to_run_or_model(place):
            raise UserError(f"{target} is part of a run or a model. Choose another file to write.")
        if any(place.samefile(file) for paths in inputs for file in _files_of(paths)):
            raise UserError(f"{target} is the input, or part of it. Choose another file to write.")
    check_writable(target, overwrite)


def check_writable(target: Path, overwrite: bool) -> None:
    """Raise UserError if `target` cannot be written, or exists and `overwrite` is false."""
    place = Path(os.path.realpath(target))
    folder = next((parent for parent in place.parents if parent.exists()), place)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{target} cannot be written: {folder} is not a writable folder.")
    if not place.exists():
        return
    if not place.is_file():
        problem = "is a folder" if place.is_dir() else "is not a regular file"
        raise UserError(f"{target} {problem}. Choose another file to write.")
    if not place.stat().st_mode & 0o222:
        raise UserError(f"{target} is read-only. Choose another file to write.")
    if not overwrite:
        raise UserError(f"{target} exists. Add --overwrite to replace it, or write elsewhere.")


def training_data_configs(model: Path) -> list[DataConfig]:
    """Return the data config of the run that holds a model or a checkpoint.

    For a sweep's folder, the list has the data config of each run. For a model outside any run, the
    list is empty.
    """
    candidates = [RunFolder(folder) for folder in (model, *model.resolve().parents[:2])]
    configs = []
    for run in [run for run in candidates if run.result.is_file()][:1] or runs_under(model):
        with suppress(UserError):  # A model still works if its run's result is unreadable.
            configs.append(run.read_result().config.data)
    return configs


def _belongs_to_run_or_model(file: Path) -> bool:
    """Return whether a file is part of a run or a saved model, judging by its neighbours too."""
    if file.name in MODEL_FILES:
        return any(file.with_name(name).exists() for name in WEIGHT_FILES)
    return RunFolder(file.parent).owns(file)


def _files_of(paths: Paths) -> Iterator[Path]:
    """Yield each existing file that the paths name, including the files in named folders."""
    with suppress(UserError):  # A glob pattern may match nothing.
        for path in map(Path, expand_paths(paths) if paths else []):
            if path.is_dir():
                yield from (path / name for name in files_in(path))
            elif path.exists():
                yield path
