"""Finding a lab's own classes and files.

A class is named in study.toml by its import path, and a file by its path from the study's folder.
"""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from vplab_core import limits
from vplab_core.errors import UserError

IMPORT_PATH = r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*"
_STUDY_FOLDER: ContextVar[Path] = ContextVar("study_folder")


class StudyFile(NamedTuple):
    """A file with its time and size. As the key of a cache, it stops matching once the file is edited."""

    path: Path
    modified_ns: int
    size: int


def portable_path(name: str) -> Path:
    """Read a path from study.toml, in which backslashes work on every system."""
    return Path(name.replace("\\", "/"))


def study_file(name: str) -> StudyFile:
    """Find a picture or a font in the folder that `importing_from` has set."""
    if not name:
        raise UserError("an image names no file. Give it one, as file = 'pictures/face.png'.")
    path = _STUDY_FOLDER.get() / portable_path(name)
    limits.check_file(path, limits.PICTURE_BYTES)
    status = path.stat()
    return StudyFile(path, status.st_mtime_ns, status.st_size)


def import_class(path: str, setting: str) -> type:
    """Return the class that "module:Class" names."""
    module, name = path.split(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # a lab's module may raise anything
        raise UserError(
            f"{setting} = '{path}' cannot be imported ({type(error).__name__}: {error}). "
            f"Put {module}.py beside study.toml, or install it."
        ) from error
    return found if isinstance(found, type) else type(found)


@contextmanager
def importing_from(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Within the block, look in a study's folder for a lab's own modules and for any `study_file`.

    The modules are those of the `names` that have the form "module:Class". Those that are found in the folder are
    forgotten afterwards, so that an edit takes effect and two studies may each have a `mylab`.
    """
    packages = {name.split(":")[0].split(".")[0] for name in names if ":" in name}
    local = {name for name in packages if (folder / f"{name}.py").exists() or (folder / name).is_dir()}
    if local:
        sys.path.append(str(folder))  # last, so that a lab's random.py shadows nothing
    importlib.invalidate_caches()
    outer = _STUDY_FOLDER.set(folder)
    try:
        yield
    finally:
        _STUDY_FOLDER.reset(outer)
        if local:
            sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.split(".")[0] in local]:
            del sys.modules[name]
