"""A run records which code trained it, so that an edit is never mistaken for noise."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict

from sentilab.config import Config
from sentilab.runs.formats import checksum

PACKAGE = Path(__file__).parents[1]
# These packages only start runs or use finished ones, so an edit there changes no result.
NON_TRAINING_PACKAGES = {"analysis", "api", "cli", "export", "inference", "launch"}
NON_TRAINING_PACKAGES |= {"serving", "tracking"}
DIGITS = 8
# This cache holds each file's hash, with the `__spec__` that its module had at the time.
_hashes: dict[Path, tuple[object, str]] = {}


class CodeVersion(TypedDict):
    """This dictionary identifies the code, as result.json holds it."""

    hash: str  # This hash covers all of the files.
    commit: str | None  # This is the git commit, if sentilab runs from a checkout.
    files: dict[str, str]  # Each of sentilab's files, and each class of the user's, has a hash.


def current_code(config: Config) -> CodeVersion:
    """Return the version of the code that would train this config now, with the user's classes."""
    # This import needs torch, which reading a result does not.
    from sentilab.model.custom_blocks import source_hashes

    custom_hashes = source_hashes(config)
    files = source_file_hashes() | {name: full[:DIGITS] for name, full in custom_hashes.items()}
    whole = checksum(repr(sorted(files.items())).encode())[:DIGITS]
    return CodeVersion(hash=whole, commit=_git_commit(), files=files)


def source_file_hashes() -> dict[str, str]:
    """Return a hash of each of sentilab's files that can affect training, by its relative path."""
    hashes = {}
    for file in sorted(PACKAGE.rglob("*.py")):
        path = file.relative_to(PACKAGE)
        if path.parts[0] not in NON_TRAINING_PACKAGES:
            hashes[path.as_posix()] = _imported_file_hash(file)
    return hashes


def _imported_file_hash(file: Path) -> str:
    """Return the hash of a file as Python imported it.

    An edit that has not been loaded, such as one made during a sweep, does not change the hash.
    """
    parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
    module = sys.modules.get(".".join(parts).removesuffix(".__init__"))
    spec = getattr(module, "__spec__", None)  # Reloading a module gives it a new spec.
    if spec is None or file not in _hashes or _hashes[file][0] is not spec:
        source = file.read_bytes().replace(b"\r\n", b"\n")  # git may change the line ends.
        _hashes[file] = spec, checksum(source)[:DIGITS]
    return _hashes[file][1]


@cache
def _git_commit() -> str | None:
    """Return the commit of the checkout that sentilab runs from, or None if there is none."""

    def git(*words: str) -> str:
        command = ["git", "-C", str(PACKAGE), *words]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()

    try:  # An installed copy may lie within a repository that does not track it.
        return git("rev-parse", "HEAD") if git("ls-files", "__init__.py") else None
    except (OSError, subprocess.CalledProcessError):
        return None


def changed_files(versions: Sequence[CodeVersion]) -> list[str]:
    """Return the files and classes that are not the same in all of these versions.

    A file that some version lacks counts as changed. A class that some run did not use does not.
    """
    changed = []
    for name in sorted({name for version in versions for name in version["files"]}):
        hashes = {version["files"].get(name) for version in versions}
        if len(hashes if name.endswith(".py") else hashes - {None}) > 1:
            changed.append(name)
    return changed
