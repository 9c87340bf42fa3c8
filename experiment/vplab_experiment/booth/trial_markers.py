"""Which marker goes to the EEG, and when."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from vplab_course.task import Task, TrialValues
from vplab_course.trial import FEEDBACK, INTERVAL, Scene

from vplab_experiment.devices.booth import Clock, MarkerError, Markers

FIRST_CHOICE = 201
"""The code of an answer with the first choice. Each further choice has the next code."""


def scene_codes(scenes: Sequence[Scene]) -> dict[str, int]:
    """Return each scene's code by its name. Scenes count from 1, and the feedback and the interval have fixed codes."""
    return {scene.name: code for code, scene in enumerate(scenes, 1)} | {FEEDBACK: 101, INTERVAL: 102}


def code_table(tasks: Iterable[Task]) -> str:
    """Describe the codes of these tasks' trials for the operator."""
    codes = (scene_codes(task.scenes_of(TrialValues(task.easy_level))) for task in tasks)
    lists = dict.fromkeys(", ".join(f"{code} {name}" for name, code in by_name.items()) for by_name in codes)
    return f"Scenes: {'; or '.join(lists)}. Answers: {FIRST_CHOICE} for the first choice, and so on."


class TrialMarkers:
    """Sends the markers of one attempt.

    A code stays on the port's lines for one frame, so the code of an answer waits if a scene has just begun. A failure
    is kept in `fault` and never raised, so that it cannot cost an answer that was given.
    """

    def __init__(self, markers: Markers, clock: Clock, scenes: Sequence[Scene]) -> None:
        self._markers = markers
        self._clock = clock
        self._codes = scene_codes(scenes)
        self._waiting: deque[tuple[int, float]] = deque()
        self._lines_are_set = False
        self.sent: list[int] = []
        """The codes so far, in order. They include those of answers that still wait for their frame."""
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
        """Send the code of a scene that has just begun."""
        self._send(self._codes[scene.name], onset_s)
        self._note(self._codes[scene.name])

    def go_on(self) -> None:
        """After a flip that began no scene, clear the last code and send the next that is waiting."""
        if self._lines_are_set:
            self._lines_are_set = False
            self._try(self._markers.clear)
        if self._waiting:
            self._send(*self._waiting.popleft())

    def answer(self, choice: int, time_s: float) -> None:
        """Send the code of an answer, or queue it if the lines are busy."""
        if self._lines_are_set or self._waiting:
            self._waiting.append((FIRST_CHOICE + choice, time_s))
        else:
            self._send(FIRST_CHOICE + choice, time_s)
        self._note(FIRST_CHOICE + choice)

    def end(self) -> None:
        """Send the codes that still wait, and leave the lines at 0."""
        while self._lines_are_set or self._waiting:
            self.go_on()
