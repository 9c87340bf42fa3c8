"""The one way through a session. The booth, a model and a simulated person each only present what it gives."""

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
    told: list[GivenFeedback]


class Announcement(NamedTuple):
    """A block or a practice begins."""

    tasks: Sequence[Task]


class PracticeOver(NamedTuple):
    """The observer may ask for it again."""


class BlockOver(NamedTuple):
    """There is a rest, unless it was the last."""

    block: int
    blocks: int
    is_last: bool
    score: Tally | None
    """If that is the feedback."""


class Halfway(NamedTuple):
    """The score in the middle of a block."""

    block: int
    score: Tally


class Reminder(NamedTuple):
    """The references, each as a trial of one scene and no question."""

    block: int
    references: list[Trial]


Message = Announcement | PracticeOver | BlockOver | Halfway | Reminder
"""What comes between trials. Whoever presents it finds the words."""


class _Interlude(Enum):
    """What is still to come between two trials of a block."""

    REMINDER = auto()
    HALFWAY = auto()


def tasks_around(schedule: Schedule, planned: PlannedTrial) -> list[Task]:
    """Return the tasks that are mixed with a trial's own."""
    if planned.kind == "main" and schedule.stage.mix == "interleaved":
        return schedule.tasks
    return [schedule.tasks[planned.task]]


def _references_due(tasks: Sequence[Task], coming: Task, variant: int) -> list[tuple[TemplateTask, int]]:
    """Return the tasks and variants whose references make up a reminder, before a trial of `coming`.

    Beside that trial's own, there is one for each other base that the observer must keep in mind.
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
    """Gives what comes next, and takes what came of it.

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
        self._told: list[GivenFeedback] | None = None

    @property
    def attempt(self) -> Attempt:
        """The one that comes next, with its right answers. It is for planted people, and never for a device."""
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
        """Queue the practice that is over again. The caller journals that."""
        self.state.repeat_practice()
        self._attempt = None

    def feedback(self, result: Result) -> list[GivenFeedback]:
        """Say what the observer is to be told of their answers to the present trial. That is then settled."""
        if self._told is None:
            self._told = self.attempt.told(result, self.state.streak)
        return self._told

    def submit(self, result: Result) -> Row | None:
        """Score and journal the present trial's result. That of any other counts for nothing, and gives None."""
        attempt = self._attempt
        if attempt is None or (result.number, result.attempt) != (attempt.trial.number, attempt.trial.attempt):
            return None
        outcome = attempt.outcome(result)
        row = self._journal(ScoredAttempt(attempt, result, outcome, told=self.feedback(result)))
        self._attempt = self._told = None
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
        is_told = schedule.stage.feedback and any(schedule.tasks[task].main.feedback == "block" for task in tasks)
        return BlockOver(
            block=block.number,
            blocks=schedule.trials[-1].block,
            is_last=not self.state.queue,
            score=self.state.tally(block.number) if is_told else None,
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
                scenes=(task.reference_scene(attempt.draw._replace(variant=variant)),),
                questions=(),
                settings=task.trial,
            )
            for task, variant in _references_due(
                tasks_around(self.state.schedule, attempt.planned), attempt.task, attempt.planned.variant
            )
        ]
        return Reminder(block, references) if references else None
