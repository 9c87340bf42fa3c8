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
    """The observer answered, but the level was zero, so no answer was right."""
    NO_FIXATION = "no_fixation"
    FIXATION_BREAK = "fixation_break"
    BLINK = "blink"
    LATE = "late"
    FAILED_CHECK = "failed_check"
    DROPPED_FRAME = "dropped_frame"
    TRACKER_FAULT = "tracker_fault"
    INTERRUPTED = "interrupted"
    NO_RESPONSE = "no_response"
    """The trial has no answer, for an unknown reason. This occurs only in imported data."""


ANSWERED = frozenset({Outcome.CORRECT, Outcome.INCORRECT, Outcome.UNSCORED})
TrialKind = Literal["practice", "main"]
Side = Literal["left", "right"]
Feedback = Literal["right", "wrong"]
FEEDBACK = "feedback"
INTERVAL = "interval"
"""`FEEDBACK` and `INTERVAL` are the names of the scenes that follow every trial."""


class Place(NamedTuple):
    """Where a stimulus stands, and its diameter."""

    centre_deg: Point
    size_deg: float


class Element(NamedTuple):
    """A named stimulus in a scene. It stands at its own position, and where it overlaps others their contrasts add."""

    name: str
    stimulus: AnyStimulus
    seed: int = 0
    """Together with the name, this seeds the noise, the dots and the dither."""
    masked: bool = False
    """Whether its mask is shown in its place."""


class Option(NamedTuple):
    """A choice to click on."""

    label: str
    element: Element | None = None
    """The picture that is shown in place of the label, if there is one."""


class Scene(NamedTuple):
    """What is on the screen, and for how long."""

    name: str = ""
    """The name under which the scene's onset is recorded. A screen between trials has no name."""
    duration_s: float = 0.0
    elements: tuple[Element, ...] = ()
    exact: bool = False
    """Whether a dropped frame spoils the trial."""
    fixate: bool = False
    """Whether tracked gaze must stay on the fixation point."""
    is_stimulus: bool = False
    """Whether it shows what is judged, which lights the photodiode's patch."""
    asks: str = ""
    """The name of the question whose answer ends the scene, if it waits for one."""
    fixation: Literal["dark", "light", "ring", Feedback] | None = None
    """How the fixation point looks, if it is shown. As feedback it is green for "right" and red for "wrong"."""
    targets: Literal["grey", "coloured"] | None = None
    """How the two targets of an answer by gaze look, if they are shown."""
    prompt: str = ""
    """The question in words."""
    options: tuple[Option, ...] = ()
    mark: Feedback | None = None
    """The feedback that is shown as a tick or a cross."""
    text: str = ""
    examples: bool = False
    """Whether a picture of each answer is shown below the text."""
    places: tuple[Place, ...] = ()
    """The places that are marked with a circle, to show where the stimuli will appear."""
    letter: str = ""
    """The letter that tells the observer which task this is, in a block that mixes several."""


class Question(NamedTuple):
    """Something that the observer is asked."""

    name: str
    choices: tuple[str, ...]
    device: Device
    keys: tuple[str, ...]
    """The key for each choice. It is empty unless the question is answered by key."""
    opens: str
    """The scene from whose onset an answer counts."""
    timed_from: str
    """The scene from whose onset a key or a click is timed."""
    response_s: float
    """The time to answer, from the onset of the scene that waits for it."""

    @property
    def legend(self) -> list[str]:
        """A label for each key, such as "F: left". A key that has its choice's own name stands alone."""
        pairs = zip((key.upper() for key in self.keys), self.choices, strict=False)
        return [key if key == choice.upper() else f"{key}: {choice}" for key, choice in pairs]


class Trial(NamedTuple):
    """One attempt at a trial, as the observer meets it."""

    number: int
    attempt: int
    task: str
    """The task's label."""
    scenes: tuple[Scene, ...]
    """The scenes, in order. Each of the last ones waits for the answer to one question."""
    questions: tuple[Question, ...]
    settings: TrialSettings
    interval_s: float = 0.0
    """How long the screen stays empty after the trial."""
    red_left: bool = True
    """Whether the red target is on the left. In an answer by gaze, red stands for the first choice."""

    def side(self, choice: int) -> Side:
        """Return where the target for a choice stands."""
        return "left" if (choice == 0) == self.red_left else "right"


class Answer(NamedTuple):
    """The observer's answer to one question: the index of their choice, and their reaction time."""

    choice: int
    time_s: float | None = None
    clock: str | None = None
    """The name of the clock that timed a key press or a click."""


class Result(NamedTuple):
    """What came of presenting a trial."""

    number: int
    attempt: int
    answers: Mapping[str, Answer]
    """The answers, by the question's name. Even an aborted attempt may have some."""
    onsets: Mapping[str, float] = {}
    """The measured onset of each scene, by the scene's name. A model observer has none."""
    aborted: Outcome | None = None
    """Why the attempt was aborted, if it was."""
    measured: Mapping[str, Any] = {}
    """Further columns of the attempt's row, such as its dropped frames and its gaze."""


class GivenFeedback(NamedTuple):
    """The feedback on one answer."""

    question: str
    by: Signal
    said: Feedback | None
    """What the observer was told. It is None after an aborted attempt, which is neither right nor wrong."""
    in_row: int
    """The number of right answers in a row so far. The feedback tone grows louder with it."""


def to_frames(seconds: float, refresh_hz: float) -> int:
    """Return the whole number of frames for which a duration is shown."""
    return max(round(seconds * refresh_hz), 1)
