"""Each group's improvement and transfer on each task, net of an untrained group's where there is one.

An index is pooled, which means that it is computed from the group's means. So a person with a small gain cannot swamp
it, and one with no gain still counts.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array

from vplab_analysis.measures import scales
from vplab_analysis.measures.changes import Change, Index
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.observed import ObservedPerson, Scores, TrueAccuracies
from vplab_analysis.statistics.estimates import Estimate, Mean, of_ratio

NO_CLEAR_GAIN = "the gain on the trained task may be nothing"
_LEAST_GAIN = 1e-5


class Quantity(StrEnum):
    """A quantity that is estimated for a group."""

    IMPROVEMENT = "improvement"
    TRANSFER_INDEX = "transfer_index"
    SI = "si"
    SPECIFICITY = "specificity"
    """The trained task's improvement, net of an untrained one's."""
    LOSS = "loss"
    """By how much a new task falls short of the trained task's last score. It is SI's numerator, and takes the place of
    the specificity where there is no pre-test."""
    SCORE = "score"


class Summary(NamedTuple):
    """One group's results on one task in one stage."""

    group: str
    people: list[str]
    """The IDs of those who have a score."""
    before: float
    """The baseline: a geometric mean threshold in the level's unit, or a mean accuracy or d′."""
    estimates: Mapping[Quantity, Estimate]
    means: Mapping[Quantity, Mean]
    """The same quantities on the scale that is tested, for comparing groups."""
    own_improvements: Array
    """Each person's observed improvement, with no correction for a retest or a criterion."""
    change: Mean = Mean(math.nan)
    """The group's own change, on the scale that is tested."""
    retest: Mean = Mean(0)
    """The controls' change, which is subtracted from `change` to give the improvement."""
    trained_task: str | None = None
    """The trained task against which the specificity is measured."""
    specificity_within: Mapping[str, Estimate] = {}
    """If the specificity is net of controls, the specificity within this group and within theirs, by group."""
    index_kind: Index | None = None
    control: str | None = None
    """The untrained group that the improvement, the loss and the index are net of."""
    modelled: bool = False
    """Whether the trained task's scores are estimated from all sessions of everyone, by `TrueAccuracies`."""
    no_index: str = ""
    """Why the index could not be estimated, although the design allows one."""
    is_main: bool = True
    """Whether the group enters the ANOVA, which a control group does not."""
    n_at_bound: int = 0
    """How many people have a threshold at its bound. If most thresholds are, nothing is estimated."""

    def estimate(self, quantity: Quantity) -> Estimate:
        """Return the estimate of one quantity. If the data give none, it is NaN and its `n` is 0."""
        return self.estimates.get(quantity, Estimate())

    @property
    def improvement(self) -> Estimate:
        """The improvement, as a share of `before` or as a difference in d′."""
        return self.estimate(Quantity.IMPROVEMENT)

    @property
    def score(self) -> Estimate:
        """The score in this stage, in the unit of `before`."""
        return self.estimate(Quantity.SCORE)

    @property
    def pooled_index(self) -> Estimate:
        """The group's transfer index or SI. It is empty if the gain on the trained task may be nothing."""
        return self.estimate(Quantity(self.index_kind)) if self.index_kind else Estimate()


class ChangeKey(NamedTuple):
    """The task, stage and group that a set of changes belongs to."""

    task: str
    stage: str
    trained: bool
    group: str


