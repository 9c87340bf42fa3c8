"""Clicks on the choices of a question."""

from collections.abc import Callable, Sequence
from typing import Any

from vplab_course.trial import Scene, Trial
from vplab_stimuli.compose import Box

from vplab_experiment.devices.booth import Clock, Press


class Pointer:
    """The mouse in a PsychoPy window. It starts each trial at the centre, and shows only while there are choices.

    `boxes_of` gives the box of each choice in a scene.
    """

    def __init__(self, native: Any, clock: Clock, boxes_of: Callable[[Scene], Sequence[Box]]) -> None:
        self._native = native
        self._clock = clock
        self._boxes_of = boxes_of
        self._boxes: Sequence[Box] = ()
        self._clicks: list[Press] = []
        self._was_visible = False
        native.winHandle.push_handlers(on_mouse_press=self._on_press)

    def _on_press(self, x: float, y: float, _button: int, _modifiers: int) -> None:
        handle = self._native.winHandle
        width, height = self._native.size  # on a Retina screen, this is twice the size in the events' units
        x, y = (x / handle.width - 0.5) * width, (y / handle.height - 0.5) * height
        for choice, box in enumerate(self._boxes):
            if box.left <= x < box.right and box.bottom <= y < box.top:
                self._clicks.append(Press(choice, self._clock.now(), "window"))

    def begin(self, trial: Trial) -> None:
        """Put the pointer at the centre."""
        handle = self._native.winHandle
        handle.set_mouse_position(handle.width // 2, handle.height // 2)
        self._was_visible = self._native.mouseVisible
        self._clicks = []

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Offer a scene's choices, if it has any."""
        had_boxes, self._boxes = bool(self._boxes), self._boxes_of(scene)
        if had_boxes != bool(self._boxes):
            self._native.mouseVisible = bool(self._boxes) or self._was_visible

    def read(self) -> list[Press]:
        """Return the clicks since the last call. They arrive whenever the window's keys are read."""
        clicks, self._clicks = self._clicks, []
        return clicks

    def end(self) -> None:
        """Take the choices away."""
        self.mark(Scene(), self._clock.now())
