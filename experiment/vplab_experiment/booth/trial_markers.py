"""Which marker goes to the EEG, and when."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from vplab_course.task import Task, TrialValues
from vplab_course.trial import FEEDBACK, INTERVAL, Scene

from vplab_experiment.devices.booth import Clock, MarkerError, Markers

FIRST_CHOICE = 201


def scene_codes(scenes: Sequence[Scene]) -> dict[str, int]:
    """Number a trial's scenes from 1, by name. Those that follow every trial have codes of their own."""
    return {scene.name: code for code, scene in enumerate(scenes, 1)} | {FEEDBACK: 101, INTERVAL: 102}


def code_table(tasks: Iterable[Task]) -> str:
    """List the codes of each kind of trial."""
    codes = (scene_codes(task.scenes_of(TrialValues(task.easy_level))) for task in tasks)
    lists = dict.fromkeys(", ".join(f"{code} {name}" for name, code in own.items()) for own in codes)
    return f"Scenes: {'; or '.join(lists)}. Answers: {FIRST_CHOICE} for the first choice, and so on."


class TrialMarkers:
    """One attempt's markers. A code holds the lines for a frame, so an answer waits if a scene has just begun.

    A failure is kept in `fault`, and never raised, so that it cannot cost an answer that was given.
    """

    def __init__(self, markers: Markers, clock: Clock, scenes: Sequence[Scene]) -> None:
        self._markers = markers
        self._clock = clock
        self._codes = scene_codes(scenes)
        self._waiting: deque[tuple[int, float]] = deque()
        self._lines_are_set = False
        self.sent: list[int] = []
        """With the answers that still wait for their frame."""
        self.fault: MarkerError | None = None

    def _try(self, step: Callable[[], None]) -> None:
        if self.fault is None:
            try:
                step()
            except MarkerError as error:
                self.fault = error

    def _send(self, code: int, time_s: float) -> None:
        self._lines_are_set = True
        self._try(partial(self._markers.send, code, age_s=self._clock.now() - time_s))

    def _note(self, code: int) -> None:
        if self.fault is None:
            self.sent.append(code)

    def begin(self, scene: Scene, onset_s: float) -> None:
        """Mark the flip that began a scene."""
        self._send(self._codes[scene.name], onset_s)
        self._note(self._codes[scene.name])

    def go_on(self) -> None:
        """Follow any other flip."""
        if self._lines_are_set:
            self._lines_are_set = False
            self._try(self._markers.clear)
        if self._waiting:
            self._send(*self._waiting.popleft())

    def answer(self, choice: int, time_s: float) -> None:
        """Mark an answer."""
        if self._lines_are_set or self._waiting:
            self._waiting.append((FIRST_CHOICE + choice, time_s))
        else:
            self._send(FIRST_CHOICE + choice, time_s)
        self._note(FIRST_CHOICE + choice)

    def end(self) -> None:
        """Leave the lines at 0."""
        while self._lines_are_set or self._waiting:
            self.go_on()
