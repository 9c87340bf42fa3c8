"""Tuning Python's garbage collector and the C library's allocator for speed."""

import atexit
import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection. Making many small records triggers it often, and a full one lasts several frames."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def collect_seldom() -> None:
    """Collect garbage rarely, and not at exit, so that a process starts and ends sooner.

    This changes the whole process, so it is only for those that are vplab's own.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def keep_freed_memory(*, however_large: bool = False) -> None:
    """Let the process reuse the memory that it has freed.

    By default glibc returns large arrays to the system, which makes each new one slow to allocate. Arrays of over 32 MB
    are still returned, unless `however_large` is set.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    if however_large:
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    else:
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
