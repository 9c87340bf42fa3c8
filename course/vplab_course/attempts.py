"""Which attempt comes next, and its random draws. All of it follows from the schedule and the attempts so far."""

import random
from collections import Counter
from typing import NamedTuple

from vplab_core.provenance import derive_seed
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.own import Setting
from vplab_stimuli.stimulus import Stimulus

from vplab_course.criterion import Tally
from vplab_course.procedures.procedure import Adaptive, Track
from vplab_course.schedule import PRACTICE_BLOCK, Schedule, Slot
from vplab_course.stages import Stage
from vplab_course.task import Task
from vplab_course.trial import ANSWERED, Feedback, Outcome, Side

_TENTHS_OF_A_TURN = 3600


class Attempt(NamedTuple):
    """One attempt at a trial, with everything that is drawn for it."""

    slot: Slot
    number: int
    task: Task
    level_asked: float
    level: float
    """As it is shown."""
    phase_deg: float
    reference_phase_deg: float
    delay_s: float
    interval_s: float
    red_left: bool
    feedback: bool
    seed: int
    """For a simulated observer's own draws, and with a label for the pictures'."""

    def _pair(self) -> tuple[Stimulus, Stimulus]:
        target, standard = self.task.pair(self.slot.variant, self.level, more=self.slot.more)
        if self.task.trial.intervals == 2:
            standard = standard.at_phase(derive_seed(self.seed, "standard") % _TENTHS_OF_A_TURN / 10)
        return target.at_phase(self.phase_deg), standard

    def stimuli(self) -> list[Stimulus]:
        """Return the stimulus of each interval."""
        target, standard = self._pair()
        if self.task.trial.intervals == 1:
            return [target]
        return [target, standard] if self.slot.more else [standard, target]

    def reference(self) -> Stimulus:
        """Return the reference."""
        return self.task.references[self.slot.variant].at_phase(self.reference_phase_deg)

    def values(self) -> dict[str, Setting]:
        """Return the settings of the stimulus that has the difference, and what was drawn for a Gabor's companions."""
        task = self.task
        target, standard = self._pair()
        values = target.values()
        if not isinstance(standard, Gabor):
            return values
        if task.trial.intervals == 2:
            values["standard_phase_deg"] = standard.phase_deg
        elif task.judge == "orientation_deg":
            offset = task.difference_at(self.level)
            values["offset_deg"] = offset if self.slot.more else 0 - offset  # -offset would store a zero as -0.0
            values["reference_deg"] = standard.tilt_deg
        if task.trial.reference != "none":
            values["reference_phase_deg"] = self.reference().values()["phase_deg"]
        return values

    def feedback_for(self, outcome: Outcome) -> Feedback | None:
        """Say what the observer is told of their answer. An aborted attempt is neither right nor wrong."""
        if not self.feedback or outcome not in ANSWERED:
            return None
        praised = outcome is Outcome.CORRECT or (outcome is Outcome.UNSCORED and self.slot.praised)
        return "right" if praised else "wrong"

    def side(self, *, more: bool) -> Side:
        """Return where the target for an answer stands. Red says "more"."""
        return "left" if more == self.red_left else "right"


class Part(NamedTuple):
    """A block, or one task's practice: the trials among which an aborted one comes again."""

    block: int
    practised: int | None

    @classmethod
    def of(cls, slot: Slot) -> "Part":
        """Return the part that a slot is in."""
        return cls(slot.block, slot.task if slot.kind == "practice" else None)


