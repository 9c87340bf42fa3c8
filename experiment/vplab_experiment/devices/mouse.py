"""The mouse as gaze, for a rehearsal with no tracker."""

import math

from vplab_course.trial import Scene, Trial
from vplab_participants.journals.entries import AttemptRow

from vplab_experiment.devices.booth import GazeSample
from vplab_experiment.devices.window import Window


class MouseGaze:
    """The pointer's position, sampled once a frame."""

    def __init__(self, window: Window) -> None:
        from psychopy import event

        self._window = window
        self._mouse = event.Mouse(visible=True, win=window.native)

    def begin(self, trial: Trial) -> None:
        """There is no recording to start."""

    def mark(self, scene: Scene, onset_s: float) -> None:
        """There is no recording to mark."""

    def read(self) -> list[GazeSample]:
        """Return one sample, the same for both eyes."""
        x_px, y_px = self._mouse.getPos()
        x, y = self._window.screen.to_deg((float(x_px), float(y_px)))
        return [(self._window.now(), x, y, x, y, math.nan, math.nan, math.nan)]

    def end(self, row: AttemptRow) -> None:
        """There is no recording to stop."""
