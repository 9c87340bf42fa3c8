"""One group's improvement and transfer on one task, net of an untrained group's where there is one.

An index is pooled: it is that of the group's means, so a person with a small gain cannot swamp it, and one with no gain
still counts.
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

_LEAST_GAIN = 1e-5


class Quantity(StrEnum):
    """What is estimated of a group."""

    IMPROVEMENT = "improvement"
    TRANSFER_INDEX = "transfer_index"
    SI = "si"
    SPECIFICITY = "specificity"
    """The trained task's improvement, net of an untrained one's."""
    LOSS = "loss"
    """What takes its place without a pre-test: by how much a new task falls short of the trained one's last score. It
    is SI's numerator."""
    SCORE = "score"


class Summary(NamedTuple):
    """One group's results on one task, by one stage."""

    group: str
    people: list[str]
    """Those who have a score."""
    before: float
    """A geometric mean threshold in the level's unit, or a mean accuracy or d′. So is the score."""
    estimates: Mapping[Quantity, Estimate]
    means: Mapping[Quantity, Mean]
    """The same on the scale that is tested, for contrasts of groups."""
    own_improvements: Array
    """Each person's, as it was seen."""
    change: Mean = Mean(math.nan)
    """The group's own, on the scale that is tested."""
    retest: Mean = Mean(0)
    """That of the controls, which is subtracted from it."""
    trained_task: str | None = None
    """The one behind the specificity."""
    specificity_within: Mapping[str, Estimate] = {}
    """Where it is net of controls, the two that it is the difference of, by group."""
    index_kind: Index | None = None
    control: str | None = None
    """The untrained group that the improvement, the loss and the index are net of."""
    modelled: bool = False
    """Whether the trained task's scores come from all sessions of everyone recruited."""
    no_index: str = ""
    """Why it lacks the index that the design gives it."""
    is_main: bool = True
    """Whether the group is one of the ANOVA's, and so no control."""
    n_at_bound: int = 0
    """The people with a threshold at its bound. If that is most of them, nothing is estimated."""

    def estimate(self, quantity: Quantity) -> Estimate:
        """Return one estimate. One that the data do not give is of nobody."""
        return self.estimates.get(quantity, Estimate())

    @property
    def improvement(self) -> Estimate:
        """A share of `before`, or a difference in d′."""
        return self.estimate(Quantity.IMPROVEMENT)

    @property
    def score(self) -> Estimate:
        """After."""
        return self.estimate(Quantity.SCORE)

    @property
    def pooled_index(self) -> Estimate:
        """There is none if the gain on the trained task may be nothing."""
        return self.estimate(Quantity(self.index_kind)) if self.index_kind else Estimate()


class ChangeKey(NamedTuple):
    """What some scores are of."""

    task: str
    stage: str
    trained: bool
    group: str


