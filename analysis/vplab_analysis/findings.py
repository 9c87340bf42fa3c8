"""The answers to a design's own questions, from people's changes: learning, transfer, and how groups differ.

Groups are never pooled. They are compared by Welch's ANOVA, which unlike ART holds its level with unequal groups and
skewed data. The report and the power analysis both come here.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from vplab_course.task import Measure

from vplab_analysis.measures.changes import Index, main_stage
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.observed import ObservedPerson
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.estimates import Mean
from vplab_analysis.summaries import ChangeKey, GroupChanges, Quantity, Summary

_OF_LEARNING = (Quantity.IMPROVEMENT, Quantity.SCORE)
_COMPARED = (
    Quantity.TRANSFER_INDEX, Quantity.SI, Quantity.IMPROVEMENT, Quantity.SPECIFICITY, Quantity.LOSS, Quantity.SCORE
)  # fmt: skip
_Levels = tuple[tuple[tuple[str, str], ...], ...]
"""Each group's level of each factor."""


class Comparison(NamedTuple):
    """Whether groups differ."""

    quantity: Quantity
    means: Mapping[str, Mean]
    """Each group's, less the error of a control group that all share."""
    terms: list[dict[str, Any]]
    """The rows of Welch's ANOVA."""
    why_not: str = ""

    @property
    def n(self) -> int:
        """The number of people."""
        return sum(mean.n for mean in self.means.values())

    def pairs(self, grouping: Grouping) -> list[dict[str, Any]]:
        """Run Welch's test on each pair of groups that the design calls for, where there are more than two."""
        rows = []
        for pair in dict.fromkeys([*grouping.pairs, *grouping.control_pairs]):
            means = {name: self.means[name] for name in pair if name in self.means}
            if len(self.means) > 2 and len(means) == 2:
                rows += [row | {"term": " against ".join(pair)} for row in _welch(means, grouping.as_one_factor())]
        return rows


@dataclass(frozen=True)
class Finding:
    """One task by one stage, in those for whom it is trained, or in those for whom it is not."""

    task: str
    stage: str
    measure: Measure
    unit: str
    trained: bool
    main: bool
    """Whether this is the stage that answers for the task."""
    groups: list[Summary]
    """Each person counts by the mean of their conditions."""
    controls: list[Summary]
    """The groups that only took the tests."""
    comparisons: list[Comparison]
    """The one that best answers the question comes first."""
    compared_with: set[str]
    """The trained tasks behind its index."""

    @property
    def index_kind(self) -> Index | None:
        """The index that the design gives it."""
        return next((summary.index_kind for summary in self.groups if summary.index_kind), None)

    @property
    def has_baseline(self) -> bool:
        """Whether any group has an improvement."""
        return any(summary.improvement.n for summary in self.groups)

    @property
    def of_specificity(self) -> Quantity:
        """What tests it against the trained task."""
        return Quantity.SPECIFICITY if self.has_baseline else Quantity.LOSS

    @property
    def people(self) -> list[str]:
        """Everyone who has a score, with the controls."""
        return [name for summary in (*self.groups, *self.controls) for name in summary.people]


@functools.lru_cache(maxsize=256)
def _factorial(levels: _Levels) -> Factorial:
    """Return the design that has one group in each cell. Its values are two for each group."""
    columns = {factor: np.repeat([dict(own)[factor] for own in levels], 2) for factor, _ in levels[0]}
    return Factorial({factor: column for factor, column in columns.items() if len(set(column)) > 1})


def _welch(means: Mapping[str, Mean], grouping: Grouping) -> list[dict[str, Any]]:
    """Test each term: of the design's factors if each combination has one group, and else of the groups as such."""
    variances = np.array([mean.variance for mean in means.values()])
    if np.isnan(variances).any() or not any(mean.has_error for mean in means.values()):
        return []
    levels = [grouping.levels.get(name, {}) for name in means]
    combinations = math.prod(len({own.get(factor) for own in levels}) for factor in levels[0])
    if not all(levels) or not combinations == len(levels) == len({tuple(sorted(own.items())) for own in levels}):
        levels = [{"group": name} for name in means]
    design = _factorial(tuple(tuple(own.items()) for own in levels))
    columns = np.array([(mean.value, mean.variance, mean.df) for mean in means.values()]).repeat(2, axis=0).T
    cells = [design.cell_means(column) for column in columns]
    return [design.welch_of_means(term, *cells) for term in design.terms]


