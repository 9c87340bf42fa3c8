"""Simulated people: Weibull observers whose learning and transfer are planted."""

import functools
import math
import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_core.settings import Proportion, Settings

from vplab_course.attempts import Attempt
from vplab_course.procedures.constant import Constant
from vplab_course.procedures.procedure import Level, weibull
from vplab_course.stages import Course, Stage
from vplab_course.task import Task

PLANTED = (
    "Planted effects are set under [observer], and do not follow from the stimulus: a test that is identical to the "
    "training transfers only as much as is planted. For predictions from the stimulus, use `vplab simulate --observer`."
)
_REACTION_SPREAD = 0.2  # the SD of the logarithm
_BLINKS_THAT_ABORT = 0.1  # about the share that touches the stimulus
_LEAST_SHARE = 0.02  # of a threshold that learning leaves


class PlantedPerson(NamedTuple):
    """A simulated person, at the start of a session."""

    course: Course
    group: str
    seed: int
    past: Sequence[Stage]
    """The stage of each session that they have finished."""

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

    def day(self) -> float:
        """Draw how good a day they have, in SDs."""
        return random.Random(derive_seed(self.seed, "day", len(self.past))).gauss(0, 1)


class Planted(Settings):
    """What all simulated people have."""

    rate: float = Field(0.6, gt=0, le=1)
    """The share of the remaining learning that each session brings."""
    transfer: dict[str, dict[str, float]] = {}
    """The share of the learning that carries over, by group and test or task: { my-group = { my-test = 0.5 } }."""
    transfer_sd: float = Field(0.1, ge=0, le=10)
    """The share's spread between people."""
    test_learning: Proportion = 0
    """How much a test session teaches, as a share of what a training session does."""
    day_sd: float | None = Field(None, ge=0, le=0.5)
    """The spread from day to day: of accuracy if that is planted, and else of the threshold's log10. Unset, `cohort`
    has none, and `power` takes 0.02 for accuracy and 0.05 for a threshold."""
    slope: float = Field(2.0, ge=0.5, le=10)
    """The Weibull function's exponent."""
    lapse: float = Field(0.02, ge=0, le=0.2)
    """Errors at any level."""
    reaction_s: float = Field(0.3, gt=0, le=10)
    """The median reaction time."""
    break_rate: Proportion = 0.03
    """The share of tracked trials with a glance away from the fixation point."""
    blink_rate: Proportion = 0.1
    """The share with a blink."""
    late_rate: Proportion = 0.01
    """The share of all trials with no answer."""

    usual_day_sd: ClassVar[float]

    def plain(self) -> dict[str, Any]:
        """Return the settings as JSON data, with the later ones only where they are used."""
        unused = {name for name in ("test_learning", "day_sd") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=unused)

    def _with_tests(self, share: float, learner: PlantedPerson, stage: Stage, task: Task) -> float:
        """Add what tests have taught to the share of the learning that is reached."""
        if not self.test_learning or share >= 1:
            return share
        return 1 - (1 - share) * (1 - self.test_learning * self.rate) ** learner.test_practice(stage, task.name)

    @abstractmethod
    def first_threshold(self, course: Course, task: Task) -> float:
        """Return the typical Weibull α before training."""

    @abstractmethod
    def threshold_of(self, learner: PlantedPerson, stage: Stage, task: Task) -> float:
        """Return a person's Weibull α in their next session. It is the same whenever it is asked for."""

    def p_correct(self, level: Array | float, threshold: Array | float) -> Array:
        """Return the probability of a right answer."""
        return weibull(level, threshold, slope=self.slope, lapse=self.lapse)

    def seconds_per_trial(self, task: Task, *, feedback: bool) -> float:
        """Return the mean time that an answered trial takes, with the attempts that are aborted."""
        answered = 1 - self.late_rate
        if task.trial.tracked:
            answered *= (1 - self.break_rate) * (1 - _BLINKS_THAT_ABORT * self.blink_rate)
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


class PlantedAccuracy(Planted):
    """Simulated people whose accuracy with constant stimuli is planted. Their effects prove nothing."""

    baseline: float = Field(0.68, ge=0.5, lt=1)
    """Mean accuracy in the first session. Each person's threshold is set to give their accuracy."""
    baseline_sd: float = Field(0.04, ge=0, le=0.5)
    """Its spread between people."""
    gain: float = Field(0.13, ge=-0.5, le=0.5)
    """The mean accuracy that endless practice would add."""
    gain_sd: float = Field(0.02, ge=0, le=0.5)
    """Its spread between people."""
    transfer_fixed: float = Field(0.3, ge=-10, le=10)
    """Unless transfer says otherwise, the share that carries over after training on one stimulus. SI is 1 − this."""
    transfer_varied: float = Field(0.9, ge=-10, le=10)
    """The same, after training on several."""

    usual_day_sd = 0.02

    def _threshold_for(self, accuracy: float, task: Task) -> float:
        assert isinstance(task.procedure, Constant)  # the design's check sees to it
        accuracies, thresholds = _threshold_table(task.procedure.levels, slope=self.slope, lapse=self.lapse)
        return float(np.interp(accuracy, accuracies, thresholds))

    def first_threshold(self, course: Course, task: Task) -> float:
        """Return the threshold that gives the baseline."""
        return self._threshold_for(self.baseline, task)

    def threshold_of(self, learner: PlantedPerson, stage: Stage, task: Task) -> float:
        """Return the Weibull α, in the level's unit, that gives the planted accuracy over the task's levels.

        That accuracy is ``baseline + gain · share · (1 − (1 − rate)^sessions)``, where the share is 1 for a trained
        task and the planted transfer for any other. What tests teach, and the day's luck, come on top.
        """
        course = learner.course
        rng = random.Random(learner.seed)
        baseline = rng.gauss(self.baseline, self.baseline_sd)
        gain = rng.gauss(self.gain, self.gain_sd)
        share = 1.0
        sessions = learner.practice(task.name)
        if task.name not in course.trained:
            varied = any(len(other.variants) > 1 for other in course.tasks if other.name in course.trained)
            usual = self.transfer_varied if varied else self.transfer_fixed
            share = self.transfer.get(learner.group, {}).get(task.name, usual) + rng.gauss(0, self.transfer_sd)
            sessions = sum(earlier.trains for earlier in learner.past)
        if not stage.trains:
            sessions = max(sessions - 1, 0)  # a test has the gain that the last training session showed
        reached = self._with_tests(share * (1 - (1 - self.rate) ** sessions), learner, stage, task)
        today = self.day_sd * learner.day() if self.day_sd else 0
        return self._threshold_for(baseline + gain * reached + today, task)


