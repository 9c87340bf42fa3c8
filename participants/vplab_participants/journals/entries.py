"""The typed records of a person's log and of a session's journal. `formats` reads and writes them."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from vplab_core.settings import Settings
from vplab_course.attempts import Attempt
from vplab_course.criterion import Then, Trained
from vplab_course.groups import Row
from vplab_course.schedule import Schedule
from vplab_course.stages import Course
from vplab_course.task import Measure
from vplab_course.trial import Feedback, Outcome, Phase, Side, TrialKind

Model = Literal["reweighting", "network"]
Source = Literal["booth", "imported", "rehearsal", "simulated", Model]
Eye = Literal["both", "left", "right"]
Tone = Literal["low", "high1", "high2", "high3"]
ResponseClock = Literal["key-queue", "window", "simulated"]
"""What timed a key: the system's queue of key events, or the window, which looks once a frame."""
Place = Literal["pretest", "training", "test"]
"""Where an imported session stands in its course."""
CRITERIA = ("normal_vision", "no_disease", "consent")


class Details(Settings):
    """What may be recorded about a person. None is not recorded."""

    normal_vision: bool | None = None
    no_disease: bool | None = None
    consent: bool | None = None
    """Written informed consent was given."""
    age: int | None = Field(None, ge=1, le=120)
    """In years."""
    sex: Literal["female", "male", "other"] | None = None
    handedness: Literal["left", "right", "ambidextrous"] | None = None
    eye: Eye | None = None
    """Whose gaze is judged."""

    @property
    def unmet(self) -> list[str]:
        """What a real session needs, and is not on record."""
        return [name for name in CRITERIA if not getattr(self, name)]


class Record(BaseModel):
    """One line. Only the fields that were given are stored."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    event: str
    at: str | None = None


# A person's log.


class Logged(Record):
    """A line of a log."""

    order: int | None = None
    """Where it stands among the lines of all copies. Only a merge stores it; else it follows from `at`."""


class Enrolled(Logged):
    """The log's first line. An imported or erased person has no draws."""

    event: Literal["enrolled"] = "enrolled"
    id: str
    token: str | None = None
    """Random, so that no two enrolments are alike. It outlives an erasure and a new ID."""
    source: Source | None = None
    source_id: str | None = None
    seed: int | None = None
    reference_deg: float | None = None
    group: str | None = None
    assignment: Literal["named", "random"] | None = None
    counterbalance: Row = {}
    details: Details = Details()


class Amended(Logged):
    """Further or corrected details."""

    event: Literal["amended"] = "amended"
    details: Details


class Regrouped(Logged):
    """The group is corrected."""

    event: Literal["regrouped"] = "regrouped"
    group: str | None
    counterbalance: Row = {}
    renamed: bool = False
    """Whether it is the same course under another name."""


class ImportedSessions(Logged):
    """The numbers of all sessions after an import, so that a missing one is noticed."""

    event: Literal["imported"] = "imported"
    sessions: list[int]


class Excluded(Logged):
    """A session, or with None the whole person, is left out."""

    event: Literal["excluded"] = "excluded"
    session: int | None
    reason: str
    last_session: int | None = None
    """The highest number that there was then."""


class Restored(Logged):
    """An exclusion is undone."""

    event: Literal["restored"] = "restored"
    session: int | None
    reason: str


class Withdrawn(Logged):
    """The person left."""

    event: Literal["withdrawn"] = "withdrawn"
    reason: str
    erased: bool = False


class Overruled(Logged):
    """The operator chose the stage."""

    event: Literal["overruled"] = "overruled"
    stage: str
    planned: tuple[str | None, str, bool]
    """The stage that was due, why, and whether exclusion was advised."""
    reason: str | None


class Decided(Logged):
    """What follows these training sessions."""

    event: Literal["decision"] = "decision"
    sessions: list[int]
    tallies: list[Trained]
    then: Then
    li: float | None
    stability_p: float | None
    flag: str | None


LogEntry = Enrolled | Amended | Regrouped | ImportedSessions | Excluded | Restored | Withdrawn | Overruled | Decided


