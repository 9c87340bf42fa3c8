"""A scene's pictures, as the pixel values of one screen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from vplab_core.provenance import derive_seed
from vplab_course.trial import Element, Scene, to_frames
from vplab_stimuli.compose import Box, Patch, added, clusters
from vplab_stimuli.geometry import Point, Screen
from vplab_stimuli.stimulus import Stimulus

from vplab_experiment.screen.luminance import Palette

MARKS = {
    "right": [[(-0.35, 0), (-0.1, -0.3), (0.4, 0.35)]],
    "wrong": [[(-0.3, -0.3), (0.3, 0.3)], [(-0.3, 0.3), (0.3, -0.3)]],
}
"""The strokes of the tick and of the cross, in degrees."""
RING_HOLE = 0.6
"""The share of the fixation point's diameter that is left open when it becomes a ring."""
COLOURED_POINT = 2
"""How many times larger the fixation point is when its colour is the feedback."""
_DITHERED_PIXELS = 8_000_000  # about 0.1 s of work. A larger picture gets fewer patterns of dither, which repeat
_FEWEST_PATTERNS = 4


class Picture(NamedTuple):
    """Frames of grey levels, with row 0 at the top. They are shown in turn, and repeat if the scene lasts longer."""

    frames: list[NDArray[np.uint8]]
    centre_px: Point
    clipped: float
    """The share of the drawn pixels that the screen cannot make dark or light enough."""

    @property
    def box(self) -> Box:
        """The pixels that it covers."""
        (x, y), (rows, columns) = self.centre_px, self.frames[0].shape
        left, bottom = math.floor(x - columns / 2), math.floor(y - rows / 2)
        return Box(left, bottom, left + columns, bottom + rows)

    def moved(self, centre_px: tuple[int, int], scale: float = 1) -> "Picture":
        """Return the picture at another place, and shrunk if the scale is below 1."""
        if scale >= 1:
            return self._replace(centre_px=centre_px)
        rows, columns = (2 * max(int(side * scale / 2), 1) for side in self.frames[0].shape)
        frames = [np.array(Image.fromarray(frame).resize((columns, rows))) for frame in self.frames]
        return self._replace(frames=frames, centre_px=centre_px)


class _Layer(NamedTuple):
    stimulus: Stimulus
    rng: np.random.Generator
    masked: bool


def generator_of(element: Element) -> np.random.Generator:
    """Return the source of an element's noise, dots and dither."""
    return np.random.default_rng(derive_seed(element.seed, "picture", element.name))


class Painter(NamedTuple):
    """Turns stimuli into the pixel values of one screen."""

    screen: Screen
    palette: Palette
    refresh_hz: float

    def _pictures(self, layers: Sequence[_Layer], seconds: float, *, whole: bool, outline: Box | None) -> list[Picture]:
        count = to_frames(seconds, self.refresh_hz)
        patches = [Patch.of(layer.stimulus, self.screen, frames=count, refresh_hz=self.refresh_hz) for layer in layers]
        pictures = []
        for cluster in [list(range(len(layers)))] if outline else clusters([patch.box for patch in patches]):
            films, dithers = [], []
            for index in cluster:
                (stimulus, rng, masked), (grid, box) = layers[index], patches[index]
                drawing, dithering = rng.spawn(2)  # apart, so that a model draws the same frames without dither
                films.append((box, [stimulus.mask(grid, drawing)] if masked else stimulus.frames(grid, drawing)))
                dithers += [dithering] if stimulus.dither else []
            extent = outline or Box.around(box for box, _ in films)
            patterns = min(count, max(_DITHERED_PIXELS // math.prod(extent.shape), _FEWEST_PATTERNS)) if whole else 1
            contrasts = added(films, extent) if films else [np.zeros(extent.shape)]
            frames, clipped = self.palette.pixels(contrasts, dithers[0] if dithers else None, refreshes=patterns)
            pictures.append(Picture(frames, extent.centre_px, clipped))
        return pictures

    def picture(
        self, stimulus: Stimulus, seconds: float, rng: np.random.Generator, *, mask: bool = False, whole: bool = False
    ) -> Picture:
        """Draw one stimulus, or its mask.

        Parameters
        ----------
        seconds
            How long it is shown. A stimulus that moves gets a frame for each refresh.
        rng
            The source of its noise, its dots and its dither.
        whole
            Whether a still stimulus gets a new pattern of dither for each refresh. Otherwise it has a single frame.
        """
        (picture,) = self._pictures([_Layer(stimulus, rng, mask)], seconds, whole=whole, outline=None)
        return picture

    def pictures(self, scene: Scene, *, whole: bool = True, outline: Box | None = None) -> list[Picture]:
        """Draw a scene's elements, as one picture for each set that overlaps, or as one that fills `outline`."""
        layers = [_Layer(element.stimulus, generator_of(element), element.masked) for element in scene.elements]
        return self._pictures(layers, scene.duration_s, whole=whole, outline=outline)

    def outline(self, scenes: Sequence[Scene]) -> Box:
        """Return the box that holds every element of some scenes. Its sides are even."""
        box = Box.around(Patch.of(each.stimulus, self.screen).box for scene in scenes for each in scene.elements)
        rows, columns = box.shape
        return box._replace(right=box.right + columns % 2, top=box.top + rows % 2)