def _compare(quantity: Quantity, summaries: Sequence[Summary], grouping: Grouping) -> Comparison:
    """Test the groups of the ANOVA or, if fewer than two of them have values, all groups."""
    if sum(len(each.people) > 1 for each in summaries) > 1:  # a group of one has no error, and must not stop the rest
        summaries = [each for each in summaries if len(each.people) > 1]
    means = {each.group: each.means[quantity] for each in summaries if quantity in each.means}
    if len(controls := {each.control for each in summaries}) == 1:
        means = {name: mean.without(controls) for name, mean in means.items()}
    main = [each.group for each in summaries if each.group in grouping.levels]
    tested = main if len(main) > 1 else [each.group for each in summaries]
    if any(name not in means for name in tested):
        return Comparison(quantity, means, terms=[], why_not="the gain on the trained task may be nothing")
    terms = _welch({name: means[name] for name in tested}, grouping)
    why_not = "" if terms else "it takes two people or more in each group, who differ"
    return Comparison(quantity, means, terms, why_not=why_not)


def _comparisons(summaries: Sequence[Summary], grouping: Grouping) -> Iterator[Comparison]:
    """Compare groups on an index, their improvement and their specificity, and on the score if some have none."""
    covered: set[str] = set()
    for quantity in _COMPARED:
        having = [each for each in summaries if quantity in each.estimates]
        names = {each.group for each in having}
        if len(names) > 1 and not (quantity is Quantity.SCORE and names <= covered):
            covered |= names
            yield _compare(quantity, having, grouping)


def _findings_of_stage(cohort: GroupChanges, cells: list[ChangeKey], grouping: Grouping) -> Iterator[Finding]:
    """Yield one task's findings by one stage: in those who trained on it, and in those who did not."""
    summaries = {cell: summary for cell in cells if (summary := cohort.summary(cell)).people}
    controls = [cell for cell in summaries if cell.group in cohort.controls]
    if len(controls) == len(summaries):  # there is nobody to set against them
        controls = []
    trainers = {cell.group for cell in summaries if cell.trained}
    for trained in (True, False):
        if not (own := [cell for cell in summaries if cell.trained == trained and cell not in controls]):
            continue
        compared = [summaries[cell] for cell in own]
        if trained:  # a group that trained on something else shows what this task's own training added
            others = [cell for cell in summaries if cell.group not in trainers and cell not in controls]
            compared += [summaries[cell] for cell in others]
        if not any(each.control for each in compared):  # controls with no pre-test can still be set against the score
            compared += [summaries[cell] for cell in controls if not summaries[cell].improvement.n]
        comparisons = list(_comparisons(compared, grouping))
        example = cohort.scores[own[0]].example
        indexed = [cohort.scores[cell].indexed for cell in own]
        yield Finding(
            task=example.task,
            stage=example.stage,
            measure=example.measure,
            unit=example.unit,
            trained=trained,
            main=False,
            groups=[summaries[cell] for cell in own],
            controls=[summaries[cell] for cell in controls],
            comparisons=[each for each in comparisons if not trained or each.quantity in _OF_LEARNING],
            compared_with={str(change.compared_with) for change in indexed if change},
        )


def findings_of(people: Sequence[ObservedPerson], grouping: Grouping, stages: Mapping[str, bool]) -> list[Finding]:
    """Return every finding, by task and then stage. `stages` says whether each trains, in the order of the course."""
    cohort = GroupChanges(people, grouping)
    findings: list[Finding] = []
    for task in dict.fromkeys(cell.task for cell in cohort.scores):
        for stage in stages:
            cells = [cell for cell in cohort.scores if cell.task == task and cell.stage == stage]
            findings += _findings_of_stage(cohort, cells, grouping)
    training = {name for name, trains in stages.items() if trains}
    marked = []
    for finding in findings:
        own = [other.stage for other in findings if (other.task, other.trained) == (finding.task, finding.trained)]
        marked.append(replace(finding, main=finding.stage == main_stage(own, training)))
    return marked
