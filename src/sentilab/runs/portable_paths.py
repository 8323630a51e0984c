"""This module stores the paths in a run's records relative to the run's own folder.

A project can then be moved or renamed, and a shared record does not reveal the user's name. In
memory, a config always has absolute paths.
"""

import copy
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sentilab.config.schema import DATA_KEYS, MODEL_KEYS, Paths
from sentilab.utils.files import write_atomically

Stored = dict[str, Any]
PATH_KEYS = sorted(DATA_KEYS | MODEL_KEYS)
# This file records where a run's folder was, so that a run that is moved alone still finds its
# data.
ORIGIN = Path(".hydra", "origin.txt")
PREFIXES = "./", "../", "~/"  # A stored path starts with one of these, and a hub id never does.


def without_private_folders(text: str) -> str:
    """Return the text with its paths shortened to start from the working folder or from ~."""
    for folder, short in ((Path.cwd(), ""), (Path.home(), f"~{os.sep}")):
        if folder != folder.parent:
            at_start_of_path = rf"(?<![\w./\\~]){re.escape(str(folder) + os.sep)}"
            text = short.join(re.split(at_start_of_path, text))
    return text


def stored_path(folder: Path, name: str) -> str:
    """Return an absolute path in the form in which the records in `folder` store it.

    The form starts with "./", "../" or "~/" where possible. A name that is no absolute path, such
    as a hub id, is returned unchanged.
    """
    path, folder, home = Path(name), folder.resolve(), Path.home().resolve()
    if not path.is_absolute():
        return name
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    if path.drive != folder.drive:
        return name
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def with_relative_paths(record: Stored, folder: Path) -> Stored:
    """Return a result, a job or a search with its config's paths relative to `folder`.

    If any path changes, this also writes the folder's location to the ORIGIN file.
    """
    stored = _with_paths(record, lambda name: stored_path(folder, name))
    if stored != record:
        write_atomically(folder / ORIGIN, os.fsencode(folder.resolve()))
    return stored


def with_absolute_paths(record: Stored, folder: Path) -> Stored:
    """Return a record that was read from `folder` with its config's paths made absolute.

    A path that does not exist is also tried from the location where the folder was written.
    """
    starts = [folder.resolve()]
    if (folder / ORIGIN).is_file():
        starts.append(Path(os.fsdecode((folder / ORIGIN).read_bytes())))

    def absolute(name: str) -> str:
        if not name.startswith(PREFIXES):
            return name
        paths = [(start / Path(name).expanduser()).resolve() for start in starts]
        return str(next((path for path in paths if path.exists()), paths[-1]))

    return _with_paths(record, absolute)


def _with_paths(record: Stored, convert: Callable[[str], str]) -> Stored:
    """Return a copy of a record with `convert` applied to each path in its config."""
    record = record | {"config": copy.deepcopy(record["config"])}
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        values = record["config"][section] if section else record["config"]
        if values.get(name):
            values[name] = convert_paths(convert, values[name])
    return record


def convert_paths(convert: Callable[[str], str], paths: Paths) -> Paths:
    """Apply `convert` to a setting that holds one path or a list of paths."""
    return convert(paths) if isinstance(paths, str) else [*map(convert, paths)]
