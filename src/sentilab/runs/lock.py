"""This module locks a folder, in a way that does not outlast the process that holds the lock."""

import errno
import logging
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import filelock

LEASE_SECONDS = 30.0  # A lease that its holder has not renewed for this long may be taken over.
log = logging.getLogger(__name__)


def lock_folder(folder: Path) -> AbstractContextManager[object]:
    """Lock a folder until the returned context exits, or raise filelock.Timeout if it is locked.

    The operating system frees an ordinary lock when its process dies. Some clusters' file systems
    have no such locks, so there the holder keeps renewing a lease instead.
    """
    if _can_be_locked(folder / ".lock"):
        return filelock.FileLock(folder / ".lock").acquire(timeout=0)
    lease = filelock.SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS)
    with suppress(filelock.Timeout):
        return lease.acquire(timeout=0)
    log.info("Waiting %.0f seconds, to see if another process still trains here.", LEASE_SECONDS)
    return lease.acquire(timeout=1.2 * LEASE_SECONDS)


def _can_be_locked(file: Path) -> bool:
    """Return whether the file system has locks for this file. Lustre, for one, may have none."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with file.open("a") as opened:
            fcntl.flock(opened, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)
    return True
