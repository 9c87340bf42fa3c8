"""The answers to a design's own questions, from the table of changes: learning, transfer, and how groups differ.

Thresholds are averaged and tested as logarithms. An index is pooled: it is that of the group's means, so a person with
a small gain cannot swamp it, and one with no gain still counts. Groups are compared by Welch's ANOVA, which unlike ART
holds its level with unequal groups and skewed data.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.task import Measure

from vplab_analysis.measures.arranged import Scores, scores_of
from vplab_analysis.measures.changes import Index, main_stage
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.sample import Sample
from vplab_analysis.tests.anova import Factorial
from vplab_analysis.tests.estimates import Estimate, of_mean, of_means

EVERYONE = "everyone"
_NO_ESTIMATE = Estimate(np.zeros(0))
_LEAST_GAIN = 1e-5


class Quantity(StrEnum):
    """What groups can be compared on."""

    IMPROVEMENT = "improvement"
    TRANSFER_INDEX = "transfer_index"
    SI = "si"
    SCORE = "score"


class Summary(NamedTuple):
    """Some people's results on one task, by one stage."""

    group: str
    n: int
    before: float
    score: Estimate
    """After."""
    improvement: Estimate
    pooled_index: Estimate
    """It has no interval if the gain on the trained task may be nothing."""
    index_kind: Index | None

    def estimate(self, quantity: Quantity) -> Estimate:
        """Return one of them."""
        if quantity in (Quantity.TRANSFER_INDEX, Quantity.SI):
            return self.pooled_index if self.index_kind == quantity.value else _NO_ESTIMATE
        return self.improvement if quantity is Quantity.IMPROVEMENT else self.score


class Comparison(NamedTuple):
    """Whether groups differ."""

    quantity: Quantity
    n: int
    terms: list[dict[str, Any]]
    """The rows of Welch's ANOVA."""
    pairs: list[dict[str, Any]]
    """The same for pairs of groups, where there are more than two."""
    why_not: str = ""
    values: Mapping[str, float] = {}
    """Each group's estimate."""


@dataclass(frozen=True)
class Finding:
    """One task by one stage, in those for whom it is trained, or in those for whom it is not."""

    task: str
    stage: str
    measure: Measure
    trained: bool
    rows: pd.DataFrame
    """Of the table of changes."""
    everyone: Summary
    groups: list[Summary]
    """Each person counts by the mean of their conditions."""
    conditions: dict[str, list[Summary]]
    """By group again, where there are several."""
    comparisons: list[Comparison]
    """The one that best answers the question comes first."""


def _whole(scores: Array) -> Array:
    """Drop the people with a gap."""
    return np.asarray(scores[~np.isnan(scores[:, 0])])


def _changes(scores: Array, measure: Measure) -> Array:
    """From pairs of columns, before and after: a threshold's fall in log units, or accuracy's relative rise."""
    before, after = scores[:, ::2], scores[:, 1::2]
    return before - after if measure == "threshold" else after / before - 1


def improvement_of(change: float, measure: Measure) -> float:
    """Bring a change from the scale that is tested to the share by which the score improved."""
    return -math.expm1(-change) if measure == "threshold" else change


def _natural(score: float, measure: Measure) -> float:
    """Bring a score from the scale that is averaged to its own unit."""
    return math.exp(score) if measure == "threshold" else score


def _pooled_index(everyone: Scores, kind: Index, measure: Measure) -> Estimate:
    """Estimate a group's index."""
    scores = _whole(everyone.for_si if kind == "si" else everyone.for_transfer_index)

    def transfer_index(means: Array) -> float:
        return improvement_of(means[1], measure) / improvement_of(means[0], measure)

    def si(means: Array) -> float:
        first, last, transfer = (_natural(mean, measure) for mean in means)
        return (last - transfer) / (last - first)

    if measure == "accuracy" and kind == "si":
        gain = of_mean(scores[:, 1] - scores[:, 0])
    else:
        gain = of_mean(_changes(scores[:, :2], measure)[:, 0])
    if not gain.value > _LEAST_GAIN:
        return _NO_ESTIMATE
    index = of_means(si, scores) if kind == "si" else of_means(transfer_index, _changes(scores, measure))
    if gain.low <= 0:  # a ratio whose denominator may be 0 has no bounded interval
        return Estimate(index.values, index.value)
    return index


def mean_improvement(scores: Scores, measure: Measure) -> Estimate:
    """Estimate the share by which a threshold fell or accuracy rose, in those who have both scores."""
    changes = _changes(_whole(scores.paired), measure)[:, 0]
    return of_mean(changes).through(lambda change: improvement_of(change, measure))


def summarise(group: str, scores: Scores, measure: Measure) -> Summary:
    """Estimate some people's score, improvement and index.

    Returns
    -------
    Summary
        `before` and `score` are geometric mean thresholds in the level's unit, or mean proportions correct. They are of
        those who have both, if anyone has. The improvement is a share of `before`, and the index has no unit.
    """
    paired = _whole(scores.paired)
    kind = scores.index_kind
    after = paired[:, 1] if len(paired) else _whole(scores.after)[:, 0]
    return Summary(
        group=group,
        n=len(after),
        before=_natural(of_mean(paired[:, 0]).value, measure),
        score=of_mean(after).through(lambda score: _natural(score, measure)),
        improvement=mean_improvement(scores, measure),
        pooled_index=_pooled_index(scores, kind, measure) if kind else _NO_ESTIMATE,
        index_kind=kind,
    )


