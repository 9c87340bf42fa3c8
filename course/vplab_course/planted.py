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
_BLINKS_THAT_ABORT = 0.1  # about the share that touches the stimulus
_LEAST_SHARE = 0.02  # of a threshold that learning leaves
_KEYS_OF_ACCURACY = {"baseline", "baseline_sd", "gain", "gain_sd"}
_KEYS_OF_THRESHOLDS = {"threshold", "threshold_sd_log10", "improvement", "improvement_sd"}


class PersonTraits(NamedTuple):
    """How a simulated person differs from the mean, in SDs."""

    start: float
    ability: float
    transfer: float


class ExpectedPerformance(NamedTuple):
    """One task in one session, before a person's traits and their day are known."""

    task: Task
    first: float
    """The typical α before training."""
    learnt: float
    """The share of the learning that training has reached, on this task or on the one that it gains from."""
    transfer: float | None
    """The share of that which carries over, unless the task is trained."""
    left_by_tests: float
    """The share of the rest that earlier tests have not taught."""
    of_group: float
    retest: float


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
        """Count the tests in which they have practised a task. One that is new after training counts at once."""
        tested = [index for index, each in enumerate(self.past) if not each.trains and task in each.tasks]
        before_first_test = self.past[: tested[0]] if tested else self.past
        if not stage.trains and any(each.trains for each in before_first_test):
            return len(tested) + 1
        return len(tested)

    def traits(self) -> PersonTraits:
        """Draw them. They are the same whenever they are asked."""
        rng = random.Random(self.seed)
        return PersonTraits(start=rng.gauss(0, 1), ability=rng.gauss(0, 1), transfer=rng.gauss(0, 1))

    def day(self) -> float:
        """Draw how good a day they have, in SDs."""
        return random.Random(derive_seed(self.seed, "day", len(self.past))).gauss(0, 1)


