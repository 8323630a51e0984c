"""This module gives a clear error for a stored file that is damaged or from a newer release."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentilab.errors import DamagedFile, UserError

CHECKPOINT_VERSION = 6  # runs/migrations.py has the versions of all other formats.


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
