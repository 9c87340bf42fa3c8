"""A task: a stimulus, a trial, a procedure, and the field that the observer judges."""

import functools
import itertools
import math
import statistics
from typing import Annotated, Literal

from pydantic import Field
from vplab_core.settings import Name, Settings, Text
from vplab_stimuli.kinds import AnyStimulus
from vplab_stimuli.own import Setting
from vplab_stimuli.stimulus import Stimulus

from vplab_course.procedures import AnyProcedure
from vplab_course.procedures.procedure import Adaptive, Level
from vplab_course.trial import INTERVALS, Outcome, Phase, Scene, Step, TrialSettings, to_frames

DURATION = "stimulus_s"
"""The one setting of the trial that can be adapted."""
Measure = Literal["threshold", "accuracy"]
_PERIODS_DEG = {"orientation_deg": 180, "motion_deg": 360, "direction_deg": 360}
_DIGITS = 12  # so that 0.45 + 0.55 is not above 1


class TaskSettings(Settings):
    """A task's own keys."""

    judge: str
    """The field of the stimulus that the observer judges. The level is the difference in it."""
    adapt: str | None = None
    """Another field, or "stimulus_s", whose value is the level instead. Higher must be easier."""
    difference: Level | None = None
    """With adapt, the fixed difference in the judged field."""
    vary: dict[str, Annotated[tuple[Setting, ...], Field(min_length=1)]] = {}
    """Fields of the stimulus and their values. All combinations are mixed within a track."""
    instructions: Text | None = None
    """Shown before the task. {more}, {less} and {continue} become the keys, and $name becomes the person's value.
    Unset, vplab words them. "" is none."""
    practice: int = Field(0, ge=0, le=1000)
    """Unscored trials with feedback, before the task's first block in each session."""
    practice_level: Level | None = None
    """Their level. Unset, a staircase's first level, or else the highest."""
    compare_with: Name | None = None
    """The trained task that transfer is measured against, where several judge the same field."""


