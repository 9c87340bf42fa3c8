"""Writing, copying and deleting files so that a crash leaves the old file or the new one."""

import errno
import hashlib
import os
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

SCRATCH = f".{'[0-9a-f]' * 8}-*"
"""A glob pattern for the temporary name that a file has while it is being written, and keeps after a crash."""

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?", re.IGNORECASE)


@retry(
    retry=retry_if_exception_type(PermissionError),
    wait=wait_exponential(multiplier=0.02),
    stop=stop_after_attempt(7),
    reraise=True,
)
def patiently(act: Callable[..., object], *arguments: object) -> None:
    """Call `act`, and keep trying for about a second if its file is in use.

    On Windows, a virus scanner holds each new file briefly.
    """
    act(*arguments)


def cause_of(error: OSError) -> str:
    """Say why a file could not be used, and what to do about it."""
    remedy = "Check that the drive is connected, and its permissions."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some disk space."
    elif isinstance(error, PermissionError):
        remedy = "Close it in other programs, such as Excel or a virus scanner, and check its permissions."
    path = error.filename2 or error.filename
    return f"{path}: {error.strerror}. {remedy}" if path else f"{error.strerror or error}. {remedy}"


def failure_of(step: Callable[[], object]) -> str | None:
    """Take a step that works on files, and return why it failed, or None. The caller can then go on with the others."""
    try:
        step()
    except OSError as error:
        return cause_of(error)
    return None


def failures_of(steps: Iterable[Callable[[], object]]) -> list[str]:
    """Take every step, and return the reason for each one that failed."""
    return [failure for step in steps if (failure := failure_of(step))]


def remove_files(paths: Iterable[Path]) -> list[str]:
    """Delete every file that can be deleted, and return the reason for each one that could not be."""
    return failures_of([partial(patiently, partial(path.unlink, missing_ok=True)) for path in paths])


def flush_to_disk(descriptor: int) -> None:
    """Wait until a file would survive a power cut. On macOS, fsync alone leaves it in the drive's own cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # not every file system supports this
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        patiently(scratch.replace, path)
    finally:
        with suppress(OSError):
            scratch.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes, *, sync: bool = True) -> None:
    """Replace a file in one step. `sync=False` is for files that can be derived again."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if sync:
            file.flush()
            flush_to_disk(file.fileno())
    if sync and os.name == "posix":
        # The new name survives a power cut only once its folder is synced. Windows cannot open folders.
        folder = os.open(path.parent, os.O_RDONLY)
        with suppress(OSError):
            flush_to_disk(folder)
        os.close(folder)


def copy_verified(source: Path, path: Path) -> None:
    """Replace `path` in one step by a copy of `source`, after syncing the copy and comparing their checksums."""
    with replacing(path) as scratch:
        patiently(shutil.copyfile, source, scratch)
        with scratch.open("r+b") as file:
            flush_to_disk(file.fileno())
        if checksum(scratch) != checksum(source):
            raise OSError(f"The copy of {source} differs from it")


def checksum(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def portable(path: Path) -> Path:
    """Return a relative path with `_` before each name that Windows reserves for a device, such as `con`."""
    return Path(*(f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name for name in path.parts))
