"""Simulated people: Weibull observers whose learning and transfer are planted."""

import functools
import math
import random
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_core.settings import Proportion, Settings

from vplab_course.procedures.constant import Constant
from vplab_course.procedures.procedure import Adaptive, Level, pooled
from vplab_course.psychometric import rate_at, weibull
from vplab_course.stages import Course, Stage
from vplab_course.task import Measure, Task

PLANTED = (
    "Planted effects are set under [observer], and do not follow from the stimulus: a test that is identical to the "
    "training transfers only as much as is planted. For predictions from the stimulus, use `vplab simulate --observer`."
)
_BLINKS_THAT_ABORT = 0.1  # roughly the share of blinks that fall on the stimulus
_LEAST_SHARE = 0.02  # learning always leaves at least this share of a threshold
_KEYS_OF_ACCURACY = {"baseline", "baseline_sd", "gain", "gain_sd"}
_KEYS_OF_THRESHOLDS = {"threshold", "threshold_sd_log10", "improvement", "improvement_sd"}


class PersonTraits(NamedTuple):
    """How a simulated person differs from the mean, in SDs."""

    start: float
    ability: float
    transfer: float


class ExpectedPerformance(NamedTuple):
    """What is planted for one task in one session, before a person's traits and their day are taken into account."""

    task: Task
    first: float
    """The typical α before training."""
    learnt: float
    """The share of the full learning that training has reached, on this task or on the one that transfers to it."""
    transfer: float | None
    """The share of that learning which carries over to this task. It is None if the task itself is trained."""
    left_by_tests: float
    """The share of the remaining learning that earlier tests have not yet taught."""
    of_group: float
    """The share of the planted learning that the person's group has."""
    retest: float
    """The retest gain, or 0 if the person has not met the task before."""


class PlantedPerson(NamedTuple):
    """A simulated person, at the start of a session."""

    course: Course
    group: str
    seed: int
    past: Sequence[Stage]
    """The stage of each session that they have finished."""

    def has_met(self, task: str) -> bool:
        """Tell whether an earlier session had a task."""
        return any(task in stage.tasks for stage in self.past)

    def practice(self, task: str) -> int:
        """Count their training sessions with a task."""
        return sum(stage.trains and task in stage.tasks for stage in self.past)

    def test_practice(self, stage: Stage, task: str) -> int:
        """Count the earlier tests with a task. If it was first tested after training, the present test counts too."""
        tested = [index for index, each in enumerate(self.past) if not each.trains and task in each.tasks]
        before_first_test = self.past[: tested[0]] if tested else self.past
        if not stage.trains and any(each.trains for each in before_first_test):
            return len(tested) + 1
        return len(tested)

    def traits(self) -> PersonTraits:
        """Draw the person's traits from their seed, so that every call gives the same ones."""
        rng = random.Random(self.seed)
        return PersonTraits(start=rng.gauss(0, 1), ability=rng.gauss(0, 1), transfer=rng.gauss(0, 1))

    def day(self) -> float:
        """Draw how far this session's performance lies from the person's usual, in SDs."""
        return random.Random(derive_seed(self.seed, "day", len(self.past))).gauss(0, 1)


