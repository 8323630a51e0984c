"""How much memory this process has, and holds."""

from contextlib import suppress
from pathlib import Path

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # a number of bytes, or "max"


def memory_limit() -> int:
    """In bytes, used or not: the machine's, or its container's."""
    import psutil

    with suppress(OSError, ValueError):
        return min(int(CONTAINER_LIMIT.read_text()), psutil.virtual_memory().total)
    return psutil.virtual_memory().total


def memory_held() -> int:
    import psutil

    return psutil.Process().memory_info().rss
