"""A setting of the whole process, and so for commands alone to make."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from returning each large temporary to the kernel and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # M_* in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)
