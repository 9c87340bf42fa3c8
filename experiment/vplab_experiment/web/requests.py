"""What the page may send. Anything else is refused before it touches a record."""

from datetime import timedelta, timezone
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from vplab_core import limits
from vplab_course.trial import Answer, Outcome, Result, Trial
from vplab_participants.journals.entries import Browser
from vplab_stimuli.geometry import Screen

from vplab_experiment.web.links import SECRET

_Seconds = Annotated[float, Field(ge=0, le=1e7)]
_Count = Annotated[int, Field(ge=0, le=10**6)]
_Name = Annotated[str, Field(max_length=100)]
_Pixels = Annotated[int, Field(ge=64, le=8192, multiple_of=2)]
_SLACK_S = 1  # for late frames


class Refused(Exception):
    """A request that cannot be met. The page shows `text`, or tries again if the status says so."""

    def __init__(self, status: int, text: str = "") -> None:
        super().__init__(text)
        self.status = status
        self.text = text


class _RequestBody(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)


class Welcome(_RequestBody):
    """A volunteer's request to be told what comes next."""

    utc_offset_min: int = Field(ge=-12 * 60, le=14 * 60)

    @property
    def zone(self) -> timezone:
        """The volunteer's time zone."""
        return timezone(timedelta(minutes=self.utc_offset_min))


class Consent(_RequestBody):
    """A volunteer's agreement to the consent text with this hash."""

    sha256: _Name


class Visitor(_RequestBody):
    """The request of a visitor who has no link yet. `outside_id` is their ID at a site such as Prolific."""

    outside_id: str | None = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")


class JoinRequest(Consent, Visitor):
    """The request to enrol, from a visitor who has confirmed that they are eligible and that they consent.

    The page chooses the link's secret, so that a request that is sent twice enrols only one person.
    """

    secret: str = Field(pattern=f"^{SECRET}$")
    age: int | None = Field(ge=1, le=120)
    screening: dict[_Name, Annotated[str, Field(min_length=1, max_length=200)]]


class BeginRequest(Welcome):
    """The request to begin a sitting, with the measures of the volunteer's screen."""

    width_px: _Pixels
    height_px: _Pixels
    width_cm: float = Field(ge=5, le=300)
    distance_cm: float = Field(ge=20, le=200)
    refresh_hz: int = Field(ge=1, le=1000)
    browser: Browser

    @property
    def screen(self) -> Screen:
        """The part of the screen that shows the stimuli."""
        return Screen(**self.model_dump(include=set(Screen.model_fields)))


class _Answer(_RequestBody):
    choice: _Count
    time_s: float = Field(ge=-1e4, le=1e4)


class Presented(_RequestBody):
    """The result of a trial, as the page reports it. Onsets are in seconds from the sitting's start."""

    number: _Count
    attempt: _Count
    answers: dict[_Name, _Answer] = Field(max_length=limits.QUESTIONS)
    onsets: dict[_Name, _Seconds]
    aborted: Literal["late", "dropped_frame", "interrupted"] | None
    dropped_frames: _Count

    def fits(self, trial: Trial) -> bool:
        """Tell whether this is a possible result of the trial."""
        questions = {question.name: question for question in trial.questions}
        scenes = {scene.name for scene in trial.scenes}
        if (self.number, self.attempt) != (trial.number, trial.attempt):
            return False
        if not (self.answers.keys() <= questions.keys() and self.onsets.keys() <= scenes):
            return False
        if not self.aborted and (self.answers.keys() != questions.keys() or self.onsets.keys() != scenes):
            return False
        if not all(answer.choice < len(questions[name].choices) for name, answer in self.answers.items()):
            return False
        return bool(self.aborted) or all(self._is_in_time(trial, name) for name in questions)

    def _is_in_time(self, trial: Trial, name: str) -> bool:
        question = next(question for question in trial.questions if question.name == name)
        asked_s = next(self.onsets[scene.name] for scene in trial.scenes if scene.asks == name)
        pressed_s = self.onsets[question.timed_from] + self.answers[name].time_s
        return self.onsets[question.opens] - _SLACK_S <= pressed_s <= asked_s + question.response_s + _SLACK_S

    def result(self) -> Result:
        """Return the result in the form that a `Session` takes."""
        return Result(
            number=self.number,
            attempt=self.attempt,
            answers={
                name: Answer(each.choice, round(each.time_s, 5), "browser") for name, each in self.answers.items()
            },
            onsets={name: round(onset_s, 5) for name, onset_s in self.onsets.items()},
            aborted=Outcome(self.aborted) if self.aborted else None,
            measured={"dropped_frames": self.dropped_frames},
        )


class StepRequest(_RequestBody):
    """The page's response to the end of the last reply, which was a trial or the offer of more practice."""

    session: _Count
    sitting: _Count
    serial: _Count
    """The step's number in the sitting, by which a step that is sent again is recognised."""
    presented: Presented | None
    practise_again: bool = False
