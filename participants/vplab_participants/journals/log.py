"""The typed lines of a person's log. `formats` reads and writes them."""

from typing import Literal

from pydantic import Field
from vplab_core.settings import Settings
from vplab_course.criterion import Then, Trained
from vplab_course.groups import Row

from vplab_participants.journals.entries import Eye, Record, Source

CRITERIA = ("normal_vision", "no_disease", "consent")
LEFT = "left the study"
"""The reason for a withdrawal if none is given, and for every erasure, since a reason may name the person."""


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
    digests: list[str] = []
    """After an erasure, the hashes by which the IDs that they had are recognised."""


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
