"""The real display, through PsychoPy."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from vplab_core.errors import UserError
from vplab_course.attempts import Attempt
from vplab_course.task import Task
from vplab_course.trial import INTERVALS, Phase, Place, Scene, TrialSettings
from vplab_stimuli.geometry import Screen

from vplab_experiment.devices.booth import Flip
from vplab_experiment.devices.desktop import Desktop, desktop_of
from vplab_experiment.devices.film import Film
from vplab_experiment.devices.keyboard import Keyboard
from vplab_experiment.devices.keys import WindowKeys
from vplab_experiment.instructions import key_name
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.examples import AnswerColumn, examples
from vplab_experiment.screen.layout import circle_px, clear_height_px
from vplab_experiment.screen.luminance import Colour, Palette
from vplab_experiment.screen.pictures import MARKS, RING_HOLE, Painter

_STIMULI = [stimulus for stimulus, _, _ in INTERVALS]
_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)


class _Photodiode(NamedTuple):
    """The corner patch: white during a stimulus, and black otherwise."""

    black: Any
    white: Any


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
        # Asking PsychoPy for its keys lets the events in, and leaves none behind for the tracker's set-up to find.
        self.window_keys = WindowKeys(self.native.winHandle, let_events_in=event.getKeys)
        self.keyboard = Keyboard(self, self.window_keys.read)
        self._desktop: Desktop = desktop_of(self.native)
        self.size_px = int(self.native.size[0]), int(self.native.size[1])
        self.screen = _fitted(rig.screen, self.size_px)
        self._films: dict[Phase, Film] = {}
        self._examples: list[Film] = []
        self._captions: list[Any] = []
        self._discs: dict[tuple[float, float, Colour], Any] = {}
        self._circles: dict[Place, Any] = {}
        self._letters: dict[tuple[str, float], Any] = {}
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
        self._outline = {"fillColor": None, "lineColor": dark, "colorSpace": "rgb255", "lineWidth": 1.5}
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
        self._fixation = {name: [self._disc(trial.fixation_point_deg, 0, colours[name])] for name in ("dark", "light")}
        hole = self._disc(RING_HOLE * trial.fixation_point_deg, 0, colours["background"])
        self._fixation["ring"] = [*self._fixation["dark"], hole]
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
        self._films = {phase: Film(self.native, picture) for phase, picture in pictures.items()}
        for film in self._films.values():
            film.rehearse()
        self.native.clearBuffer()
        self._place_discs(attempt.task.trial, red_left=attempt.red_left)
        return round(max((pictures[phase].clipped for phase in _STIMULI if phase in pictures), default=0), 4)

    def load_examples(self, task: Task, *, reference_label: str) -> None:
        """Draw and upload a picture of each answer, with arrows down to its key or its target."""
        for film in self._examples:
            film.delete()
        painter = Painter(self.screen, self.palette, self.refresh_hz)
        columns = examples(task, painter, self.size_px, reference_label=reference_label)
        self._examples = [Film(self.native, picture) for column in columns for picture in column.pictures]
        self._captions = [part for column in columns for part in self._caption(column, task.trial)]

    def _caption(self, column: AnswerColumn, trial: TrialSettings) -> list[Any]:
        degree = self.screen.pixels_per_degree()
        side = column.side_px
        outward = -1 if column.more else 1
        parts = [self._label("↓", arrow_px, height_deg=0.8) for arrow_px in column.arrows_px]
        for picture, label in zip(column.pictures, column.labels, strict=True):
            x, y = picture.centre_px
            parts.append(self._visual.Rect(self.native, size=(side, side), pos=(x, y), **self._outline))
            parts.append(self._label(label, (x + outward * (side / 2 + 2.2 * degree), y), height_deg=0.7))
        if trial.answer == "keys":
            key = trial.keys[0] if column.more else trial.keys[1]
            return [*parts, self._label(key_name(key), column.answer_px, height_deg=1)]
        colour = self.palette.colours["red" if column.more else "green"]
        return [*parts, self._circle(degree / 2, column.answer_px, colour)]

    def _label(self, text: str, centre_px: tuple[float, float], *, height_deg: float) -> Any:
        degree = self.screen.pixels_per_degree()
        pen = {"color": self.palette.colours["dark"], "colorSpace": "rgb255", "wrapWidth": 4 * degree}
        return self._visual.TextStim(self.native, text, pos=centre_px, height=height_deg * degree, **pen)

    def _letter(self, scene: Scene) -> Any:
        """Return a task's letter: above the fixation point in a trial, and at the top of a text."""
        y = self.screen.pixels_per_degree() if scene.fixation else 0.45 * self.size_px[1]
        if (scene.letter, y) not in self._letters:
            self._letters[scene.letter, y] = self._label(scene.letter, (0, y), height_deg=0.8)
        return self._letters[scene.letter, y]

    def _around(self, place: Place) -> Any:
        if place not in self._circles:
            centre_px, radius_px = circle_px(place, self.screen)
            self._circles[place] = self._visual.Circle(self.native, radius_px, pos=centre_px, edges=64, **self._outline)
        return self._circles[place]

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
            parts += self._fixation[scene.fixation]
        if scene.places:
            parts += map(self._around, scene.places)
            text_px = 0, clear_height_px(scene.places, self.screen, self.size_px[1])
        if scene.letter:
            parts.append(self._letter(scene))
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
                    film.frame = shown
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

    @property
    def focused(self) -> bool:
        """Whether keys reach the window."""
        return self.window_keys.focused

    @property
    def key_is_down(self) -> bool:
        """Whether the latest key is still held."""
        return self.window_keys.held is not None

    def gamma_table(self) -> str | None:
        """Return a fingerprint of the monitor's gamma table, if the system shows one."""
        return self._desktop.gamma_table()

    def close(self) -> None:
        """Close the window."""
        self._desktop.close()
        self.native.close()