class Task(TaskSettings):
    """One condition of a task, for one person, with every value stated."""

    name: Name
    condition: str = ""
    """The values of `split` that it has, such as "noise_sd=0.1"."""
    stimulus: AnyStimulus
    reference: dict[str, Setting] = {}
    """How the reference differs from the stimulus."""
    trial: TrialSettings
    procedure: AnyProcedure

    @property
    def label(self) -> str:
        """The name with the condition."""
        return f"{self.name}, {self.condition}" if self.condition else self.name

    @property
    def level_field(self) -> str:
        """The field in whose unit levels and thresholds are."""
        return self.adapt or self.judge

    @property
    def measure(self) -> Measure:
        """What learning is measured by."""
        return "threshold" if isinstance(self.procedure, Adaptive) else "accuracy"

    @property
    def difficulty(self) -> tuple[object, ...]:
        """What two tasks must share for their scores to be on one scale."""
        noise = {variant.noise_sd for variant in self.variants}
        return self.level_field, self.difference, self.trial.intervals, noise, self.procedure.yardstick

    @functools.cached_property
    def variants(self) -> list[Stimulus]:
        """The stimulus with each combination of `vary`."""
        combinations = (dict(zip(self.vary, values, strict=True)) for values in itertools.product(*self.vary.values()))
        return [_with(self.stimulus, changes) for changes in combinations]

    @functools.cached_property
    def references(self) -> list[Stimulus]:
        """The reference that goes with each variant."""
        return [_with(variant, self.reference) for variant in self.variants]

    @functools.cached_property
    def bases(self) -> dict[float, int]:
        """Each value that the judged field departs from, with the number of the first variant that has it."""
        bases: dict[float, int] = {}
        for number, variant in enumerate(self.variants):
            bases.setdefault(seen_value(variant, self.judge), number)
        return bases

    def only(self, variant: int) -> "Task":
        """Return the task with just one of its variants."""
        fields = {name: getattr(self, name) for name in Task.model_fields}  # model_copy would keep what is cached
        fields.update(stimulus=self.variants[variant], vary={})
        return Task.model_construct(**fields)

    @functools.cached_property
    def answers(self) -> tuple[str, str]:
        """The names of the answers "more" and "less"."""
        if self.trial.intervals == 2:
            return "first", "second"
        if self.stimulus.seen_as_turn(self.judge):
            return "counterclockwise", "clockwise"
        return "more", "less"

    @property
    def detects(self) -> bool:
        """Whether only one of two intervals has a stimulus."""
        has_no_standard = self.judge == "contrast" and not any(variant.contrast for variant in self.variants)
        return self.trial.intervals == 2 and has_no_standard

    def answer(self, *, more: bool) -> str:
        """Name an answer."""
        return self.answers[0] if more else self.answers[1]

    @staticmethod
    def outcome(level: float, *, more: bool, said_more: bool) -> Outcome:
        """Score an answer."""
        if level == 0:
            return Outcome.UNSCORED
        return Outcome.CORRECT if said_more == more else Outcome.INCORRECT

    def room(self, field: str) -> float:
        """Return the largest difference in a field that every variant allows."""
        room = math.inf
        for variant in self.variants:
            low, high = variant.span(field)
            base = variant.values()[field]
            room = min(room, high - base)
            if self.trial.intervals == 1:  # the difference also goes below the base
                room = min(room, base - low)
        return round(room, _DIGITS)

    def shown(self, level: float, refresh_hz: float, variant: int = 0) -> float:
        """Return the nearest level that can be shown: whole frames, or whole dots. None but zero rounds to zero."""
        if level == 0:
            return 0.0
        if self.level_field == DURATION:
            return to_frames(level, refresh_hz) / refresh_hz
        if grain := self.variants[variant].grain(self.level_field):
            return round(max(round(level / grain), 1) * grain, _DIGITS)
        return level

    def difference_at(self, level: float) -> float:
        """Return the size of the difference in the judged field."""
        if self.difference is None or level == 0:
            return level
        return self.difference

    def pair(self, variant: int, level: float, *, more: bool) -> tuple[Stimulus, Stimulus]:
        """Return the stimulus that has the difference, and the standard that has the base value."""
        standard = self.variants[variant]
        if self.adapt not in (None, DURATION):
            standard = standard.model_copy(update={self.level_field: level})
        sign = 1 if more or self.trial.intervals == 2 else -1
        value = standard.values()[self.judge] + sign * self.difference_at(level)
        return standard.model_copy(update={self.judge: round(value, _DIGITS)}), standard

    def extreme_stimuli(self) -> list[Stimulus]:
        """Return the stimuli at the lowest and the highest level, to see that a screen can show them."""
        levels = {*self.procedure.extremes, self.practice_level or self.procedure.easy_level}
        cases = itertools.product(range(len(self.variants)), sorted(levels), (True, False))
        pairs = [self.pair(variant, level, more=more) for variant, level, more in cases]
        return [stimulus for pair in pairs for stimulus in pair[: self.trial.intervals]]

    def stimulus_s(self, level: float) -> float:
        """Return how long each stimulus is to be shown."""
        return level if self.adapt == DURATION else self.trial.stimulus_s

    def _covers_fixation(self, stimuli: list[Stimulus]) -> bool:
        reach = self.trial.fixation_point_deg / 2
        return any(stimulus.eccentricity_deg < stimulus.size_deg / 2 + reach for stimulus in stimuli)

    @functools.cached_property
    def reference_scene(self) -> Scene:
        """How the reference is shown."""
        return Scene(Phase.REFERENCE, fixation=None if self._covers_fixation(self.references) else "dark")

    @property
    def _go_scene(self) -> Scene:
        """The fixation point stays while the answer is awaited. Where a key must wait for it, a ring says go."""
        if self.trial.answer == "gaze":
            return Scene(fixation="dark", targets="coloured")
        return Scene(fixation="ring" if self.trial.delayed else "dark")

    @property
    def hides_fixation(self) -> bool:
        """Whether the fixation point makes way for the stimulus."""
        return self._covers_fixation(self.variants)

    def steps(self, level: float, delay_s: float) -> list[Step]:
        """Return a trial's phases, up to and with the time to answer."""
        trial = self.trial
        waiting = Scene(fixation="dark", targets="grey" if trial.placeholders_s else None)
        during = waiting
        if self.hides_fixation:
            during = waiting._replace(fixation=None)
        elif trial.intervals == 2:  # a stimulus may be too faint to show when its interval is
            during = waiting._replace(fixation="light")
        steps = []
        if trial.reference == "every-trial":
            steps.append(Step(Phase.REFERENCE, trial.reference_s, self.reference_scene))
        steps.append(Step(Phase.FIXATION, trial.fixation_s, Scene(fixation="dark")))
        if trial.placeholders_s:
            steps.append(Step(Phase.PLACEHOLDERS, trial.placeholders_s, waiting))
        for stimulus, blank, mask in INTERVALS[: trial.intervals]:
            if stimulus is Phase.SECOND_STIMULUS:
                steps.append(Step(Phase.GAP, trial.gap_s, waiting))
            steps.append(Step(stimulus, self.stimulus_s(level), during._replace(picture=stimulus)))
            if trial.mask_delay_s:
                steps.append(Step(blank, trial.mask_delay_s, during))
            if trial.mask_s:
                steps.append(Step(mask, trial.mask_s, during._replace(picture=mask)))
        if trial.delayed:
            steps.append(Step(Phase.DELAY, delay_s, waiting))
        return [*steps, Step(Phase.GO, trial.response_s, self._go_scene)]

    def mean_seconds(self, reaction_s: float, *, feedback: bool) -> float:
        """Return the mean time from one attempt's start to the next's. An adapted duration counts as its easy level."""
        trial = self.trial
        elapsed = answered = 0.0
        for step in self.steps(self.procedure.easy_level, statistics.mean(trial.delay_s)):
            if step.phase is trial.answer_from:
                answered = elapsed + reaction_s
            if step.phase is not Phase.GO:
                elapsed += step.seconds
        return max(elapsed, answered) + (trial.feedback_s if feedback else 0) + statistics.mean(trial.interval_s)


def seen_value(stimulus: Stimulus, field: str) -> float:
    """Return a field's value as it looks: an orientation with its shift, and an angle within its period."""
    values = stimulus.values()
    value: float = values.get(field, 0)
    if field == "orientation_deg":
        value += values.get("reference_shift_deg", 0)
    return round(value % _PERIODS_DEG[field] if field in _PERIODS_DEG else value, _DIGITS)


def _with(stimulus: Stimulus, changes: dict[str, Setting]) -> Stimulus:
    return type(stimulus).model_validate(stimulus.values() | changes) if changes else stimulus
