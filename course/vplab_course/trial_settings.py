"""The settings of a trial: the table [trial]."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from vplab_core.settings import Proportion, Settings

Device = Literal["keys", "click", "gaze"]
Signal = Literal["screen", "tone", "colour"]
"""What tells the observer of one answer."""
FeedbackKind = Literal[Signal, "block", "none"]
TEMPLATE_KEYS = (
    "intervals", "reference", "reference_s", "fixation_s", "placeholders_s", "stimulus_s", "mask_delay_s", "mask_s",
    "gap_s", "delay_s",
)  # fmt: skip
"""Those from which the template makes its scenes. A task that writes its own has no use for them."""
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
    """Refuse a false score, which is not on offer."""
    if feedback == "block" and valid < 1:
        raise ValueError('feedback_valid is for feedback on each trial, and a "block" gives the true score; remove one')


class TrialSettings(Settings):
    """One trial. Durations are rounded to whole frames."""

    answer: Device = "keys"
    """"keys", of a keyboard or a button box, a "click" on a choice, or "gaze" at a red or a green target."""
    keys: tuple[Key, Key] = ("f", "j")
    """The first says "more": counterclockwise, or the first interval. By gaze, red says that. With a layout that has
    no Latin letters, a name stands for the key in its place on a US keyboard."""
    continue_key: Key = "space"
    """Goes on from a text, as the space bar always does. Set it for a button box."""
    fixation: Literal["instructed", "tracked"] = "instructed"
    """"instructed", or "tracked" by the EyeLink. An answer by gaze makes it tracked."""
    feedback: FeedbackKind = "screen"
    """A tick or a cross on the "screen", a "tone", the fixation point's "colour", the score at the end of each
    "block", or "none". A stage can turn feedback off. Practice always has true feedback on each trial."""
    feedback_valid: Proportion = 1.0
    """The chance that feedback is true. Otherwise it is reversed, so 0.5 tells nothing, and 0 is always reversed."""
    background: float | None = Field(None, ge=0, le=100_000)
    """Its luminance in cd/m², if not that of rig.toml. 0 is the screen's black, on which a contrast is a share of the
    screen's white. All tasks of a stage have the same."""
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
