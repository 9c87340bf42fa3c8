"""Reading text as people save it, and writing so that a crash leaves the old file or the new one."""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
import time
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import chardet
import filelock

from vplab_core import limits
from vplab_core.errors import Busy, Damaged, UserError

FORMAT = 3
"""That of every file that is written. A new one takes a study in `tests/stored`."""
SCRATCH = f".{'[0-9a-f]' * 8}-*"
"""Matches the name that a file has while it is being written, and keeps after a crash."""

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DOS_END_OF_FILE = "\x1a"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?", re.IGNORECASE)
_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # filelock itself sees to ENOSYS


def read_text(path: Path, limit: int) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, with one form for line ends and for accents."""
    limits.check_file(path, limit)
    data = path.read_bytes()
    # DOS's mark would make a short file pass for binary.
    evidence = data.replace(_DOS_END_OF_FILE.encode(), b"\n")
    found = chardet.detect(evidence, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, no_match_encoding=None)
    if found["encoding"] is None:
        raise UserError(f"{path} is not a text file that vplab can read. Save it as UTF-8 text or as CSV.")
    try:
        text = data.decode(found["encoding"])
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is broken at byte {error.start}. Save it as UTF-8 text.") from None
    text = text.rstrip(_DOS_END_OF_FILE).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path} is not a text file: line {line} has a NUL byte. Save it as CSV or UTF-8 text.")
    return unicodedata.normalize("NFC", text)


def patiently(act: Callable[..., object], *arguments: object) -> None:
    """Try again for a second if a file is held. On Windows, a virus scanner holds each new one briefly."""
    for wait_s in (0.01, 0.02, 0.05, 0.1, 0.3, 0.5):
        with suppress(PermissionError):
            act(*arguments)
            return
        time.sleep(wait_s)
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
    """Do one of many steps on files. If it fails, return why, so that the others go on."""
    try:
        step()
    except OSError as error:
        return cause_of(error)
    return None


def remove_files(paths: Iterable[Path]) -> list[str]:
    """Delete all that can be deleted, and return why any file could not be."""
    steps = [partial(patiently, partial(path.unlink, missing_ok=True)) for path in paths]
    return [failure for step in steps if (failure := failure_of(step))]


def flush_to_disk(descriptor: int) -> None:
    """Return once a file would survive a power cut. On macOS, fsync leaves it in the drive's own cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # not every file system can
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
    """Replace a file in one step by a copy of another, which is synced and read back."""
    with replacing(path) as scratch:
        patiently(shutil.copyfile, source, scratch)
        with scratch.open("r+b") as file:
            flush_to_disk(file.fileno())
        if checksum(scratch) != checksum(source):
            raise OSError(f"The copy of {source} differs from it")


def write_record(path: Path, record: Mapping[str, Any], *, sync: bool = True) -> None:
    """Store a JSON object with its format."""
    write_atomic(path, json.dumps({"format": FORMAT, **record}, allow_nan=False) + "\n", sync=sync)


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` stored."""
    try:
        limits.check_file(path, limits.RECORD_BYTES)
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from error
    if not isinstance(record, dict):
        raise damaged(path, "it is not a JSON object")
    check_format(path, record.pop("format", None))
    return record


def check_format(path: Path, version: object) -> None:
    """Refuse a file that a newer vplab wrote."""
    if not isinstance(version, int) or version < 1:
        raise damaged(path, f"its format is {version!r}, where a whole number such as 1 belongs")
    if version > FORMAT:
        raise UserError(
            f"{path} has format {version}, and this vplab knows formats up to {FORMAT}. "
            "Upgrade vplab. The file was not changed."
        )


def damaged(place: Path | str, why: str) -> Damaged:
    """Build the error for a stored file that cannot be read."""
    return Damaged(f"{place} is damaged: {why}. Restore it from the backup. The file was not changed.")


def checksum(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def natural_key(text: str) -> list[str | int]:
    """Sort key that puts `day2` before `day10`."""
    parts = re.split(r"([0-9]{1,30})", text)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def portable(path: Path) -> Path:
    """Return a relative path with `_` before each name that Windows keeps for a device, such as `con`."""
    return Path(*(f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name for name in path.parts))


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
        # It has a name of its own, because the system's lock leaves its file behind when it is free.
        stack.enter_context(filelock.SoftFileLock(_soft_lock(path), timeout=wait_s))


@contextmanager
def locked(path: Path, busy: str, wait_s: float = 0) -> Iterator[None]:
    """Hold a lock that the system frees when its process dies. `busy` is the message if another has it.

    Where the file system has no locks, the lock is a file that exists while it is held.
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
