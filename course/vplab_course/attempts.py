"""Which attempt comes next, and its random values. Both follow from the schedule and the attempts so far."""

import random
from collections import Counter
from typing import NamedTuple

from vplab_core.provenance import derive_seed

from vplab_course.criterion import Tally
from vplab_course.procedures.procedure import Adaptive, Track
from vplab_course.schedule import PRACTICE_BLOCK, PlannedTrial, Schedule
from vplab_course.stages import Stage
from vplab_course.task import Task, TaskQuestion, TrialValues
from vplab_course.template import TENTHS_OF_A_TURN
from vplab_course.trial import ANSWERED, Feedback, GivenFeedback, Outcome, Result, Trial


class Attempt(NamedTuple):
    """One attempt at a trial, with its random values and its right answers, which `trial` itself does not hold."""

    planned: PlannedTrial
    task: Task
    level_asked: float
    """The level that the procedure asked for, before it was rounded to what can be shown."""
    trial_values: TrialValues
    trial: Trial
    feedback: bool
    """Whether the stage allows feedback."""

    @property
    def level(self) -> float:
        """The level as it is shown, after rounding."""
        return self.trial_values.level

    @property
    def right(self) -> dict[str, int]:
        """The right choice for each question that has one, by the question's name."""
        right = {self.task.main.question.name: self.planned.choice} if self.trial_values.level else {}
        for check, choice in zip(self.task.checks, self.planned.checks, strict=True):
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

    def _feedback_on(self, task_question: TaskQuestion, result: Result) -> Feedback | None:
        """Return what the observer is told of one answer. With false feedback, that may be the reverse of the truth."""
        name = task_question.question.name
        if result.aborted:
            return None
        is_right = result.answers[name].choice == self.right[name] if self.level else self.planned.called_right
        if self.planned.kind == "main" and task_question.feedback_valid < 1:
            rng = random.Random(derive_seed(self.trial_values.seed, "feedback", name))
            is_true = rng.random() < task_question.feedback_valid
            is_right = is_right == is_true
        return "right" if is_right else "wrong"

    def feedback_for(self, result: Result, streak: int) -> list[GivenFeedback]:
        """Return the feedback on each answer. `streak` is the number of right answers in a row before this attempt."""
        given = []
        for task_question in self.task.task_questions:
            if signal := task_question.feedback_in(practice=self.planned.kind == "practice", allowed=self.feedback):
                in_row = 0  # only the main question has a streak, and it would betray false feedback
                if task_question.role == "main" and task_question.feedback_valid == 1:
                    in_row = streak + (self.outcome(result) is Outcome.CORRECT)
                given.append(
                    GivenFeedback(
                        task_question.question.name,
                        by=signal,
                        said=self._feedback_on(task_question, result),
                        in_row=in_row,
                    )
                )
        return given


class Block(NamedTuple):
    """A block, or one task's practice. An aborted trial is repeated within its own block."""

    number: int
    practised: int | None
    """The index of the task, if the block is a practice."""

    @classmethod
    def of(cls, planned: PlannedTrial) -> "Block":
        """Return the block that a planned trial is in."""
        return cls(planned.block, planned.task if planned.kind == "practice" else None)