class Planted(Settings):
    """Simulated people, whose thresholds or whose accuracy are planted. Their effects prove nothing."""

    threshold: dict[str, Level | Annotated[tuple[Level, ...], Field(min_length=1)]] = {}
    """Each task's Weibull α before training, or a list with one for each condition. Unset, it suits the procedure.
    With a `signal`, d′ is the level over this. The models start from it too."""
    threshold_sd_log10: float = Field(0.1, ge=0, le=1)
    """Its spread between people."""
    improvement: float = Field(0.4, ge=-10, lt=1)
    """The share by which a trained task's threshold has fallen in the last training session, and after it."""
    improvement_sd: float = Field(0.05, ge=0, le=1)
    """Its spread between people."""
    baseline: float | None = Field(None, gt=0, lt=1)
    """With constant stimuli, this plants accuracy in place of thresholds. It is the mean in the first session, and
    each person's threshold is set to give their accuracy."""
    baseline_sd: float = Field(0.04, ge=0, le=0.5)
    """Its spread between people."""
    gain: float = Field(0.13, ge=-0.5, le=0.5)
    """With baseline, the mean accuracy that endless practice would add."""
    gain_sd: float = Field(0.02, ge=0, le=0.5)
    """Its spread between people."""
    rate: float = Field(0.6, gt=0, le=1)
    """The share of the remaining learning that each session brings."""
    learning: dict[str, Annotated[float, Field(ge=-10, le=10)]] = {}
    """The share of the improvement or the gain that a group has, if not all of it: { my-group = 0.5 }."""
    transfer: dict[str, dict[str, float]] = {}
    """The share of the learning that carries over, by group and task: { my-group = { my-task = 0.5 } }."""
    transfer_fixed: float = Field(0.0, ge=-10, le=10)
    """Unless transfer says otherwise, the share that carries over after training on one stimulus. SI is 1 − this."""
    transfer_varied: float = Field(0.0, ge=-10, le=10)
    """The same, after training on a task that varies its stimulus."""
    transfer_sd: float = Field(0.1, ge=0, le=10)
    """The share's spread between people."""
    test_learning: Proportion = 0
    """How much a test session teaches, as a share of what a training session does."""
    retest_gain: float = Field(0.0, ge=0, lt=1)
    """What anyone gains from having met a task before, trained or not: the share by which its threshold is then lower,
    or with baseline the accuracy that is added."""
    day_sd: float | None = Field(None, ge=0, le=0.5)
    """The spread from day to day: of accuracy if that is planted, and else of the threshold's log10. Unset, `cohort`
    has none, and `power` takes 0.02 for accuracy and 0.05 for a threshold."""
    slope: float = Field(2.0, ge=0.5, le=10)
    """The Weibull function's exponent."""
    lapse: float = Field(0.02, ge=0, le=0.2)
    """Errors at any level."""
    criterion: float = Field(0.0, ge=-3, le=3)
    """With a `signal`, their c, which is above 0 for those who are slow to say yes. They have no lapses then."""
    check_errors: float = Field(0.05, ge=0, le=0.9)
    """The share of wrong answers to a question that is a check."""
    reaction_s: float = Field(0.5, gt=0, le=10)
    """The median reaction time."""
    break_rate: Proportion = 0.03
    """The share of tracked trials with a glance away from the fixation point."""
    blink_rate: Proportion = 0.1
    """The share with a blink."""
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

    def threshold_of(self, learner: PlantedPerson, stage: Stage, task: Task) -> float:
        """Return a person's Weibull α in their next session, in the level's unit. It never changes."""
        day = learner.day() if self.day_sd else 0
        return self.own_threshold(self.prospect(learner, stage, task), learner.traits(), day=day)

    def prospect(self, learner: PlantedPerson, stage: Stage, task: Task) -> ExpectedPerformance:
        """Return what a task has in store for anyone with this course, group and past."""
        course = learner.course
        is_trained = task.name in course.trained
        teachers = [task.name] if is_trained else course.comparisons(task) or course.trained
        return ExpectedPerformance(
            task=task,
            first=self.first_threshold(course, task),
            learnt=max((self._learnt(learner, stage, name) for name in teachers), default=0),
            transfer=None if is_trained else self.transfer_to(task, course, learner.group),
            left_by_tests=(1 - self.test_learning * self.rate) ** learner.test_practice(stage, task.name),
            of_group=self.learning.get(learner.group, 1),
            retest=self.retest_gain if learner.has_met(task.name) else 0,
        )

    def transfer_to(self, task: Task, course: Course, group: str) -> float:
        """Return the mean share of the learning that carries over to an untrained task."""
        varied = any(other.variant_count > 1 for other in course.trained_tasks)
        return self.transfer.get(group, {}).get(task.name, self.transfer_varied if varied else self.transfer_fixed)

    def own_threshold(self, prospect: ExpectedPerformance, traits: PersonTraits, *, day: float) -> float:
        """Return one person's α, on a day that is so many SDs from their usual.

        It is ``first · (1 − share · improvement)``, or else the α that gives an accuracy of ``baseline + share · gain``
        over the task's levels. The share is how much of the learning has reached this task. The day's luck is added,
        and any gain from a retest.
        """
        share = prospect.learnt
        if prospect.transfer is not None:
            share *= prospect.transfer + traits.transfer * self.transfer_sd
        if self.test_learning and share < 1:
            share = 1 - (1 - share) * prospect.left_by_tests
        share *= prospect.of_group
        today = (self.day_sd or 0) * day
        if self.baseline is not None:
            gain = (self.gain + traits.ability * self.gain_sd) * share + prospect.retest
            return self._threshold_for(self.baseline + traits.start * self.baseline_sd + gain + today, prospect.task)
        first = prospect.first * math.pow(10, traits.start * self.threshold_sd_log10)
        improvement = self.improvement + traits.ability * self.improvement_sd
        left = 1 - share * improvement
        if prospect.task.measure == "d_prime":  # so that the share is one of the gain in d′
            left = 1 / max(1 + share * improvement / max(1 - improvement, _LEAST_SHARE), _LEAST_SHARE)
        return first * max(left, _LEAST_SHARE) * (1 - prospect.retest) * math.pow(10, today)

    def _threshold_for(self, accuracy: float, task: Task) -> float:
        assert isinstance(task.procedure, Constant)  # the design's check sees to it
        accuracies, thresholds = _threshold_table(task.procedure.levels, self.slope, task.chance, self.lapse)
        return float(np.interp(accuracy, accuracies, thresholds))

    def _learnt(self, learner: PlantedPerson, stage: Stage, task: str) -> float:
        """Return the share reached: none in the first training session. An improvement is whole in the last one."""
        planned = sum(each.most_sessions for each in learner.course.stages if each.trains and task in each.tasks)
        sessions = learner.practice(task)
        if planned > 1 and not (stage.trains and task in stage.tasks):
            sessions = max(sessions - 1, 0)  # as in the last training session
        reached = 1 - (1 - self.rate) ** sessions
        if self.measure == "accuracy":
            return reached
        return min(reached / (1 - (1 - self.rate) ** max(planned - 1, 1)), 1)

    def p_correct(self, task: Task, level: Array | float, threshold: Array | float, *, present: bool = True) -> Array:
        """Return the probability of a right answer. With a `signal`, that depends on whether the signal is `present`.

        Their cut-off lies c above the middle between the two kinds of trial. Where a trial without the signal does not
        show its level, it is the middle at the task's typical d′.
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
