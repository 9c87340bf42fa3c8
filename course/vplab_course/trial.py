"""A trial as plain data. Whatever presents one gives back a result, and is never told the right answer."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from vplab_stimuli.geometry import Point
from vplab_stimuli.kinds import AnyStimulus

from vplab_course.trial_settings import Device, Signal, TrialSettings


class Outcome(StrEnum):
    """How an attempt ended."""

    CORRECT = "correct"
    INCORRECT = "incorrect"
    UNSCORED = "unscored"
    """Answered, at a level of zero."""
    NO_FIXATION = "no_fixation"
    FIXATION_BREAK = "fixation_break"
    BLINK = "blink"
    LATE = "late"
    FAILED_CHECK = "failed_check"
    DROPPED_FRAME = "dropped_frame"
    TRACKER_FAULT = "tracker_fault"
    INTERRUPTED = "interrupted"
    NO_RESPONSE = "no_response"
    """Only in imported data."""


ANSWERED = frozenset({Outcome.CORRECT, Outcome.INCORRECT, Outcome.UNSCORED})
TrialKind = Literal["practice", "main"]
Side = Literal["left", "right"]
Feedback = Literal["right", "wrong"]
FEEDBACK = "feedback"
INTERVAL = "interval"
"""The names of the scenes that follow every trial."""


class Place(NamedTuple):
    """Where a stimulus stands, and its diameter."""

    centre_deg: Point
    size_deg: float


class Element(NamedTuple):
    """A named stimulus. It stands at its own place, and adds to the others of its scene in contrast."""

    name: str
    stimulus: AnyStimulus
    seed: int = 0
    """With the name, it decides the noise, the dots and the dither."""
    masked: bool = False
    """Whether its mask is shown in its place."""


class Option(NamedTuple):
    """A choice to click on."""

    label: str
    element: Element | None = None
    """Its picture, if it has one in place of its label."""


class Scene(NamedTuple):
    """What is on the screen, and for how long."""

    name: str = ""
    """Its onset is recorded under this. A screen between trials has none."""
    duration_s: float = 0.0
    elements: tuple[Element, ...] = ()
    exact: bool = False
    """Whether a dropped frame spoils the trial."""
    fixate: bool = False
    """Whether tracked gaze must stay on the fixation point."""
    is_stimulus: bool = False
    """Whether it shows what is judged, which lights the photodiode's patch."""
    asks: str = ""
    """The question whose answer ends it."""
    fixation: Literal["dark", "light", "ring", Feedback] | None = None
    """The last two are green and red."""
    targets: Literal["grey", "coloured"] | None = None
    prompt: str = ""
    """The question in words."""
    options: tuple[Option, ...] = ()
    mark: Feedback | None = None
    """A tick or a cross."""
    text: str = ""
    examples: bool = False
    """A picture of each answer, below the text."""
    places: tuple[Place, ...] = ()
    """Each has a circle around it."""
    letter: str = ""
    """Names the task, in a block that mixes several."""


class Question(NamedTuple):
    """Something that the observer is asked."""

    name: str
    choices: tuple[str, ...]
    device: Device
    keys: tuple[str, ...]
    """One for each choice, if the device is the keys."""
    opens: str
    """The scene from whose onset an answer counts."""
    timed_from: str
    """The scene from whose onset a key or a click is timed."""
    response_s: float
    """The time to answer, from the onset of the scene that waits for it."""

    @property
    def legend(self) -> list[str]:
        """Each key with its choice, or alone if it is the choice."""
        pairs = zip((key.upper() for key in self.keys), self.choices, strict=False)
        return [key if key == choice.upper() else f"{key}: {choice}" for key, choice in pairs]


class Trial(NamedTuple):
    """One attempt at a trial, as the observer meets it."""

    number: int
    attempt: int
    task: str
    """The task's label."""
    scenes: tuple[Scene, ...]
    """In order. The last ones wait for an answer each."""
    questions: tuple[Question, ...]
    settings: TrialSettings
    interval_s: float = 0.0
    """The empty screen after it."""
    red_left: bool = True
    """Where the red target stands, which is the first choice of an answer by gaze."""

    def side(self, choice: int) -> Side:
        """Return where the target for a choice stands."""
        return "left" if (choice == 0) == self.red_left else "right"


class Answer(NamedTuple):
    """What was chosen."""

    choice: int
    time_s: float | None = None
    clock: str | None = None
    """What timed a key or a click."""


class Result(NamedTuple):
    """What came of presenting a trial."""

    number: int
    attempt: int
    answers: Mapping[str, Answer]
    """By the question's name. An aborted attempt may have some."""
    onsets: Mapping[str, float] = {}
    """By the scene's name. A model has none."""
    aborted: Outcome | None = None
    measured: Mapping[str, Any] = {}
    """Further columns of the attempt's row, such as its dropped frames and its gaze."""


class GivenFeedback(NamedTuple):
    """The feedback on one answer."""

    question: str
    by: Signal
    said: Feedback | None
    """An aborted attempt is neither right nor wrong."""
    in_row: int
    """The right answers in a row so far, with which a tone grows louder."""


def to_frames(seconds: float, refresh_hz: float) -> int:
    """Return the whole number of frames for which a duration is shown."""
    return max(round(seconds * refresh_hz), 1)
