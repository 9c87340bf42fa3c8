"""The template for the common trial, which has one or two intervals and two answers. It expands into scenes."""

import functools
import itertools
import math
import random
from typing import Annotated, Any, Literal, Self

from pydantic import Field
from vplab_core.errors import UserError, suggest
from vplab_core.provenance import derive_seed
from vplab_core.settings import Settings, validate
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.kinds import AnyStimulus
from vplab_stimuli.own import OwnStimulus, Setting
from vplab_stimuli.stimulus import Stimulus

from vplab_course.procedures.procedure import Level
from vplab_course.task import DIGITS, LONGEST_S, Task, TaskQuestion, TrialValues, in_whole_steps
from vplab_course.trial import Element, Option, Place, Question, Scene, to_frames

DURATION = "stimulus_s"
"""The one setting of the trial that can be adapted."""
MORE, LESS = 0, 1
"""The indices of the two choices."""
TENTHS_OF_A_TURN = 3600
_INTERVALS = (("stimulus", "blank", "mask"), ("second_stimulus", "second_blank", "second_mask"))
SCENE_NAMES = ("reference", "fixation", "placeholders", *_INTERVALS[0], "gap", *_INTERVALS[1], "delay", "go")
"""The names of all scenes that the template can make, in their order."""
_MASKS = [mask for *_, mask in _INTERVALS]
_QUESTION = "answer"
_KEPT_PAIRS = 256
_SHIFTS = ("shift_x_deg", "shift_y_deg")
_PERIODS_DEG = {"orientation_deg": 180, "motion_deg": 360, "direction_deg": 360}


class TemplateSettings(Settings):
    """The settings of a task with the standard trial, which has one or two intervals and two answers."""

    judge: str
    """The stimulus field that the observer judges, such as "orientation_deg". The level is the difference in it."""
    adapt: str | None = None
    """Another stimulus field, or "stimulus_s", whose value is the level instead. Higher values must be easier."""
    difference: Level | None = None
    """The fixed difference in the judged field, when adapt gives the level to another field."""


