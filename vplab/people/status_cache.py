"""A cache of the rows of `vplab status`, so that a large study's journals are read again only if they have changed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from vplab_core.errors import UserError
from vplab_core.provenance import fingerprint
from vplab_core.storage.files import SCRATCH, checksum, remove_files
from vplab_core.storage.records import read_record, write_record
from vplab_participants import index

from vplab.workspace import Workspace

_WORTH_KEEPING = 50  # people; a smaller study is read quickly enough without a cache
_PATH = Path("cache", "status.json")
_SKIPPED_FOLDERS = ("gaze", "edf")


def _file_states(folder: str) -> Iterator[tuple[str, int, int]]:
    """Yield the path, the size and the modification time of each file below a folder, except for gaze data."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                stat = entry.stat()
                yield entry.path, stat.st_size, stat.st_mtime_ns
            elif entry.name not in _SKIPPED_FOLDERS:
                yield from _file_states(entry.path)


class StatusCache:
    """The cached rows. A row is valid until study.toml, the person's files or their row of participants.tsv change."""

    def __init__(self, space: Workspace, columns: tuple[str, ...]) -> None:
        self._path = space.folder / _PATH
        self._register = space.register
        self._shared = [checksum(space.folder / "study.toml"), columns]
        self._index = index.read(self._register.root / index.NAME)
        self._stored: dict[str, Any] = {}
        self._current: dict[str, Any] = {}
        with suppress(UserError, OSError, KeyError):
            self._stored = read_record(self._path)["rows"]

    def stamp(self, label: str) -> str:
        """Return a hash of all that a person's row depends on. Take it before their files are read."""
        folder = self._register.folder(label)
        files = [*_file_states(str(folder)), *_file_states(str(self._register.root / folder.name))]
        return fingerprint([self._shared, list(self._index.get(label, {}).values()), sorted(files)])

    def get(self, stamp: str) -> dict[str, Any] | None:
        """Return the row that was stored under this stamp, if there is one."""
        return self._stored.get(stamp)

    def put(self, stamp: str, row: dict[str, Any]) -> None:
        """Keep a row of JSON data."""
        self._current[stamp] = row

    def save(self) -> None:
        """Store the rows that were put, if the study is large enough. A failure to write only makes `status` slower."""
        if len(self._current) >= _WORTH_KEEPING and self._current.keys() != self._stored.keys():
            with suppress(OSError):
                write_record(self._path, {"rows": self._current}, sync=False)


def remove(study: Path) -> list[str]:
    """Delete the cache, because its rows name people, and return a message for each failure."""
    path = study / _PATH
    return remove_files([path, *path.parent.glob(SCRATCH + path.name)])
