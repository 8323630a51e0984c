"""Writing files so that a reader sees all of one or none of it."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

OUTPUTS = Path("outputs")  # New run folders are made here.
PARTIAL = ".partial"
_CACHING = ContextVar("caching", default=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends well."""
    path = Path(os.path.realpath(path))  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        temporary.touch(0o600 if path.exists() else 0o666)  # the old file may be private
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        replace_file(path, temporary)
    finally:
        temporary.unlink(missing_ok=True)


def replace_file(path: Path, new: Path) -> None:
    """Move `new` to `path`, with the owner and the permissions of the file that was there."""
    with suppress(OSError):  # there was none, or its file system has no permissions
        old = path.stat()
        new.chmod(stat.S_IMODE(old.st_mode))
        if hasattr(os, "chown"):
            os.chown(new, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    new.replace(path)


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def cache_folder() -> Path:
    return Path(os.environ.get("SENTILAB_CACHE") or "~/.cache/sentilab").expanduser()


@contextmanager
def read_only_cache() -> Iterator[None]:
    before = _CACHING.set(False)
    try:
        yield
    finally:
        _CACHING.reset(before)


def keep_in_cache(path: Path, content: bytes | memoryview | str) -> None:
    """A cache that cannot be written costs only time."""
    if _CACHING.get():
        with suppress(OSError):
            write_atomically(path, content)


def short_path(path: Path) -> str:
    """Relative to the working folder where it lies inside it."""
    path, here = path.absolute(), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
