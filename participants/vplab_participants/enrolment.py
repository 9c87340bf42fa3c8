"""Who may take part in a study, as the table [enrolment] of study.toml sets it."""

from typing import Annotated, Self

from pydantic import Field, model_validator
from vplab_core.errors import UserError, choose, listed
from vplab_core.settings import Name, Settings, Text, Texts

from vplab_participants.journals.log import CRITERIA, Details

_Age = Annotated[int, Field(ge=1, le=120)]


class ScreeningItem(Settings):
    """One of the lab's own screening questions."""

    question: Text
    """The question's text. `vplab enroll` asks it in the terminal, unless --screening gives the answer."""
    accept: Texts = ()
    """The answers that let a person take part, in upper or lower case. If this is unset, every answer does, and the
    answer is only recorded."""

    def admits(self, answer: str) -> bool:
        """Tell whether someone with this answer may take part."""
        return not self.accept or answer.strip().casefold() in map(str.casefold, self.accept)


class EnrolmentSettings(Settings):
    """Who may take part, and what is recorded of them."""

    age: tuple[_Age, _Age] | None = None
    """The youngest and the oldest age at which a person may take part, in years."""
    consent_version: str | None = Field(None, min_length=1, max_length=100)
    """The version of the consent form that is in use. It is recorded with each person's consent, unless
    --consent-version names another."""
    screening: dict[Name, ScreeningItem] = {}
    """The lab's own screening questions, each under a name of your choice."""
    lost_after_days: int = Field(14, ge=1, le=3650)
    """`vplab status --due` lists a person as lost once their next session is this many days overdue."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.age and self.age[0] > self.age[1]:
            raise ValueError("age has the youngest first, and then the oldest; swap them")
        return self

    def completed(self, details: Details) -> Details:
        """Fill in the version of the consent form that was signed. An unknown screening question is refused."""
        for name in details.screening if self.screening else ():
            choose("screening field in [enrolment]", name, self.screening)
        if details.consent and details.consent_version is None:
            return details.changed("", consent_version=self.consent_version)
        return details

    def failed(self, details: Details) -> dict[str, str]:
        """Return the name of each criterion that a person fails, with a phrase for what it requires."""
        failed = {name: name for name in CRITERIA if getattr(details, name) is False}
        if self.age and details.age is not None and not self.age[0] <= details.age <= self.age[1]:
            failed["age"] = f"an age from {self.age[0]} to {self.age[1]}"
        for name, item in self.screening.items():
            if name in details.screening and not item.admits(details.screening[name]):
                failed[name] = f"{name} = {' or '.join(item.accept)}"
        return failed

    def check_admits(self, label: str, details: Details) -> None:
        """Refuse a first real session unless the required age and screening answers are recorded and acceptable."""
        missing = [name for name, item in self.screening.items() if item.accept and name not in details.screening]
        flags = [f"--screening {name}=ANSWER" for name in missing]
        if self.age and details.age is None:
            flags.append("--age N")
        if flags:
            raise UserError(f"[enrolment] asks more of '{label}'. Run `vplab amend STUDY {label} {' '.join(flags)}`.")
        if failed := [wanted for name, wanted in self.failed(details).items() if name not in CRITERIA]:
            raise UserError(f"'{label}' cannot begin without: {listed(failed)}. Correct their record, or exclude them.")
