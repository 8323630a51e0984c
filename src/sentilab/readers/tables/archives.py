"""This module unpacks zip and tar archives into temporary folders."""

import atexit
import shutil
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from sentilab.errors import UserError
from sentilab.readers.paths import is_clutter
from sentilab.readers.tables.table import format_of

ARCHIVE_FORMATS = ("zip", "tar", "tgz")


def unpack_if_archive(path: Path) -> Path:
    """Return the path of an archive's unpacked contents. Any other path is returned unchanged.

    A folder that holds only one entry is replaced by that entry, so an archive of one file gives
    that file. The unpacked copy is deleted when the process exits.
    """
    if format_of(path) not in ARCHIVE_FORMATS or not path.is_file():
        return path
    found = _unpack(path.resolve(), path.stat().st_mtime_ns)
    while found.is_dir():
        inside = [entry for entry in found.iterdir() if not is_clutter(entry.name)]
        if len(inside) != 1:
            break
        [found] = inside
    return found


@cache
def _unpack(path: Path, changed_at: int) -> Path:
    """Extract an archive into a temporary folder, and return the folder.

    `changed_at` is only part of the cache key, so that a modified archive is extracted again.
    """
    scratch = tempfile.mkdtemp(prefix="sentilab-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    folder = Path(scratch, path.name)
    folder.mkdir()
    try:
        if format_of(path) == "zip":
            with zipfile.ZipFile(path) as zipped:
                _check_room(path, folder, sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(path) as tarred:
                _check_room(path, folder, sum(member.size for member in tarred))
                tarred.extractall(folder, filter="data")
    except UserError:
        raise
    except Exception as error:  # The error may come from zipfile, tarfile or any of their codecs.
        raise UserError(f"{path} is truncated, encrypted or not an archive ({error}).") from None
    return folder


def _check_room(path: Path, folder: Path, size: int) -> None:
    """Raise UserError if `size` bytes would take more than half of the folder's free disk space."""
    if size > shutil.disk_usage(folder).free / 2:
        raise UserError(
            f"{path} unpacks to {size:,} bytes, too many for {tempfile.gettempdir()}. "
            "Unpack it where there is room, and name that folder."
        )
