"""This module reports how much memory the process may use, and how much it is using."""

from contextlib import suppress
from pathlib import Path

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # The file holds a number of bytes, or "max".


def memory_limit() -> int:
    """Return the machine's total memory in bytes, or its container's limit if that is lower."""
    import psutil

    with suppress(OSError, ValueError):
        return min(int(CONTAINER_LIMIT.read_text()), psutil.virtual_memory().total)
    return psutil.virtual_memory().total


def memory_held() -> int:
    """Return the bytes of memory that this process occupies, which is its resident set size."""
    import psutil

    return psutil.Process().memory_info().rss
