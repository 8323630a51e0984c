"""A run's records name files relative to their own folder.

A project can then be moved or renamed, and a record that is shared does not give away a user's
name. In memory, a config always has absolute paths.
"""

import copy
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sentilab.config.schema import DATA_KEYS, Paths
from sentilab.utils.files import write_atomically

Stored = dict[str, Any]
PATH_KEYS = sorted({*DATA_KEYS, "init_from", "tokenizer.name"})
ORIGIN = Path(".hydra", "origin.txt")  # It lets a run that is moved alone still find its data.
PREFIXES = "./", "../", "~/"  # A hub id starts with none of these.


def without_private_folders(text: str) -> str:
    """Return a text whose paths start from the working folder, or from ~, where they can."""
    for folder, short in ((Path.cwd(), ""), (Path.home(), f"~{os.sep}")):
        if folder != folder.parent:
            at_start_of_path = rf"(?<![\w./\\~]){re.escape(str(folder) + os.sep)}"
            text = short.join(re.split(at_start_of_path, text))
    return text


def relative_to(folder: Path, name: str) -> str:
    """Return an absolute path as it is stored in a folder's records. Any other name stays."""
    path, folder, home = Path(name), folder.resolve(), Path.home().resolve()
    if not path.is_absolute():
        return name
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    if path.drive != folder.drive:
        return name
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def portable(record: Stored, folder: Path) -> Stored:
    """Return a result, a job or a search with its config's paths relative to `folder`."""
    stored = _with_paths(record, lambda name: relative_to(folder, name))
    if stored != record:
        write_atomically(folder / ORIGIN, os.fsencode(folder.resolve()))
    return stored


def located(record: Stored, folder: Path) -> Stored:
    """Undo `portable`. A path that leads nowhere is also tried from the folder's first location."""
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
    record = record | {"config": copy.deepcopy(record["config"])}
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        values = record["config"][section] if section else record["config"]
        if values.get(name):
            values[name] = each_path(convert, values[name])
    return record


def each_path(convert: Callable[[str], str], paths: Paths) -> Paths:
    """Return a setting's one path, or its list of paths, converted."""
    return convert(paths) if isinstance(paths, str) else [*map(convert, paths)]
