"""What all stored files have in common: a version, checksums, and a clear error when damaged.

Each `kind` is a key of migrations.VERSIONS. Whatever is read comes back in today's format.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sentilab.errors import Damaged
from sentilab.runs.migrations import VERSIONS, Stored, migrate
from sentilab.utils.stored_files import check_archive, reading


def versioned(kind: str, content: Stored) -> Stored:
    return {"format_version": VERSIONS[kind], **content}


def as_json(kind: str, content: Stored) -> str:
    return json.dumps(versioned(kind, content), indent=2, ensure_ascii=False) + "\n"


@contextmanager
def reading_json(kind: str, path: Path) -> Iterator[Stored]:
    """A key that the block misses counts as damage too."""
    with reading(path):
        yield migrate(kind, json.loads(path.read_bytes()), path)


def as_npz(kind: str, arrays: Stored) -> bytes:
    np.savez(buffer := io.BytesIO(), **versioned(kind, arrays))
    return buffer.getvalue()


@contextmanager
def reading_npz(kind: str, path: Path) -> Iterator[Stored]:
    with reading(path):
        check_archive(path)
        with np.load(path) as arrays:
            yield migrate(kind, dict(arrays), path)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_checked(path: Path, expected: str | None) -> bytes:
    """The whole file, held to its checksum if there is one."""
    with reading(path):
        content = path.read_bytes()
    if expected is not None and checksum(content) != expected:
        raise Damaged(f"{path} is damaged or is another model's: its checksum does not match.")
    return content
