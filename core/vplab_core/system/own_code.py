"""A lab's own classes, named in study.toml by their import paths."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vplab_core.errors import UserError

IMPORT_PATH = r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*"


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
    """Find the modules of those names that are import paths in a study's folder too.

    Those found there are forgotten afterwards, so that an edit takes effect and two studies may each have a `mylab`.
    """
    packages = {name.split(":")[0].split(".")[0] for name in names if ":" in name}
    local = {name for name in packages if (folder / f"{name}.py").exists() or (folder / name).is_dir()}
    if local:
        sys.path.append(str(folder))  # last, so that a lab's random.py shadows nothing
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if local:
            sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.split(".")[0] in local]:
            del sys.modules[name]
