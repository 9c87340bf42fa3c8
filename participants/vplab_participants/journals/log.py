"""The typed lines of a person's log. `formats` reads and writes them."""

import math
from typing import Annotated, Literal

from pydantic import Field
from vplab_core.errors import UserError
from vplab_core.settings import Name, Settings, Text
from vplab_course.criterion import Then, TrainingScore
from vplab_course.groups import Row

from vplab_participants.journals.entries import Eye, Record, Source

CRITERIA = ("normal_vision", "no_disease", "consent")
FREE_TEXT = ("screening", "notes", "consent_version", "operator")
"""The details that someone types. They are stored only if given, and only in the log."""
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
    screening: dict[Name, Annotated[str, Field(min_length=1, max_length=200)]] = {}
    """An answer to one of the lab's own questions."""
    notes: Text | None = None
    """They stay in the person's log, and out of every table."""
    consent_version: str | None = Field(None, min_length=1, max_length=100)
    """Of the form that was signed. Unset, that in study.toml."""
    operator: str | None = Field(None, min_length=1, max_length=100)
    """Who enrolled them."""

    def amended(self, later: "Details") -> "Details":
        """Return them with those that were recorded later."""
        changes = later.model_dump(exclude_none=True) | {"screening": self.screening | later.screening}
        return self.model_copy(update=changes)

    @property
    def unmet(self) -> list[str]:
        """What a real session needs, and is not on record."""
        return [name for name in CRITERIA if not getattr(self, name)]


class Logged(Record):
    """A line of a log."""

    order: int | None = None
    """Where it stands among the lines of all copies. Only a merge stores it; else it follows from `at`.
    In a shared dataset, which has no times, an enrolment's is the order in which people began."""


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
    tallies: list[TrainingScore]
    then: Then
    li: float | None
    stability_p: float | None
    flag: str | None


class PayAdjusted(Logged):
    """An amount is added to what a person has earned, or taken from it."""

    event: Literal["pay_adjusted"] = "pay_adjusted"
    amount: float
    reason: str

    @classmethod
    def of(cls, amount: float, reason: str) -> "PayAdjusted":
        """Round to hundredths, and refuse what is then no amount."""
        if not (math.isfinite(amount) and round(amount, 2)):
            raise UserError(f"--add {amount} is no amount. Give one such as 5, or -2.50.")
        return cls(amount=round(amount, 2), reason=reason)


class Paid(Logged):
    """An amount was handed over."""

    event: Literal["paid"] = "paid"
    amount: float


class Invited(Logged):
    """A private link was made. It replaces any earlier one."""

    event: Literal["invited"] = "invited"
    sha256: str
    """Of its secret, which is stored nowhere."""


class Joined(Logged):
    """The person enrolled themselves, on the study's page."""

    event: Literal["joined"] = "joined"
    outside_id: str | None
    """Theirs at Prolific or SONA. It stays in this log."""


class Consented(Logged):
    """The person agreed to a text on their page."""

    event: Literal["consented"] = "consented"
    sha256: str
    text: str | None = None


LogEntry = (
    Enrolled
    | Amended
    | Regrouped
    | ImportedSessions
    | Excluded
    | Restored
    | Withdrawn
    | Overruled
    | Decided
    | PayAdjusted
    | Paid
    | Invited
    | Joined
    | Consented
)
