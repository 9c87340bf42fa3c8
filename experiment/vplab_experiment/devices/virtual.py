"""The virtual rig, and the eyes and fingers of a simulated observer."""

import bisect
import math
import random
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vplab_core.provenance import derive_seed
from vplab_course.attempts import Attempt
from vplab_course.planted import PlantedObserver, Reply
from vplab_course.task import Task
from vplab_course.trial import Phase, Scene, TrialSettings
from vplab_participants.journals.entries import AttemptRow, Tone

from vplab_experiment.devices.booth import Booth, Clock, Flip, GazeSample, Press

_BLINK_S = 0.15
_GLANCE_S = 0.25


class VirtualDisplay:
    """A clock and a display that shows nothing and passes a phase at a time: at once, or at `speed` times real time."""

    focused = True
    key_is_down = False

    def __init__(self, refresh_hz: float, speed: float | None = None) -> None:
        self.refresh_hz = refresh_hz
        self._speed = speed
        self._frame = 0
        self._start = time.monotonic()
        self.due_s: Callable[[], float | None] = lambda: None
        """Gives the time of the next key press, if one is to come."""

    def now(self) -> float:
        """Return the time."""
        return self._frame / self.refresh_hz

    def load(self, attempt: Attempt, *, reminder: bool = False) -> None:
        """There are no pictures to prepare."""

    def load_examples(self, task: Task, *, reference_label: str) -> None:
        """Nor are there examples."""

    def show(self, scene: Scene, frames: int) -> Iterator[Flip]:
        """Yield at the scene's onset, when a key is due, and at its end."""
        end = self._frame + frames
        yield self.now(), 0
        due_s = self.due_s()
        stops: list[float] = [end] if due_s is None else [due_s * self.refresh_hz, end]
        for frame in stops:
            if self._frame < frame <= end:
                self._frame = math.ceil(frame)
                if self._speed:
                    time.sleep(max(self._start + self.now() / self._speed - time.monotonic(), 0))
                yield self.now(), 0

    def keys(self) -> list[str]:
        """Nobody presses any."""
        return []


class Silence:
    """A speaker that plays nothing."""

    def play(self, tone: Tone) -> None:
        """Do nothing."""


class SimulatedKeys:
    """Presses the key that an observer chooses."""

    def __init__(self, clock: Clock, observer: PlantedObserver) -> None:
        self._clock = clock
        self._observer = observer
        self._trial = TrialSettings()
        self._reply: Reply | None = None
        self._press: Press | None = None

    def begin(self, attempt: Attempt) -> None:
        """Choose the answer."""
        self._trial = attempt.task.trial
        self._press = None
        self._reply = self._observer.reply(attempt, random.Random(derive_seed(attempt.seed, "keys")))

    def mark(self, phase: Phase, onset_s: float) -> None:
        """Start the reaction time."""
        if self._reply and phase is self._trial.answer_from:
            key = self._trial.keys[0] if self._reply.more else self._trial.keys[1]
            self._press = Press(key, onset_s + self._reply.reaction_s, "simulated")

    def due_s(self) -> float | None:
        """Return the time of the press to come, if there is one."""
        return self._press.time_s if self._press else None

    def read(self) -> list[Press]:
        """Return the press, once its time has come."""
        if self._press is None or self._press.time_s > self._clock.now():
            return []
        press, self._press = self._press, None
        return [press]

    def end(self) -> None:
        """There is nothing to stop."""


class _Jump(NamedTuple):
    """Gaze goes to a position at once. In a blink, that is NaN."""

    time_s: float
    x_deg: float
    y_deg: float


class SimulatedGaze:
    """Fixates, now and then blinks or glances away, and if the answer is by gaze, jumps to the observer's choice."""

    def __init__(self, clock: Clock, observer: PlantedObserver, rate_hz: float) -> None:
        self._clock = clock
        self._observer = observer
        self._rate_hz = rate_hz
        self._planned: dict[Phase, list[_Jump]] = {}  # timed from their phase's onset
        self._ahead: list[_Jump] = []  # timed on the clock
        self._position = (0.0, 0.0)
        self._lag_s = 0.0
        self._first_sample_s: float | None = None
        self._count = 0

    def begin(self, attempt: Attempt) -> None:
        """Plan the attempt's eye movements. The order of the draws is fixed."""
        trial = attempt.task.trial
        rng = random.Random(attempt.seed)
        x = rng.gauss(0, trial.fixation_window_deg / 20)
        y = rng.gauss(0, trial.fixation_window_deg / 20)
        self._position = x, y
        self._lag_s = rng.random() / self._rate_hz
        self._first_sample_s = None
        self._count = 0
        self._ahead = []
        self._planned = {Phase.FIXATION: self._slip(attempt, rng)}
        if trial.answer == "gaze" and (reply := self._observer.reply(attempt, rng)):
            rightward = -1 if attempt.side(more=reply.more) == "left" else 1
            self._planned[Phase.GO] = [_Jump(reply.reaction_s, x + rightward * trial.target_eccentricity_deg, y)]

    def _slip(self, attempt: Attempt, rng: random.Random) -> list[_Jump]:
        """Draw a blink, a glance upward or neither, as the jumps away from the fixation point and back."""
        habits = self._observer.habits
        draw = rng.random()
        if draw < habits.blink_rate:
            away = math.nan, math.nan
            length_s = _BLINK_S
        elif draw < habits.blink_rate + habits.break_rate:
            away = 0.0, attempt.task.trial.fixation_window_deg
            length_s = _GLANCE_S
        else:
            return []
        steps = attempt.task.steps(attempt.level, attempt.delay_s)
        fixating_s = sum(step.seconds for step in steps if step.phase not in (Phase.REFERENCE, Phase.GO))
        start_s = rng.uniform(0, fixating_s - length_s)
        return [_Jump(start_s, *away), _Jump(start_s + length_s, *self._position)]

    def mark(self, phase: Phase, onset_s: float) -> None:
        """Start sampling with the fixation phase, and set the movements that a phase triggers."""
        if phase is Phase.FIXATION:
            self._first_sample_s = onset_s + self._lag_s
        for after_s, x, y in self._planned.get(phase, ()):
            bisect.insort(self._ahead, _Jump(onset_s + after_s, x, y))

    def read(self) -> list[GazeSample]:
        """Return the samples up to now."""
        first = self._first_sample_s
        if first is None:
            return []
        now = self._clock.now()
        period = 1 / self._rate_hz
        samples: list[GazeSample] = []
        while first + self._count * period < now:
            until = min(self._ahead[0].time_s, now) if self._ahead else now
            end = max(math.ceil((until - first) / period), self._count)
            x, y = self._position
            samples += [(first + n * period, x, y, x, y, math.nan, math.nan, math.nan) for n in range(self._count, end)]
            self._count = end
            if until == now:
                break
            jump = self._ahead.pop(0)
            self._position = jump.x_deg, jump.y_deg
        return samples

    def end(self, row: AttemptRow) -> None:
        """There is no recording to stop."""


def virtual_booth(
    observer: PlantedObserver, *, refresh_hz: float, gaze_rate_hz: float, speed: float | None = None
) -> Booth:
    """Return the virtual rig with a simulated observer in it."""
    display = VirtualDisplay(refresh_hz, speed)
    gaze = SimulatedGaze(display, observer, gaze_rate_hz)
    keys = SimulatedKeys(display, observer)
    display.due_s = keys.due_s
    return Booth(clock=display, display=display, speaker=Silence(), gaze=gaze, keys=keys, attended=False)
