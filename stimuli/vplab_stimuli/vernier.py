"""The Vernier: two lines, end to end, of which one is displaced sideways."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from vplab_stimuli.stimulus import Frame, Grid, Stimulus

_SIGMAS_PER_WIDTH = 2.355
_NARROWEST_PX = 1.4  # from here on, the centroid of the sampled profile is within 0.005 px of the line's centre


class Vernier(Stimulus):
    """Two light lines, end to end, with a sideways offset. size_deg is their length together, including the gap.

    Each line has a Gaussian profile, so that the offset can be a fraction of a pixel.
    """

    kind: str = "vernier"
    """The name that selects this stimulus."""
    offset_deg: float = Field(0.0, ge=-10, le=10)
    """How far the upper line lies to the left of the lower one, which is a counterclockwise step."""
    orientation_deg: float = Field(0.0, ge=-720, le=720)
    """The rotation of both lines together, counterclockwise: 0 is vertical."""
    width_deg: float = Field(0.06, gt=0, le=10)
    """A line's full width at half its contrast."""
    gap_deg: float = Field(0.1, ge=0, le=40)
    """The gap between the lines' inner ends."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gap_deg >= self.size_deg:
            raise ValueError("gap_deg leaves no room for the lines; lower it, or raise size_deg")
        if abs(self.offset_deg) > self.size_deg / 2:
            raise ValueError("offset_deg is more than half of size_deg; lower it")
        return self

    @property
    def reach_deg(self) -> float:
        """The distance to a line's outer corner at the largest offset, so that the patch is the same at every level."""
        return math.hypot(self.size_deg / 2, self.size_deg / 4 + 2 * self.width_deg)

    @property
    def darkest(self) -> float:
        """Zero, because the lines are lighter than the background."""
        return 0

    def seen_as_turn(self, field: str) -> bool:
        """Tell whether raising a field looks counterclockwise, as raising the offset does."""
        return field == "offset_deg" or super().seen_as_turn(field)

    def span(self, field: str) -> tuple[float, float]:
        """Return the range of a field. The offset stays within half of the size."""
        if field == "offset_deg":
            return -self.size_deg / 2, self.size_deg / 2
        return super().span(field)

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if a line is too narrow for its pixels to carry its position."""
        if self.width_deg * pixels_per_degree < _NARROWEST_PX:
            return f"width_deg = {self.width_deg:g} is too narrow to be placed between pixels. Raise it"
        return super().too_fine(pixels_per_degree)

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Draw the two lines, each displaced by half of the offset.

        Returns
        -------
        ndarray, shape (rows, columns)
            Contrast. It is Gaussian across a line, and at a line's end goes by the share of the pixel that is covered.
        """
        own = grid.turned(self.orientation_deg)
        across, along = own.x_deg, own.y_deg
        from_centre = across + np.sign(along) * self.offset_deg / 2
        profile = np.exp(-0.5 * (from_centre * _SIGMAS_PER_WIDTH / self.width_deg) ** 2)
        from_end = np.minimum(np.abs(along) - self.gap_deg / 2, self.size_deg / 2 - np.abs(along))
        covered = np.clip(from_end / grid.pixel_deg + 0.5, 0, 1)
        return np.asarray(self.contrast * profile * covered)
