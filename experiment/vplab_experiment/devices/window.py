"""The real display, through PsychoPy."""

import time
from collections.abc import Iterator
from typing import Any

from vplab_core.errors import UserError
from vplab_course.task import Task
from vplab_course.trial import Question, Scene, Trial
from vplab_course.trial_settings import TrialSettings
from vplab_stimuli.geometry import Screen

from vplab_experiment.devices.booth import Flip
from vplab_experiment.devices.desktop import Desktop, desktop_of
from vplab_experiment.devices.film import Film
from vplab_experiment.devices.keyboard import Keyboard
from vplab_experiment.devices.keys import WindowKeys
from vplab_experiment.devices.native_window import open_native
from vplab_experiment.devices.pen import WindowPen
from vplab_experiment.devices.pointer import Pointer
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_experiment.screen.scenery import Scenery


def _fitted(screen: Screen, size_px: tuple[int, int]) -> Screen:
    """Scale a rig's geometry to a window of another size, so that a rehearsal fits onto a laptop."""
    if size_px == (screen.width_px, screen.height_px):
        return screen
    scale = min(size_px[0] / screen.width_px, size_px[1] / screen.height_px)
    return screen.model_copy(update={"width_px": screen.width_px * scale})


class Window:
    """A full-screen window and its clock.

    Scenes are timed by counting frames. With `paced` they are timed by the clock, for a display that may lack vsync.
    """

    def __init__(self, rig: RigSettings, trial: TrialSettings, *, paced: bool) -> None:
        self.paced = paced
        self.refresh_hz = rig.screen.refresh_hz
        self._start = time.perf_counter()
        self._last_flip: float | None = None
        self.palette = Palette(rig.luminance, trial.background)
        try:
            self.native = open_native(rig.screen, self.palette.background)
        except Exception as error:  # pyglet and OpenGL raise many kinds
            raise UserError(
                f"No window could be opened ({type(error).__name__}: {error}). "
                "Check the monitor and the graphics driver, or rehearse with --headless."
            ) from error
        from psychopy import event

        # Asking PsychoPy for its keys lets the events in, and leaves none behind for the tracker's set-up to find.
        self.window_keys = WindowKeys(self.native.winHandle, let_events_in=event.getKeys)
        self.keyboard = Keyboard(self, self.window_keys.read)
        self._desktop: Desktop = desktop_of(self.native)
        self.size_px = int(self.native.size[0]), int(self.native.size[1])
        self.screen = _fitted(rig.screen, self.size_px)
        self.pen = WindowPen(self.native, ink=self.palette.colours["dark"])
        painter = Painter(self.screen, self.palette, self.refresh_hz)
        self.scenery = Scenery(self.pen, painter, rig, trial, size_px=self.size_px)
        self.pointer = Pointer(self.native, self, boxes_of=self.scenery.boxes)
        self._showing_text = False

    def now(self) -> float:
        """Return the time since the window was opened, in seconds."""
        return time.perf_counter() - self._start

    def set_refresh_hz(self, refresh_hz: float) -> None:
        """Use a measured refresh rate in place of the one in rig.toml."""
        self.refresh_hz = refresh_hz
        self.scenery.painter = self.scenery.painter._replace(refresh_hz=refresh_hz)

    def load(self, trial: Trial) -> float:
        """Draw and upload a trial's pictures, and return the share of the stimulus that is clipped."""
        return self.scenery.load(trial)

    def load_examples(self, task: Task, question: Question, *, reference_label: str) -> None:
        """Draw and upload a picture of each answer."""
        self.scenery.load_examples(task, question, reference_label=reference_label)

    def flip(self, parts: list[Any]) -> Flip:
        """Draw one frame and wait for it to appear. Return its time, and how many frames were dropped before it."""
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
        parts = self.scenery.parts(scene)
        films = [part for part in parts if isinstance(part, Film)]
        self._showing_text = bool(scene.text)
        shown = 0
        while shown < frames:
            for film in films:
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
        """Return the keys pressed since the last call, except the observer's answers."""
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
