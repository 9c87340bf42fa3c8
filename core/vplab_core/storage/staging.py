"""Changing many files of a folder so that all of the changes happen or none, even if the program is killed.

New files are first written to a staging folder. Writing the list of changes there commits them, and they are then moved
into place. If the program dies before that is done, the next one to open the folder calls `finish`.
"""

import functools
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from vplab_core.storage.files import copy_verified, patiently, write_atomic
from vplab_core.storage.locks import locked
from vplab_core.storage.records import read_record, write_record

_FOLDER = ".staged"
_CHANGE_LIST = "changes.json"


class StagedChanges:
    """The files to write and to remove. Each is named by its final path, and none is touched before the commit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.written: list[str] = []
        self.removed: list[str] = []

    def _staged(self, path: Path) -> Path:
        """Note that `path` is to be written, and return where its content waits until then."""
        self.written.append(path.relative_to(self._root).as_posix())
        return self._root / _FOLDER / str(len(self.written))

    def write(self, path: Path, content: bytes) -> None:
        """Give a file this content."""
        write_atomic(self._staged(path), content)

    def copy(self, source: Path, path: Path) -> None:
        """Make a file a copy of another."""
        copy_verified(source, self._staged(path))

    def remove(self, path: Path) -> None:
        """Remove a file."""
        self.removed.append(path.relative_to(self._root).as_posix())


def _lock(root: Path, *, wait_s: float = 0) -> AbstractContextManager[None]:
    busy = f"Another vplab program is merging or importing into {root}. Let it finish."
    return locked(root / f"{_FOLDER}.lock", busy, wait_s=wait_s)


def _finish(root: Path) -> None:
    staged = root / _FOLDER
    if (staged / _CHANGE_LIST).exists():
        changes = read_record(staged / _CHANGE_LIST)
        for number, name in enumerate(changes["written"], 1):
            if (staged / str(number)).exists():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                patiently((staged / str(number)).replace, root / name)
        for name in changes["removed"]:
            patiently(functools.partial((root / name).unlink, missing_ok=True))
        (staged / _CHANGE_LIST).unlink()
    shutil.rmtree(staged, ignore_errors=True)


def finish(root: Path) -> None:
    """Clear up after a program that was killed: complete its changes if it had committed them, or else discard them."""
    if (root / _FOLDER).exists():
        with _lock(root, wait_s=30):
            _finish(root)


@contextmanager
def changing(root: Path) -> Iterator[StagedChanges]:
    """Collect changes to files below `root`, and make them all if the block ends without an error."""
    with _lock(root):
        changes = StagedChanges(root)
        try:
            yield changes
            write_record(root / _FOLDER / _CHANGE_LIST, {"written": changes.written, "removed": changes.removed})
        finally:
            _finish(root)
