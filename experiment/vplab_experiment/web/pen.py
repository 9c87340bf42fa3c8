"""The parts of a scene, as data for the page's stage.js."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from vplab_stimuli.geometry import Point

from vplab_experiment.screen.luminance import Colour
from vplab_experiment.screen.pictures import Picture

Data = dict[str, Any]


def _packed(picture: Picture) -> Data:
    """Compress a picture's frames without loss. Each pixel is given as its difference from the last, modulo 256.

    Frames that differ only by dither are given as their lowest levels, and then a bit for each pixel of each frame.
    """
    frames = np.array(picture.frames).reshape(len(picture.frames), -1)
    lowest = frames.min(axis=0, keepdims=True)
    only_dither_differs = len(frames) > 1 and bool((frames.max(axis=0) - lowest).max() <= 1)
    content = np.diff(lowest if only_dither_differs else frames, prepend=np.uint8(0)).tobytes()
    if only_dither_differs:
        content += np.packbits(frames - lowest, bitorder="little").tobytes()
    packer = zlib.compressobj(level=1, strategy=zlib.Z_RLE)
    packed = base64.b64encode(packer.compress(content) + packer.flush()).decode()
    return {"count": len(frames), "dither": only_dither_differs, "packed": packed}


class PagePen:
    """A `Pen` for a browser."""

    def film(self, picture: Picture) -> Data:
        """Return a picture's frames."""
        return {"shape": "film", "box": picture.box._asdict(), **_packed(picture)}

    def patch(self, size_px: tuple[int, int], centre_px: Point, colour: Colour) -> Data:
        """Return a filled rectangle."""
        return self.frame(size_px, centre_px) | {"fill": colour}

    def frame(self, size_px: tuple[int, int], centre_px: Point) -> Data:
        """Return the outline of a rectangle."""
        return {"shape": "rectangle", "size": size_px, "centre": centre_px}

    def disc(self, radius_px: float, centre_px: Point, colour: Colour) -> Data:
        """Return a filled circle."""
        return self.circle(radius_px, centre_px) | {"fill": colour}

    def circle(self, radius_px: float, centre_px: Point) -> Data:
        """Return the outline of a circle."""
        return {"shape": "circle", "radius": radius_px, "centre": centre_px}

    def stroke(self, points_px: Sequence[Point]) -> Data:
        """Return a thick line through some points."""
        return {"shape": "stroke", "points": points_px}

    def label(self, text: str, centre_px: Point, *, height_px: float, wrap_px: float) -> Data:
        """Return a text."""
        return {"shape": "label", "text": text, "centre": centre_px, "height": height_px, "wrap": wrap_px}

    message = label

    def prepare(self, parts: Sequence[Data]) -> None:
        """Do nothing, for the page unpacks all frames before it shows the first."""

    def discard(self, parts: Sequence[Data]) -> None:
        """Do nothing, for they are only data."""
