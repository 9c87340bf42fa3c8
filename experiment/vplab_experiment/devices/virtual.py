"""The virtual rig, and the eyes and fingers of a simulated observer."""

import math
import random
import time
from collections.abc import Callable, Iterator

from vplab_core.provenance import derive_seed
from vplab_course.attempts import Attempt
from vplab_course.planted import PlantedObserver, Reply
from vplab_course.task import Task
from vplab_course.trial import Phase, Scene, TrialSettings
from vplab_participants.journals.entries import AttemptRow, Tone

from vplab_experiment.devices.booth import Booth, Clock, Flip, GazeSample, Press

_BLINK_S, _GLANCE_S = 0.15, 0.25


class VirtualDisplay:
    """A clock and a display that shows nothing and passes a phase at a time: at once, or at `speed` times real time."""

    def __init__(self, refresh_hz: float, speed: float | None = None) -> None:
        self.refresh_hz, self._speed = refresh_hz, speed
        self._frame, self._start = 0, time.monotonic()
        self.due_s: Callable[[], float] = lambda: math.inf

    def now(self) -> float:
        """Return the time."""
        return self._frame / self.refresh_hz

    def load(self, attempt: Attempt, *, reminder: bool = False) -> None:
        """There are no pictures to prepare."""

    def load_examples(self, task: Task) -> None:
        """Nor are there examples."""

    def show(self, scene: Scene, frames: int) -> Iterator[Flip]:
        """Yield at the scene's onset, when a key is due, and at its end."""
        end = self._frame + frames
        yield self.now(), 0
        for frame in (self.due_s() * self.refresh_hz, end):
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
        self._clock, self._observer = clock, observer
        self._trial = TrialSettings()
        self._reply: Reply | None = None
        self._press: Press | None = None

    def begin(self, attempt: Attempt) -> None:
        """Choose the answer."""
        self._trial, self._press = attempt.task.trial, None
        self._reply = self._observer.reply(attempt, random.Random(derive_seed(attempt.seed, "keys")))

    def mark(self, phase: Phase, onset_s: float) -> None:
        """Start the reaction time."""
        if self._reply and phase is self._trial.answer_from:
            key = self._trial.keys[0] if self._reply.more else self._trial.keys[1]
            self._press = Press(key, onset_s + self._reply.reaction_s, "simulated")

    def due_s(self) -> float:
        """Return the time of the press to come."""
        return self._press.time_s if self._press else math.inf

    def read(self) -> list[Press]:
        """Return the press, once its time has come."""
        if self._press is None or self._press.time_s > self._clock.now():
            return []
        press, self._press = self._press, None
        return [press]

    def end(self) -> None:
        """There is nothing to stop."""


class SimulatedGaze:
    """Fixates, now and then blinks or glances away, and if the answer is by gaze, jumps to the observer's choice."""

    def __init__(self, clock: Clock, observer: PlantedObserver, rate_hz: float) -> None:
        self._clock, self._observer, self._rate = clock, observer, rate_hz
        self._moves: dict[Phase, list[tuple[float, float, float]]] = {}
        self._ahead: list[tuple[float, float, float]] = []
        self._position = (0.0, 0.0)
        self._origin, self._count, self._lag = math.inf, 0, 0.0

    def begin(self, attempt: Attempt) -> None:
        """Plan the attempt's eye movements, each as a time from a phase's onset and a new position."""
        rng, habits, trial = random.Random(attempt.seed), self._observer.habits, attempt.task.trial
        rest = self._position = (
            rng.gauss(0, trial.fixation_window_deg / 20),
            rng.gauss(0, trial.fixation_window_deg / 20),
        )
        self._moves, self._ahead, self._origin, self._count = {}, [], math.inf, 0
        self._lag = rng.random() / self._rate
        slip = rng.random()
        if slip < habits.blink_rate + habits.break_rate:
            steps = attempt.task.steps(attempt.level, attempt.delay_s)
            span = sum(step.seconds for step in steps if step.phase not in (Phase.REFERENCE, Phase.GO))
            away, length = (math.nan, _BLINK_S) if slip < habits.blink_rate else (trial.fixation_window_deg, _GLANCE_S)
            start = rng.uniform(0, span - length)
            self._moves[Phase.FIXATION] = [(start, 0 * away, away), (start + length, *rest)]
        if trial.answer == "gaze" and (reply := self._observer.reply(attempt, rng)):
            rightward = -1 if attempt.side(more=reply.more) == "left" else 1
            self._moves[Phase.GO] = [(reply.reaction_s, rest[0] + rightward * trial.target_eccentricity_deg, rest[1])]

    def mark(self, phase: Phase, onset_s: float) -> None:
        """Start sampling with the fixation phase, and set the movements that a phase triggers."""
        if phase is Phase.FIXATION:
            self._origin = onset_s + self._lag
        if phase in self._moves:
            self._ahead = sorted([*self._ahead, *((onset_s + after, x, y) for after, x, y in self._moves[phase])])

    def read(self) -> list[GazeSample]:
        """Return the samples up to now."""
        samples: list[GazeSample] = []
        now, origin, period = self._clock.now(), self._origin, 1 / self._rate
        while origin + self._count * period < now:
            until = min(self._ahead[0][0], now) if self._ahead else now
            end, (x, y) = max(math.ceil((until - origin) / period), self._count), self._position
            samples += [
                (origin + n * period, x, y, x, y, math.nan, math.nan, math.nan) for n in range(self._count, end)
            ]
            self._count = end
            if until == now:
                break
            self._position = self._ahead.pop(0)[1:]
        return samples

    def end(self, row: AttemptRow) -> None:
        """There is no recording to stop."""


def virtual_booth(
    observer: PlantedObserver, *, refresh_hz: float, gaze_rate_hz: float, speed: float | None = None
) -> Booth:
    """Return the virtual rig with a simulated observer in it."""
    display = VirtualDisplay(refresh_hz, speed)
    gaze, keys = SimulatedGaze(display, observer, gaze_rate_hz), SimulatedKeys(display, observer)
    display.due_s = keys.due_s
    return Booth(display, display, Silence(), gaze=gaze, keys=keys, attended=False)
