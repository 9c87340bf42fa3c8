"""The base of every stimulus: frozen settings that draw frames of contrast on a grid in degrees."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from vplab_core.arrays import Array
from vplab_core.settings import Proportion, Settings

from vplab_stimuli.geometry import Point, polar

if TYPE_CHECKING:
    from PIL.Image import Image

Frame = NDArray[np.floating[Any]]
"""Contrast, (luminance − background) / background, as (rows, columns) with row 0 at the top."""
TURNS_DEG = {"orientation_deg": 45.0, "motion_deg": 90.0}
"""The fields that are angles, and how far each can turn before it starts to look less different again."""
PLACE_FIELDS = {"eccentricity_deg", "direction_deg", "shift_x_deg", "shift_y_deg"}
SignedContrast = Annotated[float, Field(ge=-1, le=1000)]
_OPEN_BOUND = 1e-6
_DIGITS = 6  # so that −90° and 270° are one place


class Grid(NamedTuple):
    """Where and when a stimulus is sampled. The origin is its centre, x is rightward and y is up."""

    x_deg: Array
    """The horizontal position of each pixel's centre, shaped (1, columns)."""
    y_deg: Array
    """The vertical position of each pixel's centre, shaped (rows, 1). It falls from the top row to the bottom."""
    pixel_deg: float
    times_s: Array
    """The onset of each frame, from 0."""

    @classmethod
    def square(cls, reach_deg: float, pixels_per_degree: float, *, frames: int = 1, refresh_hz: float = 1) -> "Grid":
        """Return a grid with an even side, which a screen shows without resampling."""
        half = math.ceil(reach_deg * pixels_per_degree)
        axis = (np.arange(2 * half) - half + 0.5) / pixels_per_degree
        return cls(
            x_deg=axis[None, :],
            y_deg=-axis[:, None],
            pixel_deg=1 / pixels_per_degree,
            times_s=np.arange(frames) / refresh_hz,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.y_deg.size, self.x_deg.size

    def turned(self, angle_deg: Frame | float) -> "Grid":
        """Return each pixel's position in the axes of a stimulus that is rotated counterclockwise by this much."""
        angle = angle_deg * (math.pi / 180)
        cos, sin = (math.cos(angle), math.sin(angle)) if isinstance(angle, float) else (np.cos(angle), np.sin(angle))
        return self._replace(x_deg=self.x_deg * cos + self.y_deg * sin, y_deg=self.y_deg * cos - self.x_deg * sin)


def covered(distance: Array, width: float, pixel: float) -> Array:
    """Return the share of a pixel that a stripe covers, at a distance from its middle. All lengths have one unit."""
    return np.asarray(np.clip((width / 2 - np.abs(distance)) / pixel + 0.5, 0, min(width / pixel, 1)))


def sampled(image: "Image", grid: Grid, *, height_deg: float) -> Frame:
    """Return a centred image's values at a grid's pixels, and 0 beyond it. It is first resized to the grid's scale."""
    from scipy.ndimage import map_coordinates

    width_deg = height_deg * image.width / image.height
    columns, rows = (max(round(side / grid.pixel_deg), 1) for side in (width_deg, height_deg))
    values = np.asarray(image.resize((columns, rows)), dtype=np.float32)
    at = np.broadcast_arrays(
        (0.5 - grid.y_deg / height_deg) * rows - 0.5, (0.5 + grid.x_deg / width_deg) * columns - 0.5
    )
    return np.asarray(map_coordinates(values, at, order=3, mode="grid-constant"))


class Stimulus(Settings):
    """The base of every stimulus. A lab's own adds its settings as annotated fields, and defines `draw`.

    >>> import vplab
    >>> class Disc(vplab.Stimulus):
    ...     radius_deg: float = 1.0
    ...
    ...     def draw(self, grid, rng):
    ...         inside = grid.x_deg**2 + grid.y_deg**2 <= self.radius_deg**2
    ...         return self.contrast * inside
    >>> disc = Disc(radius_deg=0.5, eccentricity_deg=5)
    >>> disc.radius_deg, disc.contrast, disc.position_deg
    (0.5, 0.5, (5.0, 0.0))
    """

    kind: str = ""
    """The kind of stimulus: "gabor", "vernier", "dots", "bar", "letter", "array", "image" or "noise". Name a stimulus
    of your own as "module:Class"."""
    contrast: Proportion = 0.5
    """The peak contrast: how far the luminance departs from the background's, as a share of the background's."""
    size_deg: float = Field(3.0, ge=0.1, le=40)
    """The stimulus's diameter, in degrees of visual angle."""
    eccentricity_deg: float = Field(0.0, ge=0, le=60)
    """The distance from the fixation point to the stimulus's centre. 0 is the fovea."""
    direction_deg: float = Field(0.0, ge=-360, le=360)
    """The direction from the fixation point to the stimulus, counterclockwise from rightward: 90 is above it."""
    shift_x_deg: float = Field(0.0, ge=-60, le=60)
    """A shift to the right, from the place that eccentricity_deg and direction_deg give. It uses the screen's scale at
    that place, and can be a fraction of a pixel."""
    shift_y_deg: float = Field(0.0, ge=-60, le=60)
    """A shift upward from that place, which works as shift_x_deg does."""
    noise_sd: Proportion = 0.0
    """The standard deviation, in contrast, of Gaussian external noise that is added over the stimulus's disc. The noise
    is static, and new in each interval."""
    noise_element_deg: float = Field(0.1, ge=0.001, le=10)
    """The side of each square element of the external noise and of the mask."""
    mask_contrast: Proportion = 0.9
    """The contrast of the mask, whose elements are this much darker or lighter than the background at random.
    trial.mask_s turns the mask on."""
    dither: bool = True
    """Round each pixel up or down to a grey level at random, so that its mean luminance is exact at any contrast."""

    pointwise: ClassVar[bool] = False
    """Whether `draw` takes positions of any shape and uses no random numbers, so an array can draw all items at
    once."""
    has_corners: ClassVar[bool] = False
    """Whether it fills a square of `diameter_deg` a side, so that its noise and its mask must reach the corners."""

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame | Iterable[Frame]:
        """Return contrast as (rows, columns), or if the stimulus moves, one such frame for each of `grid.times_s`.

        `grid.x_deg` and `grid.y_deg` broadcast to that shape, and `grid.pixel_deg` is their step. Contrast is
        (luminance − background) / background. Take anything random from `rng`. Noise and the mask are added for you.
        """
        raise NotImplementedError("the class defines no draw(self, grid, rng)")

    def frames(self, grid: Grid, rng: np.random.Generator) -> Iterator[Frame]:
        """Yield the frames with their external noise. A stimulus that stands still has one."""
        drawn = self.draw(grid, rng)
        frames = [drawn] if isinstance(drawn, np.ndarray) and drawn.ndim == 2 else drawn
        if not self.noise_sd:
            yield from frames
            return
        noise = self._elements(grid, rng.normal(0, self.noise_sd, self._element_count()))
        for frame in frames:
            yield frame + noise

    def mask(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the mask's one frame."""
        return self._elements(grid, self.mask_contrast * rng.choice([-1.0, 1.0], self._element_count()))

    @property
    def _masked_diameter_deg(self) -> float:
        return self.diameter_deg * math.sqrt(2) if self.has_corners else self.diameter_deg

    def _element_count(self) -> tuple[int, int]:
        side = math.ceil(self._masked_diameter_deg / self.noise_element_deg)
        return side, side

    def _elements(self, grid: Grid, values: Frame) -> Frame:
        """Spread a value for each element over its pixels, within the stimulus's disc."""
        radius = self._masked_diameter_deg / 2

        def element_at(axis_deg: Array) -> NDArray[np.int_]:
            return ((axis_deg + radius) // self.noise_element_deg).astype(int).clip(0, len(values) - 1)

        inside = grid.x_deg**2 + grid.y_deg**2 <= radius**2
        return np.asarray(values[element_at(grid.y_deg), element_at(grid.x_deg)] * inside, dtype=np.float32)

    def bounds(self, grid: Grid) -> tuple[Frame, Frame]:
        """Return the lowest and the highest contrast of each pixel, without noise, judging by one random sample."""
        drawn = self.model_copy(update={"noise_sd": 0.0}).frames(grid, np.random.default_rng(0))
        frames = np.array(list(drawn))
        return frames.min(axis=0), frames.max(axis=0)

    @property
    def position_deg(self) -> Point:
        """The centre, relative to the fixation point."""
        x, y = polar(self.eccentricity_deg, self.direction_deg)
        return x + self.shift_x_deg, y + self.shift_y_deg

    @property
    def rounded_position_deg(self) -> Point:
        """The centre, rounded so that two ways of writing the same place compare equal."""
        x, y = self.position_deg
        return round(x, _DIGITS) + 0, round(y, _DIGITS) + 0

    @property
    def distance_deg(self) -> float:
        """The distance from the fixation point to the centre, including any shift."""
        return math.hypot(*self.position_deg) if self.shift_x_deg or self.shift_y_deg else self.eccentricity_deg

    @property
    def diameter_deg(self) -> float:
        """The diameter of the disc that the stimulus fills, and that its noise and its mask cover."""
        return self.size_deg

    @property
    def extent_deg(self) -> tuple[float, float]:
        """The stimulus's width and height."""
        return self.diameter_deg, self.diameter_deg

    @property
    def reach_deg(self) -> float:
        """How far from its centre the stimulus is drawn."""
        return self.diameter_deg / 2

    @property
    def darkest(self) -> float:
        """The lowest contrast of any pixel, without noise."""
        return -self.contrast

    @property
    def peaks(self) -> tuple[float, float]:
        """A lower and an upper bound on any pixel's contrast, without noise. Both are infinite if they are unknown."""
        return self.darkest, max(self.contrast, 0)

    @property
    def period_deg(self) -> float:
        """The rotation after which it looks the same again."""
        return 360

    @property
    def parts(self) -> list["Stimulus"]:
        """The stimuli that it is made of. Most are their own only part."""
        return [self]

    @property
    def files(self) -> list[str]:
        """The files that it is drawn from, relative to the study's folder."""
        return []

    @property
    def moves(self) -> bool:
        """Whether it is known to need a picture for each frame."""
        return False

    def values(self) -> dict[str, Any]:
        """Return the settings by name."""
        return vars(self) | (self.model_extra or {})

    def fields(self) -> dict[str, Any]:
        """Return every field that a task's `set` may name, with its value."""
        return self.values()

    def with_fields(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with changes that are known to be valid. Every trial calls this, and `model_copy` is slow."""
        own = vars(self).copy()
        if not changes.keys() <= own.keys():  # a lab's own settings are kept apart
            return self.model_copy(update=changes)
        for key, value in changes.items():
            own[key] = round(value) if type(own[key]) is int and self.smallest_step(key) == 1 else value
        copy = object.__new__(type(self))
        copy.__setstate__(self.__getstate__() | {"__dict__": own})
        return copy

    def look(self) -> object:
        """Return something that is equal for two stimuli that look the same. It is None if there is nothing to see."""
        if not (self.contrast or self.noise_sd):
            return None
        values = {key: value for key, value in self.values().items() if key not in PLACE_FIELDS}
        for field, period in (("orientation_deg", self.period_deg), ("motion_deg", 360)):
            if isinstance(values.get(field), int | float):
                values[field] = round(values[field] % period, _DIGITS)
        return values, self.rounded_position_deg

    def work(self, pixels_per_degree: float, frames: int) -> float:
        """Estimate the cost of drawing the stimulus, as a number of pixels to compute."""
        return (frames if self.moves else 1) * (2 * self.reach_deg * pixels_per_degree) ** 2

    def at_phase(self, phase_deg: float) -> Self:
        """Return the stimulus at this phase if its own is "random", and otherwise as it is."""
        return self

    def seen_as_turn(self, field: str) -> bool:
        """Tell whether raising a field looks like a counterclockwise turn. The answers are then named after turns."""
        return field in TURNS_DEG

    def span(self, field: str) -> tuple[float, float]:
        """Return the lowest and the highest value that a level may give to a field."""
        if field in TURNS_DEG:
            base = self.values()[field]
            return base - TURNS_DEG[field], base + TURNS_DEG[field]
        low, high = -math.inf, math.inf
        declared = type(self).model_fields.get(field)
        rules = declared.metadata if declared else []  # the bounds that were given to Field
        for rule in rules:
            low = max(low, getattr(rule, "ge", low), getattr(rule, "gt", -math.inf) + _OPEN_BOUND)
            high = min(high, getattr(rule, "le", high))
        return low, high

    def smallest_step(self, field: str) -> float:
        """Return the smallest change of a field that can be drawn, or 0 if any can."""
        declared = type(self).model_fields.get(field)
        return 1 if declared and declared.annotation is int else 0

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Return a complaint, with its remedy, if a setting is too fine for pixels of this size."""
        if self.noise_sd and self.noise_element_deg * pixels_per_degree < 1:
            return f"noise_element_deg = {self.noise_element_deg:g} is less than a pixel. Raise it"
        return None


class SolidShape(Stimulus):
    """A shape of uniform luminance, its ink, which is lighter or darker than the background."""

    contrast: SignedContrast = 0.5
    """The shape's Weber contrast: how far its luminance departs from the background's, as a share of the background's.
    A negative value makes it dark."""
    orientation_deg: float = Field(0.0, ge=-720, le=720)
    """The shape's rotation, counterclockwise: 0 is upright."""

    @property
    def darkest(self) -> float:
        """The shape's contrast if it is dark, and otherwise 0."""
        return min(self.contrast, 0)
