"""What a study found on each task: learning, transfer, and how the groups differ.

Groups are never pooled. They are compared by Welch's ANOVA, which unlike the ANOVA of aligned ranks (ART) keeps its
false-positive rate with unequal groups and skewed data. The report and the power analysis both use this module.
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
from vplab_analysis.summaries import NO_CLEAR_GAIN, ChangeKey, GroupChanges, Quantity, Summary

_OF_LEARNING = (Quantity.IMPROVEMENT, Quantity.SCORE)
_COMPARED = (
    Quantity.TRANSFER_INDEX, Quantity.SI, Quantity.IMPROVEMENT, Quantity.SPECIFICITY, Quantity.LOSS, Quantity.SCORE
)  # fmt: skip
_Levels = tuple[tuple[tuple[str, str], ...], ...]
"""For each group, its (factor, level) pairs, in a form that can be cached."""


class Comparison(NamedTuple):
    """A test of whether the groups differ in one quantity."""

    quantity: Quantity
    means: Mapping[str, Mean]
    """Each group's mean. If all are net of the same control group, its error cancels and is left out."""
    terms: list[dict[str, Any]]
    """The rows of Welch's ANOVA."""
    why_not: str = ""
    """Why the groups could not be compared, if there are no `terms`."""

    @property
    def n(self) -> int:
        """The number of people in all the groups."""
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
    """The results on one task in one stage, either of those who train on the task or of those who do not."""

    task: str
    stage: str
    measure: Measure
    unit: str
    trained: bool
    main: bool
    """Whether this stage gives the task's main result, as `main_stage` decides."""
    groups: list[Summary]
    """Each group's results. A person enters them with the mean of their conditions."""
    controls: list[Summary]
    """The results of the groups that only took the tests."""
    comparisons: list[Comparison]
    """The comparisons of the groups, with the most informative first."""
    compared_with: set[str]
    """The trained tasks against which this task's index is computed."""

    @property
    def index_kind(self) -> Index | None:
        """Which index the design allows for this task, if any: the transfer index or SI."""
        return next((summary.index_kind for summary in self.groups if summary.index_kind), None)

    @property
    def has_baseline(self) -> bool:
        """Whether any group has a baseline, and so an improvement."""
        return any(summary.improvement.n for summary in self.groups)

    @property
    def of_specificity(self) -> Quantity:
        """The quantity that tests this task against the trained one."""
        return Quantity.SPECIFICITY if self.has_baseline else Quantity.LOSS

    @property
    def people(self) -> list[str]:
        """The IDs of everyone who has a score, including the controls."""
        return [name for summary in (*self.groups, *self.controls) for name in summary.people]


@functools.lru_cache(maxsize=256)
def _factorial(levels: _Levels) -> Factorial:
    """Return the design that has one group in each cell. Each is entered twice, as a design needs an error term."""
    columns = {factor: np.repeat([dict(own)[factor] for own in levels], 2) for factor, _ in levels[0]}
    return Factorial({factor: column for factor, column in columns.items() if len(set(column)) > 1})


def _welch(means: Mapping[str, Mean], grouping: Grouping) -> list[dict[str, Any]]:
    """Run Welch's ANOVA on the groups' means, and return a row for each term.

    The terms are the design's factors if each combination of levels has exactly one group. Otherwise "group" is the
    only factor.
    """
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
    """Compare the main groups in one quantity or, if fewer than two of them have values, all the groups."""
    if sum(len(each.people) > 1 for each in summaries) > 1:  # a group of one has no error, and must not stop the rest
        summaries = [each for each in summaries if len(each.people) > 1]
    means = {each.group: each.means[quantity] for each in summaries if quantity in each.means}
    if len(controls := {each.control for each in summaries}) == 1:
        means = {name: mean.without(controls) for name, mean in means.items()}
    main_groups = [each.group for each in summaries if each.group in grouping.levels]
    tested_groups = main_groups if len(main_groups) > 1 else [each.group for each in summaries]
    if any(name not in means for name in tested_groups):
        return Comparison(quantity, means, terms=[], why_not=NO_CLEAR_GAIN)
    terms = _welch({name: means[name] for name in tested_groups}, grouping)
    why_not = "" if terms else "it takes two people or more in each group, who differ"
    return Comparison(quantity, means, terms, why_not=why_not)


def _comparisons(summaries: Sequence[Summary], grouping: Grouping) -> Iterator[Comparison]:
    """Compare the groups in each quantity that two or more have, and in the score if that brings in further groups."""
    covered: set[str] = set()
    for quantity in _COMPARED:
        having = [each for each in summaries if quantity in each.estimates]
        names = {each.group for each in having}
        if len(names) > 1 and not (quantity is Quantity.SCORE and names <= covered):
            covered |= names
            yield _compare(quantity, having, grouping)


def _findings_of_stage(changes: GroupChanges, keys: list[ChangeKey], grouping: Grouping) -> Iterator[Finding]:
    """Yield the findings on one task in one stage: of those who trained on it, and of those who did not."""
    summaries = {key: summary for key in keys if (summary := changes.summary(key)).people}
    controls = [key for key in summaries if key.group in changes.controls]
    if len(controls) == len(summaries):  # no group trained, so the controls are reported as ordinary groups
        controls = []
    training_groups = {key.group for key in summaries if key.trained}
    for trained in (True, False):
        if not (own_keys := [key for key in summaries if key.trained == trained and key not in controls]):
            continue
        compared = [summaries[key] for key in own_keys]
        if trained:  # a group that trained on something else shows what this task's own training added
            others = [key for key in summaries if key.group not in training_groups and key not in controls]
            compared += [summaries[key] for key in others]
        if not any(each.control for each in compared):  # controls with no pre-test can still be compared in their score
            compared += [summaries[key] for key in controls if not summaries[key].improvement.n]
        comparisons = list(_comparisons(compared, grouping))
        example = changes.scores[own_keys[0]].example
        indexed = [changes.scores[key].indexed for key in own_keys]
        yield Finding(
            task=example.task,
            stage=example.stage,
            measure=example.measure,
            unit=example.unit,
            trained=trained,
            main=False,
            groups=[summaries[key] for key in own_keys],
            controls=[summaries[key] for key in controls],
            comparisons=[each for each in comparisons if not trained or each.quantity in _OF_LEARNING],
            compared_with={str(change.compared_with) for change in indexed if change},
        )


def findings_of(people: Sequence[ObservedPerson], grouping: Grouping, stages: Mapping[str, bool]) -> list[Finding]:
    """Return every finding, by task and then stage.

    `stages` maps each stage's name to whether it trains, in the order of the course.
    """
    changes = GroupChanges(people, grouping)
    findings: list[Finding] = []
    for task in dict.fromkeys(key.task for key in changes.scores):
        for stage in stages:
            keys = [key for key in changes.scores if key.task == task and key.stage == stage]
            findings += _findings_of_stage(changes, keys, grouping)
    training = {name for name, trains in stages.items() if trains}
    marked = []
    for finding in findings:
        own_stages = [
            other.stage for other in findings if (other.task, other.trained) == (finding.task, finding.trained)
        ]
        marked.append(replace(finding, main=finding.stage == main_stage(own_stages, training)))
    return marked
