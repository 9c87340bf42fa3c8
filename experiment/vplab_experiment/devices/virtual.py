"""The virtual rig, and the eyes and fingers of a simulated observer."""

import bisect
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import nan
from typing import NamedTuple

from vplab_core.provenance import derive_seed
from vplab_course.attempts import Attempt
from vplab_course.planted_observer import PlantedObserver, Reply
from vplab_course.task import Task
from vplab_course.trial import Question, Scene, Trial
from vplab_participants.journals.entries import AttemptRow, Tone

from vplab_experiment.devices.booth import Booth, Clock, Flip, GazeSample, Press

_BLINK_S = 0.15
_GLANCE_S = 0.25


class VirtualDisplay:
    """A clock and a display that shows nothing. Scenes pass at once, or at `speed` times real time."""

    focused = True
    key_is_down = False

    def __init__(self, refresh_hz: float, speed: float | None = None) -> None:
        self.refresh_hz = refresh_hz
        self._speed = speed
        self._frame = 0
        self._start = time.monotonic()
        self.due_s: Callable[[], float | None] = lambda: None
        """Returns the time of the next key press, if one is to come."""

    def now(self) -> float:
        """Return the time."""
        return self._frame / self.refresh_hz

    def load(self, trial: Trial) -> None:
        """There are no pictures to prepare."""

    def load_examples(self, task: Task, question: Question, *, reference_label: str) -> None:
        """There are no examples to prepare."""

    def show(self, scene: Scene, frames: int) -> Iterator[Flip]:
        """Yield at the scene's onset, when a key is due, and at its end."""
        end = self._frame + frames
        yield self.now(), 0
        due_s = self.due_s()
        if due_s is not None and self._frame < due_s * self.refresh_hz <= end:
            yield self._pass_to(math.ceil(due_s * self.refresh_hz))
        if self._frame < end:
            yield self._pass_to(end)

    def _pass_to(self, frame: int) -> Flip:
        self._frame = frame
        now = frame / self.refresh_hz
        if self._speed:
            time.sleep(max(self._start + now / self._speed - time.monotonic(), 0))
        return now, 0

    def keys(self) -> list[str]:
        """Return no keys, for there is no operator."""
        return []


class Silence:
    """A speaker that plays nothing."""

    def play(self, tone: Tone) -> None:
        """Do nothing."""


class SimulatedPerson:
    """A simulated observer in a booth, with the attempt that their `SimulatedHands` and `SimulatedGaze` act on."""

    def __init__(self, observer: PlantedObserver) -> None:
        self.observer = observer
        self.attempt: Attempt

    def reveal_attempt(self, attempt: Attempt) -> None:
        """Take the attempt that is about to be presented."""
        self.attempt = attempt