class SessionState:
    """Where a session stands. Replaying its attempts through `record` restores it exactly."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.queue = list(schedule.slots)
        self.sizes = Counter(map(Part.of, schedule.slots))
        self.left = self.sizes.copy()
        """The trials still to be answered in each part."""
        self.tracks: dict[tuple[int, int | None], Track] = {
            (index, number): procedure.begin()
            for index, procedure in enumerate(schedule.procedures)
            if isinstance(procedure, Adaptive)
            for number in range(1, schedule.stage.tracks + 1)
        }
        """By the task's index and the track's number."""
        self.streak = 0
        self.aborts: Counter[Outcome] = Counter()
        self._attempts: Counter[int] = Counter()
        self._outcomes: Counter[tuple[int, Outcome]] = Counter()
        self._last = schedule.slots[0]

    def tally(self, block: int) -> Tally:
        """Count a block's right and wrong answers."""
        correct = self._outcomes[block, Outcome.CORRECT]
        return Tally(correct, correct + self._outcomes[block, Outcome.INCORRECT])

    def next_attempt(self, refresh_hz: float) -> Attempt:
        """Draw the attempt at the head of the queue. The order of the draws is fixed: a new one takes a new seed."""
        slot = self.queue[0]
        task = self.schedule.tasks[slot.task]
        number = self._attempts[slot.trial] + 1
        asked = self.tracks[slot.task, slot.track].level if slot.level is None else slot.level
        rng = random.Random(derive_seed(self.schedule.seed, slot.trial, number))
        return Attempt(
            slot=slot,
            number=number,
            task=task,
            level_asked=asked,
            level=task.shown(asked, refresh_hz, slot.variant),
            phase_deg=rng.randrange(_TENTHS_OF_A_TURN) / 10,
            reference_phase_deg=rng.randrange(_TENTHS_OF_A_TURN) / 10,
            delay_s=rng.uniform(*task.trial.delay_s),
            interval_s=rng.uniform(*task.trial.interval_s),
            red_left=slot.red_left if number == 1 else rng.random() < 0.5,
            feedback=self.schedule.stage.feedback or slot.kind == "practice",
            seed=rng.getrandbits(63),
        )

    def repeat_practice(self) -> None:
        """Queue the practice that has just ended again."""
        part = Part.of(self._last)
        self.queue[:0] = [slot for slot in self.schedule.slots if Part.of(slot) == part]
        self.left[part] = self.sizes[part]

    def record(self, trial: int, outcome: Outcome, level: float) -> None:
        """Take the result of an attempt, at the level that was shown. An aborted one moves no track."""
        # Found by number, so that a journal replays even if a later version would queue repeats otherwise.
        slot = self._last = self.schedule.slots[trial - 1]
        self.queue.remove(slot)
        self._attempts[trial] += 1
        self._outcomes[slot.block, outcome] += 1
        if outcome not in ANSWERED:
            self.aborts[outcome] += 1
            self._queue_again(slot)
            return
        self.left[Part.of(slot)] -= 1
        if outcome is not Outcome.UNSCORED:
            self.streak = self.streak + 1 if outcome is Outcome.CORRECT else 0
        if slot.level is None:
            self._move_track((slot.task, slot.track), level, correct=outcome is Outcome.CORRECT)

    def _queue_again(self, slot: Slot) -> None:
        """Put an aborted trial at a random later place in its part. It comes next only if no other is left."""
        others = self.left[Part.of(slot)] - 1
        draw = derive_seed(self.schedule.seed, "repeat", slot.trial, self._attempts[slot.trial])
        place = 1 + draw % others if others else 0
        self.queue.insert(place, slot)

    def _move_track(self, key: tuple[int, int | None], level: float, *, correct: bool) -> None:
        track = self.tracks[key] = self.tracks[key].after(level, correct=correct)
        if track.finished:
            self.left.subtract(Part.of(slot) for slot in self.queue if (slot.task, slot.track) == key)
            self.queue = [slot for slot in self.queue if (slot.task, slot.track) != key]


def example_attempt(task: Task, refresh_hz: float, seed: int = 0) -> Attempt:
    """Draw an easy attempt at a task, outside any session. Its right answer is "more"."""
    slot = Slot(
        trial=1,
        kind="practice",
        block=PRACTICE_BLOCK,
        task=0,
        track=None,
        variant=0,
        level=task.procedure.easy_level,
        more=True,
        red_left=True,
        praised=False,
    )
    stage = Stage(name="example", kind="test", tasks=(task.name,))
    schedule = Schedule(stage=stage, tasks=[task], procedures=[], seed=seed, slots=[slot])
    return SessionState(schedule).next_attempt(refresh_hz)
