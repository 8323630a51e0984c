"""This module gives stored files a format version, checksums and a clear error when damaged.

Each `kind` argument is a key of `migrations.VERSIONS`. Whatever is read is migrated to the current
format.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sentilab.errors import DamagedFile
from sentilab.runs.migrations import VERSIONS, Stored, migrate
from sentilab.utils.files import check_archive, explain_read_errors


def add_version(kind: str, content: Stored) -> Stored:
    """Return the content with the current `format_version` of its kind added."""
    return {"format_version": VERSIONS[kind], **content}


def as_json(kind: str, content: Stored) -> str:
    """Return the content and its format version as JSON text."""
    return json.dumps(add_version(kind, content), indent=2, ensure_ascii=False) + "\n"


@contextmanager
def open_stored_json(kind: str, path: Path) -> Iterator[Stored]:
    """Yield a JSON file's content in the current format.

    An error within the `with` block, such as a missing key, is reported as damage to the file.
    """
    with explain_read_errors(path):
        yield migrate(kind, json.loads(path.read_bytes()), path)


def as_npz(kind: str, arrays: Stored) -> bytes:
    """Return the arrays and their format version as the bytes of an .npz file."""
    np.savez(buffer := io.BytesIO(), **add_version(kind, arrays))
    return buffer.getvalue()


@contextmanager
def open_stored_npz(kind: str, path: Path) -> Iterator[Stored]:
    """Yield an .npz file's arrays in the current format.

    An error within the `with` block, such as a missing key, is reported as damage to the file.
    """
    with explain_read_errors(path):
        check_archive(path)
        with np.load(path) as arrays:
            yield migrate(kind, dict(arrays), path)


def checksum(content: bytes) -> str:
    """Return the SHA-256 hash of the bytes, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def read_with_checksum(path: Path, expected: str | None) -> bytes:
    """Return a file's bytes, or raise Damaged if their checksum is not the `expected` one.

    If `expected` is None, nothing is checked.
    """
    with explain_read_errors(path):
        content = path.read_bytes()
    if expected is not None and checksum(content) != expected:
        raise DamagedFile(f"{path} is damaged or is another model's: its checksum does not match.")
    return content
