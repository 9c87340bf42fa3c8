"""An append-only file of JSON lines that survives a crash at any byte.

Each line ends with the CRC-32 of its own content. The first line is written atomically and carries the format version.
A last line that is torn, which means that a crash left it unfinished, is passed over on reading, and moved to a file of
its own before the next append. Any other damage is refused, also in a last line that was written to its end.
"""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json
from vplab_core import limits
from vplab_core.storage.files import flush_to_disk, write_atomic
from vplab_core.storage.records import FORMAT, check_format, damaged

Line = dict[str, Any]
"""One line as JSON data. `formats` turns it into a typed record."""
_START = b'{"format":'
_CRC_BYTES = len(b',"crc":"01234567"}')
_LAST_BYTES = 8000
_encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def _encode(entry: Line) -> bytes:
    body = _encode_json(entry).encode()[:-1]
    return b'%s,"crc":"%08x"}\n' % (body, zlib.crc32(body))


def _decode(line: bytes) -> Line | None:
    """Return a line's entry, or None if its checksum does not match."""
    line = line.rstrip(b"\r\n")
    if line[-_CRC_BYTES:] != b',"crc":"%08x"}' % zlib.crc32(line[:-_CRC_BYTES]):
        return None
    entry: Line = from_json(line[:-_CRC_BYTES] + b"}")
    return entry


def to_bytes(first: Line, rest: Iterable[Line]) -> bytes:
    """Return the content of a journal."""
    return b"".join(map(_encode, [{"format": FORMAT, **first}, *rest]))


def read_first(path: Path) -> Line:
    """Return the first entry, without reading the others."""
    limits.check_file(path, limits.RECORD_BYTES)
    with path.open("rb") as file:
        line = file.readline()
    # The version is read before the checksum, because a later format may compute the checksum another way.
    if line.startswith(_START):
        version = line.removeprefix(_START)[:10].split(b",")[0].strip()
        if version.isdigit():
            check_format(path, int(version))
    entry = _decode(line)
    if entry is None or "format" not in entry:
        raise damaged(f"{path}, line 1,", "its checksum does not match")
    return entry


def _is_torn(line: bytes, *, ended: bool) -> bool:
    """Tell whether a crash could have left this line: only its start, or zeros where the disk had not written yet."""
    if b"\0" in line or not line.strip():
        return True
    has_checksum = re.search(rb',"crc":"[0-9a-f]{8}"}\s*$', line)
    return not ended and not has_checksum


class _Content(NamedTuple):
    entries: list[Line]
    """The whole entries after the first."""
    torn: bytes
    """What a crash left after them."""


def _scan(path: Path) -> _Content:
    read_first(path)
    lines = path.read_bytes().split(b"\n")
    last_filled = max(number for number, line in enumerate(lines) if line.strip(b"\0\r"))
    entries = []
    for number in range(1, len(lines)):
        if (entry := _decode(lines[number])) is not None:
            entries.append(entry)
        elif number >= last_filled and _is_torn(lines[number], ended=number < len(lines) - 1):
            return _Content(entries, torn=b"\n".join(lines[number:]))
        elif lines[number].strip():
            raise damaged(f"{path}, line {number + 1},", "its checksum does not match, as after any edit")
    return _Content(entries, torn=b"")


def read_rest(path: Path) -> list[Line]:
    """Return every whole entry after the first."""
    return _scan(path).entries


def read_last(path: Path) -> Iterator[Line]:
    """Return the last few whole entries, the latest first, without reading the others."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LAST_BYTES, 0))
        return filter(None, map(_decode, reversed(file.readlines())))


def extends(longer: Path, shorter: Path) -> bool:
    """Tell whether one journal begins with all the entries of another."""
    start = read_rest(shorter)
    return read_first(longer) == read_first(shorter) and read_rest(longer)[: len(start)] == start


class Appender:
    """Appends entries to a journal. The caller holds its lock.

    With `sync`, each entry is on the disk when `append` returns. The file is first read through to find a torn last
    line, unless the caller wrote the last entry itself and passes `is_whole`.
    """

    def __init__(self, path: Path, *, sync: bool = True, is_whole: bool = False) -> None:
        torn = b"" if is_whole else _scan(path).torn
        self._sync = sync
        self._file = path.open("r+b", buffering=0)
        self._end = self._file.seek(-len(torn), os.SEEK_END)
        if torn:
            write_atomic(path.with_name(f"{path.stem}-{self._end}-{zlib.crc32(torn):08x}.torn"), torn)
            self._file.truncate()
        self._file.seek(-1, os.SEEK_CUR)
        if self._file.read(1) != b"\n":
            self._write(b"\n")

    def _write(self, data: bytes) -> None:
        try:
            rest = data
            while rest:
                rest = rest[self._file.write(rest) :]
            if self._sync:
                flush_to_disk(self._file.fileno())
        except OSError:  # remove any part that was written, so that the write can be tried again
            self._file.truncate(self._end)
            self._file.seek(self._end)
            raise
        self._end += len(data)

    def append(self, entry: Line) -> None:
        """Add one entry, whole or not at all."""
        self._write(_encode(entry))

    def close(self) -> None:
        """Sync and close."""
        with self._file:
            flush_to_disk(self._file.fileno())
