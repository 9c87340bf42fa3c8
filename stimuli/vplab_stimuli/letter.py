"""Letters: our own drawing of the Sloan letters on their 5 × 5 grid, or any text in a TrueType font."""

import functools
import io
import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field, model_validator
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_core.system.own_code import StudyFile, study_file

from vplab_stimuli.stimulus import Frame, Grid, SolidShape, covered, sampled

BUILT_IN = "CDHKNORSVZTL+*"
_SIDE = 5.0  # a letter's side, in the units of its grid
_PITCH = 6.0  # the distance from one letter's centre to the next
_FAR = 4.0  # a stroke that runs this far is cut off square by the letter's box
_FONT_PX = 200
_LONGEST_TEXT = 40


class _Line(NamedTuple):
    """A stroke with round ends."""

    x0: float
    y0: float
    x1: float
    y1: float

    def ink(self, x: Array, y: Array, width: float, pixel: float) -> Array:
        dx, dy = self.x1 - self.x0, self.y1 - self.y0
        along = np.clip(((x - self.x0) * dx + (y - self.y0) * dy) / (dx**2 + dy**2), 0, 1)
        return covered(np.sqrt((x - self.x0 - along * dx) ** 2 + (y - self.y0 - along * dy) ** 2), width, pixel)


class _Arc(NamedTuple):
    """A stroke of at most half a circle, counterclockwise, with square ends."""

    x: float
    y: float
    radius: float
    start_deg: float
    end_deg: float

    def ink(self, x: Array, y: Array, width: float, pixel: float) -> Array:
        x, y = x - self.x, y - self.y
        start, end = math.radians(self.start_deg), math.radians(self.end_deg)
        inside = np.minimum(y * math.cos(start) - x * math.sin(start), x * math.sin(end) - y * math.cos(end))
        return covered(np.hypot(x, y) - self.radius, width, pixel) * np.clip(inside / pixel + 0.5, 0, 1)


def _slanted(x0: float, y0: float, x1: float, y1: float) -> _Line:
    """Return the stroke through two points, running on past both."""
    return _Line(2 * x0 - x1, 2 * y0 - y1, 2 * x1 - x0, 2 * y1 - y0)


def _strokes(letter: str, width: float) -> list[_Line | _Arc]:
    """Return a letter's strokes, in a box from −2.5 to 2.5."""
    half = _SIDE / 2
    edge = half - width / 2  # the middle of a stroke that touches the box
    corner = half - 0.65 * width  # the middle of a slanted stroke, where it leaves the box
    left, right = _Line(-edge, -_FAR, -edge, _FAR), _Line(edge, -_FAR, edge, _FAR)
    top, bottom = _Line(-_FAR, edge, _FAR, edge), _Line(-_FAR, -edge, _FAR, -edge)
    bowl = edge / 2
    strokes: dict[str, list[_Line | _Arc]] = {
        "D": [
            *(left, _Line(-_FAR, edge, 0.5, edge), _Line(-_FAR, -edge, 0.5, -edge), _Line(edge, -0.5, edge, 0.5)),
            *(_Arc(0.5, 0.5, edge - 0.5, 0, 90), _Arc(0.5, -0.5, edge - 0.5, 270, 360)),
        ],
        "H": [left, right, _Line(-edge, 0, edge, 0)],
        "K": [left, _Line(-edge, -0.9, 3.5, 4.2), _Line(-0.3, 0.6, 3.0, -4.2)],
        "N": [left, right, _slanted(-corner, half, corner, -half)],
        "R": [
            *(left, _Line(-_FAR, edge, bowl, edge), _Line(-edge, 0, bowl, 0)),
            *(_Arc(bowl, bowl, bowl, -90, 90), _Line(0.6, 0, 2.7, -_FAR)),
        ],
        "S": [
            *(_Line(-bowl, y, bowl, y) for y in (edge, 0, -edge)),
            *(_Arc(-bowl, bowl, bowl, 90, 270), _Arc(bowl, -bowl, bowl, -90, 90)),
            *(_Arc(bowl, bowl, bowl, 0, 90), _Arc(-bowl, -bowl, bowl, 180, 270)),
        ],
        "V": [_slanted(side * (half - 0.54 * width), half, 0, -half) for side in (-1, 1)],
        "Z": [top, bottom, _slanted(half, corner, -half, -corner)],
        "T": [top, _Line(0, -_FAR, 0, edge)],
        "L": [left, bottom],
        "+": [_Line(0, -_FAR, 0, _FAR), _Line(-_FAR, 0, _FAR, 0)],
        "*": [_Line(-edge * x, -edge * y, edge * x, edge * y) for x, y in ((0, 1), (0.866, 0.5), (0.866, -0.5))],
    }
    return strokes[letter]


