"""Objects' views on disk: a file of raw grey levels for each object, read one view at a time."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array

VIEWPOINTS = tuple((inclination, azimuth) for inclination in range(30, 111, 10) for azimuth in range(0, 360, 36))
"""Each camera's inclination and azimuth, in degrees."""
BASE_VIEWPOINT = (80, 36)


def direction(inclination_deg: float, azimuth_deg: float) -> Array:
    """Return the unit vector towards a camera. Y is up, and inclination 0 looks straight down."""
    tilt, turn = np.radians([inclination_deg, azimuth_deg])
    return np.array([np.sin(tilt) * np.sin(turn), np.cos(tilt), np.sin(tilt) * np.cos(turn)])


def is_cached(path: Path, n_views: int, side_px: int) -> bool:
    """Tell whether the file of an object's views exists and is complete."""
    return path.is_file() and path.stat().st_size == n_views * side_px**2


@functools.lru_cache(maxsize=4096)  # holds the base views of the paper's 2,500 objects, in at most 67 MB at 128 px
def _read_view(path: Path, view: int, size: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(view * size)
        return file.read(size)


@dataclass(frozen=True)
class ViewSet:
    """Objects that were all seen from the same viewpoints."""

    files: tuple[Path, ...]
    classes: tuple[str, ...]
    """Each object's class."""
    side_px: int
    viewpoints: tuple[tuple[int, int], ...] = VIEWPOINTS

    def __len__(self) -> int:
        return len(self.files)

    @functools.cached_property
    def base_view(self) -> int:
        """The index of the viewpoint that is nearest to the base view of Biscione and Bowers (2022)."""
        return int(np.argmax([direction(*viewpoint) @ direction(*BASE_VIEWPOINT) for viewpoint in self.viewpoints]))

    def read(self, objects: Iterable[int], views: Iterable[int]) -> NDArray[np.uint8]:
        """Return one view of each object, shaped (images, 1, side, side)."""
        side = self.side_px
        parts = (_read_view(self.files[index], int(view), side**2) for index, view in zip(objects, views, strict=True))
        return np.frombuffer(bytearray().join(parts), np.uint8).reshape(-1, 1, side, side)
