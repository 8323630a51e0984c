"""This module expands path settings, each of which is a path, a glob or a list of either."""

import glob
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentilab.config import DataConfig, Paths
from sentilab.errors import UserError


def expand_paths(paths: Paths) -> list[str]:
    """Return the absolute paths that a setting names, in the order given and without repeats.

    A glob is expanded to the files that it matches. A name that does not exist is returned
    unchanged, since it may be the id of a hub data set.
    """
    names: dict[str, None] = {}
    for name in map(str, paths if isinstance(paths, list | tuple) else [paths]):
        path = Path(name).expanduser()
        found = [path] if name and path.exists() else []
        if not found and glob.has_magic(name):
            found = sorted(filter(Path.is_file, map(Path, glob.glob(str(path), recursive=True))))
            if not found:
                raise UserError(f"{name} does not exist, and as a pattern it matches no file.")
        names |= dict.fromkeys([str(one.resolve()) for one in found] or [name])
    return list(names)


def with_absolute_paths(config: DataConfig) -> DataConfig:
    """Return the config with absolute paths, and with each glob replaced by its matches.

    The result names the same files from any working folder, even if more files are added later. A
    glob in `data.path` skips the files that other settings, such as `data.test_path`, name.
    """
    names = {key: expand_paths(paths) for key, paths in config.paths().items()}
    taken = {name for key in names if key != "path" for name in names[key]}
    if "path" in names and glob.has_magic(str(config.path)) and isinstance(config.path, str):
        names["path"] = [name for name in names["path"] if name not in taken] or names["path"]
    resolved: dict[str, Any] = {
        key: listed if listed[1:] else listed[0] for key, listed in names.items()
    }
    return replace(config, **resolved)


def short_name(paths: Paths) -> str:
    """Return a name for the data in messages, such as "a.csv", "a.csv and 2 more" or a hub id."""
    first, *others = expand_paths(paths)
    name = Path(first).name if Path(first).exists() else first
    return f"{name} and {len(others):,} more" if others else name


def files_in(folder: Path) -> list[str]:
    """Return the relative paths of all files under a folder, sorted by name.

    Hidden files, system files, the output folders of runs and symlink loops are skipped.
    """
    names: list[str] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: os.path.normcase(entry.name)):
        if is_clutter(entry.name):
            continue
        if entry.is_file():
            names.append(entry.name)
        elif entry.is_dir() and not _is_run_or_loop(Path(entry)):
            names += [f"{entry.name}/{name}" for name in files_in(Path(entry))]
    return names


def is_clutter(name: str) -> bool:
    """Return whether a file name is that of a hidden file, an Office lock or a system file."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _is_run_or_loop(folder: Path) -> bool:
    """Return whether a folder holds a run, a sweep or a search, or links to a folder above it."""
    is_loop = folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())
    is_search = (folder / "search.json").exists() and (folder / "trials").is_dir()
    return (
        is_loop or is_search or (folder / ".hydra").is_dir() or (folder / "multirun.yaml").exists()
    )
