"""The bar: a rectangle with smooth edges."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from vplab_stimuli.stimulus import Frame, Grid, SolidShape, covered


class Bar(SolidShape):
    """A light or a dark line. `length_deg` and `width_deg` give its size, so `size_deg` is ignored."""

    kind: str = "bar"
    """The name that selects this stimulus."""
    length_deg: float = Field(1.0, gt=0, le=40)
    """The bar's length, from end to end."""
    width_deg: float = Field(0.1, gt=0, le=40)
    """The bar's width. One that is narrower than a pixel is drawn fainter, with the same amount of light."""

    pointwise: ClassVar[bool] = True

    @property
    def period_deg(self) -> float:
        """Half a turn, because the bar's ends are alike."""
        return 180

    @property
    def diameter_deg(self) -> float:
        """The bar's diagonal, from corner to corner."""
        return math.hypot(self.length_deg, self.width_deg)

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if the bar is narrower or shorter than half a pixel."""
        if min(self.width_deg, self.length_deg) * pixels_per_degree < 0.5:
            return f"width_deg = {self.width_deg:g} or length_deg = {self.length_deg:g} is below half a pixel. Raise it"
        return super().too_fine(pixels_per_degree)

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the one frame, in which a pixel has the contrast times the share of it that the bar covers."""
        own = grid.turned(self.orientation_deg)
        across = covered(own.x_deg, self.width_deg, grid.pixel_deg)
        return self.contrast * across * covered(own.y_deg, self.length_deg, grid.pixel_deg)
