"""The first line of a session's journal. `formats` reads and writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel
from vplab_course.schedule import Schedule
from vplab_course.stages import Course
from vplab_course.task import Measure

from vplab_participants.journals.entries import Source

Place = Literal["pretest", "training", "test"]
"""Whether an imported session came before the training, was part of it, or came after it."""


@dataclass(frozen=True)
class RunHeader:
    """The first line of a session that vplab ran: all that was fixed before its first trial."""

    source: Source
    at: str
    versions: dict[str, str]
    reference_deg: float
    course: Course
    schedule: Schedule
    enrolment: str | None = None
    """The `Person.origin` of the person whose session this is."""
    group: str | None = None
    thresholds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The person's threshold for each of a task's `earlier` values, by the task's label. The schedule's tasks already
    have these filled in."""

    @property
    def stage(self) -> str:
        """The stage's name."""
        return self.schedule.stage.name


class ImportHeader(BaseModel):
    """The first line of an imported session."""

    source: Literal["imported"] = "imported"
    stage: str
    place: Place
    source_session: str
    """The session's label in the imported file."""
    files: list[str]
    at: str
    versions: dict[str, str]
    enrolment: str | None = None
    cautions: list[str] = []
    trained: list[str] = []
    """The tasks that the user named as trained."""
    measure: Measure | None = None
    """The measure that the user chose, if any."""
    choices: dict[str, int] = {}
    """The number of answers to choose from, by task. A task is left out if that number is not known."""
    yes_no: list[str] = []
    """The tasks that ask whether a signal was there."""
    reciprocal: list[str] = []
    """The tasks in which the file's higher values were harder. Their levels and thresholds are 1 / those values."""
    conditions_are_noise: bool = False
    only_first_counts: bool = False
    """Whether a test's later sessions are left out. Otherwise they are pooled."""


Header = RunHeader | ImportHeader