@functools.cache
def _threshold_table(levels: tuple[float, ...], *, slope: float, lapse: float) -> tuple[Array, Array]:
    """Return rising mean accuracies over the levels, and the thresholds that give them."""
    thresholds = np.geomspace(max(levels) * 100, min(levels) / 10, 2000)
    curves = weibull(np.array(levels), thresholds[:, None], slope=slope, lapse=lapse)
    return curves.mean(axis=1), thresholds


class PlantedThreshold(Planted):
    """Simulated people whose thresholds are planted. Their effects prove nothing."""

    threshold: dict[str, Level | Annotated[tuple[Level, ...], Field(min_length=1)]] = {}
    """Each task's Weibull α before training, or a list with one for each condition. Unset, it suits the procedure.
    The models start from it too."""
    threshold_sd_log10: float = Field(0.1, ge=0, le=1)
    """Its spread between people."""
    improvement: float = Field(0.4, ge=-10, lt=1)
    """The share by which a trained task's threshold has fallen in the last training session, and after it."""
    improvement_sd: float = Field(0.05, ge=0, le=1)
    """Its spread between people."""
    reaction_s: float = Field(0.5, gt=0, le=10)
    """The median reaction time."""

    usual_day_sd = 0.05

    def threshold_of(self, learner: PlantedPerson, stage: Stage, task: Task) -> float:
        """Return the Weibull α, in the level's unit: ``first · (1 − share · improvement)``, times the day's luck.

        The share is how much of its learning a trained task has reached. For any other task, it is the planted
        transfer times the share that the trained task has reached. What tests teach comes on top.
        """
        course = learner.course
        rng = random.Random(learner.seed)
        first = self.first_threshold(course, task) * math.pow(10, rng.gauss(0, self.threshold_sd_log10))
        improvement = rng.gauss(self.improvement, self.improvement_sd)
        if task.name in course.trained:
            share = self._learnt(learner, stage, task.name)
        else:
            share = self.transfer.get(learner.group, {}).get(task.name, 0) + rng.gauss(0, self.transfer_sd)
            teachers = course.comparisons(task) or course.trained
            share *= max((self._learnt(learner, stage, name) for name in teachers), default=0)
        today = math.pow(10, self.day_sd * learner.day()) if self.day_sd else 1
        reached = self._with_tests(share, learner, stage, task)
        return first * max(1 - reached * improvement, _LEAST_SHARE) * today

    def first_threshold(self, course: Course, task: Task) -> float:
        """Return the task's own, or that of the task that it is compared with, or one that suits its procedure."""
        for name in (task.name, *course.comparisons(task)):
            conditions = [other.condition for other in course.tasks if other.name == name]
            planted = self.threshold.get(name)
            if isinstance(planted, float):
                return planted
            if planted and task.condition in conditions:
                return planted[conditions.index(task.condition)]
        return task.procedure.typical_threshold

    def _learnt(self, learner: PlantedPerson, stage: Stage, task: str) -> float:
        """Return the share of the improvement reached: none in a task's first training session, and all in its last."""
        planned = sum(each.most_sessions for each in learner.course.stages if each.trains and task in each.tasks)
        sessions = learner.practice(task)
        if planned == 1:
            return min(sessions, 1)
        if not (stage.trains and task in stage.tasks):
            sessions = max(sessions - 1, 0)  # as in the last training session
        return min((1 - (1 - self.rate) ** sessions) / (1 - (1 - self.rate) ** (planned - 1)), 1)


class Reply(NamedTuple):
    """An observer's answer."""

    more: bool
    reaction_s: float


@dataclass(frozen=True)
class PlantedObserver:
    """A simulated person in one session, who answers by the level."""

    habits: Planted
    thresholds: list[float]
    """For each of the session's tasks."""

    @classmethod
    def of(cls, planted: Planted, learner: PlantedPerson, stage: Stage) -> "PlantedObserver":
        """Return the observer of a person's next session."""
        return cls(planted, [planted.threshold_of(learner, stage, task) for task in learner.course.tasks_of(stage)])

    def reply(self, attempt: Attempt, rng: random.Random) -> Reply | None:
        """Answer, or now and then fail to."""
        habits, slot = self.habits, attempt.slot
        right = rng.random() < habits.p_correct(attempt.level, self.thresholds[slot.task])
        reaction_s = habits.reaction_s * rng.lognormvariate(0, _REACTION_SPREAD)
        if rng.random() < habits.late_rate:
            return None
        return Reply(more=bool(right) == slot.more, reaction_s=reaction_s)
