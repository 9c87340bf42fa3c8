"""Degrees of visual angle and pixels.

Positions have their origin at the centre of the screen, x rightward and y up. Directions run counterclockwise
from rightward. A position in degrees has its eccentricity as its length.
"""

import math

from pydantic import Field
from vplab_core.settings import Settings

Point = tuple[float, float]


def polar(eccentricity_deg: float, direction_deg: float) -> Point:
    """Return the position, in degrees, at an eccentricity and direction."""
    angle = math.radians(direction_deg)
    return eccentricity_deg * math.cos(angle), eccentricity_deg * math.sin(angle)


class Screen(Settings):
    """A flat screen with square pixels, viewed head-on."""

    index: int = Field(0, ge=0, le=15)
    """Which monitor shows the stimuli, counted from 0."""
    width_px: int = Field(1920, ge=64, le=16384, multiple_of=2)
    """The monitor's native width, in pixels."""
    height_px: int = Field(1080, ge=64, le=16384, multiple_of=2)
    """The monitor's native height, in pixels."""
    width_cm: float = Field(52.1, ge=5, le=1000)
    """The width of the screen's lit area. Measure it."""
    distance_cm: float = Field(65.0, ge=10, le=1000)
    """The distance from the eyes to the centre of the screen. Measure it."""
    refresh_hz: float = Field(120.0, ge=20, le=1000)
    """The refresh rate that the monitor is set to."""

    @property
    def mode(self) -> str:
        """The resolution and the refresh rate, as text."""
        return f"{self.width_px} × {self.height_px} px, {self.refresh_hz:g} Hz"

    @property
    def distance_px(self) -> float:
        """The viewing distance, in pixels."""
        return self.distance_cm * self.width_px / self.width_cm

    def to_px(self, position_deg: Point) -> Point:
        """Convert a position from degrees to pixels: its radius becomes ``distance · tan(eccentricity)``."""
        eccentricity = math.hypot(*position_deg)
        scale = self.distance_px * math.tan(math.radians(eccentricity)) / eccentricity if eccentricity else 0
        return position_deg[0] * scale, position_deg[1] * scale

    def to_deg(self, position_px: Point) -> Point:
        """Convert a position from pixels to degrees."""
        radius = math.hypot(*position_px)
        scale = math.degrees(math.atan(radius / self.distance_px)) / radius if radius else 0
        return position_px[0] * scale, position_px[1] * scale

    def pixels_per_degree(self, eccentricity_deg: float = 0) -> float:
        """Return the local scale at an eccentricity e, which is ``distance_px · (π/180) / cos(e)^1.5``.

        That is the geometric mean of the radial scale, which grows as 1/cos²(e), and the tangential one, as 1/cos(e).
        One scale for both axes keeps a patch round and its tilt on the screen as asked for.
        """
        return self.distance_px * math.radians(1) / math.pow(math.cos(math.radians(eccentricity_deg)), 1.5)

    def holds(self, position_deg: Point, extent_deg: tuple[float, float]) -> bool:
        """Tell whether something of this width and height lies wholly on the screen."""
        if math.hypot(*position_deg) >= 90:
            return False
        x, y = self.to_px(position_deg)
        width, height = (side * self.pixels_per_degree(math.hypot(*position_deg)) for side in extent_deg)
        return abs(x) + width / 2 <= self.width_px / 2 and abs(y) + height / 2 <= self.height_px / 2
