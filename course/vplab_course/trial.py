"""The words for a trial's parts and endings, and its settings."""

import re
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator
from vplab_core.settings import Settings
from vplab_stimuli.geometry import Point

Seconds = Annotated[float, Field(ge=0, le=60)]
Duration = Annotated[float, Field(gt=0, le=60)]
Degrees = Annotated[float, Field(gt=0, le=60)]
_NAMED_KEYS = (
    "left", "right", "up", "down", "return", "space", "tab", "pageup", "pagedown",
    "lshift", "rshift", "lctrl", "rctrl", "comma", "period", "slash", "semicolon", "minus",
)  # fmt: skip


class Phase(StrEnum):
    """The parts that a trial can have, in their order."""

    REFERENCE = "reference"
    FIXATION = "fixation"
    PLACEHOLDERS = "placeholders"
    STIMULUS = "stimulus"
    BLANK = "blank"
    MASK = "mask"
    GAP = "gap"
    SECOND_STIMULUS = "second_stimulus"
    SECOND_BLANK = "second_blank"
    SECOND_MASK = "second_mask"
    DELAY = "delay"
    GO = "go"
    FEEDBACK = "feedback"
    INTERVAL = "interval"


INTERVALS = (
    (Phase.STIMULUS, Phase.BLANK, Phase.MASK),
    (Phase.SECOND_STIMULUS, Phase.SECOND_BLANK, Phase.SECOND_MASK),
)
"""The phases of the first and of the second interval. Their durations must be exact."""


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
    DROPPED_FRAME = "dropped_frame"
    TRACKER_FAULT = "tracker_fault"
    INTERRUPTED = "interrupted"
    NO_RESPONSE = "no_response"
    """Only in imported data."""


ANSWERED = frozenset({Outcome.CORRECT, Outcome.INCORRECT, Outcome.UNSCORED})
TrialKind = Literal["practice", "main"]
Side = Literal["left", "right"]
Feedback = Literal["right", "wrong"]


class Place(NamedTuple):
    """Where a stimulus stands, and its diameter."""

    centre_deg: Point
    size_deg: float


class Scene(NamedTuple):
    """What is on the screen."""

    picture: Phase | None = None
    """The phase whose picture is shown: the reference, a stimulus or a mask."""
    fixation: Literal["dark", "light", "ring"] | None = None
    targets: Literal["grey", "coloured"] | None = None
    mark: Feedback | None = None
    """A tick or a cross."""
    text: str = ""
    examples: bool = False
    """A picture of each answer, below the text."""
    places: tuple[Place, ...] = ()
    """Each has a circle around it."""
    letter: str = ""
    """Names the task, in a block that mixes several."""


class Step(NamedTuple):
    """One phase of one trial."""

    phase: Phase
    seconds: float
    scene: Scene


def to_frames(seconds: float, refresh_hz: float) -> int:
    """Return the whole number of frames for which a duration is shown."""
    return max(round(seconds * refresh_hz), 1)


def _check_key(key: str) -> str:
    key = key.lower()
    if key not in _NAMED_KEYS and not re.fullmatch(r"[a-z0-9]|num_[0-9]|f[1-9]|f1[0-2]", key):
        raise ValueError(
            f"there is no key '{key}'. Use a letter, a digit, num_0 to num_9, f1 to f12, or {', '.join(_NAMED_KEYS)}"
        )
    return key


Key = Annotated[str, AfterValidator(_check_key)]


def _check_range(times: tuple[float, float]) -> tuple[float, float]:
    if times[0] > times[1]:
        raise ValueError("give the shorter time first")
    return times


TimeRange = Annotated[tuple[Seconds, Seconds], AfterValidator(_check_range)]


