"""The parts of a scene, as PsychoPy draws them."""

from collections.abc import Sequence
from typing import Any

from vplab_stimuli.geometry import Point

from vplab_experiment.devices.film import Film
from vplab_experiment.screen.luminance import Colour
from vplab_experiment.screen.pictures import Picture

_EDGES = 64


class WindowPen:
    """A `Pen` that makes PsychoPy's stimuli, for one window."""

    def __init__(self, native: Any, ink: Colour) -> None:
        from psychopy import visual

        self._visual = visual
        self._native = native
        self._ink = ink
        self._outline = {"fillColor": None, "lineColor": ink, "colorSpace": "rgb255", "lineWidth": 1.5}
        self._messages: dict[tuple[float, float], Any] = {}

    def film(self, picture: Picture) -> Any:
        """Upload a picture's frames."""
        return Film(self._native, picture)

    def patch(self, size_px: tuple[int, int], centre_px: Point, colour: Colour) -> Any:
        """Return a filled rectangle."""
        return self._visual.Rect(
            self._native, size=size_px, pos=centre_px, colorSpace="rgb255", fillColor=colour, lineColor=None
        )

    def frame(self, size_px: tuple[int, int], centre_px: Point) -> Any:
        """Return the outline of a rectangle."""
        return self._visual.Rect(self._native, size=size_px, pos=centre_px, **self._outline)

    def disc(self, radius_px: float, centre_px: Point, colour: Colour) -> Any:
        """Return a filled circle."""
        return self._visual.Circle(
            self._native, radius_px, pos=centre_px, edges=_EDGES, colorSpace="rgb255", fillColor=colour, lineColor=None
        )

    def circle(self, radius_px: float, centre_px: Point) -> Any:
        """Return the outline of a circle."""
        return self._visual.Circle(self._native, radius_px, pos=centre_px, edges=_EDGES, **self._outline)

    def stroke(self, points_px: Sequence[Point]) -> Any:
        """Return a thick line through some points."""
        thick = self._outline | {"closeShape": False, "lineWidth": 3}
        return self._visual.ShapeStim(self._native, vertices=points_px, **thick)

    def label(self, text: str, centre_px: Point, *, height_px: float, wrap_px: float) -> Any:
        """Return a text that can be drawn again at any later time."""
        return self._visual.TextStim(
            self._native, text, pos=centre_px, height=height_px, wrapWidth=wrap_px, color=self._ink, colorSpace="rgb255"
        )

    def message(self, text: str, centre_px: Point, *, height_px: float, wrap_px: float) -> Any:
        """Return the last message with a new text. It is reused, because each new TextStim leaks some memory."""
        if (height_px, wrap_px) not in self._messages:
            self._messages[height_px, wrap_px] = self.label("", centre_px, height_px=height_px, wrap_px=wrap_px)
        message = self._messages[height_px, wrap_px]
        message.text = text
        message.pos = centre_px
        return message

    def prepare(self, parts: Sequence[Any]) -> None:
        """Draw each part once in the back buffer, so that its first real drawing is quick."""
        for part in parts:
            if isinstance(part, Film):
                part.warm_up()
            else:
                part.draw()
        self._native.clearBuffer()

    def discard(self, parts: Sequence[Any]) -> None:
        """Free the card's memory."""
        for part in parts:
            if isinstance(part, Film):
                part.delete()