# A session's journal.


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
    """The origin of the person whose it is."""
    group: str | None = None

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
    files: list[str]
    at: str
    versions: dict[str, str]
    enrolment: str | None = None
    cautions: list[str] = []
    trained: list[str] = []
    """The tasks that the user named as trained."""
    measure: Measure | None = None
    """If the user chose it."""
    conditions_are_noise: bool = False
    only_first_counts: bool = False
    """Whether a test's later sessions are left out. Otherwise they are pooled."""


Header = RunHeader | ImportHeader


class Event(Record):
    """A line of a journal. One that was written in a sitting has its number, and the time since its start."""

    sitting: int | None = None
    time_s: float | None = None


class Began(Event):
    """One start of `run`."""

    event: Literal["sitting"] = "sitting"
    refresh_hz: float
    eye: Eye
    versions: dict[str, str]
    gaze: str | None = None
    rig: dict[str, Any] | None = None
    checks: list[tuple[str, bool, str]] = []
    override: str | None = None
    instructions: dict[str, str] = {}
    observer: dict[str, Any] | None = None
    calibrated: bool | None = None
    """Whether the screen's luminances were measured. None if there was no rig."""
    task_instructions: dict[str, str] = {}
    own_code: dict[str, str] = {}
    """The SHA-256 of the source of each of a lab's own stimuli."""


class AttemptRow(Event):
    """One attempt. `columns` describes the fields."""

    event: Literal["attempt"] = "attempt"
    trial: int
    attempt: int
    kind: TrialKind
    block: int
    task: str
    condition: str = ""
    track: int | None = None
    level: float | None = None
    level_asked: float | None = None
    answer: str | None = None
    stimulus: dict[str, Any] = Field(default_factory=dict)
    stimulus_s: float | None = None
    clipped: float | None = None
    red_side: Side | None = None
    delay_s: float | None = None
    response: str | None = None
    outcome: Outcome
    feedback: Feedback | None = None
    tone: Tone | None = None
    dropped_frames: int | None = None
    response_time: float | None = None
    response_clock: ResponseClock | None = None
    arrival_time: float | None = None
    gaze_missing: float | None = None
    gaze_x_deg: float | None = None
    gaze_y_deg: float | None = None
    gaze_max_deg: float | None = None
    blinks: int | None = None
    onsets: dict[Phase, float] = Field(default_factory=dict)
    gaze_samples: int | None = None
    gaze_file: str | None = None

    @classmethod
    def of(cls, attempt: Attempt, *, said_more: bool | None, **fields: Any) -> "AttemptRow":
        """Record what an attempt showed, its answer if it had one, and further `fields`."""
        slot = attempt.slot
        task = attempt.task
        return cls(
            trial=slot.trial,
            attempt=attempt.number,
            kind=slot.kind,
            block=slot.block,
            task=task.name,
            condition=task.condition,
            track=slot.track,
            level=attempt.level,
            level_asked=attempt.level_asked,
            answer=task.answer(more=slot.more) if attempt.level else None,
            stimulus=attempt.values(),
            response=None if said_more is None else task.answer(more=said_more),
            **fields,
        )


class Reported(Event):
    """A threshold that was imported without its trials."""

    event: Literal["threshold"] = "threshold"
    task: str
    condition: str
    threshold: float | None


class Calibrated(Event):
    """What the tracker says of its calibration."""

    event: Literal["calibration"] = "calibration"
    message: str
    error_deg: float | None
    warning: str | None


class Paused(Event):
    """The session waited for the operator."""

    event: Literal["pause"] = "pause"
    why: str


class Reminded(Event):
    """The reference was shown as a reminder."""

    event: Literal["reminder"] = "reminder"
    block: int


class PracticeRepeated(Event):
    """The practice that has just ended comes again."""

    event: Literal["practice_repeated"] = "practice_repeated"


class Quit(Event):
    """The sitting was ended early."""

    event: Literal["quit"] = "quit"


class EdfOpened(Event):
    """The tracker began a file."""

    event: Literal["edf_opened"] = "edf_opened"
    name: str
    block: int


class EdfFetched(Event):
    """That file has arrived."""

    event: Literal["edf_fetched"] = "edf_fetched"
    name: str
    file: str
    sha256: str


class Finished(Event):
    """Every trial is answered."""

    event: Literal["finished"] = "finished"


JournalEntry = (
    Began
    | AttemptRow
    | Reported
    | Calibrated
    | Paused
    | Reminded
    | PracticeRepeated
    | Quit
    | EdfOpened
    | EdfFetched
    | Finished
)