class SimulatedHands:
    """Presses the keys and clicks on the choices that a simulated person picks."""

    def __init__(self, clock: Clock, person: SimulatedPerson) -> None:
        self._clock = clock
        self._person = person
        self._replies: list[tuple[Question, Reply]] = []
        self._presses: list[Press] = []
        self._onsets: dict[str, float] = {}
        self._busy_until_s = 0.0

    def begin(self, trial: Trial) -> None:
        """Choose the answers."""
        attempt = self._person.attempt
        replies = self._person.observer.replies(attempt, random.Random(derive_seed(attempt.trial_values.seed, "keys")))
        self._replies = list(zip(trial.questions, replies, strict=False))
        self._presses = []
        self._onsets = {}
        self._busy_until_s = 0.0

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Start the reaction time of each question that is now open."""
        self._onsets[scene.name] = onset_s
        while self._replies and self._replies[0][0].opens in self._onsets:
            question, reply = self._replies.pop(0)
            self._busy_until_s = max(self._onsets[question.opens], self._busy_until_s) + reply.reaction_s
            on = question.keys[reply.choice] if question.keys else reply.choice
            self._presses.append(Press(on, self._busy_until_s, "simulated"))

    def due_s(self) -> float | None:
        """Return the time of the next press, if one is to come."""
        return self._presses[0].time_s if self._presses else None

    def read(self) -> list[Press]:
        """Return the presses whose time has come."""
        done = []
        while self._presses and self._presses[0].time_s <= self._clock.now():
            done.append(self._presses.pop(0))
        return done

    def end(self) -> None:
        """There is nothing to stop."""


class _Jump(NamedTuple):
    """An instant move of the gaze to a position, which is NaN during a blink."""

    time_s: float
    x_deg: float
    y_deg: float


class SimulatedGaze:
    """Fixates, now and then blinks or glances away, and if the answer is by gaze, jumps to the observer's choice."""

    def __init__(self, clock: Clock, person: SimulatedPerson, rate_hz: float) -> None:
        self._clock = clock
        self._person = person
        self._rate_hz = rate_hz
        self._period_s = 1 / rate_hz
        self._jumps_by_scene: dict[str, list[_Jump]] = {}  # timed from their scene's onset
        self._coming_jumps: list[_Jump] = []  # timed on the clock
        self._position = (0.0, 0.0)
        self._lag_s = 0.0
        self._first_sample_s: float | None = None
        self._count = 0

    def begin(self, trial: Trial) -> None:
        """Plan the attempt's eye movements. Changing the order of the random draws would change what a seed gives."""
        settings, attempt = trial.settings, self._person.attempt
        rng = random.Random(attempt.trial_values.seed)
        x = rng.gauss(0, settings.fixation_window_deg / 20)
        y = rng.gauss(0, settings.fixation_window_deg / 20)
        self._position = x, y
        self._lag_s = rng.random() / self._rate_hz
        self._first_sample_s = None
        self._count = 0
        self._coming_jumps = []
        fixating = [scene for scene in trial.scenes if scene.fixate]
        self._jumps_by_scene = {
            fixating[0].name: self._blink_or_glance(trial, sum(scene.duration_s for scene in fixating), rng)
        }
        if settings.answer == "gaze":
            for choice, reaction_s in self._person.observer.replies(attempt, rng):
                rightward = -1 if trial.side(choice) == "left" else 1
                self._jumps_by_scene[trial.scenes[-1].name] = [
                    _Jump(reaction_s, x + rightward * settings.target_eccentricity_deg, y)
                ]

    def _blink_or_glance(self, trial: Trial, fixating_s: float, rng: random.Random) -> list[_Jump]:
        """Draw a blink, a glance upward or neither, as the jumps away from the fixation point and back."""
        planted = self._person.observer.planted
        draw = rng.random()
        if draw < planted.blink_rate:
            away = nan, nan
            length_s = _BLINK_S
        elif draw < planted.blink_rate + planted.break_rate:
            away = 0.0, trial.settings.fixation_window_deg
            length_s = _GLANCE_S
        else:
            return []
        start_s = rng.uniform(0, fixating_s - length_s)
        return [_Jump(start_s, *away), _Jump(start_s + length_s, *self._position)]

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Start sampling at the first scene of fixation, and schedule the jumps that are timed from this scene."""
        if scene.fixate and self._first_sample_s is None:
            self._first_sample_s = onset_s + self._lag_s
        for after_s, x, y in self._jumps_by_scene.get(scene.name, ()):
            bisect.insort(self._coming_jumps, _Jump(onset_s + after_s, x, y))

    def read(self) -> list[GazeSample]:
        """Return the samples up to now."""
        first = self._first_sample_s
        if first is None:
            return []
        now = self._clock.now()
        period = self._period_s
        samples: list[GazeSample] = []
        while first + self._count * period < now:
            until = min(self._coming_jumps[0].time_s, now) if self._coming_jumps else now
            end = max(math.ceil((until - first) / period), self._count)
            x, y = self._position
            samples += [(first + n * period, x, y, x, y, nan, nan, nan) for n in range(self._count, end)]
            self._count = end
            if until == now:
                break
            jump = self._coming_jumps.pop(0)
            self._position = jump.x_deg, jump.y_deg
        return samples

    def end(self, row: AttemptRow) -> None:
        """There is no recording to stop."""


def with_simulated_person(booth: Booth, observer: PlantedObserver, *, gaze_rate_hz: float) -> Booth:
    """Return a booth with a simulated person's eyes and hands in it."""
    person = SimulatedPerson(observer)
    hands = SimulatedHands(booth.clock, person)
    if isinstance(booth.display, VirtualDisplay):
        booth.display.due_s = hands.due_s
    eyes = SimulatedGaze(booth.clock, person, gaze_rate_hz)
    return replace(booth, gaze=eyes, keys=hands, pointer=hands, reveal_attempt=person.reveal_attempt, attended=False)


def virtual_booth(
    observer: PlantedObserver, *, refresh_hz: float, gaze_rate_hz: float, speed: float | None = None
) -> Booth:
    """Return the virtual rig with a simulated person in it."""
    display = VirtualDisplay(refresh_hz, speed)
    return with_simulated_person(
        Booth(clock=display, display=display, speaker=Silence()), observer, gaze_rate_hz=gaze_rate_hz
    )
