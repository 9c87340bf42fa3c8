"""Locks that keep two programs from changing the same files."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from vplab_core.errors import Busy

_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # filelock handles ENOSYS itself


def _soft_lock(path: Path) -> Path:
    return path.with_suffix(".soft.lock")


def lock_file(path: Path) -> Path:
    """Return the file to delete, to break a lock that has outlived its program."""
    return _soft_lock(path) if _soft_lock(path).exists() else path


def _acquire(path: Path, stack: ExitStack, *, wait_s: float) -> None:
    try:
        stack.enter_context(filelock.FileLock(path, timeout=wait_s))
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # A soft lock is held while its file exists. It needs another name, because a system lock leaves its file.
        stack.enter_context(filelock.SoftFileLock(_soft_lock(path), timeout=wait_s))


@contextmanager
def locked(path: Path, busy: str, wait_s: float = 0) -> Iterator[None]:
    """Hold a lock that the system frees when its process dies.

    If another program still holds it after `wait_s`, `Busy` is raised with the message `busy`. Where the file system
    has no locks, the lock is a file that exists while it is held.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            _acquire(path, stack, wait_s=wait_s)
        except filelock.Timeout:
            if (held := lock_file(path)) != path:
                busy += f" If none is running on any machine, delete {held}."
            raise Busy(busy) from None
        yield