class GroupChanges:
    """Everyone's changes, by task, stage and group."""

    def __init__(self, people: Sequence[ObservedPerson], grouping: Grouping) -> None:
        self._grouping = grouping
        self._groups = {name: [each for each in people if each.group == name] for name in grouping.names}
        found: dict[ChangeKey, dict[int, list[Change]]] = {}
        for group, members in self._groups.items():
            for place, person in enumerate(members):
                for change in person.changes:
                    cell = ChangeKey(change.task, change.stage, change.trained, group)
                    found.setdefault(cell, {}).setdefault(place, []).append(change)
        self.scores = {cell: Scores(cell.group, len(self._groups[cell.group]), own) for cell, own in found.items()}
        untrained = [name for name, own in self._groups.items() if own and all(each.untrained for each in own)]
        self.controls = untrained if not all(each.untrained for each in people) else []
        """The groups that only take the tests, if any other trains."""
        modelled = {key.task for each in people for key in each.accuracies}
        self._summaries: dict[ChangeKey, Summary] = {}
        self._true = {task: TrueAccuracies(task, self._groups) for task in modelled}

    def _control(self, cell: ChangeKey) -> Scores | None:
        """Return the scores of the untrained group that took the same test, and is most like a cell's own."""
        if cell.group in self.controls:
            return None
        cells = [cell._replace(trained=False, group=name) for name in self.controls]
        found = [self.scores[each] for each in cells if each in self.scores]
        found = [scores for scores in found if len(scores.changes) > 1 and not scores.mostly_at_bound]
        if len(found) > 1:
            return max(found, key=lambda scores: self._grouping.likeness(cell.group, scores.group))
        return found[0] if found else None

    def _modelled(self, task: str, stage: str, group: str) -> TrueAccuracies | None:
        true = self._true.get(task)
        return true if true and true.has(group, stage) else None

    def _with_index(self, summary: Summary, scores: Scores, control: Scores | None) -> Summary:
        """Add an untrained task's index, and with SI its loss."""
        if not (example := scores.indexed):
            return summary
        measure, group, is_si = example.measure, summary.group, example.index_kind == "si"
        task, stage = str(example.compared_with), str(example.compared_at)
        if self.scores[ChangeKey(task, stage, True, group)].mostly_at_bound:
            return summary
        values = scores.values("trained_before", "trained_after", "after")
        first, last, new = (Mean.of(column, group) for column in values)
        if true := self._modelled(task, stage, group):
            first, last = true.before_and_after(group, stage, among=values[2])
        difference: Callable[[Mean, Mean], Mean] = partial(scales.gain if is_si else scales.change, measure=measure)
        below = difference(first, last)
        above = difference(new, last) if is_si else summary.means.get(Quantity.IMPROVEMENT, Mean(math.nan))
        scale = partial(scales.loss_of if is_si else scales.improvement_of, measure=measure)
        summary = summary._replace(index_kind=example.index_kind, modelled=true is not None)
        retested = self.scores.get(ChangeKey(task, stage, False, control.group)) if control else None
        retest = retested.means("before", "after") if retested else []
        has_retest = bool(retest) and retest[0].n > 1
        if control and has_retest and is_si:
            above -= difference(control.means("after")[0], retest[1])
            summary = summary._replace(control=control.group)
        if summary.control and not has_retest:
            return summary._replace(no_index="the controls did not take the trained task by that stage")
        if summary.control:
            below -= difference(*retest)
        estimates, means = dict(summary.estimates), dict(summary.means)
        if is_si:
            estimates[Quantity.LOSS], means[Quantity.LOSS] = above.estimate().through(scale), above
        index = Quantity(str(example.index_kind))
        estimates[index] = of_ratio(above, below, scale)
        if below.value > _LEAST_GAIN and not below.estimate().low <= 0:
            means[index] = above.through(scale) / below.through(scale)
        no_index = "" if estimates[index].n else _why_no_index(below.estimate())
        return summary._replace(estimates=estimates, means=means, no_index=no_index)

    def _trained_cell(self, cell: ChangeKey) -> ChangeKey | None:
        """Return what an untrained task is set against: the task of its index, or else the one trained task."""
        scores = self.scores[cell]
        if example := scores.indexed:
            return ChangeKey(str(example.compared_with), str(example.compared_at), True, cell.group)
        trained = [each for each in self.scores if each == cell._replace(task=each.task, trained=True)]
        alike = [each for each in trained if self.scores[each].example.measure == scores.example.measure]
        return alike[0] if len(alike) == 1 and alike[0].task != cell.task else None

    def _with_specificity(self, summary: Summary, cell: ChangeKey) -> Summary:
        """Test an untrained task's improvement against the trained one's, in the same people."""
        if cell.trained or not summary.improvement.n or not (other := self._trained_cell(cell)):
            return summary
        trained = self.summary(other)
        if not trained.improvement.n or trained.control != summary.control:
            return summary
        scale = partial(scales.improvement_of, measure=self.scores[cell].example.measure)
        own, of_controls = trained.change - summary.change, trained.retest - summary.retest
        within = {cell.group: own, summary.control: of_controls} if summary.control else {}
        return summary._replace(
            estimates={**summary.estimates, Quantity.SPECIFICITY: (own - of_controls).estimate().through(scale)},
            means={**summary.means, Quantity.SPECIFICITY: own - of_controls},
            trained_task=other.task,
            specificity_within={group: mean.estimate().through(scale) for group, mean in within.items()},
        )

    def summary(self, cell: ChangeKey) -> Summary:
        """Estimate all that a cell's scores allow."""
        if cell not in self._summaries:
            self._summaries[cell] = self._with_specificity(self._summary(cell), cell)
        return self._summaries[cell]

    def _summary(self, cell: ChangeKey) -> Summary:
        """Estimate a cell's score, improvement and index. The score is of those who have a baseline, if anyone has."""
        scores, control = self.scores[cell], self._control(cell)
        measure = scores.example.measure
        seen_before, seen_after = scores.values("before", "after")
        if np.isnan(seen_after).all():
            (seen_after,) = scores.values("after")
        places = np.flatnonzero(np.isfinite(seen_after)).tolist()
        summary = Summary(
            group=cell.group,
            people=[self._groups[cell.group][place].participant for place in places],
            before=math.nan,
            estimates={},
            means={},
            own_improvements=np.zeros(0),
            is_main=cell.group in self._grouping.levels,
            n_at_bound=sum(any(change.at_bound for change in scores.changes[place]) for place in places),
        )
        if scores.mostly_at_bound or not places:
            return summary
        before, after = Mean.of(seen_before, cell.group), Mean.of(seen_after, cell.group)
        if cell.trained and before.n > 1 and (true := self._modelled(cell.task, cell.stage, cell.group)):
            before, after = true.before_and_after(cell.group, cell.stage)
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
            own = seen_before - seen_after if measure == "threshold" else seen_after - seen_before
            own = own[places] / (before.value if measure == "accuracy" else 1)
            improvements = np.array([to_improvement(each) for each in own.tolist()])
            summary = summary._replace(own_improvements=improvements, change=change, retest=retest)
        summary = summary._replace(before=natural(before.value), estimates=estimates, means=means)
        return self._with_index(summary, scores, control)


def _why_no_index(gain: Estimate) -> str:
    if gain.high < 0:
        return "the trained task got worse"
    if gain.low <= 0 or gain.value <= 0:
        return "the gain on the trained task may be nothing"
    return "its interval takes two people or more, who differ"


def _change_of(scores: Scores) -> Mean:
    before, after = scores.means("before", "after")
    return scales.change(before, after, scores.example.measure)
