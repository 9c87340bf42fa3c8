"""The base of every task. A task makes the scenes of a trial at any level, and alone knows the right answers."""

import functools
import itertools
import math
import random
import statistics
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

from pydantic import Field
from vplab_core.settings import Name, Settings, Text, validate
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Stimulus

from vplab_course.earlier import ThresholdValue, put
from vplab_course.procedures import AnyProcedure
from vplab_course.procedures.procedure import Adaptive, Level
from vplab_course.trial import Place, Question, Scene
from vplab_course.trial_settings import FeedbackKind, Signal, TrialSettings

Measure = Literal["threshold", "accuracy", "d_prime"]
DIGITS = 12
"""The decimal places to which computed values are rounded, so that 0.45 + 0.55 does not exceed 1."""
LONGEST_S = 10.0
"""The highest level allowed where the level is a duration."""


class TrialValues(NamedTuple):
    """The values that make one attempt differ from the other attempts at its task."""

    level: float
    """The level as it is shown, after rounding."""
    choice: int = 0
    """The main question's right answer."""
    checks: Sequence[int] = ()
    """The right answer to each check. For a check that is left out, the first choice is right."""
    variant: int = 0
    """An index into the combinations of the task's `vary`."""
    refresh_hz: float = 120
    seed: int = 0
    phase_deg: float = 0.0
    reference_phase_deg: float = 0.0
    delay_s: float = 0.0


class TaskQuestion(NamedTuple):
    """A question, with what the task knows about it and the observer does not: its role and its feedback."""

    question: Question
    role: Literal["main", "check", "rating"]
    """The main question moves the track. A failed check keeps the trial from counting. A rating is not scored."""
    feedback: FeedbackKind
    feedback_valid: float
    signal: int | None = None
    """The choice that means "present" or "different"."""

    def feedback_in(self, *, practice: bool, allowed: bool) -> Signal | None:
        """Return how feedback on each answer is given, if it is. `allowed` says whether the stage allows feedback."""
        if self.role == "rating" or not (practice or allowed):
            return None
        if self.feedback == "block" or self.feedback == "none":
            return "screen" if practice else None
        return self.feedback


class TaskSettings(Settings):
    """The settings that every task has, whether it uses `judge` or `scenes`."""

    vary: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = {}
    """Stimulus fields that change from trial to trial, each with a list of its values. All combinations are mixed
    within a track. In a task with scenes, name a field as NAME.FIELD."""
    instructions: Text | None = None
    """The text that is shown before the task. In it, {more} and {less} become the first two keys, {answers} a line for
    each choice, {continue} the key that goes on, and $name the person's value of that name. If unset, vplab writes the
    instructions. An empty text, "", shows none."""
    practice: int = Field(0, ge=0, le=1000)
    """The number of practice trials before the task's first block in each session. They have feedback, and do not count
    in the results."""
    practice_level: Level | None = None
    """The level of the practice trials. If unset, it is a staircase's first level, or another procedure's highest."""
    compare_with: Name | None = None
    """The trained task that this task's transfer is measured against. It is needed if several trained tasks judge the
    same field."""


