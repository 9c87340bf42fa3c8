"""An attempt's pictures, as the pixel values of one screen."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.provenance import derive_seed
from vplab_course.attempts import Attempt
from vplab_course.trial import INTERVALS, Phase, to_frames
from vplab_stimuli.geometry import Screen
from vplab_stimuli.stimulus import Grid, Stimulus

from vplab_experiment.screen.luminance import Palette

MARKS = {
    "right": [[(-0.35, 0), (-0.1, -0.3), (0.4, 0.35)]],
    "wrong": [[(-0.3, -0.3), (0.3, 0.3)], [(-0.3, 0.3), (0.3, -0.3)]],
}
"""The strokes of the tick and of the cross, in degrees."""
RING_HOLE = 0.6
"""The share of the fixation point's diameter that is left open when it becomes a ring."""
_DITHERED_PIXELS = 8_000_000  # about 0.1 s of work. A larger picture has fewer patterns, which come round again
_FEWEST_PATTERNS = 4


class Picture(NamedTuple):
    """Frames of grey levels, with row 0 at the top. They are shown in turn, and again if there are too few."""

    frames: list[NDArray[np.uint8]]
    centre_px: tuple[int, int]
    clipped: float
    """The share of the drawn pixels that the screen cannot make dark or light enough."""


class Painter(NamedTuple):
    """Draws for one screen."""

    screen: Screen
    palette: Palette
    refresh_hz: float

    def picture(
        self, stimulus: Stimulus, seconds: float, rng: np.random.Generator, *, mask: bool = False, whole: bool = False
    ) -> Picture:
        """Draw a stimulus, or its mask, at the scale that the screen has where it stands.

        Parameters
        ----------
        stimulus
            Its sizes and its position are in degrees.
        seconds
            How long it is shown. One that moves gets a frame for each refresh.
        rng
            The source of its noise, its dots and its dither.
        mask
            Whether to draw its mask instead.
        whole
            Whether one that stands still gets each refresh's pattern of dither, and not the first alone.

        Returns
        -------
        Picture
            Grey levels of shape (side, side) for each frame, and the centre in pixels from the screen's, with y up.
        """
        scale = self.screen.pixels_per_degree(stimulus.eccentricity_deg)
        count = to_frames(seconds, self.refresh_hz)
        grid = Grid.square(stimulus.reach_deg, scale, frames=count, refresh_hz=self.refresh_hz)
        drawing, dithering = rng.spawn(2)  # so that a model, which needs no dither, can draw the same frames
        contrasts = [stimulus.mask(grid, drawing)] if mask else stimulus.frames(grid, drawing)
        patterns = min(count, max(_DITHERED_PIXELS // math.prod(grid.shape), _FEWEST_PATTERNS)) if whole else 1
        frames, clipped = self.palette.pixels(contrasts, dithering if stimulus.dither else None, refreshes=patterns)
        x, y = self.screen.to_px(stimulus.position_deg)
        return Picture(frames, (round(x), round(y)), clipped)

    def reference(self, attempt: Attempt) -> dict[Phase, Picture]:
        """Draw an attempt's reference alone."""
        rng = _generator(attempt, Phase.REFERENCE)
        return {Phase.REFERENCE: self.picture(attempt.reference(), attempt.task.trial.reference_s, rng, whole=True)}

    def trial(self, attempt: Attempt) -> dict[Phase, Picture]:
        """Draw the picture of each phase that has one."""
        trial = attempt.task.trial
        seconds = attempt.task.stimulus_s(attempt.level)
        pictures = self.reference(attempt) if trial.reference == "every-trial" else {}
        for stimulus, (shown, _, masked) in zip(attempt.stimuli(), INTERVALS, strict=False):
            pictures[shown] = self.picture(stimulus, seconds, _generator(attempt, shown), whole=True)
            if trial.mask_s:
                rng = _generator(attempt, masked)
                pictures[masked] = self.picture(stimulus, trial.mask_s, rng, mask=True, whole=True)
        return pictures


def _generator(attempt: Attempt, phase: Phase) -> np.random.Generator:
    return np.random.default_rng(derive_seed(attempt.seed, "picture", phase))
