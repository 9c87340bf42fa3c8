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
"""The details that must be recorded as true before a person has a real session."""
FREE_TEXT = ("screening", "notes", "consent_version", "operator")
"""The details that are typed as free text. They are stored only if given, and only in the log."""
LEFT = "left the study"
"""The reason that is logged for a withdrawal if none is given, and for every erasure, since a typed reason may identify
the person."""


class Details(Settings):
    """What may be recorded about a person. A detail that is None has not been recorded."""

    normal_vision: bool | None = None
    """The person has normal or corrected-to-normal vision."""
    no_disease: bool | None = None
    """The person has no neurological or psychiatric disease."""
    consent: bool | None = None
    """The person has given written informed consent."""
    age: int | None = Field(None, ge=1, le=120)
    """The person's age, in years."""
    sex: Literal["female", "male", "other"] | None = None
    """The person's sex."""
    handedness: Literal["left", "right", "ambidextrous"] | None = None
    """The person's handedness."""
    eye: Eye | None = None
    """The eye whose gaze is used to check fixation and to read answers."""
    screening: dict[Name, Annotated[str, Field(min_length=1, max_length=200)]] = {}
    """The person's answer to one of the lab's own screening questions, as NAME=ANSWER."""
    notes: Text | None = None
    """Any notes on the person. They stay in the person's log, and appear in no table."""
    consent_version: str | None = Field(None, min_length=1, max_length=100)
    """The version of the consent form that was signed. By default it is the one named in study.toml."""
    operator: str | None = Field(None, min_length=1, max_length=100)
    """The experimenter who enrolled the person."""

    def amended(self, later: "Details") -> "Details":
        """Return these details, updated with those that were recorded later."""
        changes = later.model_dump(exclude_none=True) | {"screening": self.screening | later.screening}
        return self.model_copy(update=changes)

    @property
    def unmet(self) -> list[str]:
        """The criteria for a real session that are not recorded as met."""
        return [name for name in CRITERIA if not getattr(self, name)]


class Logged(Record):
    """A line of a log."""

    order: int | None = None
    """The key that sorts this line among the lines of all copies of the log. Only a merge stores it, and otherwise it
    follows from `at`. In a shared dataset, which has no times, an enrolment has the person's rank in the order in which
    people began."""


class Enrolled(Logged):
    """The log's first line. An imported or erased person has no `seed` and no `reference_deg`."""

    event: Literal["enrolled"] = "enrolled"
    id: str
    token: str | None = None
    """A random string that tells this enrolment from every other. It survives an erasure and a change of ID."""
    source: Source | None = None
    source_id: str | None = None
    """An imported person's ID in the original file."""
    seed: int | None = None
    reference_deg: float | None = None
    group: str | None = None
    assignment: Literal["named", "random"] | None = None
    counterbalance: Row = {}
    details: Details = Details()
    digests: list[str] = []
    """After an erasure, the hashes of the person's former IDs, by which those can still be recognised."""


class Amended(Logged):
    """Details of the person were added or corrected."""

    event: Literal["amended"] = "amended"
    details: Details


class Regrouped(Logged):
    """The person's group was corrected."""

    event: Literal["regrouped"] = "regrouped"
    group: str | None
    counterbalance: Row = {}
    renamed: bool = False
    """Whether the group only has a new name, so that the person's course stays the same."""


class ImportedSessions(Logged):
    """The numbers of all sessions after an import, so that a missing one is noticed."""

    event: Literal["imported"] = "imported"
    sessions: list[int]


class Excluded(Logged):
    """A session is left out of the results. If `session` is None, the whole person is."""

    event: Literal["excluded"] = "excluded"
    session: int | None
    reason: str
    last_session: int | None = None
    """The person's highest session number at the time of the exclusion."""


class Restored(Logged):
    """An exclusion is undone."""

    event: Literal["restored"] = "restored"
    session: int | None
    reason: str


class Withdrawn(Logged):
    """The person left the study."""

    event: Literal["withdrawn"] = "withdrawn"
    reason: str
    erased: bool = False


class Overruled(Logged):
    """The operator chose another stage than the one that was due."""

    event: Literal["overruled"] = "overruled"
    stage: str
    planned: tuple[str | None, str, bool]
    """The stage that was due, why, and whether exclusion was advised."""
    reason: str | None


class Decided(Logged):
    """The learning criterion was applied to these training sessions, and decided what comes next."""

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
        """Round the amount to hundredths, and refuse it if it is then zero or is not finite."""
        if not (math.isfinite(amount) and round(amount, 2)):
            raise UserError(f"--add {amount} is no amount. Give one such as 5, or -2.50.")
        return cls(amount=round(amount, 2), reason=reason)


class Paid(Logged):
    """An amount was paid to the person."""

    event: Literal["paid"] = "paid"
    amount: float


class Invited(Logged):
    """A private link to the online study was made for the person. It replaces any earlier one."""

    event: Literal["invited"] = "invited"
    sha256: str
    """The hash of the link's secret. The secret itself is stored nowhere."""


class Joined(Logged):
    """The person enrolled themselves, on the study's page."""

    event: Literal["joined"] = "joined"
    outside_id: str | None
    """The person's ID at Prolific or SONA. It appears only in this log."""


class Consented(Logged):
    """An online volunteer agreed to the consent text on their page."""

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