class Planted(Settings):
    """Simulated people, whose thresholds or accuracy you plant. They test an analysis, and predict nothing."""

    threshold: dict[str, Level | Annotated[tuple[Level, ...], Field(min_length=1)]] = {}
    """The threshold before training, as the Weibull α, by task. A list gives one for each condition. If unset, a
    threshold that suits the procedure is used. In a task with a `signal`, d′ is the level divided by this value. Model
    observers start from this threshold too."""
    threshold_sd_log10: float = Field(0.1, ge=0, le=1)
    """The standard deviation of that threshold between people, in log10 units."""
    improvement: float = Field(0.4, ge=-10, lt=1)
    """The share by which a trained task's threshold has fallen by the last training session. It then stays there."""
    improvement_sd: float = Field(0.05, ge=0, le=1)
    """The standard deviation of the improvement between people."""
    baseline: float | None = Field(None, gt=0, lt=1)
    """The mean accuracy in the first session. Give it to plant accuracy in place of thresholds, which needs constant
    stimuli. Each person then gets the threshold that gives their accuracy."""
    baseline_sd: float = Field(0.04, ge=0, le=0.5)
    """The standard deviation of the baseline between people."""
    gain: float = Field(0.13, ge=-0.5, le=0.5)
    """With baseline, the mean accuracy that endless practice would add."""
    gain_sd: float = Field(0.02, ge=0, le=0.5)
    """The standard deviation of the gain between people."""
    rate: float = Field(0.6, gt=0, le=1)
    """The share of the remaining learning that each session brings."""
    learning: dict[str, Annotated[float, Field(ge=-10, le=10)]] = {}
    """The share of the improvement or the gain that a group has, if not all of it: { my-group = 0.5 }."""
    transfer: dict[str, dict[str, float]] = {}
    """The share of the learning that carries over, by group and task: { my-group = { my-task = 0.5 } }."""
    transfer_fixed: float = Field(0.0, ge=-10, le=10)
    """The share of the learning that carries over after training on one fixed stimulus, wherever transfer gives no
    share. The Specificity Index is 1 minus this."""
    transfer_varied: float = Field(0.0, ge=-10, le=10)
    """The share that carries over after training on a task that varies its stimulus, wherever transfer gives none."""
    transfer_sd: float = Field(0.1, ge=0, le=10)
    """The standard deviation, between people, of the share that carries over."""
    test_learning: Proportion = 0
    """How much a test session teaches, as a share of what a training session does."""
    retest_gain: float = Field(0.0, ge=0, lt=1)
    """What anyone gains from having met a task before, with or without training. It is the share by which the threshold
    is then lower or, with baseline, the accuracy that is added."""
    day_sd: float | None = Field(None, ge=0, le=0.5)
    """The standard deviation from day to day, of accuracy if that is planted, and otherwise of the threshold's log10.
    If unset, `cohort` uses 0, and `power` uses 0.02 for accuracy and 0.05 for a threshold."""
    slope: float = Field(2.0, ge=0.5, le=10)
    """The slope of the psychometric function: the Weibull exponent β."""
    lapse: float = Field(0.02, ge=0, le=0.2)
    """The lapse rate: the share of errors that remains at even the easiest level."""
    criterion: float = Field(0.0, ge=-3, le=3)
    """The criterion c in a task with a `signal`. Above 0, people are reluctant to say yes. In such a task they have no
    lapses."""
    check_errors: float = Field(0.05, ge=0, le=0.9)
    """The share of wrong answers to a question that is a check."""
    reaction_s: float = Field(0.5, gt=0, le=10)
    """The median reaction time."""
    break_rate: Proportion = 0.03
    """The share of tracked trials with a glance away from the fixation point."""
    blink_rate: Proportion = 0.1
    """The share of tracked trials with a blink."""
    late_rate: Proportion = 0.01
    """The share of all trials with no answer."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_accuracy = sorted(self.model_fields_set & _KEYS_OF_ACCURACY)
        of_thresholds = sorted(self.model_fields_set & _KEYS_OF_THRESHOLDS)
        if of_accuracy and of_thresholds:
            raise ValueError(f"{of_accuracy[0]} plants accuracy, and {of_thresholds[0]} thresholds; keep one kind")
        if of_accuracy and self.baseline is None:
            raise ValueError(f"{of_accuracy[0]} plants accuracy; give the first session's too, as baseline = 0.68")
        return self

    @property
    def measure(self) -> Measure:
        """What is planted."""
        return "threshold" if self.baseline is None else "accuracy"

    @property
    def usual_day_sd(self) -> float:
        """The spread from day to day that `power` assumes."""
        return 0.05 if self.measure == "threshold" else 0.02

    def first_threshold(self, course: Course, task: Task) -> float:
        """Return the typical Weibull α before training.

        That is the one that gives the baseline, or the task's own, or that of the task that it is compared with, or
        else one that suits its procedure.
        """
        if self.baseline is not None:
            return self._threshold_for(self.baseline, task)
        for name in (task.name, *course.comparisons(task)):
            conditions = [other.condition for other in course.tasks if other.name == name]
            planted = self.threshold.get(name)
            if isinstance(planted, float):
                return planted
            if planted and task.condition in conditions:
                return planted[conditions.index(task.condition)]
        return task.procedure.typical_threshold

    def threshold_of(self, person: PlantedPerson, stage: Stage, task: Task) -> float:
        """Return a person's Weibull α in their next session, in the level's unit. It holds for the whole session."""
        day = person.day() if self.day_sd else 0
        return self.own_threshold(self.expected_performance(person, stage, task), person.traits(), day=day)

    def expected_performance(self, person: PlantedPerson, stage: Stage, task: Task) -> ExpectedPerformance:
        """Return what is planted for a task, for anyone with this person's course, group and past sessions."""
        course = person.course
        is_trained = task.name in course.trained
        source_tasks = [task.name] if is_trained else course.comparisons(task) or course.trained
        return ExpectedPerformance(
            task=task,
            first=self.first_threshold(course, task),
            learnt=max((self._learnt(person, stage, name) for name in source_tasks), default=0),
            transfer=None if is_trained else self.transfer_to(task, course, person.group),
            left_by_tests=(1 - self.test_learning * self.rate) ** person.test_practice(stage, task.name),
            of_group=self.learning.get(person.group, 1),
            retest=self.retest_gain if person.has_met(task.name) else 0,
        )

    def transfer_to(self, task: Task, course: Course, group: str) -> float:
        """Return the mean share of the learning that carries over to an untrained task."""
        varied = any(other.variant_count > 1 for other in course.trained_tasks)
        return self.transfer.get(group, {}).get(task.name, self.transfer_varied if varied else self.transfer_fixed)

    def own_threshold(self, expected: ExpectedPerformance, traits: PersonTraits, *, day: float) -> float:
        """Return one person's α, on a day that is so many SDs from their usual.

        It is ``first · (1 − share · improvement)``, or else the α that gives an accuracy of ``baseline + share · gain``
        over the task's levels. The share is how much of the learning has reached this task. The day's luck is added,
        and any gain from a retest.
        """
        share = expected.learnt
        if expected.transfer is not None:
            share *= expected.transfer + traits.transfer * self.transfer_sd
        if self.test_learning and share < 1:
            share = 1 - (1 - share) * expected.left_by_tests
        share *= expected.of_group
        today = (self.day_sd or 0) * day
        if self.baseline is not None:
            gain = (self.gain + traits.ability * self.gain_sd) * share + expected.retest
            return self._threshold_for(self.baseline + traits.start * self.baseline_sd + gain + today, expected.task)
        first = expected.first * math.pow(10, traits.start * self.threshold_sd_log10)
        improvement = self.improvement + traits.ability * self.improvement_sd
        left = 1 - share * improvement
        if expected.task.measure == "d_prime":  # d′ goes as 1/α, and the share is to apply to the gain in d′
            left = 1 / max(1 + share * improvement / max(1 - improvement, _LEAST_SHARE), _LEAST_SHARE)
        return first * max(left, _LEAST_SHARE) * (1 - expected.retest) * math.pow(10, today)

    def _threshold_for(self, accuracy: float, task: Task) -> float:
        """Return the α that gives this mean accuracy over a task's constant levels."""
        assert isinstance(task.procedure, Constant)  # a design that plants accuracy is refused otherwise
        accuracies, thresholds = _threshold_table(task.procedure.levels, self.slope, task.chance, self.lapse)
        return float(np.interp(accuracy, accuracies, thresholds))

    def _learnt(self, person: PlantedPerson, stage: Stage, task: str) -> float:
        """Return the share of the learning on a task that a person has reached.

        It is 0 in the first training session. A planted improvement is complete in the last one, whereas a planted gain
        in accuracy is only approached.
        """
        planned = sum(each.most_sessions for each in person.course.stages if each.trains and task in each.tasks)
        sessions = person.practice(task)
        if planned > 1 and not (stage.trains and task in stage.tasks):
            sessions = max(sessions - 1, 0)  # as in the last training session
        reached = 1 - (1 - self.rate) ** sessions
        if self.measure == "accuracy":
            return reached
        return min(reached / (1 - (1 - self.rate) ** max(planned - 1, 1)), 1)

    def p_correct(self, task: Task, level: Array | float, threshold: Array | float, *, present: bool = True) -> Array:
        """Return the probability of a right answer. With a `signal`, that depends on whether the signal is `present`.

        The person then says yes above a cut-off, which lies c above the midpoint between trials with and without the
        signal. If a trial without the signal does not reveal its level, the midpoint is that at the task's typical d′.
        """
        if task.main.signal is None:
            return weibull(level, threshold, slope=self.slope, chance=task.chance, lapse=self.lapse)
        from scipy.special import ndtr

        d_prime = np.asarray(level / threshold)
        typical = d_prime
        if not task.absent_shows_level and isinstance(task.procedure, Adaptive):
            typical = np.full(d_prime.shape, self.level_for(task.procedure.percent_correct / 100, task, threshold=1))
        elif not task.absent_shows_level:
            typical = np.full(d_prime.shape, pooled(filter(None, task.procedure.counts())) / threshold)
        cut_off = typical / 2 + self.criterion
        return np.asarray(ndtr(d_prime - cut_off if present else cut_off))

    def level_for(self, share: float, task: Task, threshold: float) -> float:
        """Return the level at which an unbiased person with this threshold gets a share of the answers right."""
        if task.main.signal is not None:
            return threshold * 2 * NormalDist().inv_cdf(share)
        return float(threshold * rate_at(share, chance=task.chance, lapse=self.lapse) ** (1 / self.slope))

    def seconds_per_trial(self, task: Task, *, feedback: bool) -> float:
        """Return the mean time that an answered trial takes, with the attempts that are aborted."""
        answered = 1 - self.late_rate
        if task.trial.tracked:
            answered *= (1 - self.break_rate) * (1 - _BLINKS_THAT_ABORT * self.blink_rate)
        answered *= (1 - self.check_errors) ** len(task.checks)
        return task.mean_seconds(self.reaction_s, feedback=feedback) / max(answered, 0.01)

    def session_seconds(self, course: Course, stage: Stage) -> float:
        """Return the mean time of a session's trials, if no track ends early. Set-up and breaks come on top."""
        seconds = 0.0
        practised = set()
        for task in course.tasks_of(stage):
            trials = stage.tracks * task.procedure.length
            seconds += trials * self.seconds_per_trial(task, feedback=stage.feedback)
            if task.name not in practised:
                practised.add(task.name)
                seconds += task.practice * self.seconds_per_trial(task, feedback=True)
        return seconds


@functools.cache
def _threshold_table(levels: tuple[float, ...], slope: float, chance: float, lapse: float) -> tuple[Array, Array]:
    """Return rising mean accuracies over the levels, and the thresholds that give them."""
    thresholds = np.geomspace(max(levels) * 100, min(levels) / 10, 2000)
    curves = weibull(np.array(levels), thresholds[:, None], slope=slope, chance=chance, lapse=lapse)
    return curves.mean(axis=1), thresholds
