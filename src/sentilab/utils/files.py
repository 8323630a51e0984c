"""This module writes files atomically, and explains what is wrong with a stored file."""

import os
import stat
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sentilab.errors import DamagedFile, UserError

OUTPUTS = Path("outputs")  # New run folders are made here.
PARTIAL = ".partial"  # A file has this suffix while it is being written.
_CACHING = ContextVar("caching", default=True)
CHECKPOINT_VERSION = 6  # runs/migrations.py has the versions of all other formats.


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block raises no error."""
    path = Path(os.path.realpath(path))  # Replace a symbolic link's target, and keep the link.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        # An existing file may be private, so its replacement starts out private too.
        temporary.touch(0o600 if path.exists() else 0o666)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        replace_file(path, temporary)
    finally:
        temporary.unlink(missing_ok=True)


def replace_file(path: Path, new: Path) -> None:
    """Move `new` to `path`, with the owner and the permissions of the file that was there."""
    with suppress(OSError):  # There may be no old file, or its file system may lack permissions.
        old = path.stat()
        new.chmod(stat.S_IMODE(old.st_mode))
        if hasattr(os, "chown"):
            os.chown(new, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    new.replace(path)


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    """Write a file so that no reader sees it half written. A string is encoded as UTF-8."""
    with replace_atomically(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def cache_folder() -> Path:
    """Return the folder that SENTILAB_CACHE names, or ~/.cache/sentilab by default."""
    return Path(os.environ.get("SENTILAB_CACHE") or "~/.cache/sentilab").expanduser()


@contextmanager
def read_only_cache() -> Iterator[None]:
    """Make `keep_in_cache` write nothing within the block."""
    before = _CACHING.set(False)
    try:
        yield
    finally:
        _CACHING.reset(before)


def keep_in_cache(path: Path, content: bytes | memoryview | str) -> None:
    """Write a file to the cache, unless the cache is read-only.

    A failure to write is ignored, since a missing entry only costs time.
    """
    if _CACHING.get():
        with suppress(OSError):
            write_atomically(path, content)


def short_path(path: Path) -> str:
    """Return a path relative to the working folder if it is inside, and otherwise absolute."""
    path, here = path.absolute(), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` within the block into a UserError that names the file.

    A PermissionError, or an error that is already a UserError, passes through unchanged.
    """
    try:
        yield
    except (UserError, PermissionError):
        raise
    except Exception as error:  # json, pickle, safetensors and tokenizers raise unrelated types.
        if not path.exists():
            raise DamagedFile(f"{path} is missing.") from error
        cause = str(error).strip().split("\n")[0][:160]
        raise DamagedFile(
            f"{path} is damaged or is not sentilab's ({type(error).__name__}: {cause})."
        ) from error


def check_archive(path: Path) -> None:
    """Verify the checksums inside a .pt or .npz file, which torch.load would ignore."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:
            raise DamagedFile(f"{path} is damaged: its checksum does not match.")


def readable_version(stored: Mapping[str, Any], newest: int, path: Path) -> int:
    """Return a file's format version, and refuse a version that this release cannot read."""
    version = int(stored["format_version"])
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, but this sentilab reads up to {newest}. "
            "Upgrade sentilab."
        )
    return version