class Task(TaskSettings):
    """One condition of a task, for one person, with every value stated."""

    name: Name
    condition: str = ""
    """The values of `split` that it has, such as "noise_sd=0.1"."""
    trial: TrialSettings
    procedure: AnyProcedure
    earlier: tuple[ThresholdValue, ...] = ()
    """The values that come from the person's own thresholds. Until `with_earlier`, typical ones stand in for them."""

    @property
    @abstractmethod
    def task_questions(self) -> tuple[TaskQuestion, ...]:
        """The questions, in order."""

    @property
    @abstractmethod
    def level_field(self) -> str:
        """The field in whose unit levels and thresholds are."""

    @property
    @abstractmethod
    def judged(self) -> str:
        """The fields in which the choices differ. Tasks that judge the same fields can be compared for transfer."""

    @property
    @abstractmethod
    def difficulty(self) -> tuple[object, ...]:
        """What two tasks must share for their scores to be on one scale."""

    @property
    @abstractmethod
    def noise_sd(self) -> float:
        """The SD of the external noise on the judged stimulus. It is NaN if it changes from trial to trial."""

    @property
    @abstractmethod
    def kinds(self) -> str:
        """The kinds of the task's stimuli, such as "gabor", as one text."""

    @abstractmethod
    def shown(self, level: float, refresh_hz: float, variant: int = 0) -> float:
        """Return the nearest level that can be shown, in whole frames or whole dots. Only zero rounds to zero."""

    @abstractmethod
    def scenes_of(self, trial_values: TrialValues) -> tuple[Scene, ...]:
        """Return a trial's scenes, including those that wait for the answers."""

    @abstractmethod
    def values(self, trial_values: TrialValues) -> dict[str, Any]:
        """Return what a table records of the stimuli, by column. Every trial has the same columns."""

    @abstractmethod
    def timing(self, trial_values: TrialValues) -> dict[str, float]:
        """Return the planned durations that an attempt's row has a field for, in whole frames."""

    @abstractmethod
    def variant_order(self, rng: random.Random) -> list[int]:
        """Return the order in which a track's trials are dealt their variants."""

    @abstractmethod
    def places(self) -> list[Place]:
        """Return each place at which a judged stimulus appears, sized to hold it at any level."""

    @abstractmethod
    def checked(self) -> "Task":
        """Refuse a task that cannot work. Otherwise return it, with its procedure kept to levels that can be shown."""

    @property
    def absent_shows_level(self) -> bool:
        """Whether the level also changes a trial without the signal, as it does when it is the time to a mask."""
        return False

    def is_reference(self, scene: Scene) -> bool:
        """Tell whether a scene shows the template's reference, which is looked at freely."""
        return False

    def covers_fixation(self, stimulus: Stimulus) -> bool:
        """Tell whether a stimulus's disc overlaps the fixation point."""
        return stimulus.distance_deg < stimulus.diameter_deg / 2 + self.trial.fixation_point_deg / 2

    @property
    def label(self) -> str:
        """The name with the condition."""
        return f"{self.name}, {self.condition}" if self.condition else self.name

    @functools.cached_property
    def main(self) -> TaskQuestion:
        """The question that moves the track."""
        return next(each for each in self.task_questions if each.role == "main")

    @functools.cached_property
    def checks(self) -> list[TaskQuestion]:
        """The questions that are checks."""
        return [each for each in self.task_questions if each.role == "check"]

    @property
    def scored_questions(self) -> list[TaskQuestion]:
        """The questions that have a right answer, in order. Those are all but the ratings."""
        return [each for each in self.task_questions if each.role != "rating"]

    @functools.cached_property
    def trial_questions(self) -> tuple[Question, ...]:
        """The questions, as the observer meets them."""
        return tuple(each.question for each in self.task_questions)

    @property
    def answers(self) -> tuple[str, ...]:
        """The main question's choices."""
        return self.main.question.choices

    @property
    def chance(self) -> float:
        """The share of right answers that guessing gives."""
        return 1 / len(self.answers)

    @property
    def keys(self) -> list[str]:
        """The keys by which it is answered."""
        return list(dict.fromkeys(key for question in self.trial_questions for key in question.keys))

    @property
    def measure(self) -> Measure:
        """What learning is measured by."""
        if isinstance(self.procedure, Adaptive):
            return "threshold"
        return "accuracy" if self.main.signal is None else "d_prime"

    @property
    def easy_level(self) -> float:
        """The level of the practice trials."""
        return self.practice_level or self.procedure.easy_level

    @property
    def variant_count(self) -> int:
        """The number of combinations of the values in `vary`."""
        return math.prod(map(len, self.vary.values()))

    @property
    def kinds_of_trial(self) -> int:
        """The number of combinations of a variant with the right answers."""
        return self.variant_count * math.prod(len(each.question.choices) for each in (self.main, *self.checks))

    def varied(self, variant: int) -> dict[str, Any]:
        """Return one combination of `vary`. The last field changes fastest."""
        values = {}
        for field, options in reversed(self.vary.items()):
            variant, index = divmod(variant, len(options))
            values[field] = options[index]
        return dict(reversed(values.items()))

    def every_kind_of_trial(self, levels: Iterable[float], refresh_hz: float = 120) -> Iterator[TrialValues]:
        """Yield the values of every kind of trial, at each of some levels."""
        choices = [range(len(each.question.choices)) for each in (self.main, *self.checks)]
        for variant, level, (choice, *checks) in itertools.product(
            range(self.variant_count), levels, itertools.product(*choices)
        ):
            yield TrialValues(level, choice=choice, checks=checks, variant=variant, refresh_hz=refresh_hz)

    @property
    def extreme_levels(self) -> list[float]:
        """The lowest and the highest level, and that of the practice."""
        return sorted({*self.procedure.extremes, self.easy_level})

    @functools.cached_property
    def extreme_stimuli(self) -> list[Stimulus]:
        """Every stimulus at the extreme levels, apart from a reference, for checking that a screen can show them."""
        found: dict[str, Stimulus] = {}
        for trial_values in self.every_kind_of_trial(self.extreme_levels):
            for scene in (scene for scene in self.scenes_of(trial_values) if not self.is_reference(scene)):
                found |= {repr(element.stimulus.values()): element.stimulus for element in scene.elements}
        return list(found.values())

    def changed_to(self, **fields: Any) -> Self:
        """Return a copy with changes that are known to be valid. Unlike `model_copy`, it drops cached properties."""
        kept = {name: getattr(self, name) for name in type(self).model_fields}
        return cast(Self, type(self).model_construct(**kept | fields))

    def with_earlier(self, thresholds: Sequence[float]) -> Self:
        """Return the task with a person's threshold for each of `earlier`."""
        if not self.earlier:
            return self
        values = self.plain()
        for earlier, threshold in zip(self.earlier, thresholds, strict=True):
            put(values, earlier.path, earlier.times * threshold)
        return validate(type(self), values, "")

    def mean_seconds(self, reaction_s: float, *, feedback: bool) -> float:
        """Return the mean time from one attempt's start to the next's. An adapted duration counts as its easy level."""
        trial = self.trial
        opens = {question.name: question.opens for question in self.trial_questions}
        onsets: dict[str, float] = {}
        elapsed = answered = 0.0
        for scene in self.scenes_of(TrialValues(self.procedure.easy_level, delay_s=statistics.mean(trial.delay_s))):
            onsets[scene.name] = elapsed
            if scene.asks:
                answered = max(answered, onsets[opens[scene.asks]]) + reaction_s
                elapsed = max(elapsed, answered)
            else:
                elapsed += scene.duration_s
        signals = sum(bool(each.feedback_in(practice=False, allowed=feedback)) for each in self.task_questions)
        return elapsed + signals * trial.feedback_s + statistics.mean(trial.interval_s)


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Return the tasks without duplicates."""
    return list({task.model_dump_json(): task for task in tasks}.values())


def parts_of(tasks: Iterable[Task]) -> list[Stimulus]:
    """Return the tasks' stimuli at their extreme levels, with each array replaced by its items."""
    return [part for task in tasks for stimulus in task.extreme_stimuli for part in stimulus.parts]


def own_stimuli(tasks: Iterable[Task]) -> list[OwnStimulus]:
    """Return those of the tasks' stimuli and items that a lab has written itself."""
    return [part for part in parts_of(tasks) if isinstance(part, OwnStimulus)]


def in_whole_steps(level: float, step: float) -> float:
    """Round a level to a whole number of steps, and to at least one. A step of 0 leaves it as it is."""
    return round(max(round(level / step), 1) * step, DIGITS) if step else level
