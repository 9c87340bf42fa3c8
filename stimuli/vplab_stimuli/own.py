"""A lab's own stimulus, named by its import path. Its code is imported only in order to draw."""

import inspect
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from pydantic import ConfigDict
from vplab_core.errors import UserError
from vplab_core.settings import validate
from vplab_core.storage.files import checksum
from vplab_core.system.own_code import import_class, study_file

from vplab_stimuli.stimulus import Frame, Grid, Stimulus

Setting = bool | int | float | str | list[bool | int | float | str]


class OwnStimulus(Stimulus):
    """A stand-in for the lab's class that `kind` names. It holds that class's settings as they were written."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Setting]

    def _own_class(self) -> type[Stimulus]:
        found = import_class(self.kind, "stimulus.kind")
        if not issubclass(found, Stimulus):
            raise UserError(f"stimulus.kind = '{self.kind}' is no stimulus. Derive the class from vplab.Stimulus.")
        for key, field in Stimulus.model_fields.items():
            if key != "kind" and found.model_fields[key].default != field.default:
                raise UserError(f"{self.kind} gives {key} a default of its own. Set it in study.toml instead.")
        return found

    @property
    def peaks(self) -> tuple[float, float]:
        """Infinite bounds, because the extremes of a lab's stimulus are known only once it is drawn."""
        return -math.inf, math.inf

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


def file_hashes(stimuli: Iterable[Stimulus]) -> dict[str, str]:
    """Return the SHA-256 of each picture and font that some stimuli are drawn from, by its name."""
    names = dict.fromkeys(name for stimulus in stimuli for name in stimulus.files)
    return {name: checksum(study_file(name).path) for name in names}
