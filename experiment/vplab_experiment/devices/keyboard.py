"""Key presses, timed by the best clock that the machine has.

The window says which key was pressed, so that keys typed into another program do not count. But the window is read only
once a frame. Psychtoolbox's queue has the system's own time stamps, so where it saw the press too, its time is used.
PsychoPy's Keyboard class is not used, because it drops a press that is released within one frame, as that of a button
box is.
"""

import contextlib
import sys
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from vplab_course.trial import Scene, Trial

from vplab_experiment.devices.booth import Clock, Press

_DELIVERY_S = 0.05  # the window may learn of a press this much later than the queue


class KeyQueue:
    """The times at which any key of any keyboard went down."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._devices: list[Any] = []
        with contextlib.suppress(Exception):  # it may be missing, or lack the permission, and raises bare Exceptions
            from psychtoolbox import GetSecs, hid

            self._seconds = GetSecs
            for number in [None] if sys.platform == "win32" else hid.get_keyboard_indices()[0]:
                device = hid.Keyboard(number)
                device.queue_start()
                self._devices.append(device)

    @property
    def available(self) -> bool:
        """Whether there is a queue."""
        return bool(self._devices)

    def read(self) -> list[float]:
        """Return the times since the last call, on our clock."""
        times = []
        for device in self._devices:
            while device.flush(0):  # type 0 only counts what is waiting
                event, _ = device.queue_get_event()
                if event["Pressed"]:
                    times.append(event["Time"] - self._seconds() + self._clock.now())
        return sorted(times)

    def close(self) -> None:
        """Stop listening."""
        while self._devices:
            self._devices.pop().queue_stop()


class Keyboard:
    """Divides the window's keys between the observer, during a trial, and the operator."""

    def __init__(self, clock: Clock, window_keys: Callable[[], Iterable[str]]) -> None:
        self._clock = clock
        self._window_keys = window_keys
        self.queue: KeyQueue | None = None
        self._stamps: deque[float] = deque()
        self._polled_at = clock.now()
        self._answer_keys: tuple[str, ...] = ()
        self._answering = False
        self._answers: list[Press] = []
        self._others: list[str] = []

    def _poll(self) -> None:
        """Read the window's new keys, give each the oldest recent time stamp, and sort them into answers and others."""
        keys = list(self._window_keys())
        now = self._clock.now()
        if self.queue:
            self._stamps += self.queue.read()
        while self._stamps and self._stamps[0] < self._polled_at - _DELIVERY_S:
            self._stamps.popleft()
        self._polled_at = now
        for key in keys:
            press = Press(key, self._stamps.popleft(), "key-queue") if self._stamps else Press(key, now, "window")
            if key not in self._answer_keys:
                self._others.append(key)
            elif self._answering:
                self._answers.append(press)

    def others(self, *, between_trials: bool) -> list[str]:
        """Return the keys pressed since the last call, except answers. Between trials, no key is an answer."""
        if between_trials:
            self._answer_keys = ()
        self._poll()
        keys, self._others = self._others, []
        return keys

    def begin(self, trial: Trial) -> None:
        """Start taking the keys of a trial's questions as answers."""
        self._answer_keys = tuple(key for question in trial.questions for key in question.keys)
        self._answering = True
        self._answers = []

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Do nothing, for the keyboard is read in the same way in every scene."""

    def read(self) -> list[Press]:
        """Return the answers since the last call."""
        self._poll()
        presses, self._answers = self._answers, []
        return presses

    def end(self) -> None:
        """Stop taking answers. A further press of an answer key is dropped, and does not reach the operator."""
        self._answering = False
