"""Which attempt comes next, and its random draws. All of it follows from the schedule and the attempts so far."""

import random
from collections import Counter
from typing import NamedTuple

from vplab_core.provenance import derive_seed

from vplab_course.criterion import Tally
from vplab_course.procedures.procedure import Adaptive, Track
from vplab_course.schedule import PRACTICE_BLOCK, Schedule, Slot
from vplab_course.stages import Stage
from vplab_course.task import Asked, Draw, Task
from vplab_course.template import TENTHS_OF_A_TURN
from vplab_course.trial import ANSWERED, Feedback, Outcome, Result, Told, Trial


class Attempt(NamedTuple):
    """One attempt at a trial, with all that is drawn for it. It knows the right answers, and `trial` does not."""

    slot: Slot
    task: Task
    level_asked: float
    draw: Draw
    trial: Trial
    feedback: bool
    """Whether the stage allows it."""

    @property
    def level(self) -> float:
        """As it is shown."""
        return self.draw.level

    @property
    def right(self) -> dict[str, int]:
        """The right choice for each question that has one, by its name."""
        right = {self.task.main.question.name: self.slot.choice} if self.draw.level else {}
        for check, choice in zip(self.task.checks, self.slot.checks, strict=True):
            right[check.question.name] = choice
        return right

    def outcome(self, result: Result) -> Outcome:
        """Score the answers."""
        if result.aborted:
            return result.aborted
        wrong = {name for name, choice in self.right.items() if result.answers[name].choice != choice}
        if wrong - {self.task.main.question.name}:
            return Outcome.FAILED_CHECK
        if not self.level:
            return Outcome.UNSCORED
        return Outcome.INCORRECT if wrong else Outcome.CORRECT

    def _said(self, asked: Asked, result: Result) -> Feedback | None:
        name = asked.question.name
        if result.aborted:
            return None
        is_right = result.answers[name].choice == self.right[name] if self.level else self.slot.praised
        if self.slot.kind == "main" and asked.feedback_valid < 1:
            is_true = random.Random(derive_seed(self.draw.seed, "feedback", name)).random() < asked.feedback_valid
            is_right = is_right == is_true
        return "right" if is_right else "wrong"

    def told(self, result: Result, streak: int) -> list[Told]:
        """Say what the observer is told of each answer. `streak` counts the right ones in a row before this attempt."""
        told = []
        for asked in self.task.asked:
            if signal := asked.signal_in(practice=self.slot.kind == "practice", allowed=self.feedback):
                in_row = 0  # a streak would betray false feedback, and is not a check's
                if asked.role == "main" and asked.feedback_valid == 1:
                    in_row = streak + (self.outcome(result) is Outcome.CORRECT)
                told.append(Told(asked.question.name, by=signal, said=self._said(asked, result), in_row=in_row))
        return told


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

    @property
    def part_is_over(self) -> bool:
        """Whether the latest attempt was the last of its block or its practice."""
        return not self.left[Part.of(self._last)]

    def next_attempt(self, refresh_hz: float) -> Attempt:
        """Draw the attempt at the head of the queue. The order of the draws is fixed: a new one takes a new seed."""
        slot = self.queue[0]
        task = self.schedule.tasks[slot.task]
        number = self._attempts[slot.trial] + 1
        asked = self.tracks[slot.task, slot.track].level if slot.level is None else slot.level
        rng = random.Random(derive_seed(self.schedule.seed, slot.trial, number))
        phase_deg, reference_phase_deg = (rng.randrange(TENTHS_OF_A_TURN) / 10 for _ in range(2))
        delay_s = rng.uniform(*task.trial.delay_s)
        interval_s = rng.uniform(*task.trial.interval_s)
        red_left = slot.red_left if number == 1 else rng.random() < 0.5
        draw = Draw(
            level=task.shown(asked, refresh_hz, slot.variant),
            choice=slot.choice,
            checks=slot.checks,
            variant=slot.variant,
            refresh_hz=refresh_hz,
            seed=rng.getrandbits(63),
            phase_deg=phase_deg,
            reference_phase_deg=reference_phase_deg,
            delay_s=delay_s,
        )
        trial = Trial(
            number=slot.trial,
            attempt=number,
            task=task.label,
            scenes=task.scenes_of(draw),
            questions=task.trial_questions,
            settings=task.trial,
            interval_s=interval_s,
            red_left=red_left,
        )
        return Attempt(slot, task, level_asked=asked, draw=draw, trial=trial, feedback=self.schedule.stage.feedback)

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
    """Draw an easy attempt at a task, outside any session. The first choice of each question is the right one."""
    slot = Slot(
        trial=1,
        kind="practice",
        block=PRACTICE_BLOCK,
        task=0,
        track=None,
        variant=0,
        level=task.procedure.easy_level,
        choice=0,
        red_left=True,
        praised=False,
        checks=(0,) * len(task.checks),
    )
    stage = Stage(name="example", kind="test", tasks=(task.name,))
    schedule = Schedule(stage=stage, tasks=[task], procedures=[], seed=seed, slots=[slot])
    return SessionState(schedule).next_attempt(refresh_hz)
