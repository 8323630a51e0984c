"""Writing files so that a reader sees all of one or none of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

PARTIAL = ".partial"
_CACHING = ContextVar("caching", default=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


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