class TrialSettings(Settings):
    """One trial. Durations are rounded to whole frames."""

    answer: Literal["keys", "gaze"] = "keys"
    """"keys", of a keyboard or a button box, or "gaze" at a red or a green target."""
    keys: tuple[Key, Key] = ("f", "j")
    """The first says "more": counterclockwise, or the first interval. By gaze, red says that. With a layout that has
    no Latin letters, a name stands for the key in its place on a US keyboard."""
    continue_key: Key = "space"
    """Goes on from a text, as the space bar always does. Set it for a button box."""
    fixation: Literal["instructed", "tracked"] = "instructed"
    """"instructed", or "tracked" by the EyeLink. An answer by gaze makes it tracked."""
    feedback: Literal["screen", "tone"] = "screen"
    """A tick or a cross on the "screen", or a "tone". A stage can turn feedback off."""
    intervals: Literal[1, 2] = 1
    """With one, the judged field is base ± level. With two, one has the base and the other base + level."""
    reference: Literal["none", "reminders", "every-trial"] = "none"
    """Show the stimulus at its base value: "none", as "reminders" twice a block, or also on "every-trial"."""
    fixation_s: Duration = 0.5
    """The fixation point alone. Tracked gaze must have reached it by the end."""
    placeholders_s: Seconds = 0.0
    """Two grey discs, where the targets of an answer by gaze will be."""
    stimulus_s: Duration = 0.2
    """Each stimulus."""
    mask_delay_s: Seconds = 0.0
    """From a stimulus's end to its mask."""
    mask_s: Seconds = 0.0
    """The mask after each stimulus. 0 is none."""
    gap_s: Duration = 0.5
    """Between two intervals."""
    delay_s: TimeRange = (0.0, 0.0)
    """The range of the wait for the go signal, which for keys is the fixation point turning into a ring. With no
    wait, keys count from the last stimulus's onset."""
    response_s: Duration = 5.0
    """The time to answer, from the go signal. A trial with no answer comes again."""
    feedback_s: Duration = 0.3
    """The mark or the tone."""
    interval_s: TimeRange = (0.3, 0.3)
    """The range of the time between trials."""
    reference_s: Duration = 2.0
    """How long the reference is shown, on a trial and as a reminder before and in the middle of each block."""
    fixation_point_deg: Degrees = 0.31
    """The fixation point's diameter."""
    fixation_window_deg: Degrees = 4.5
    """The diameter within which tracked gaze must stay, from acquired fixation to the go signal."""
    acquire_s: Seconds = 0.1
    """Gaze inside the window for this long counts as acquired fixation."""
    blink_s: Seconds = 0.3
    """The longest blink allowed. One that touches the stimulus always aborts the trial."""
    blink_edge_s: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """Stray gaze this near to a loss of gaze is the eyelid, and neither a fixation break nor an answer."""
    target_eccentricity_deg: Degrees = 12.0
    """The targets of an answer by gaze stand this far left and right."""
    target_deg: Degrees = 1.0
    """Their diameter."""
    target_radius_deg: Degrees = 2.5
    """Gaze within this distance of a target's centre is on it."""
    dwell_s: Seconds = 0.05
    """It must stay there this long."""
    aborts_before_pause: int = Field(5, ge=1, le=100)
    """After this many aborts in a row, the session waits for the operator."""

    @model_validator(mode="before")
    @classmethod
    def _track_an_answering_eye(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("answer") == "gaze":
            return {"fixation": "tracked"} | data
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.target_eccentricity_deg - self.target_radius_deg <= self.fixation_window_deg / 2:
            raise ValueError("the targets' windows touch the fixation window; raise target_eccentricity_deg")
        if self.answer == "gaze" and not self.tracked:
            raise ValueError('answer = "gaze" needs the tracker; set fixation = "tracked"')
        if self.answer == "keys" and self.placeholders_s:
            raise ValueError('placeholders_s is for answer = "gaze"; set it to 0')
        if self.keys[0] == self.keys[1] or "space" in self.keys:
            raise ValueError("keys needs two different keys, and not the space bar, which goes on from a text")
        if self.mask_delay_s and not self.mask_s:
            raise ValueError("mask_delay_s needs a mask; set mask_s")
        return self

    @property
    def tracked(self) -> bool:
        """Whether the trial needs an eye tracker."""
        return self.fixation == "tracked"

    @property
    def delayed(self) -> bool:
        """Whether the answer must wait for the go signal."""
        return self.answer == "gaze" or self.delay_s[1] > 0

    @property
    def last_stimulus(self) -> Phase:
        """The phase from whose onset a key press is timed."""
        return INTERVALS[self.intervals - 1][0]

    @property
    def answer_from(self) -> Phase:
        """The phase from whose onset an answer counts."""
        return Phase.GO if self.delayed else self.last_stimulus