def _ink(letter: str, x: Array, y: Array, *, width: float, pixel: float) -> Array:
    """Return the share of each pixel that a built-in letter covers. All lengths are in the units of its grid."""
    if letter in "OC":
        ring = covered(np.hypot(x, y) - (_SIDE - width) / 2, width, pixel)
        return ring * (1 - covered(y, width, pixel) * (x > 0)) if letter == "C" else ring
    strokes = functools.reduce(np.maximum, (stroke.ink(x, y, width, pixel) for stroke in _strokes(letter, width)))
    return np.asarray(np.minimum(strokes, covered(x, _SIDE, pixel) * covered(y, _SIDE, pixel)))


@functools.lru_cache(maxsize=256)
def _typeset(text: str, file: StudyFile) -> Image.Image:
    """Return a text's ink from 0 to 255, with the middle of a capital H at the centre."""
    try:
        font = ImageFont.truetype(io.BytesIO(file.path.read_bytes()), _FONT_PX)
    except OSError as error:
        raise UserError(f"{file.path} is no font that can be read ({error}). Name a .ttf or .otf file.") from None
    missing = bytes(font.getmask("\U0010ffff"))
    for character in text.replace(" ", ""):
        if bytes(font.getmask(character)) == missing:
            raise UserError(f"{file.path} has no '{character}'. Name another font.")
    capital = round(-font.getbbox("H", anchor="ls")[1])
    image = Image.new("L", (round(font.getlength(text)) + capital, 2 * capital))
    ImageDraw.Draw(image).text((image.width / 2, 1.5 * capital), text, fill=255, font=font, anchor="ms")
    return image


class Letter(SolidShape):
    """A light or a dark letter, or a short text. size_deg is the height of a capital letter."""

    kind: str = "letter"
    """The name that selects this stimulus."""
    text: str = Field("H", min_length=1, max_length=_LONGEST_TEXT)
    """The letter or text to show. The Sloan letters C D H K N O R S V Z are built in, as are T, L, + and * in the same
    style. Any other character needs a font."""
    stroke_deg: float | None = Field(None, gt=0, le=10)
    """The width of a built-in letter's strokes. If unset, it is a fifth of size_deg."""
    font: str | None = None
    """A TrueType font file to draw the text in, relative to the study's folder."""

    pointwise: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.font is None and (others := set(self.text) - set(BUILT_IN + " ")):
            raise ValueError(f"'{min(others)}' is none of {' '.join(BUILT_IN)}; name a TrueType file as font")
        if self.stroke_deg and (self.font or self.stroke_deg > self.size_deg / 4):
            raise ValueError("stroke_deg is for the built-in letters, and at most a quarter of size_deg; leave it out")
        return self

    @property
    def files(self) -> list[str]:
        """The font, if one is named."""
        return [self.font] if self.font else []

    @property
    def diameter_deg(self) -> float:
        """The diagonal of the box around the text. With a font, the box allows for wide letters and for descenders."""
        if self.font:
            return self.size_deg * math.hypot(1.45 * len(self.text), 1.8)
        return self.size_deg * math.hypot((_PITCH * (len(self.text) - 1) + _SIDE) / _SIDE, 1)

    @property
    def _stroke_deg(self) -> float:
        return self.stroke_deg or self.size_deg / _SIDE

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if a letter has fewer than five pixels, or a stroke less than half a pixel."""
        if self.size_deg * pixels_per_degree < _SIDE or self._stroke_deg * pixels_per_degree < 0.5:
            return (
                f"a letter of size_deg = {self.size_deg:g} has too few pixels for its strokes. Raise it or stroke_deg"
            )
        return super().too_fine(pixels_per_degree)

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the one frame, in which a pixel has the contrast times the share of it that is inked."""
        own = grid.turned(self.orientation_deg)
        if self.font:
            image = _typeset(self.text, study_file(self.font))
            return self.contrast * sampled(image, own, height_deg=2 * self.size_deg) / 255
        unit = self.size_deg / _SIDE
        x, y = own.x_deg / unit, own.y_deg / unit
        ink = np.zeros(x.shape)
        for place, letter in enumerate(self.text):
            if letter != " ":
                centre = _PITCH * (place - (len(self.text) - 1) / 2)
                ink += _ink(letter, x - centre, y, width=self._stroke_deg / unit, pixel=grid.pixel_deg / unit)
        return self.contrast * ink
