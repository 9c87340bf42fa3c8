"""Noise: a mask, a frame of external noise, or a texture to be identified."""

import functools
import math
import random
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from vplab_core import limits

from vplab_stimuli.stimulus import Frame, Grid, Stimulus, covered

_MOST_CYCLES = 128
_MOST_ELEMENTS = 2048


@functools.lru_cache(maxsize=limits.CHOICES)
def _fixed_draws(pattern: int, side: int) -> NDArray[np.float64]:
    """Return a square of uniform draws. Unlike NumPy's, Python's are the same in every version."""
    rng = random.Random(pattern)
    return np.array([rng.random() for _ in range(side * side)]).reshape(side, side)


class Noise(Stimulus):
    """A square of Gaussian noise. size_deg is its side, and contrast is its standard deviation."""

    kind: str = "noise"
    """The name that selects this stimulus."""
    element_deg: float = Field(0.1, ge=0.001, le=10)
    """The side of each square element of the noise. It is ignored if band_cpd is given."""
    band_cpd: Annotated[list[Annotated[float, Field(ge=0, le=60)]], Field(min_length=2, max_length=2)] | None = None
    """The lowest and the highest spatial frequency of band-pass noise. All waves in the band have the same amplitude,
    and random phases."""
    pattern: int | None = Field(None, ge=0)
    """A number that fixes the noise pattern, so that it is the same on every trial and every screen. If unset, each
    trial has a new pattern."""

    has_corners: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.band_cpd is None:
            if self.size_deg / self.element_deg > _MOST_ELEMENTS:
                raise ValueError(f"size_deg has more than {_MOST_ELEMENTS} elements; raise element_deg")
        elif self.band_cpd[1] * self.size_deg > _MOST_CYCLES:
            raise ValueError(f"band_cpd has more than {_MOST_CYCLES} cycles in size_deg; lower one of them")
        elif not self._in_band()[1].any():
            raise ValueError("band_cpd holds no wave that fits into size_deg; give the lower first, or widen it")
        return self

    def _in_band(self) -> tuple[NDArray[np.int_], NDArray[np.bool_]]:
        """Return the whole numbers of cycles across the square, and which pairs of them are waves in the band."""
        low, high = (frequency * self.size_deg for frequency in self.band_cpd or ())
        cycles = np.arange(-math.floor(high), math.floor(high) + 1)
        radius = np.hypot(cycles, cycles[:, None]).round(9)
        is_first_of_pair = (cycles[:, None] > 0) | ((cycles[:, None] == 0) & (cycles > 0))
        return cycles, is_first_of_pair & (radius >= round(low, 9)) & (radius <= round(high, 9))

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if an element is smaller than a pixel, or a cycle smaller than two."""
        if self.band_cpd is None and self.element_deg * pixels_per_degree < 1:
            return f"element_deg = {self.element_deg:g} is less than a pixel. Raise it"
        if self.band_cpd and self.band_cpd[1] > pixels_per_degree / 2:
            return f"band_cpd reaches {self.band_cpd[1]:g}, which is finer than the screen's pixels. Lower it"
        return super().too_fine(pixels_per_degree)

    @property
    def peaks(self) -> tuple[float, float]:
        """Zeros. Gaussian noise has no bounds, so it is left out here, and its clipped pixels are counted instead."""
        return 0, 0

    def bounds(self, grid: Grid) -> tuple[Frame, Frame]:
        """Return zeros, for the same reason as `peaks`."""
        return np.zeros(grid.shape), np.zeros(grid.shape)

    def _uniform(self, side: int, rng: np.random.Generator) -> NDArray[np.float64]:
        return rng.random((side, side)) if self.pattern is None else _fixed_draws(self.pattern, side)

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the one frame, of square elements or of the waves in the band."""
        from scipy.special import ndtri

        x, y = grid.x_deg.ravel() / self.size_deg + 0.5, 0.5 - grid.y_deg.ravel() / self.size_deg
        if self.band_cpd is None:
            across = self.size_deg / self.element_deg
            values = ndtri(self._uniform(math.ceil(across), rng).clip(1e-12))
            rows, columns = ((axis * across).astype(int).clip(0, len(values) - 1) for axis in (y, x))
            noise = values[rows][:, columns]
        else:
            cycles, in_band = self._in_band()
            waves = in_band * np.exp(2j * np.pi * self._uniform(len(cycles), rng)) * math.sqrt(2 / in_band.sum())
            noise = (np.exp(2j * np.pi * np.outer(y, cycles)) @ waves @ np.exp(2j * np.pi * np.outer(cycles, x))).real
        square = covered(grid.x_deg, self.size_deg, grid.pixel_deg) * covered(grid.y_deg, self.size_deg, grid.pixel_deg)
        return np.asarray(self.contrast * noise * square)
