"""The real display, through PsychoPy, and the mouse as gaze."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from vplab_core.errors import UserError
from vplab_course.attempts import Attempt
from vplab_course.task import Task
from vplab_course.trial import INTERVALS, Phase, Scene, TrialSettings
from vplab_participants.journals.entries import AttemptRow
from vplab_stimuli.geometry import Screen

from vplab_experiment.devices.booth import Flip, GazeSample
from vplab_experiment.devices.keyboard import Keyboard
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.examples import AnswerRow, examples
from vplab_experiment.screen.luminance import Colour, Palette
from vplab_experiment.screen.pictures import MARKS, Painter, Picture

_STIMULI = [stimulus for stimulus, _, _ in INTERVALS]
_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)


class _Photodiode(NamedTuple):
    """The corner patch: white during a stimulus, and black otherwise."""

    black: Any
    white: Any


class _Film:
    """A picture's frames on the graphics card, drawn pixel for pixel. PsychoPy's ImageStim uploads too slowly."""

    def __init__(self, window: Any, picture: Picture) -> None:
        from pyglet import gl

        self._gl = gl
        self._window = window
        self.count = len(picture.frames)
        self.frame = 0
        rows, columns = picture.frames[0].shape
        x, y = picture.centre_px
        self.top_px = x, y + rows // 2
        self._corners = [
            ((right, down), (x + (right - 0.5) * columns, y + (0.5 - down) * rows))
            for right, down in ((0, 0), (1, 0), (1, 1), (0, 1))
        ]
        self._textures = (gl.GLuint * self.count)()
        gl.glGenTextures(self.count, self._textures)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        for texture, pixels in zip(self._textures, picture.frames, strict=True):
            gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
            for resizing in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
                gl.glTexParameteri(gl.GL_TEXTURE_2D, resizing, gl.GL_NEAREST)
            layout = gl.GL_LUMINANCE8, columns, rows, 0, gl.GL_LUMINANCE, gl.GL_UNSIGNED_BYTE
            gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, *layout, pixels.ctypes.data)
        gl.glBindTexture(gl.GL_TEXTURE_2D, 0)

    def draw(self) -> None:
        gl = self._gl
        gl.glPushMatrix()
        gl.glPushAttrib(gl.GL_ENABLE_BIT | gl.GL_TEXTURE_BIT)
        self._window.setScale("pix")
        gl.glUseProgram(0)
        gl.glActiveTexture(gl.GL_TEXTURE0)
        gl.glEnable(gl.GL_TEXTURE_2D)
        gl.glDisable(gl.GL_BLEND)
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._textures[min(self.frame, self.count - 1)])
        gl.glTexEnvi(gl.GL_TEXTURE_ENV, gl.GL_TEXTURE_ENV_MODE, gl.GL_REPLACE)
        gl.glBegin(gl.GL_QUADS)
        for in_texture, on_screen in self._corners:
            gl.glTexCoord2f(*in_texture)
            gl.glVertex2f(*on_screen)
        gl.glEnd()
        gl.glPopAttrib()
        gl.glPopMatrix()

    def delete(self) -> None:
        self._gl.glDeleteTextures(self.count, self._textures)


def _open_native(screen: Screen, background: Colour) -> Any:
    """Open PsychoPy's window over the whole of a monitor."""
    from psychopy import logging, visual

    logging.console.setLevel(logging.ERROR)
    native = visual.Window(
        size=(screen.width_px, screen.height_px),
        screen=screen.index,
        fullscr=True,
        units="pix",
        # In PsychoPy's own −1…1, which the tracker's graphics assume when they reuse this colour.
        color=[level / 127.5 - 1 for level in background],
        allowGUI=False,
        checkTiming=False,
        autoLog=False,
    )
    # The window is open at its full resolution. With this left on, "pix" on a Retina screen means two pixels.
    native.useRetina = False
    return native


def _ask_for_true_pixels() -> None:
    """Keep Windows from stretching the window, and from reporting its size before stretching."""
    if sys.platform == "win32":
        import ctypes

        with suppress(AttributeError, OSError):
            ctypes.windll.shcore.SetProcessDpiAwareness(2)


def _fitted(screen: Screen, size_px: tuple[int, int]) -> Screen:
    """Scale a rig's geometry to a window of another size, so that a rehearsal fits onto a laptop."""
    if size_px == (screen.width_px, screen.height_px):
        return screen
    scale = min(size_px[0] / screen.width_px, size_px[1] / screen.height_px)
    return screen.model_copy(update={"width_px": screen.width_px * scale})


