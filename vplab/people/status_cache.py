"""The rows of `status`, kept so that a large study's journals are read again only where a file has changed."""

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

_WORTH_KEEPING = 50  # people
_PATH = Path("cache", "status.json")
_UNREAD = ("gaze", "edf")


def _states(folder: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name, the size and the time of change of each file within a folder, however deep."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                stat = entry.stat()
                yield entry.path, stat.st_size, stat.st_mtime_ns
            elif entry.name not in _UNREAD:
                yield from _states(entry.path)


class StatusCache:
    """A row holds while study.toml, the person's files and their row of participants.tsv stay as they were."""

    def __init__(self, space: Workspace, columns: tuple[str, ...]) -> None:
        self._path = space.folder / _PATH
        self._register = space.register
        self._shared = [checksum(space.folder / "study.toml"), columns]
        self._index = index.read(self._register.root / index.NAME)
        self._held: dict[str, Any] = {}
        self._today: dict[str, Any] = {}
        with suppress(UserError, OSError, KeyError):
            self._held = read_record(self._path)["rows"]

    def stamp(self, label: str) -> str:
        """Return what stands for all that a person's row rests on. Take it before reading them."""
        folder = self._register.folder(label)
        files = [*_states(str(folder)), *_states(str(self._register.root / folder.name))]
        return fingerprint([self._shared, list(self._index.get(label, {}).values()), sorted(files)])

    def get(self, stamp: str) -> dict[str, Any] | None:
        """Return the row that was kept."""
        return self._held.get(stamp)

    def put(self, stamp: str, row: dict[str, Any]) -> None:
        """Keep a row of JSON data."""
        self._today[stamp] = row

    def save(self) -> None:
        """Store the rows that were put, if that pays. A study that cannot be written to is only slower."""
        if len(self._today) >= _WORTH_KEEPING and self._today.keys() != self._held.keys():
            with suppress(OSError):
                write_record(self._path, {"rows": self._today}, sync=False)


def remove(study: Path) -> list[str]:
    """Delete the rows, for they name people, and return why that failed."""
    path = study / _PATH
    return remove_files([path, *path.parent.glob(SCRATCH + path.name)])