class TemplateTask(Task, TemplateSettings):
    """The observer says if one field of a stimulus is above or below its base, or in which interval it is above."""

    vary: dict[str, Annotated[tuple[Setting, ...], Field(min_length=1)]] = {}
    stimulus: AnyStimulus
    reference: dict[str, Setting] = {}
    """How the reference differs from the stimulus."""

    @property
    def level_field(self) -> str:
        """The adapted field, or else the judged one."""
        return self.adapt or self.judge

    @property
    def noise_sd(self) -> float:
        """The SD of the stimulus's external noise, or NaN if `vary` changes it."""
        return math.nan if "noise_sd" in self.vary else self.stimulus.noise_sd

    @property
    def kinds(self) -> str:
        """The kind of the task's one stimulus."""
        return self.stimulus.kind

    @property
    def judged(self) -> str:
        """The field that `judge` names."""
        return self.judge

    @property
    def difficulty(self) -> tuple[object, ...]:
        """The level's field, the fixed difference, the intervals, the noise and what the procedure measures."""
        noise = {variant.noise_sd for variant in self.variants}
        return self.level_field, self.difference, self.trial.intervals, noise, self.procedure.basis_of_comparison

    @functools.cached_property
    def variants(self) -> list[Stimulus]:
        """The stimulus with each combination of `vary`."""
        return [_with(self.stimulus, self.varied(number), "vary") for number in range(self.variant_count)]

    @functools.cached_property
    def references(self) -> list[Stimulus]:
        """The reference that goes with each variant."""
        return [_with(variant, self.reference, "reference") for variant in self.variants]

    @functools.cached_property
    def bases(self) -> dict[float, int]:
        """Each base value of the judged field, with the index of the first variant that has it."""
        bases: dict[float, int] = {}
        for number, variant in enumerate(self.variants):
            bases.setdefault(seen_value(variant, self.judge), number)
        return bases

    @property
    def remembered(self) -> frozenset[float]:
        """The bases that the observer must keep in mind, because no trial shows them."""
        is_shown = self.trial.intervals == 2 or self.trial.reference == "every-trial"
        return frozenset(() if is_shown else self.bases)

    def only(self, variant: int) -> Self:
        """Return the task with just one of its variants."""
        return self.changed_to(stimulus=self.variants[variant], vary={})

    def variant_order(self, rng: random.Random) -> list[int]:
        """Return the variants in their written order, with no random draw."""
        return list(range(self.variant_count))

    @functools.cached_property
    def task_questions(self) -> tuple[TaskQuestion, ...]:
        """The task's one question, whose first choice means "more"."""
        trial = self.trial
        choices = "more", "less"
        if trial.intervals == 2:
            choices = "first", "second"
        elif self.stimulus.seen_as_turn(self.judge):
            choices = "counterclockwise", "clockwise"
        last_stimulus = _INTERVALS[trial.intervals - 1][0]
        question = Question(
            name=_QUESTION,
            choices=choices,
            device=trial.answer,
            keys=trial.keys if trial.answer == "keys" else (),
            opens="go" if trial.delayed or trial.answer == "click" else last_stimulus,
            timed_from=last_stimulus,
            response_s=trial.response_s,
        )
        return (TaskQuestion(question, role="main", feedback=trial.feedback, feedback_valid=trial.feedback_valid),)

    @property
    def detects(self) -> bool:
        """Whether it is a detection task, in which only one of two intervals has a stimulus."""
        has_no_standard = self.judge == "contrast" and not any(variant.contrast for variant in self.variants)
        return self.trial.intervals == 2 and has_no_standard

    def room(self, field: str) -> float:
        """Return the largest difference in a field that every variant allows."""
        room = math.inf
        for variant in self.variants:
            low, high = variant.span(field)
            base = variant.values()[field]
            room = min(room, high - base)
            if self.trial.intervals == 1:  # the difference also goes below the base
                room = min(room, base - low)
        return round(room, DIGITS)

    def shown(self, level: float, refresh_hz: float, variant: int = 0) -> float:
        """Return the nearest level that can be shown."""
        if level == 0:
            return 0.0
        if self.level_field == DURATION:
            return to_frames(level, refresh_hz) / refresh_hz
        return in_whole_steps(level, self.variants[variant].smallest_step(self.level_field))

    def difference_at(self, level: float) -> float:
        """Return the size of the difference in the judged field."""
        if self.difference is None or level == 0:
            return level
        return self.difference

    def pair(self, variant: int, level: float, choice: int = MORE) -> tuple[Stimulus, Stimulus]:
        """Return the stimulus that has the difference, and the standard that has the base value."""
        if (key := (variant, level, choice)) not in self._pairs:
            if len(self._pairs) >= _KEPT_PAIRS:
                self._pairs.clear()
            self._pairs[key] = self._new_pair(*key)
        return self._pairs[key]

    @functools.cached_property
    def _pairs(self) -> dict[tuple[int, float, int], tuple[Stimulus, Stimulus]]:
        """The pairs that were made lately. They are kept because a procedure returns to the same levels."""
        return {}

    def _new_pair(self, variant: int, level: float, choice: int) -> tuple[Stimulus, Stimulus]:
        standard = self.variants[variant]
        if self.adapt not in (None, DURATION):
            standard = standard.with_fields({self.level_field: level})
        sign = 1 if choice == MORE or self.trial.intervals == 2 else -1
        value = standard.values()[self.judge] + sign * self.difference_at(level)
        return standard.with_fields({self.judge: round(value, DIGITS)}), standard

    def in_intervals(self, pair: tuple[Stimulus, Stimulus], choice: int) -> list[Stimulus]:
        """Return the stimulus of each interval."""
        target, standard = pair
        if self.trial.intervals == 1:
            return [target]
        return [target, standard] if choice == MORE else [standard, target]

    def stimulus_s(self, level: float) -> float:
        """Return how long each stimulus is to be shown."""
        return level if self.adapt == DURATION else self.trial.stimulus_s

    @functools.cached_property
    def hides_fixation(self) -> bool:
        """Whether the fixation point makes way for the stimulus."""
        return any(map(self.covers_fixation, self.variants))

    def reference_scene(self, trial_values: TrialValues) -> Scene:
        """Return the reference, as a trial and a reminder show it."""
        reference = self.references[trial_values.variant].at_phase(trial_values.reference_phase_deg)
        element = Element("reference", reference, trial_values.seed)
        return Scene("reference", self.trial.reference_s, (element,), fixation=self._point_with_reference)

    @functools.cached_property
    def _point_with_reference(self) -> Literal["dark"] | None:
        return None if any(map(self.covers_fixation, self.references)) else "dark"

    def is_reference(self, scene: Scene) -> bool:
        """Tell whether a scene shows the reference."""
        return scene.name == "reference"

    @functools.cached_property
    def _go_scene(self) -> Scene:
        """The scene that waits for the answer. If a key must wait for a go signal, the fixation point is a ring."""
        trial = self.trial
        go = Scene("go", trial.response_s, asks=_QUESTION, fixation="dark")
        if trial.answer == "gaze":
            return go._replace(targets="coloured")
        if trial.answer == "click":
            return go._replace(options=tuple(map(Option, self.answers)))
        return go._replace(fixation="ring") if trial.delayed else go

    @functools.cached_property
    def _empty_scenes(self) -> list[Scene]:
        """The template's scenes, without what changes between trials: the stimuli, an adapted duration, the delay."""
        trial = self.trial
        targets: Literal["grey"] | None = "grey" if trial.placeholders_s else None
        # A light fixation point marks each of two intervals, because the stimulus may be too faint to do so.
        point: Literal["light", "dark"] = "light" if trial.intervals == 2 else "dark"

        def waiting(name: str, seconds: float) -> Scene:
            return Scene(name, seconds, fixate=True, fixation="dark", targets=targets)

        def timed(name: str, seconds: float) -> Scene:
            fixation = None if self.hides_fixation else point
            return Scene(name, seconds, exact=True, fixate=True, fixation=fixation, targets=targets)

        scenes = [Scene("fixation", trial.fixation_s, fixate=True, fixation="dark")]
        if trial.placeholders_s:
            scenes.append(waiting("placeholders", trial.placeholders_s))
        for number, (shown, blank, mask) in enumerate(_INTERVALS[: trial.intervals]):
            if number:
                scenes.append(waiting("gap", trial.gap_s))
            scenes.append(timed(shown, trial.stimulus_s)._replace(is_stimulus=True))
            if trial.mask_delay_s:
                scenes.append(timed(blank, trial.mask_delay_s))
            if trial.mask_s:
                scenes.append(timed(mask, trial.mask_s))
        if trial.delayed:
            scenes.append(waiting("delay", 0))
        return [*scenes, self._go_scene]

    def scenes_of(self, trial_values: TrialValues) -> tuple[Scene, ...]:
        """Return the template's scenes, filled in with one trial's stimuli and durations."""
        scenes = [self.reference_scene(trial_values)] if self.trial.reference == "every-trial" else []
        target, standard = self.pair(trial_values.variant, trial_values.level, trial_values.choice)
        if self.trial.intervals == 2:
            standard = standard.at_phase(_standard_phase_deg(trial_values))
        stimuli = iter(self.in_intervals((target.at_phase(trial_values.phase_deg), standard), trial_values.choice))
        stimulus = target
        for scene in self._empty_scenes:
            if scene.is_stimulus:
                stimulus = next(stimuli)
                element = Element(scene.name, stimulus, trial_values.seed)
                scene = scene._replace(duration_s=self.stimulus_s(trial_values.level), elements=(element,))
            elif scene.name in _MASKS:
                scene = scene._replace(elements=(Element(scene.name, stimulus, trial_values.seed, masked=True),))
            elif scene.name == "delay":
                scene = scene._replace(duration_s=trial_values.delay_s)
            scenes.append(scene)
        return tuple(scenes)

    @functools.cached_property
    def _unshifted(self) -> list[str]:
        """The shift fields that are zero on every trial, and so get no column in a table."""
        used = (self.judge, self.adapt)
        return [key for key in _SHIFTS if key not in used and not any(each.values()[key] for each in self.variants)]

    def recorded(self, stimulus: Stimulus) -> dict[str, Any]:
        """Return those settings of one of the task's stimuli that a table records."""
        values = stimulus.values()
        for key in self._unshifted:
            del values[key]
        return values

    def values(self, trial_values: TrialValues) -> dict[str, Any]:
        """Return the settings of the stimulus that has the difference. A Gabor adds its drawn phases and its offset."""
        target, standard = self.pair(trial_values.variant, trial_values.level, trial_values.choice)
        values = self.recorded(target)
        if not isinstance(standard, Gabor):
            return values
        values["phase_deg"] = _or_drawn(values["phase_deg"], trial_values.phase_deg)
        if self.trial.intervals == 2:
            values["standard_phase_deg"] = _or_drawn(standard.phase_deg, _standard_phase_deg(trial_values))
        elif self.judge == "orientation_deg":
            offset = self.difference_at(trial_values.level)
            # A plain -offset would store a zero as -0.0.
            values["offset_deg"] = offset if trial_values.choice == MORE else 0 - offset
            values["reference_deg"] = standard.tilt_deg
        if self.trial.reference != "none":
            phase_deg = self.references[trial_values.variant].values()["phase_deg"]
            values["reference_phase_deg"] = _or_drawn(phase_deg, trial_values.reference_phase_deg)
        return values

    def timing(self, trial_values: TrialValues) -> dict[str, float]:
        """Return the planned duration of each stimulus, and that of the delay if there is one."""
        planned = {"stimulus_s": self.stimulus_s(trial_values.level)}
        if self.trial.delayed:
            planned["delay_s"] = trial_values.delay_s
        return {
            key: round(to_frames(seconds, trial_values.refresh_hz) / trial_values.refresh_hz, 5)
            for key, seconds in planned.items()
        }

    def places(self) -> list[Place]:
        """Return each variant's place, sized to hold the stimulus at the lowest and at the highest level."""
        places = []
        for (number, variant), level in itertools.product(enumerate(self.variants), self.procedure.extremes):
            for stimulus in self.pair(number, level):
                size_deg = stimulus.diameter_deg + 2 * math.dist(stimulus.position_deg, variant.position_deg)
                places.append(Place(variant.rounded_position_deg, size_deg))
        return places

    def checked(self) -> Self:
        """Refuse fields that the stimulus lacks, and levels that it has no room for."""
        if "kind" in self.vary or "kind" in self.reference:
            raise UserError("vary and reference cannot change the stimulus's kind. Use split, or another task.")
        self._check_fields()
        lowest, highest = self._room_for_levels()
        if self.practice_level is not None and not lowest <= self.practice_level <= highest:
            raise UserError(f"practice_level = {self.practice_level:g}, and there is room for {highest:g}. Change it.")
        return self.model_copy(update={"procedure": self.procedure.within(lowest, highest).at_chance(self.chance)})

    def _check_fields(self) -> None:
        named = {"judge": self.judge}
        if self.adapt is not None and self.adapt != DURATION:
            named["adapt"] = self.adapt
        for (key, field), (variant, _) in itertools.product(
            named.items(), zip(self.variants, self.references, strict=True)
        ):
            fields = [name for name, value in variant.values().items() if type(value) in (int, float)]
            if field not in fields:
                hint = suggest(field, [*fields, DURATION] if key == "adapt" else fields)
                if isinstance(variant, OwnStimulus):
                    hint = f"Give its base value as stimulus.{field}, even if the class has a default."
                raise UserError(f"{key} = '{field}', and a {variant.kind} stimulus has no number of that name. {hint}")
        if (self.adapt is None) != (self.difference is None):
            raise UserError("adapt and difference go together. Give both, or neither.")
        if self.adapt == self.judge or self.adapt in self.vary:
            raise UserError(
                f"adapt = '{self.adapt}' is also judged or varied. Leave adapt and difference out to judge it."
            )
        if "contrast" in (self.judge, self.adapt) and not all(variant.dither for variant in self.variants):
            raise UserError("With dither = false, a level of contrast cannot be shown as asked. Set dither = true.")

    def _room_for_levels(self) -> tuple[float, float]:
        highest = self.room(self.judge)
        if highest <= 0:
            way = "base ± level" if self.trial.intervals == 1 else "base + level"
            raise UserError(
                f"stimulus.{self.judge} leaves no room for {way}. Change it, or for detection set trial.intervals = 2."
            )
        if self.adapt is None or self.difference is None:
            return 0.0, highest
        if self.difference > highest:
            raise UserError(f"difference = {self.difference:g}, and {self.judge} has room for {highest:g}. Lower it.")
        step = self.stimulus.smallest_step(self.judge)
        if step and not math.isclose(self.difference / step, round(self.difference / step)):
            raise UserError(f"difference = {self.difference:g} cannot be drawn. Make it a multiple of {step:g}.")
        return (0, LONGEST_S) if self.adapt == DURATION else self.stimulus.span(self.adapt)


def _standard_phase_deg(trial_values: TrialValues) -> float:
    return derive_seed(trial_values.seed, "standard") % TENTHS_OF_A_TURN / 10


def _or_drawn(phase_deg: float | str, drawn_deg: float) -> float | str:
    return drawn_deg if phase_deg == "random" else phase_deg


def seen_value(stimulus: Stimulus, field: str) -> float:
    """Return a field's value as it looks: an orientation with its shift, and an angle within its period."""
    values = stimulus.values()
    value: float = values.get(field, 0)
    if field == "orientation_deg":
        value += values.get("reference_shift_deg", 0)
    return round(value % _PERIODS_DEG[field] if field in _PERIODS_DEG else value, DIGITS)


def _with(stimulus: Stimulus, changes: dict[str, Setting], table: str) -> Stimulus:
    return validate(type(stimulus), stimulus.values() | changes, "", table=table) if changes else stimulus
