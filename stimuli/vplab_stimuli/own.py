"""A lab's own stimulus, named by its import path. Its code is imported only in order to draw."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import ConfigDict
from vplab_core.errors import UserError
from vplab_core.files import checksum
from vplab_core.settings import validate

from vplab_stimuli.stimulus import Frame, Grid, Stimulus

IMPORT_PATH = r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*"
Setting = bool | int | float | str | list[bool | int | float | str]


class OwnStimulus(Stimulus):
    """Holds a lab's settings as they were written, and stands in for the class that `kind` names."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Setting]

    def _own_class(self) -> type[Stimulus]:
        module, name = self.kind.split(":")
        try:
            found = getattr(importlib.import_module(module), name)
        except Exception as error:  # a lab's module may raise anything
            raise UserError(
                f"stimulus.kind = '{self.kind}' cannot be imported ({type(error).__name__}: {error}). "
                f"Put {module}.py beside study.toml, or install it."
            ) from error
        if not (isinstance(found, type) and issubclass(found, Stimulus)):
            raise UserError(f"stimulus.kind = '{self.kind}' is no stimulus. Derive the class from vplab.Stimulus.")
        for key, field in Stimulus.model_fields.items():
            if key != "kind" and found.model_fields[key].default != field.default:
                raise UserError(f"{self.kind} gives {key} a default of its own. Set it in study.toml instead.")
        return found

    def source_hash(self) -> str:
        """Return the SHA-256 of the file that defines the class."""
        return checksum(Path(inspect.getfile(self._own_class())))

    def _loaded(self) -> Stimulus:
        return validate(self._own_class(), self.values(), self.kind, table="stimulus")

    def frames(self, grid: Grid, rng: np.random.Generator) -> Iterator[Frame]:
        """Yield the frames of the lab's class, refusing any that cannot be shown."""
        stimulus = self._loaded()
        try:
            frames = [np.broadcast_to(frame, grid.shape).astype(np.float32) for frame in stimulus.frames(grid, rng)]
        except Exception as error:  # a lab's code may raise anything
            raise UserError(f"{self.kind} failed to draw ({type(error).__name__}: {error}). Mend its draw.") from error
        if len(frames) not in (1, len(grid.times_s)) or not all(np.isfinite(frame).all() for frame in frames):
            raise UserError(
                f"{self.kind} must draw finite contrasts: one array of (rows, columns), or one for each of "
                "grid.times_s. Mend its draw."
            )
        yield from frames


@contextmanager
def importing_from(folder: Path, stimuli: Iterable[Stimulus]) -> Iterator[None]:
    """Find the modules of own stimuli in a study's folder too.

    Those found there are forgotten afterwards, so that an edit takes effect and two studies may each have a `mylab`.
    """
    packages = {s.kind.split(":")[0].split(".")[0] for s in stimuli if isinstance(s, OwnStimulus)}
    local = {name for name in packages if (folder / f"{name}.py").exists() or (folder / name).is_dir()}
    added = [str(folder)] if local else []
    sys.path += added  # last, so that a lab's random.py shadows nothing
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)
        for name in [name for name in sys.modules if name.split(".")[0] in local]:
            del sys.modules[name]