class SessionState:
    """Where a session stands. Replaying its attempts through `record` restores it exactly."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.queue = list(schedule.trials)
        self.sizes = Counter(map(Block.of, schedule.trials))
        self.left = self.sizes.copy()
        """The trials still to be answered in each block."""
        self.tracks: dict[tuple[int, int | None], Track] = {
            (index, number): procedure.begin()
            for index, procedure in enumerate(schedule.procedures)
            if isinstance(procedure, Adaptive)
            for number in range(1, schedule.stage.tracks + 1)
        }
        """The adaptive tracks, by the task's index and the track's number."""
        self.streak = 0
        self.aborts: Counter[Outcome] = Counter()
        self._attempts: Counter[int] = Counter()
        self._outcomes: Counter[tuple[int, Outcome]] = Counter()
        self._last = schedule.trials[0]

    def tally(self, block: int) -> Tally:
        """Count a block's right and wrong answers."""
        correct = self._outcomes[block, Outcome.CORRECT]
        return Tally(correct, correct + self._outcomes[block, Outcome.INCORRECT])

    @property
    def block_is_over(self) -> bool:
        """Whether the latest attempt was the last of its block or its practice."""
        return not self.left[Block.of(self._last)]

    def next_attempt(self, refresh_hz: float) -> Attempt:
        """Draw the next attempt. The draws must keep their order, so any new random value needs a seed of its own."""
        planned = self.queue[0]
        task = self.schedule.tasks[planned.task]
        number = self._attempts[planned.trial] + 1
        level_asked = self.tracks[planned.task, planned.track].level if planned.level is None else planned.level
        rng = random.Random(derive_seed(self.schedule.seed, planned.trial, number))
        phase_deg, reference_phase_deg = (rng.randrange(TENTHS_OF_A_TURN) / 10 for _ in range(2))
        delay_s = rng.uniform(*task.trial.delay_s)
        interval_s = rng.uniform(*task.trial.interval_s)
        red_left = planned.red_left if number == 1 else rng.random() < 0.5
        trial_values = TrialValues(
            level=task.shown(level_asked, refresh_hz, planned.variant),
            choice=planned.choice,
            checks=planned.checks,
            variant=planned.variant,
            refresh_hz=refresh_hz,
            seed=rng.getrandbits(63),
            phase_deg=phase_deg,
            reference_phase_deg=reference_phase_deg,
            delay_s=delay_s,
        )
        trial = Trial(
            number=planned.trial,
            attempt=number,
            task=task.label,
            scenes=task.scenes_of(trial_values),
            questions=task.trial_questions,
            settings=task.trial,
            interval_s=interval_s,
            red_left=red_left,
        )
        return Attempt(
            planned,
            task,
            level_asked=level_asked,
            trial_values=trial_values,
            trial=trial,
            feedback=self.schedule.stage.feedback,
        )

    def repeat_practice(self) -> None:
        """Queue the practice that has just ended once more."""
        block = Block.of(self._last)
        self.queue[:0] = [planned for planned in self.schedule.trials if Block.of(planned) == block]
        self.left[block] = self.sizes[block]

    def record(self, trial: int, outcome: Outcome, level: float) -> None:
        """Move on after an attempt at the level that was really shown. An aborted attempt moves no track."""
        # The trial is found by its number, so a journal replays even if a later version queues repeats differently.
        planned = self._last = self.schedule.trials[trial - 1]
        self.queue.remove(planned)
        self._attempts[trial] += 1
        self._outcomes[planned.block, outcome] += 1
        if outcome not in ANSWERED:
            self.aborts[outcome] += 1
            self._queue_again(planned)
            return
        self.left[Block.of(planned)] -= 1
        if outcome is not Outcome.UNSCORED:
            self.streak = self.streak + 1 if outcome is Outcome.CORRECT else 0
        if planned.level is None:
            self._move_track((planned.task, planned.track), level, correct=outcome is Outcome.CORRECT)

    def _queue_again(self, planned: PlannedTrial) -> None:
        """Put an aborted trial at a random later place in its block. It comes next only if no other is left."""
        others = self.left[Block.of(planned)] - 1
        random_number = derive_seed(self.schedule.seed, "repeat", planned.trial, self._attempts[planned.trial])
        place = 1 + random_number % others if others else 0
        self.queue.insert(place, planned)

    def _move_track(self, key: tuple[int, int | None], level: float, *, correct: bool) -> None:
        track = self.tracks[key] = self.tracks[key].after(level, correct=correct)
        if track.finished:
            self.left.subtract(Block.of(planned) for planned in self.queue if (planned.task, planned.track) == key)
            self.queue = [planned for planned in self.queue if (planned.task, planned.track) != key]


def example_attempt(task: Task, refresh_hz: float, seed: int = 0) -> Attempt:
    """Draw an easy attempt at a task, outside any session. The first choice of each question is the right one."""
    planned = PlannedTrial(
        trial=1,
        kind="practice",
        block=PRACTICE_BLOCK,
        task=0,
        track=None,
        variant=0,
        level=task.procedure.easy_level,
        choice=0,
        red_left=True,
        called_right=False,
        checks=(0,) * len(task.checks),
    )
    stage = Stage(name="example", kind="test", tasks=(task.name,))
    schedule = Schedule(stage=stage, tasks=[task], procedures=[], seed=seed, trials=[planned])
    return SessionState(schedule).next_attempt(refresh_hz)