class GroupChanges:
    """Everyone's changes, sorted by task, stage and group, from which each group's `Summary` is estimated."""

    def __init__(self, people: Sequence[ObservedPerson], grouping: Grouping) -> None:
        self._grouping = grouping
        self._groups = {name: [each for each in people if each.group == name] for name in grouping.names}
        changes: dict[ChangeKey, dict[int, list[Change]]] = {}
        for group, members in self._groups.items():
            for place, person in enumerate(members):
                for change in person.changes:
                    key = ChangeKey(change.task, change.stage, change.trained, group)
                    changes.setdefault(key, {}).setdefault(place, []).append(change)
        self.scores = {key: Scores(key.group, len(self._groups[key.group]), own) for key, own in changes.items()}
        untrained = [name for name, own in self._groups.items() if own and all(each.untrained for each in own)]
        self.controls = untrained if not all(each.untrained for each in people) else []
        """The groups that only take the tests, if any other trains."""
        modelled = {measure_key.task for each in people for measure_key in each.accuracies}
        self._summaries: dict[ChangeKey, Summary] = {}
        self._true_accuracies = {task: TrueAccuracies(task, self._groups) for task in modelled}

    def _control(self, key: ChangeKey) -> Scores | None:
        """Return the scores of the untrained group that took the same test, and is most like the key's group."""
        if key.group in self.controls:
            return None
        control_keys = [key._replace(trained=False, group=name) for name in self.controls]
        candidates = [self.scores[each] for each in control_keys if each in self.scores]
        candidates = [scores for scores in candidates if len(scores.changes) > 1 and not scores.mostly_at_bound]
        if len(candidates) > 1:
            return max(candidates, key=lambda scores: self._grouping.likeness(key.group, scores.group))
        return candidates[0] if candidates else None

    def _modelled(self, task: str, stage: str, group: str) -> TrueAccuracies | None:
        """Return the model of a task's true accuracies, if it covers this group and stage."""
        accuracies = self._true_accuracies.get(task)
        return accuracies if accuracies and accuracies.has(group, stage) else None

    def _with_index(self, summary: Summary, scores: Scores, control: Scores | None) -> Summary:
        """Add an untrained task's index and, if that is SI, its loss."""
        if not (example := scores.indexed):
            return summary
        measure, group, is_si = example.measure, summary.group, example.index_kind == "si"
        task, stage = str(example.compared_with), str(example.compared_at)
        if self.scores[ChangeKey(task, stage, True, group)].mostly_at_bound:
            return summary
        values = scores.values("trained_before", "trained_after", "after")
        first, last, new = (Mean.of(column, group) for column in values)
        if accuracies := self._modelled(task, stage, group):
            first, last = accuracies.before_and_after(group, stage, among=values[2])
        difference: Callable[[Mean, Mean], Mean] = partial(scales.gain if is_si else scales.change, measure=measure)
        denominator = difference(first, last)
        numerator = difference(new, last) if is_si else summary.means.get(Quantity.IMPROVEMENT, Mean(math.nan))
        scale = partial(scales.loss_of if is_si else scales.improvement_of, measure=measure)
        summary = summary._replace(index_kind=example.index_kind, modelled=accuracies is not None)
        retested = self.scores.get(ChangeKey(task, stage, False, control.group)) if control else None
        retest = retested.means("before", "after") if retested else []
        has_retest = bool(retest) and retest[0].n > 1
        if control and has_retest and is_si:
            numerator -= difference(control.means("after")[0], retest[1])
            summary = summary._replace(control=control.group)
        if summary.control and not has_retest:
            return summary._replace(no_index="the controls did not take the trained task by that stage")
        if summary.control:
            denominator -= difference(*retest)
        estimates, means = dict(summary.estimates), dict(summary.means)
        if is_si:
            estimates[Quantity.LOSS], means[Quantity.LOSS] = numerator.estimate().through(scale), numerator
        index = Quantity(str(example.index_kind))
        estimates[index] = of_ratio(numerator, denominator, scale)
        if denominator.value > _LEAST_GAIN and not denominator.estimate().low <= 0:
            means[index] = numerator.through(scale) / denominator.through(scale)
        no_index = "" if estimates[index].n else _why_no_index(denominator.estimate())
        return summary._replace(estimates=estimates, means=means, no_index=no_index)

    def _trained_key(self, key: ChangeKey) -> ChangeKey | None:
        """Find the trained task to compare an untrained one with: that of its index, or the only one measured alike."""
        scores = self.scores[key]
        if example := scores.indexed:
            return ChangeKey(str(example.compared_with), str(example.compared_at), True, key.group)
        trained = [each for each in self.scores if each == key._replace(task=each.task, trained=True)]
        alike = [each for each in trained if self.scores[each].example.measure == scores.example.measure]
        return alike[0] if len(alike) == 1 and alike[0].task != key.task else None

    def _with_specificity(self, summary: Summary, key: ChangeKey) -> Summary:
        """Add an untrained task's specificity: the trained task's improvement less its own, in the same people."""
        if key.trained or not summary.improvement.n or not (trained_key := self._trained_key(key)):
            return summary
        trained = self.summary(trained_key)
        if not trained.improvement.n or trained.control != summary.control:
            return summary
        scale = partial(scales.improvement_of, measure=self.scores[key].example.measure)
        of_group, of_controls = trained.change - summary.change, trained.retest - summary.retest
        within = {key.group: of_group, summary.control: of_controls} if summary.control else {}
        return summary._replace(
            estimates={**summary.estimates, Quantity.SPECIFICITY: (of_group - of_controls).estimate().through(scale)},
            means={**summary.means, Quantity.SPECIFICITY: of_group - of_controls},
            trained_task=trained_key.task,
            specificity_within={group: mean.estimate().through(scale) for group, mean in within.items()},
        )

    def summary(self, key: ChangeKey) -> Summary:
        """Return every estimate that one group's scores on one task and stage allow."""
        if key not in self._summaries:
            self._summaries[key] = self._with_specificity(self._summary(key), key)
        return self._summaries[key]

    def _summary(self, key: ChangeKey) -> Summary:
        """Estimate the score, improvement and index. If anyone has a baseline, only those who have one count."""
        scores, control = self.scores[key], self._control(key)
        measure = scores.example.measure
        seen_before, seen_after = scores.values("before", "after")
        if np.isnan(seen_after).all():
            (seen_after,) = scores.values("after")
        places = np.flatnonzero(np.isfinite(seen_after)).tolist()
        summary = Summary(
            group=key.group,
            people=[self._groups[key.group][place].participant for place in places],
            before=math.nan,
            estimates={},
            means={},
            own_improvements=np.zeros(0),
            is_main=key.group in self._grouping.levels,
            n_at_bound=sum(any(change.at_bound for change in scores.changes[place]) for place in places),
        )
        if scores.mostly_at_bound or not places:
            return summary
        before, after = Mean.of(seen_before, key.group), Mean.of(seen_after, key.group)
        if key.trained and before.n > 1 and (accuracies := self._modelled(key.task, key.stage, key.group)):
            before, after = accuracies.before_and_after(key.group, key.stage)
            summary = summary._replace(modelled=True)
        natural = partial(scales.natural, measure=measure)
        estimates, means = {Quantity.SCORE: after.estimate().through(natural)}, {Quantity.SCORE: after}
        change = scales.change(before, after, measure)
        if not math.isnan(change.value):
            retest = _change_of(control) if control else Mean(math.nan)
            if control and retest.n > 1:
                summary = summary._replace(control=control.group)
            else:
                retest = Mean(0)
            to_improvement = partial(scales.improvement_of, measure=measure)
            means[Quantity.IMPROVEMENT] = change - retest
            estimates[Quantity.IMPROVEMENT] = (change - retest).estimate().through(to_improvement)
            gains = seen_before - seen_after if measure == "threshold" else seen_after - seen_before
            gains = gains[places] / (before.value if measure == "accuracy" else 1)
            improvements = np.array([to_improvement(each) for each in gains.tolist()])
            summary = summary._replace(own_improvements=improvements, change=change, retest=retest)
        summary = summary._replace(before=natural(before.value), estimates=estimates, means=means)
        return self._with_index(summary, scores, control)


def _why_no_index(gain: Estimate) -> str:
    if gain.high < 0:
        return "the trained task got worse"
    if gain.low <= 0 or gain.value <= 0:
        return NO_CLEAR_GAIN
    return "its interval takes two people or more, who differ"


def _change_of(scores: Scores) -> Mean:
    before, after = scores.means("before", "after")
    return scales.change(before, after, scores.example.measure)
