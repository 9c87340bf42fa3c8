"""The course of one session. The booth, the browser, a model and a simulated person all present what it hands out."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from vplab_course.attempts import Attempt, Block, SessionState
from vplab_course.criterion import Tally
from vplab_course.schedule import PRACTICE_BLOCK, PlannedTrial, Schedule
from vplab_course.task import Task
from vplab_course.template import TemplateTask, seen_value
from vplab_course.trial import GivenFeedback, Outcome, Result, Trial

Row = TypeVar("Row")


class ScoredAttempt(NamedTuple):
    """An attempt that is over, as it goes into the journal."""

    attempt: Attempt
    result: Result
    outcome: Outcome
    feedback: list[GivenFeedback]


class Announcement(NamedTuple):
    """The message that a block or a practice of these tasks begins."""

    tasks: Sequence[Task]


class PracticeOver(NamedTuple):
    """The message that a practice has ended. The observer may ask to repeat it."""


class BlockOver(NamedTuple):
    """The message that a block has ended. A rest follows, unless it was the last block."""

    block: int
    blocks: int
    is_last: bool
    score: Tally | None
    """The block's score, if the observer's feedback comes at the end of each block."""


class Halfway(NamedTuple):
    """The message that shows the score in the middle of a block."""

    block: int
    score: Tally


class Reminder(NamedTuple):
    """The message that shows the reference stimuli again, each as a trial with one scene and no question."""

    block: int
    references: list[Trial]


Message = Announcement | PracticeOver | BlockOver | Halfway | Reminder
"""Anything that comes between trials. A message holds no text: whatever presents it supplies the words."""


class _Interlude(Enum):
    """What is still to come between two trials of a block."""

    REMINDER = auto()
    HALFWAY = auto()


def tasks_around(schedule: Schedule, planned: PlannedTrial) -> list[Task]:
    """Return the tasks that share a trial's block: all of them if they are interleaved, and otherwise its own."""
    if planned.kind == "main" and schedule.stage.mix == "interleaved":
        return schedule.tasks
    return [schedule.tasks[planned.task]]


def _references_due(tasks: Sequence[Task], coming: Task, variant: int) -> list[tuple[TemplateTask, int]]:
    """Return the task and variant of each reference that a reminder shows before a trial of `coming`.

    That trial's own reference comes first. Then there is one for each other base value that the observer must remember.
    """
    due = {}
    if isinstance(coming, TemplateTask) and coming.trial.reference != "none":
        due[coming.judge, seen_value(coming.variants[variant], coming.judge)] = coming, variant
    for task in tasks:
        if isinstance(task, TemplateTask) and task.trial.reference == "reminders" and task.remembered:
            for base, number in task.bases.items():
                due.setdefault((task.judge, base), (task, number))
    return list(due.values())


class Session(Generic[Row]):
    """A running session. It hands out each trial and message in turn, and takes back each trial's result.

    Parameters
    ----------
    state
        Where the session stands, as its journal gives it.
    journal
        Stores an attempt, and returns its row. The state moves on only after that.
    """

    def __init__(self, state: SessionState, *, refresh_hz: float, journal: Callable[[ScoredAttempt], Row]) -> None:
        self.state = state
        self._refresh_hz = refresh_hz
        self._journal = journal
        self._block: Block | None = None
        self._to_come: set[_Interlude] = set()
        self._message: Message | None = None
        self._attempt: Attempt | None = None
        self._feedback: list[GivenFeedback] | None = None

    @property
    def attempt(self) -> Attempt:
        """The next attempt, with its right answers. Simulated people may read it, but a real device never does."""
        if self._attempt is None:
            self._attempt = self.state.next_attempt(self._refresh_hz)
        return self._attempt

    def next(self) -> Trial | Message | None:
        """Return a trial, a message, or None at the end. It stays the same until it is submitted or dismissed."""
        if self._message is None:
            self._message = self._message_due()
        if self._message is not None or not self.state.queue:
            return self._message
        return self.attempt.trial

    def dismiss(self) -> None:
        """Go on from a message."""
        self._message = None

    def repeat_practice(self) -> None:
        """Queue the practice that has just ended once more. The caller must record that in the journal."""
        self.state.repeat_practice()
        self._attempt = None

    def feedback(self, result: Result) -> list[GivenFeedback]:
        """Return the feedback on the present trial's answers. Later calls for this attempt return the same."""
        if self._feedback is None:
            self._feedback = self.attempt.feedback_for(result, self.state.streak)
        return self._feedback

    def submit(self, result: Result) -> Row | None:
        """Score the present attempt, journal it and return its row. Any other attempt's result gives None."""
        attempt = self._attempt
        if attempt is None or (result.number, result.attempt) != (attempt.trial.number, attempt.trial.attempt):
            return None
        outcome = attempt.outcome(result)
        row = self._journal(ScoredAttempt(attempt, result, outcome, feedback=self.feedback(result)))
        self._attempt = self._feedback = None
        self.state.record(result.number, outcome, attempt.level)
        return row

    def _message_due(self) -> Message | None:
        state = self.state
        block = Block.of(state.queue[0]) if state.queue else None
        if self._block is not None and self._block != block:
            ended, self._block = self._block, None
            return self._after(ended)
        if block is None:
            return None
        past_halfway = state.left[block] <= state.sizes[block] / 2
        if self._block is None:
            return self._begin(block, past_halfway=past_halfway)
        if _Interlude.HALFWAY in self._to_come and past_halfway:
            self._to_come = {_Interlude.REMINDER}
            if state.schedule.stage.performance:
                return Halfway(block.number, state.tally(block.number))
        if _Interlude.REMINDER in self._to_come:
            self._to_come.remove(_Interlude.REMINDER)
            return self._reminder(block.number)
        return None

    def _after(self, block: Block) -> Message:
        if block.number == PRACTICE_BLOCK:
            return PracticeOver()
        schedule = self.state.schedule
        tasks = {planned.task for planned in schedule.trials if planned.block == block.number}
        shows_score = schedule.stage.feedback and any(schedule.tasks[task].main.feedback == "block" for task in tasks)
        return BlockOver(
            block=block.number,
            blocks=schedule.trials[-1].block,
            is_last=not self.state.queue,
            score=self.state.tally(block.number) if shows_score else None,
        )

    def _begin(self, block: Block, *, past_halfway: bool) -> Announcement:
        schedule, planned = self.state.schedule, self.state.queue[0]
        self._block = block
        practice = block.number == PRACTICE_BLOCK
        self._to_come = set()
        if not practice or schedule.tasks[planned.task].trial.reference == "reminders":
            self._to_come.add(_Interlude.REMINDER)
        if not practice and not past_halfway:
            self._to_come.add(_Interlude.HALFWAY)
        return Announcement(tasks_around(schedule, planned))

    def _reminder(self, block: int) -> Reminder | None:
        attempt = self.attempt
        references = [
            attempt.trial._replace(
                task=task.label,
                scenes=(task.reference_scene(attempt.trial_values._replace(variant=variant)),),
                questions=(),
                settings=task.trial,
            )
            for task, variant in _references_due(
                tasks_around(self.state.schedule, attempt.planned), attempt.task, attempt.planned.variant
            )
        ]
        return Reminder(block, references) if references else None