class Window:
    """A full-screen window and its clock. With `paced`, the clock times the phases, for there may be no vsync."""

    def __init__(self, rig: RigSettings, trial: TrialSettings, *, paced: bool) -> None:
        self.paced = paced
        self.refresh_hz = rig.screen.refresh_hz
        self._start = time.perf_counter()
        self._last_flip: float | None = None
        self.palette = Palette(rig.luminance)
        _ask_for_true_pixels()
        try:
            from psychopy import event, visual

            self.native = _open_native(rig.screen, self.palette.background)
        except Exception as error:  # pyglet and OpenGL raise many kinds
            raise UserError(
                f"No window could be opened ({type(error).__name__}: {error}). "
                "Check the monitor and the graphics driver, or rehearse with --headless."
            ) from error
        self._visual = visual
        self.keyboard = Keyboard(self, lambda: [str(key).lower() for key in event.getKeys()])
        self.size_px = int(self.native.size[0]), int(self.native.size[1])
        self.screen = _fitted(rig.screen, self.size_px)
        self._films: dict[Phase, _Film] = {}
        self._examples: list[_Film] = []
        self._captions: list[Any] = []
        self._discs: dict[tuple[float, float, Colour], Any] = {}
        self._showing_text = False
        self._make_text_and_marks()
        self._photodiode = self._make_photodiode(rig)
        self._place_discs(trial, red_left=True)

    def _circle(self, radius_px: float, centre_px: tuple[float, float], colour: Colour) -> Any:
        return self._visual.Circle(
            self.native, radius_px, pos=centre_px, edges=64, colorSpace="rgb255", fillColor=colour, lineColor=None
        )

    def _disc(self, diameter_deg: float, x_deg: float, colour: Colour) -> Any:
        if (key := (diameter_deg, x_deg, colour)) not in self._discs:
            radius_px = diameter_deg / 2 * self.screen.pixels_per_degree(abs(x_deg))
            self._discs[key] = self._circle(radius_px, (round(self.screen.to_px((x_deg, 0))[0]), 0), colour)
        return self._discs[key]

    def patch(self, size_px: tuple[int, int], centre_px: tuple[float, float], colour: Colour) -> Any:
        """Return a rectangle to draw."""
        return self._visual.Rect(
            self.native, size=size_px, pos=centre_px, colorSpace="rgb255", fillColor=colour, lineColor=None
        )

    def drawn_size(self, side_px: int) -> tuple[int, int]:
        """Draw a square out of sight, and count the columns and rows of pixels that it covers."""
        self.patch((2 * self.size_px[0], 2 * self.size_px[1]), centre_px=(0, 0), colour=_BLACK).draw()
        self.patch((side_px, side_px), centre_px=(0, 0), colour=_WHITE).draw()
        self.native.getMovieFrame(buffer="back")
        covered = np.asarray(self.native.movieFrames.pop().convert("L")) > 127
        self.native.clearBuffer()
        return int(covered.any(axis=0).sum()), int(covered.any(axis=1).sum())

    def ask(self, prompt: str, parts: list[Any]) -> str | None:
        """Show `parts` under a prompt, and return the line that is typed, or None after Esc."""
        from pyglet.window import key

        characters: list[str] = []

        def on_text_motion(motion: int) -> None:
            if motion == key.MOTION_BACKSPACE and characters:
                characters.pop()

        # Characters and not keys, so that any layout and the number pad work.
        self.native.winHandle.push_handlers(on_text=characters.append, on_text_motion=on_text_motion)
        self._text.pos = 0, 0.38 * self.size_px[1]
        try:
            while "\r" not in characters:
                self._text.text = f"{prompt}\n{''.join(characters)}_"
                self.flip([*parts, self._text])
                if "escape" in self.keyboard.others(between_trials=True):
                    return None
        finally:
            self.native.winHandle.pop_handlers()
        return "".join(characters).partition("\r")[0]

    def _make_text_and_marks(self) -> None:
        dark = self.palette.colours["dark"]
        scale = self.screen.pixels_per_degree()
        wrap = min(32 * scale, 0.9 * self.size_px[0])
        self._text = self._visual.TextStim(
            self.native, "", height=0.7 * scale, wrapWidth=wrap, color=dark, colorSpace="rgb255"
        )
        pen = {"closeShape": False, "fillColor": None, "lineColor": dark, "colorSpace": "rgb255", "lineWidth": 3}
        self._marks = {
            name: [self._visual.ShapeStim(self.native, vertices=stroke, size=scale, **pen) for stroke in strokes]
            for name, strokes in MARKS.items()
        }

    def _make_photodiode(self, rig: RigSettings) -> _Photodiode | None:
        if rig.photodiode == "off":
            return None
        side = rig.photodiode_px
        right = (self.size_px[0] - side) / 2
        top = (self.size_px[1] - side) / 2
        x = -right if "left" in rig.photodiode else right
        y = top if "top" in rig.photodiode else -top
        return _Photodiode(
            black=self.patch((side, side), (x, y), _BLACK), white=self.patch((side, side), (x, y), _WHITE)
        )

    def _place_discs(self, trial: TrialSettings, *, red_left: bool) -> None:
        colours = self.palette.colours
        red_x = -trial.target_eccentricity_deg if red_left else trial.target_eccentricity_deg
        self._fixation = {name: self._disc(trial.fixation_point_deg, 0, colours[name]) for name in ("dark", "light")}
        size = trial.target_deg
        self._targets = {
            "grey": [self._disc(size, red_x, colours["grey"]), self._disc(size, -red_x, colours["grey"])],
            "coloured": [self._disc(size, red_x, colours["red"]), self._disc(size, -red_x, colours["green"])],
        }

    def now(self) -> float:
        """Return the time."""
        return time.perf_counter() - self._start

    def load(self, attempt: Attempt, *, reminder: bool = False) -> float:
        """Draw and upload an attempt's pictures, and return the share of the stimulus that is clipped."""
        painter = Painter(self.screen, self.palette, self.refresh_hz)
        pictures = painter.reference(attempt) if reminder else painter.trial(attempt)
        for film in self._films.values():
            film.delete()
        self._films = {phase: _Film(self.native, picture) for phase, picture in pictures.items()}
        for film in self._films.values():
            film.draw()  # the driver finishes an upload at the first draw, which must not be a timed one
        self.native.clearBuffer()
        self._place_discs(attempt.task.trial, red_left=attempt.red_left)
        return round(max((pictures[phase].clipped for phase in _STIMULI if phase in pictures), default=0), 4)

    def load_examples(self, task: Task) -> None:
        """Draw and upload a picture of each answer, with an arrow to its key or its target."""
        for film in self._examples:
            film.delete()
        self._examples = []
        self._captions = []
        painter = Painter(self.screen, self.palette, self.refresh_hz)
        for row in examples(task, painter, self.size_px):
            self._examples += [_Film(self.native, picture) for picture in row.pictures]
            self._captions += self._caption(row, task.trial)

    def _caption(self, row: AnswerRow, trial: TrialSettings) -> list[Any]:
        x, y = row.answer_px
        degree = self.screen.pixels_per_degree()
        colours = self.palette.colours
        pen = {"height": degree, "color": colours["dark"], "colorSpace": "rgb255"}
        if trial.answer == "keys":
            key = trial.keys[0] if row.more else trial.keys[1]
            return [self._visual.TextStim(self.native, f"→  {key.upper()}", pos=(x, y), **pen)]
        arrow = self._visual.TextStim(self.native, "→", pos=(x - degree, y), **pen)
        target = self._circle(degree / 2, (x + degree / 2, y), colours["red" if row.more else "green"])
        return [arrow, target]

    def _parts(self, scene: Scene) -> list[Any]:
        """Return what there is to draw of a scene, from back to front."""
        parts: list[Any] = []
        text_px: tuple[float, float] = (0, 0)
        if scene.picture:
            film = self._films[scene.picture]
            parts.append(film)
            text_px = film.top_px[0], film.top_px[1] + 2 * self.screen.pixels_per_degree()
        if scene.targets:
            parts += self._targets[scene.targets]
        if scene.fixation:
            parts.append(self._fixation[scene.fixation])
        if scene.mark:
            parts += self._marks[scene.mark]
        if self._photodiode:
            parts.append(self._photodiode.white if scene.picture in _STIMULI else self._photodiode.black)
        if scene.text:
            self._text.text = scene.text
            self._text.pos = text_px
            parts.append(self._text)
        if scene.examples:
            self._text.pos = 0, 0.35 * self.size_px[1]
            parts += [*self._examples, *self._captions]
        return parts

    def flip(self, parts: list[Any]) -> Flip:
        """Draw one frame, and wait for it to appear."""
        for part in parts:
            part.draw()
        self.native.flip()
        now = self.now()
        dropped = 0
        if self._last_flip is not None:
            periods = round((now - self._last_flip) * self.refresh_hz)
            dropped = max(periods - 1, 0)
        self._last_flip = now
        return now, dropped

    def show(self, scene: Scene, frames: int) -> Iterator[Flip]:
        """Show a scene, yielding after each flip."""
        parts = self._parts(scene)
        self._showing_text = bool(scene.text)
        shown = 0
        while shown < frames:
            if scene.picture:
                self._films[scene.picture].frame = shown
            if scene.examples:
                for film in self._examples:
                    film.frame = shown % film.count
            flipped_at, dropped = self.flip(parts)
            if shown == 0:
                onset = flipped_at
            shown += 1
            yield flipped_at, dropped
            if self.paced:  # a window that falls behind skips frames, and so keeps durations and speeds
                time.sleep(max(onset + (shown - 0.25) / self.refresh_hz - self.now(), 0))
                shown = max(shown, round((self.now() - onset) * self.refresh_hz))

    def keys(self) -> list[str]:
        """Return the keys pressed since the last call, but for the observer's answers."""
        return self.keyboard.others(between_trials=self._showing_text)

    def close(self) -> None:
        """Close the window."""
        self.native.close()


class MouseGaze:
    """The pointer's position, sampled once a frame."""

    def __init__(self, window: Window) -> None:
        from psychopy import event

        self._window = window
        self._mouse = event.Mouse(visible=True, win=window.native)

    def begin(self, attempt: Attempt) -> None:
        """There is no recording to start."""

    def mark(self, phase: Phase, onset_s: float) -> None:
        """There is no recording to mark."""

    def read(self) -> list[GazeSample]:
        """Return one sample, the same for both eyes."""
        x_px, y_px = self._mouse.getPos()
        x, y = self._window.screen.to_deg((float(x_px), float(y_px)))
        return [(self._window.now(), x, y, x, y, math.nan, math.nan, math.nan)]

    def end(self, row: AttemptRow) -> None:
        """There is no recording to stop."""
