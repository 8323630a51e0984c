"""Zip and tar archives, as the file or the folder that they hold."""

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


def unpacked(path: Path) -> Path:
    """A copy that lasts as long as the process. What is no archive is returned as it is."""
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
    except Exception as error:  # from zipfile, tarfile, or any of their codecs
        raise UserError(f"{path} is truncated, encrypted or not an archive ({error}).") from None
    return folder


def _check_room(path: Path, folder: Path, size: int) -> None:
    if size > shutil.disk_usage(folder).free / 2:
        raise UserError(
            f"{path} unpacks to {size:,} bytes, too many for {tempfile.gettempdir()}. "
            "Unpack it where there is room, and name that folder."
        )
