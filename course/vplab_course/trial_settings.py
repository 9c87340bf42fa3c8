"""The settings of a trial: the table [trial]."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from vplab_core.settings import Proportion, Settings

Device = Literal["keys", "click", "gaze"]
Signal = Literal["screen", "tone", "colour"]
"""The ways in which feedback on a single answer can be given."""
FeedbackKind = Literal[Signal, "block", "none"]
TEMPLATE_KEYS = (
    "intervals", "reference", "reference_s", "fixation_s", "placeholders_s", "stimulus_s", "mask_delay_s", "mask_s",
    "gap_s", "delay_s",
)  # fmt: skip
"""The settings from which the template makes its scenes. A task that writes its own scenes has no use for them."""
Seconds = Annotated[float, Field(ge=0, le=60)]
Duration = Annotated[float, Field(gt=0, le=60)]
Degrees = Annotated[float, Field(gt=0, le=60)]
_NAMED_KEYS = (
    "left", "right", "up", "down", "return", "space", "tab", "pageup", "pagedown",
    "lshift", "rshift", "lctrl", "rctrl", "comma", "period", "slash", "semicolon", "minus",
)  # fmt: skip


def is_key(name: str) -> bool:
    """Tell whether a design may use a key of this name."""
    return name in _NAMED_KEYS or bool(re.fullmatch(r"[a-z0-9]|num_[0-9]|f[1-9]|f1[0-2]", name))


def _check_key(key: str) -> str:
    key = key.lower()
    if not is_key(key):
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


def check_false_feedback(feedback: FeedbackKind, valid: float) -> None:
    """Refuse false feedback together with feedback by block, which always shows the true score."""
    if feedback == "block" and valid < 1:
        raise ValueError('feedback_valid is for feedback on each trial, and a "block" gives the true score; remove one')


class TrialSettings(Settings):
    """The timing of a trial, how it is answered, and its feedback. Durations are rounded to whole frames."""

    answer: Device = "keys"
    """How the observer answers: with the "keys" of a keyboard or a button box, with a "click" on a choice, or by "gaze"
    at a red or a green target."""
    keys: tuple[Key, Key] = ("f", "j")
    """The two answer keys. The first means "more", counterclockwise, or the first interval, as the red target does in
    an answer by gaze. On a keyboard without Latin letters, a name stands for the key in the same place on a US
    keyboard."""
    continue_key: Key = "space"
    """A key that goes on from a screen of text. The space bar always does so too. Set this for a button box."""
    fixation: Literal["instructed", "tracked"] = "instructed"
    """Whether fixation is only "instructed", or "tracked" by the EyeLink. An answer by gaze makes it tracked."""
    feedback: FeedbackKind = "screen"
    """How feedback is given: a tick or a cross on the "screen", a "tone", the fixation point's "colour", the score at
    the end of each "block", or "none". A stage can turn feedback off. Practice always has true feedback on each
    trial."""
    feedback_valid: Proportion = 1.0
    """The probability that feedback is true, and not reversed. At 0.5 it carries no information, and at 0 it is always
    reversed."""
    background: float | None = Field(None, ge=0, le=100_000)
    """The background's luminance in cd/m². If unset, it is that of rig.toml. 0 means the screen's black, and a contrast
    is then a share of the screen's white. All tasks of a stage must have the same background."""
    intervals: Literal[1, 2] = 1
    """The number of stimulus intervals. With one, the judged field is its base value plus or minus the level. With two,
    one interval has the base value, and the other the base value plus the level."""
    reference: Literal["none", "reminders", "every-trial"] = "none"
    """When to show the reference, which is the stimulus at its base value: never ("none"), as "reminders" twice in each
    block, or also on "every-trial"."""
    fixation_s: Duration = 0.5
    """How long the fixation point is shown alone. Tracked gaze must have reached it by the end of this time."""
    placeholders_s: Seconds = 0.0
    """How long two grey discs mark the places of the targets before the stimulus, in an answer by gaze."""
    stimulus_s: Duration = 0.2
    """How long each stimulus is shown."""
    mask_delay_s: Seconds = 0.0
    """The time from the end of a stimulus to the onset of its mask."""
    mask_s: Seconds = 0.0
    """How long a mask is shown after each stimulus. With 0 there is no mask."""
    gap_s: Duration = 0.5
    """The time between the two intervals."""
    delay_s: TimeRange = (0.0, 0.0)
    """The shortest and the longest wait for the go signal, between which each trial's wait is drawn. For an answer by
    key, the go signal is the fixation point turning into a ring. With no wait, keys count from the last stimulus's
    onset."""
    response_s: Duration = 5.0
    """The time allowed for an answer, from the go signal. A trial with no answer is repeated later."""
    feedback_s: Duration = 0.3
    """How long the feedback lasts."""
    interval_s: TimeRange = (0.3, 0.3)
    """The shortest and the longest time between trials, between which each interval is drawn."""
    reference_s: Duration = 2.0
    """How long the reference is shown, on a trial and as a reminder before and in the middle of each block."""
    fixation_point_deg: Degrees = 0.31
    """The fixation point's diameter."""
    fixation_window_deg: Degrees = 4.5
    """The diameter within which tracked gaze must stay, from acquired fixation to the go signal."""
    acquire_s: Seconds = 0.1
    """How long gaze must stay inside the fixation window for fixation to count as acquired."""
    blink_s: Seconds = 0.3
    """The longest blink that is allowed. A blink during the stimulus always aborts the trial."""
    blink_edge_s: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """Stray gaze within this time of a loss of gaze is put down to the eyelid. It counts neither as a fixation break
    nor as an answer."""
    target_eccentricity_deg: Degrees = 12.0
    """How far to the left and the right of the fixation point the targets of an answer by gaze stand."""
    target_deg: Degrees = 1.0
    """The diameter of each of those targets."""
    target_radius_deg: Degrees = 2.5
    """Gaze within this distance of a target's centre counts as on the target."""
    dwell_s: Seconds = 0.05
    """How long gaze must stay on a target to count as the answer."""
    aborts_before_pause: int = Field(5, ge=1, le=100)
    """After this many aborted attempts in a row, the session pauses for the operator."""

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
        if self.answer != "gaze" and self.placeholders_s:
            raise ValueError('placeholders_s is for answer = "gaze"; set it to 0')
        if self.keys[0] == self.keys[1] or "space" in self.keys:
            raise ValueError("keys needs two different keys, and not the space bar, which goes on from a text")
        if self.mask_delay_s and not self.mask_s:
            raise ValueError("mask_delay_s needs a mask; set mask_s")
        check_false_feedback(self.feedback, self.feedback_valid)
        return self

    @property
    def tracked(self) -> bool:
        """Whether the trial needs an eye tracker."""
        return self.fixation == "tracked"

    @property
    def delayed(self) -> bool:
        """Whether the answer must wait for the go signal."""
        return self.answer == "gaze" or self.delay_s[1] > 0