def summaries_of(scores: Scores, measure: Measure, grouping: Grouping) -> list[Summary]:
    """Summarise each group that has anyone."""
    return [
        summarise(name, scores.of(scores.group == name), measure) for name in grouping.names if name in scores.group
    ]


def estimates_of(summaries: list[Summary], quantity: Quantity) -> dict[str, Estimate]:
    """Return one quantity by group, in the groups that have it."""
    return {each.group: each.estimate(quantity) for each in summaries if each.estimate(quantity).n}


def _one_way(samples: Mapping[str, Array]) -> Factorial:
    return Factorial({"group": np.repeat(list(samples), [len(values) for values in samples.values()])})


def _factorial(samples: Mapping[str, Array], grouping: Grouping) -> Factorial:
    """Return the design's factors or, where a combination of them is missing, the groups as the levels of one."""
    try:
        return grouping.factorial({name: len(samples.get(name, ())) for name in grouping.levels})
    except UserError:
        return _one_way(samples)


def _pair_tests(samples: Mapping[str, Array], grouping: Grouping) -> list[dict[str, Any]]:
    """Run Welch's test on each pair of groups that the design calls for, where it can be run."""
    rows = []
    for first, second in dict.fromkeys([*grouping.pairs, *grouping.control_pairs]):
        if first not in samples or second not in samples:
            continue
        pair = {first: samples[first], second: samples[second]}
        if min(map(len, pair.values())) > 1 and any(np.ptp(values) > 1e-9 for values in pair.values()):
            row = _one_way(pair).welch_test("group", np.concatenate(list(pair.values())))
            rows.append(row | {"term": f"{first} against {second}"})
    return rows


def _compare(quantity: Quantity, samples: Mapping[str, Array], grouping: Grouping, *, pairs: bool) -> Comparison:
    """Test the groups of the ANOVA or, if fewer than two of them have values, all groups."""
    main = {name: samples[name] for name in grouping.levels if name in samples}
    tested = main if len(main) > 1 else samples
    values = np.concatenate(list(tested.values()))
    try:
        design = _factorial(tested, grouping)
        terms = [design.welch_test(term, values) for term in design.terms]
    except UserError:
        why_not = "it takes two people or more in each group, who differ"
        return Comparison(quantity, n=len(values), terms=[], pairs=[], why_not=why_not)
    pair_tests = _pair_tests(samples, grouping) if pairs and len(samples) > 2 else []
    return Comparison(quantity, n=len(values), terms=terms, pairs=pair_tests)


def comparisons_of(summaries: list[Summary], grouping: Grouping, *, pairs: bool = True) -> Iterator[Comparison]:
    """Compare groups on an index, then on their improvement, and on the score alone if some have neither."""
    covered: set[str] = set()
    for quantity in (Quantity.TRANSFER_INDEX, Quantity.SI, Quantity.IMPROVEMENT, Quantity.SCORE):
        estimates = estimates_of(summaries, quantity)
        if len(estimates) < 2 or (quantity is Quantity.SCORE and estimates.keys() <= covered):
            continue
        covered |= estimates.keys()
        samples = {group: estimate.values for group, estimate in estimates.items()}
        values = {group: estimate.value for group, estimate in estimates.items()}
        yield _compare(quantity, samples, grouping, pairs=pairs)._replace(values=values)


def _finding(rows: pd.DataFrame, grouping: Grouping) -> Finding:
    task, stage, measure, trained = rows.iloc[0][["task", "stage", "measure", "trained"]]
    scores = scores_of(rows, measure)
    conditions = {}
    if rows["condition"].nunique() > 1:
        for name, own in rows.groupby("condition", sort=False):
            conditions[str(name)] = summaries_of(scores_of(own, measure), measure, grouping)
    return Finding(
        task=task,
        stage=stage,
        measure=measure,
        trained=bool(trained),
        rows=rows,
        everyone=summarise(EVERYONE, scores, measure),
        groups=summaries_of(scores, measure, grouping),
        conditions=conditions,
        comparisons=[],
    )


def _findings_of_stage(rows: pd.DataFrame, grouping: Grouping) -> list[Finding]:
    """Return one task's findings by one stage, trained and untrained. The first has the comparisons of both."""
    parts = [rows[rows["trained"]], rows[~rows["trained"]]]
    first, *others = (_finding(part, grouping) for part in parts if len(part))
    summaries = summaries_of(scores_of(rows, first.measure), first.measure, grouping) if others else first.groups
    return [replace(first, comparisons=list(comparisons_of(summaries, grouping))), *others]


def findings_of(sample: Sample) -> list[Finding]:
    """Return every finding, by task and then stage. Groups are compared once on each task, trained or not."""
    findings = []
    for _, of_task in sample.changes.astype({"trained": bool}).groupby("task", sort=False):
        for stage in sample.stages:
            for _, rows in of_task[of_task["stage"] == stage].groupby("measure"):
                findings += _findings_of_stage(rows, sample.grouping)
    return [finding for finding in findings if finding.everyone.n]


def _role(finding: Finding) -> tuple[str, bool, Measure]:
    return finding.task, finding.trained, finding.measure


def main_findings(findings: list[Finding], sample: Sample) -> list[Finding]:
    """Pick each task's answer, which is its finding by the main stage."""
    training = {name for name, trains in sample.stages.items() if trains}
    stages: dict[tuple[str, bool, Measure], list[str]] = {}
    for finding in findings:
        stages.setdefault(_role(finding), []).append(finding.stage)
    return [finding for finding in findings if finding.stage == main_stage(stages[_role(finding)], training)]
