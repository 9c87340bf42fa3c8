"""Random dots, of which a share moves together."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator, model_validator
from vplab_core.arrays import Array
from vplab_core.settings import Proportion

from vplab_stimuli.stimulus import Frame, Grid, Stimulus

Places = NDArray[np.complex128]
"""Positions or directions in degrees, as x + iy."""
_WORK_OF_SCATTERING = 10


class Dots(Stimulus):
    """Light dots that move within a disc.

    On each frame, a new random share of the dots steps in the common direction, and every other dot in a random one.
    """

    kind: str = "dots"
    """The name that selects this stimulus."""
    dots: int = Field(100, ge=1, le=5000)
    """The number of dots."""
    coherence: Proportion = 1.0
    """The share of the dots that move in the common direction, rounded to whole dots."""
    motion_deg: float = Field(90.0, ge=-720, le=720)
    """The direction of the coherent motion, counterclockwise from rightward: 90 is upward."""
    speed_deg_s: float = Field(5.0, gt=0, le=200)
    """Every dot's speed, in degrees a second."""
    dot_deg: float = Field(0.1, gt=0, le=2)
    """A dot's diameter."""

    @field_validator("coherence")
    @classmethod
    def _whole_dots(cls, coherence: float, info: ValidationInfo) -> float:
        dots: int = info.data.get("dots", 1)
        return round(coherence * dots) / dots

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 2 * self.dot_deg > self.size_deg:
            raise ValueError("dot_deg is more than half of size_deg; lower it")
        return self

    @property
    def darkest(self) -> float:
        """Zero, because the dots are lighter than the background."""
        return 0

    @property
    def moves(self) -> bool:
        """True, because every frame differs from the last."""
        return True

    def smallest_step(self, field: str) -> float:
        """Return the smallest drawable change of a field. Coherence changes by whole dots."""
        return 1 / self.dots if field == "coherence" else super().smallest_step(field)

    def work(self, pixels_per_degree: float, frames: int) -> float:
        """Estimate the cost of drawing, including the slow scattering of each dot's pixels into the frame."""
        dot_px = self.dot_deg * pixels_per_degree + 2
        return super().work(pixels_per_degree, frames) + _WORK_OF_SCATTERING * frames * self.dots * dot_px**2

    def bounds(self, grid: Grid) -> tuple[Frame, Frame]:
        """Return each pixel's lowest and highest contrast, given that a dot may be anywhere in the disc."""
        return np.zeros(grid.shape), self.contrast * (np.hypot(grid.x_deg, grid.y_deg) <= self.size_deg / 2)

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if a dot is smaller than a pixel."""
        if self.dot_deg * pixels_per_degree < 1:
            return f"dot_deg = {self.dot_deg:g} is less than a pixel. Raise it"
        return super().too_fine(pixels_per_degree)

    def places(self, times_s: Array, rng: np.random.Generator) -> Iterator[Places]:
        """Move the dots. One that leaves the disc comes in at the other end of its path.

        Parameters
        ----------
        times_s : ndarray, shape (frames,)
            The onset of each frame.
        rng : Generator
            Draws the first places, and on each frame the coherent dots and the directions of the others.

        Yields
        ------
        ndarray of complex, shape (dots,)
            Each frame's places in degrees from the centre, as x + iy.
        """
        count = round(self.dots)
        radius = (self.size_deg - self.dot_deg) / 2
        places = radius * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
        yield places
        for seconds in np.diff(times_s):
            angles = rng.uniform(0, 2 * np.pi, count)
            coherent = rng.permutation(count)[: round(self.coherence * count)]
            angles[coherent] = math.radians(self.motion_deg)
            headings = np.exp(1j * angles)
            turned = places / headings  # each dot now travels along the real axis
            half_path = np.sqrt(np.maximum(radius**2 - turned.imag**2, 1e-12))
            along = (turned.real + self.speed_deg_s * seconds + half_path) % (2 * half_path) - half_path
            places = (along + 1j * turned.imag) * headings
            yield places

    def draw(self, grid: Grid, rng: np.random.Generator) -> Iterator[Frame]:
        """Yield the frames. A pixel on a dot's edge is partly lit, so that steps of less than a pixel show."""
        rows, columns = grid.shape
        radius_px = self.dot_deg / 2 / grid.pixel_deg
        near = np.arange(-math.ceil(radius_px), math.ceil(radius_px) + 1)
        for places in self.places(grid.times_s, rng):
            # Shaped (dots, rows near a dot, columns near it).
            x = ((places.real - grid.x_deg[0, 0]) / grid.pixel_deg)[:, None, None]
            y = ((grid.y_deg[0, 0] - places.imag) / grid.pixel_deg)[:, None, None]
            column = (np.rint(x).astype(int) + near).clip(0, columns - 1)
            row = (np.rint(y).astype(int) + near[:, None]).clip(0, rows - 1)
            lit = (radius_px + 0.5 - np.sqrt((column - x) ** 2 + (row - y) ** 2)).clip(0, 1)
            frame = np.zeros(rows * columns, np.float32)
            np.maximum.at(frame, (row * columns + column).ravel(), (self.contrast * lit).astype(np.float32).ravel())
            yield frame.reshape(rows, columns)
