"""The typed lines of a session's journal. `formats` reads and writes them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from vplab_course.groups import Row
from vplab_course.scripted import ScriptedTask
from vplab_course.session import ScoredAttempt
from vplab_course.trial import Feedback, Outcome, Side, TrialKind

ModelName = Literal["reweighting", "network", "own-model"]
Source = Literal["booth", "online", "imported", "simulated", "rehearsal", ModelName]
"""Where a session came from. The report has this order, and opens with the first source that a study has."""
REAL: tuple[Source, ...] = ("booth", "online")
"""The sources of real people who were tested with vplab. One person may have sessions from both."""
Eye = Literal["both", "left", "right"]
Tone = Literal["low", "high1", "high2", "high3"]
ResponseClock = Literal["key-queue", "window", "browser", "simulated"]
"""What timed a key press: the system's queue of key events, the window (polled once a frame), or a browser."""


def pooled_with(source: Source) -> Source:
    """Return the source under which these data are analysed. People in the booth and at home are one sample."""
    return REAL[0] if source in REAL else source


class Record(BaseModel):
    """One line of a log or of a journal. Only the fields that were given are stored."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    event: str
    at: str | None = None


class Event(Record):
    """A line of a journal. If it was written during a sitting, it has that sitting's number and elapsed time."""

    sitting: int | None = None
    time_s: float | None = None


class Browser(BaseModel):
    """How an online volunteer set up their own screen. The screen's dimensions are in the sitting's `rig`."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", allow_inf_nan=False)

    engine: Literal["Chromium", "Firefox", "Safari", "other"]
    pixel_ratio: float = Field(ge=0.2, le=10)
    """The number of device pixels per CSS pixel, which follows the system's scaling and the browser's zoom."""
    full_screen: bool
    gamma: float = Field(ge=1.2, le=3.5)
    distance_by: Literal["blind spot", "tape"]
    answers_by: Literal["keyboard", "pointer"]
    """With "pointer", the volunteer clicks or touches buttons on the screen in place of keys."""


class Began(Event):
    """A sitting began: `vplab run` was started, or an online volunteer opened their page."""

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
    group_values: Row | None = None
    """The values that the group's "$names" stood for in the instructions."""
    own_code: dict[str, str] = {}
    """The SHA-256 of the source of each of a lab's own stimuli."""
    files: dict[str, str] = {}
    """The SHA-256 of each picture and font."""
    blind: bool = False
    """Whether the operator was blind to the groups."""
    pupil: Literal["area"] | None = None
    """What the tracker reports as the pupil's size, if vplab chose that setting."""
    browser: Browser | None = None
    day: int | None = None
    """The days since the person's first session. A shared dataset has this in place of the date in `at`."""


class QuestionRow(BaseModel):
    """One question of one attempt, in a task that defines its own scenes and questions."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    answer: str | None = None
    response: str | None = None
    time: float | None = None
    feedback: Feedback | None = None

    @property
    def correct(self) -> bool | None:
        """Whether the response was right. It is None for a rating, and if there was no response."""
        return None if self.answer is None or self.response is None else self.answer == self.response


class AttemptRow(Event):
    """One showing of a trial, and its result. `columns.COLUMNS` describes the fields."""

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
    onsets: dict[str, float] = Field(default_factory=dict)
    gaze_samples: int | None = None
    gaze_file: str | None = None
    markers: str | None = None
    questions: dict[str, QuestionRow] = Field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredAttempt) -> "AttemptRow":
        """Record what an attempt showed, and what came of it."""
        attempt, result = scored.attempt, scored.result
        planned, task = attempt.planned, attempt.task
        feedback = {given.question: given.said for given in scored.feedback}
        answers = {} if result.aborted else result.answers
        right = attempt.right
        questions = {
            question.name: {
                "answer": question.choices[right[question.name]] if question.name in right else None,
                "response": question.choices[answer.choice] if (answer := answers.get(question.name)) else None,
                "time": answer and answer.time_s,
                "feedback": feedback.get(question.name),
            }
            for question in task.trial_questions
        }
        name = task.main.question.name
        fields = dict(result.measured)
        if result.onsets:
            fields |= task.timing(attempt.trial_values) | {"onsets": result.onsets}
        if result.onsets and task.trial.answer == "gaze":
            fields["red_side"] = attempt.trial.side(0)
        if (main := answers.get(name)) and main.clock:
            fields |= {"response_time": main.time_s, "response_clock": main.clock}
        if isinstance(task, ScriptedTask):
            fields["questions"] = questions
        return cls(
            trial=planned.trial,
            attempt=result.attempt,
            kind=planned.kind,
            block=planned.block,
            task=task.name,
            condition=task.condition,
            track=planned.track,
            level=attempt.level,
            level_asked=attempt.level_asked,
            answer=questions[name]["answer"],
            stimulus=task.values(attempt.trial_values),
            response=questions[name]["response"],
            outcome=scored.outcome,
            feedback=feedback.get(name),
            **fields,
        )


class Reported(Event):
    """A threshold that was imported without its trials."""

    event: Literal["threshold"] = "threshold"
    task: str
    condition: str
    threshold: float | None


class Calibrated(Event):
    """The eye tracker was calibrated, and reported this result."""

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


class ScoreShown(Event):
    """The observer was shown their score in a block, as feedback."""

    event: Literal["score"] = "score"
    block: int
    correct: int
    total: int


class PracticeRepeated(Event):
    """The practice that has just ended is to be repeated."""

    event: Literal["practice_repeated"] = "practice_repeated"


class Quit(Event):
    """The sitting was ended early."""

    event: Literal["quit"] = "quit"


class EdfOpened(Event):
    """The EyeLink began recording to a new EDF file."""

    event: Literal["edf_opened"] = "edf_opened"
    name: str
    block: int


class EdfFetched(Event):
    """An EDF file was copied from the EyeLink."""

    event: Literal["edf_fetched"] = "edf_fetched"
    name: str
    file: str
    sha256: str


class Finished(Event):
    """The session was run to its end."""

    event: Literal["finished"] = "finished"


JournalEntry = (
    Began
    | AttemptRow
    | Reported
    | Calibrated
    | Paused
    | Reminded
    | ScoreShown
    | PracticeRepeated
    | Quit
    | EdfOpened
    | EdfFetched
    | Finished
)
