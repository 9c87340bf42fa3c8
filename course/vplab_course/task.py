"""What every task is: it makes the scenes of a trial at any level, and keeps the right answers to itself."""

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
"""Values are rounded to these, so that 0.45 + 0.55 is not above 1."""
LONGEST_S = 10.0
"""The longest duration that a level can be."""


class TrialValues(NamedTuple):
    """All that is settled for one attempt."""

    level: float
    """As it is shown."""
    choice: int = 0
    """The main question's right answer."""
    checks: Sequence[int] = ()
    """That of each check. Those that are left out are their first choice."""
    variant: int = 0
    refresh_hz: float = 120
    seed: int = 0
    phase_deg: float = 0.0
    reference_phase_deg: float = 0.0
    delay_s: float = 0.0


class TaskQuestion(NamedTuple):
    """A question, with what only its task knows of it."""

    question: Question
    role: Literal["main", "check", "rating"]
    """The main one moves the track. A wrong answer to a check keeps the trial from counting."""
    feedback: FeedbackKind
    feedback_valid: float
    signal: int | None = None
    """The choice that means "present" or "different"."""

    def signal_in(self, *, practice: bool, allowed: bool) -> Signal | None:
        """Return what tells the observer of each answer, in practice or in a stage in which feedback is `allowed`."""
        if self.role == "rating" or not (practice or allowed):
            return None
        if self.feedback == "block" or self.feedback == "none":
            return "screen" if practice else None
        return self.feedback


class TaskSettings(Settings):
    """The keys that any task has."""

    vary: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = {}
    """Fields of the stimulus, or with scenes NAME.FIELD, and their values. A track mixes all combinations."""
    instructions: Text | None = None
    """Shown before the task. {more} and {less} become the first two keys, {answers} a line for each choice, {continue}
    the key that goes on, and $name the person's value. Unset, vplab words them. "" is none."""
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
    trial: TrialSettings
    procedure: AnyProcedure
    earlier: tuple[ThresholdValue, ...] = ()
    """The values that come from the person's own thresholds. Until `with_earlier`, typical ones stand in for them."""

    @property
    @abstractmethod
    def asked(self) -> tuple[TaskQuestion, ...]:
        """The questions, in order."""

    @property
    @abstractmethod
    def level_field(self) -> str:
        """The field in whose unit levels and thresholds are."""

    @property
    @abstractmethod
    def judged(self) -> str:
        """The fields in which the choices differ. Tasks that share them can be set against each other."""

    @property
    @abstractmethod
    def difficulty(self) -> tuple[object, ...]:
        """What two tasks must share for their scores to be on one scale."""

    @property
    @abstractmethod
    def noise_sd(self) -> float:
        """That of the external noise on what is judged. It is NaN if it changes from trial to trial."""

    @property
    @abstractmethod
    def kinds(self) -> str:
        """The kinds of its stimuli."""

    @abstractmethod
    def shown(self, level: float, refresh_hz: float, variant: int = 0) -> float:
        """Return the nearest level that can be shown: whole frames, or whole dots. None but zero rounds to zero."""

    @abstractmethod
    def scenes_of(self, draw: TrialValues) -> tuple[Scene, ...]:
        """Return a trial's scenes, up to and with those that wait for the answers."""

    @abstractmethod
    def values(self, draw: TrialValues) -> dict[str, Any]:
        """Return what a table records of the stimuli, by column. Every trial has the same columns."""

    @abstractmethod
    def timing(self, draw: TrialValues) -> dict[str, float]:
        """Return the planned durations that an attempt's row has a field for, in whole frames."""

    @abstractmethod
    def variant_order(self, rng: random.Random) -> list[int]:
        """Return the order in which a track's trials are dealt their variants."""

    @abstractmethod
    def places(self) -> list[Place]:
        """Return each place at which what is judged appears, as large as it must be to hold that at any level."""

    @abstractmethod
    def checked(self) -> "Task":
        """Refuse a task that cannot work, and return it with its procedure fitted into the room that it has."""

    @property
    def absent_shows_level(self) -> bool:
        """Whether the level changes a trial that has no signal too, as the time to a mask does."""
        return False

    def is_reference(self, scene: Scene) -> bool:
        """Tell whether a scene shows the template's reference, which is looked at freely."""
        return False

    @property
    def label(self) -> str:
        """The name with the condition."""
        return f"{self.name}, {self.condition}" if self.condition else self.name

    @functools.cached_property
    def main(self) -> TaskQuestion:
        """The question that moves the track."""
        return next(asked for asked in self.asked if asked.role == "main")

    @functools.cached_property
    def checks(self) -> list[TaskQuestion]:
        """The questions that are checks."""
        return [asked for asked in self.asked if asked.role == "check"]

    @functools.cached_property
    def trial_questions(self) -> tuple[Question, ...]:
        """The questions, as the observer meets them."""
        return tuple(asked.question for asked in self.asked)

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
        """The level of the practice."""
        return self.practice_level or self.procedure.easy_level

    @property
    def variant_count(self) -> int:
        """The combinations of `vary`."""
        return math.prod(map(len, self.vary.values()))

    @property
    def kinds_of_trial(self) -> int:
        """The combinations of `vary` and of the right answers."""
        return self.variant_count * math.prod(len(asked.question.choices) for asked in (self.main, *self.checks))

    def varied(self, variant: int) -> dict[str, Any]:
        """Return one combination of `vary`. The last field changes fastest."""
        values = {}
        for field, options in reversed(self.vary.items()):
            variant, index = divmod(variant, len(options))
            values[field] = options[index]
        return dict(reversed(values.items()))

    def draws(self, levels: Iterable[float], refresh_hz: float = 120) -> Iterator[TrialValues]:
        """Yield every kind of trial at some levels."""
        choices = [range(len(asked.question.choices)) for asked in (self.main, *self.checks)]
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
        """Every stimulus at those levels but a reference, to see that a screen can show them."""
        found: dict[str, Stimulus] = {}
        for draw in self.draws(self.extreme_levels):
            for scene in (scene for scene in self.scenes_of(draw) if not self.is_reference(scene)):
                found |= {repr(element.stimulus.values()): element.stimulus for element in scene.elements}
        return list(found.values())

    def changed_to(self, **fields: Any) -> Self:
        """Return a copy with valid changes. `model_copy` would keep what is cached."""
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
        signals = sum(bool(asked.signal_in(practice=False, allowed=feedback)) for asked in self.asked)
        return elapsed + signals * trial.feedback_s + statistics.mean(trial.interval_s)


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Return each of some tasks once."""
    return list({task.model_dump_json(): task for task in tasks}.values())


def parts_of(tasks: Iterable[Task]) -> list[Stimulus]:
    """Return all that some tasks' stimuli are made of, at their extreme levels."""
    return [part for task in tasks for stimulus in task.extreme_stimuli for part in stimulus.parts]


def own_stimuli(tasks: Iterable[Task]) -> list[OwnStimulus]:
    """Return those parts that are a lab's own."""
    return [part for part in parts_of(tasks) if isinstance(part, OwnStimulus)]


def in_grains(level: float, grain: float) -> float:
    """Return the nearest level above zero that is a multiple of the smallest step, if there is such a step."""
    return round(max(round(level / grain), 1) * grain, DIGITS) if grain else level
