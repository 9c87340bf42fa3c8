"""A picture from a file, in grey."""

import functools
import math
import warnings
from typing import ClassVar, NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageOps
from pydantic import Field
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.system.own_code import StudyFile, study_file

from vplab_stimuli.stimulus import Frame, Grid, Stimulus, sampled

_KEPT_PX = 1024


class _Grey(NamedTuple):
    """A picture's departure from its mean, which fades to 0 where it is transparent, and its opacity."""

    departure: PIL.Image.Image
    opacity: PIL.Image.Image


@functools.lru_cache(maxsize=limits.CHOICES)
def _read(file: StudyFile) -> _Grey:
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(file.path) as opened:
            pixels = opened.width * opened.height
            limits.check_count(f"{file.path}, pixels", pixels, limits.PHOTO_PIXELS, "Save a smaller copy.")
            upright = ImageOps.exif_transpose(opened)
            opacity = np.asarray(upright.convert("RGBA").getchannel("A"), np.float32) / 255
            is_deep = upright.mode.startswith(("I", "F"))  # it would be clipped to 8 bits on its way through RGB
            grey = np.asarray((upright if is_deep else upright.convert("RGB")).convert("F"))
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise UserError(f"{file.path} is no picture that can be read ({error}). Save it as PNG.") from None
    if not opacity.any() or np.ptp(grey[opacity > 0]) == 0:
        raise UserError(f"{file.path} is all one grey, and so has no contrast. Save it on a plain, opaque background.")
    departure = (grey - np.average(grey, weights=opacity)) * opacity
    images = [PIL.Image.fromarray(each.astype(np.float32)) for each in (departure, opacity)]
    for image in images:
        image.thumbnail((_KEPT_PX, _KEPT_PX))
    return _Grey(*images)


@functools.lru_cache(maxsize=256)
def _rms(file: StudyFile, height_px: int) -> float:
    """Return the RMS of a picture's departure, once it has lost the detail that so few pixels cannot show."""
    departure, opacity = _read(file)
    size = max(round(departure.width * height_px / departure.height), 1), height_px
    return float(np.sqrt(np.square(np.asarray(departure.resize(size))).mean() / np.asarray(opacity).mean()))


class Image(Stimulus):
    """A picture from a file, shown in grey with its mean at the background's luminance.

    size_deg is its longer side, and contrast is the RMS contrast of its opaque parts.
    """

    kind: str = "image"
    """The name that selects this stimulus."""
    file: str = ""
    """The picture's file, relative to the study's folder. Its pixel values are taken as proportional to luminance."""
    orientation_deg: float = Field(0.0, ge=-720, le=720)
    """The picture's rotation, counterclockwise."""

    pointwise: ClassVar[bool] = True

    has_corners: ClassVar[bool] = True

    @property
    def files(self) -> list[str]:
        """The picture's file."""
        return [self.file]

    @property
    def reach_deg(self) -> float:
        """The distance to a square picture's corners, which a rotation may bring to any side."""
        return self.size_deg * 0.71

    @property
    def peaks(self) -> tuple[float, float]:
        """Infinite bounds, because the extremes of a picture are known only once it is drawn."""
        return -math.inf, math.inf

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the one frame, scaled so that its RMS contrast at this size is `contrast`."""
        file = study_file(self.file)
        departure = _read(file).departure
        height_deg = self.size_deg * departure.height / max(departure.size)
        rms = _rms(file, max(round(height_deg / grid.pixel_deg), 1))
        if not rms:
            raise UserError(f"{file.path} has no contrast left at size_deg = {self.size_deg:g}. Raise that.")
        return self.contrast / rms * sampled(departure, grid.turned(self.orientation_deg), height_deg=height_deg)
