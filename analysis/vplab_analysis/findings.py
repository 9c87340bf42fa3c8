"""The answers to a design's own questions, from the table of changes: learning, transfer, and how groups differ.

Thresholds are averaged and tested as logarithms. An index is pooled: it is that of the group's means, so a person with
a small gain cannot swamp it, and one with no gain still counts. Groups are compared by Welch's ANOVA, which unlike ART
holds its level with unequal groups and skewed data.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.task import Measure

from vplab_analysis.groups import Grouping
from vplab_analysis.sample import Sample
from vplab_analysis.scores.changes import Index
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.estimates import Estimate, of_mean, of_means

EVERYONE = "everyone"
_NONE = Estimate(np.zeros(0))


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
            return self.pooled_index if self.index_kind == quantity.value else _NONE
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


class Scores(NamedTuple):
    """Some people's scores on one task, on the scale that is averaged. Each is (people, columns), with NaN for gaps."""

    paired: Array
    """Before and after."""
    after: Array
    indexed: Array
    """The trained task's before and after, and then this task's before, if it has one, and after."""
    index_kind: Index | None

    def of(self, people: slice) -> "Scores":
        """Return those of some people."""
        return Scores(self.paired[people], self.after[people], self.indexed[people], self.index_kind)

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Return those of several sets of people. They have an index only if there is one set."""
        if len(parts) == 1:
            return parts[0]
        paired, after = np.concatenate([part.paired for part in parts]), np.concatenate([part.after for part in parts])
        return cls(paired, after, np.zeros((0, 3)), None)


def _columns(rows: pd.DataFrame, columns: list[str], measure: Measure, people: pd.Index) -> Array:
    """Return each person's means over the conditions that have every column."""
    values = rows[columns].to_numpy(float)
    whole = np.isfinite(values).all(axis=1)
    if measure == "accuracy":  # an improvement divides by the first
        whole &= np.all(values[:, [name.endswith("before") for name in columns]] > 0, axis=1)
    values = np.log(values[whole]) if measure == "threshold" else values[whole]
    person = people.get_indexer(rows["participant"])[whole]
    counts = np.bincount(person, minlength=len(people))
    sums = np.column_stack([np.bincount(person, column, len(people)) for column in values.T])
    return np.asarray(sums / np.where(counts, counts, np.nan)[:, None])


def scores_of(rows: pd.DataFrame, measure: Measure, people: Iterable[object] | None = None) -> Scores:
    """Arrange rows of the table of changes, for these people or else for those who are in it."""
    order = pd.Index(sorted(set(rows["participant"])) if people is None else people)
    kinds = rows["index_kind"].dropna()
    kind = kinds.mode()[0] if len(kinds) else None
    indexed = ["trained_before", "trained_after", *(["after"] if kind == "si" else ["before", "after"])]
    return Scores(
        paired=_columns(rows, ["before", "after"], measure, order),
        after=_columns(rows, ["after"], measure, order),
        indexed=_columns(rows[rows["index_kind"] == kind], indexed, measure, order) if kind else np.zeros((0, 3)),
        index_kind=kind,
    )


def _whole(scores: Array) -> Array:
    return np.asarray(scores[~np.isnan(scores[:, 0])])


def _changes(scores: Array, measure: Measure) -> Array:
    """From pairs of columns, before and after: a threshold's fall in log units, or accuracy's relative rise."""
    before, after = scores[:, ::2], scores[:, 1::2]
    return before - after if measure == "threshold" else after / before - 1


def improvement_of(change: float, measure: Measure) -> float:
    """Bring a change from the scale that is tested to the share by which the score improved."""
    return -math.expm1(-change) if measure == "threshold" else change


def _natural(score: float, measure: Measure) -> float:
    return math.exp(score) if measure == "threshold" else score


def _pooled_index(scores: Array, kind: Index, measure: Measure) -> Estimate:
    """Estimate a group's index from its `Scores.indexed`."""

    def transfer_index(means: Array) -> float:
        return improvement_of(means[1], measure) / improvement_of(means[0], measure)

    def si(means: Array) -> float:
        first, last, transfer = (_natural(mean, measure) for mean in means)
        return (last - transfer) / (last - first)

    gain = of_mean(_changes(scores[:, :2], measure)[:, 0])
    if measure == "accuracy" and kind == "si":
        gain = of_mean(scores[:, 1] - scores[:, 0])
    if not gain.value > 1e-5:
        return _NONE
    index = of_means(si, scores) if kind == "si" else of_means(transfer_index, _changes(scores, measure))
    return index._replace(low=math.nan, high=math.nan, t=math.nan, p=math.nan) if gain.low <= 0 else index


def summarise(group: str, scores: Scores, measure: Measure) -> Summary:
    """Estimate some people's score, improvement and index."""
    paired, kind = _whole(scores.paired), scores.index_kind
    after = paired[:, 1] if len(paired) else _whole(scores.after)[:, 0]
    return Summary(
        group=group,
        n=len(after),
        before=_natural(of_mean(paired[:, 0]).value, measure),
        score=of_mean(after).through(lambda score: _natural(score, measure)),
        improvement=of_mean(_changes(paired, measure)[:, 0]).through(lambda change: improvement_of(change, measure)),
        pooled_index=_pooled_index(_whole(scores.indexed), kind, measure) if kind else _NONE,
        index_kind=kind,
    )


def _summary(group: str, rows: pd.DataFrame, measure: Measure) -> Summary:
    return summarise(group, scores_of(rows, measure), measure)


def _summaries(rows: pd.DataFrame, measure: Measure, grouping: Grouping) -> list[Summary]:
    present = [name for name in grouping.names if (rows["group"] == name).any()]
    return [_summary(name, rows[rows["group"] == name], measure) for name in present]


def _one_way(samples: Mapping[str, Array]) -> Factorial:
    return Factorial({"group": np.repeat(list(samples), [len(values) for values in samples.values()])})


def compare(
    quantity: Quantity, samples: Mapping[str, Array], grouping: Grouping, *, with_pairs: bool = True
) -> Comparison:
    """Test the design's factors or, where a combination of them is missing, the groups as the levels of one."""
    main = {name: samples[name] for name in grouping.levels if name in samples}
    main = main if len(main) > 1 else dict(samples)
    y, pairs = np.concatenate(list(main.values())), []
    try:
        design = grouping.factorial({name: len(main.get(name, ())) for name in grouping.levels})
    except UserError:
        design = None
    try:
        design = design or _one_way(main)
        terms = [design.welch_test(term, y) for term in design.terms]
    except UserError:
        return Comparison(quantity, len(y), [], [], "it takes two people or more in each group, who differ")
    named = dict.fromkeys([*grouping.pairs, *grouping.control_pairs]) if with_pairs and len(samples) > 2 else {}
    for pair in ({a: samples[a], b: samples[b]} for a, b in named if a in samples and b in samples):
        if min(map(len, pair.values())) > 1 and any(np.ptp(values) > 1e-9 for values in pair.values()):
            row = _one_way(pair).welch_test("group", np.concatenate(list(pair.values())))
            pairs.append(row | {"term": " against ".join(pair)})
    return Comparison(quantity, len(y), terms, pairs)


def comparisons_of(summaries: list[Summary], grouping: Grouping, *, pairs: bool = True) -> Iterator[Comparison]:
    """Compare groups on an index, then on their improvement, and on the score alone if some have neither."""
    covered: set[str] = set()
    for quantity in (Quantity.TRANSFER_INDEX, Quantity.SI, Quantity.IMPROVEMENT, Quantity.SCORE):
        samples = {each.group: each.estimate(quantity).values for each in summaries if each.estimate(quantity).n}
        if len(samples) > 1 and (quantity is not Quantity.SCORE or samples.keys() - covered):
            covered |= samples.keys()
            values = {each.group: each.estimate(quantity).value for each in summaries if each.group in samples}
            yield compare(quantity, samples, grouping, with_pairs=pairs)._replace(values=values)


def _finding(rows: pd.DataFrame, grouping: Grouping) -> Finding:
    task, stage, measure, trained = rows.iloc[0][["task", "stage", "measure", "trained"]]
    conditions = dict(iter(rows.groupby("condition", sort=False))) if rows["condition"].nunique() > 1 else {}
    return Finding(
        task=task,
        stage=stage,
        measure=measure,
        trained=bool(trained),
        rows=rows,
        everyone=_summary(EVERYONE, rows, measure),
        groups=_summaries(rows, measure, grouping),
        conditions={name: _summaries(own, measure, grouping) for name, own in conditions.items()},
        comparisons=[],
    )


def findings_of(sample: Sample) -> list[Finding]:
    """Return every finding, by task and then stage. Groups are compared once on each task, trained or not."""
    findings, stages = [], list(sample.stages)
    changes = sample.changes.astype({"trained": bool})
    for _, of_task in changes.groupby("task", sort=False):
        cells = sorted(of_task.groupby(["stage", "measure"]), key=lambda item: stages.index(item[0][0]))
        for _, cell in cells:
            parts = [cell[cell["trained"] == trained] for trained in (True, False)]
            first, *others = (_finding(rows, sample.grouping) for rows in parts if len(rows))
            summaries = _summaries(cell, first.measure, sample.grouping) if others else first.groups
            findings += [replace(first, comparisons=list(comparisons_of(summaries, sample.grouping))), *others]
    return [finding for finding in findings if finding.everyone.n]


def main_findings(findings: list[Finding], sample: Sample) -> list[Finding]:
    """Pick each task's answer: that of the first test after training, or else of the last training stage."""
    main = []
    for _, own in itertools.groupby(sorted(findings, key=lambda f: (f.task, f.trained, f.measure)), _role):
        staged = list(own)
        main.append(next((finding for finding in staged if not sample.stages[finding.stage]), staged[-1]))
    return [finding for finding in findings if any(finding is other for other in main)]


def _role(finding: Finding) -> tuple[str, bool, str]:
    return finding.task, finding.trained, finding.measure


class CurveFinding(NamedTuple):
    """The trial-by-trial curves of one task."""

    task: str
    rows: pd.DataFrame
    """Of the table of learning curves."""
    early: float
    late: float
    improvement: Estimate
    """From the first fifth of the trials to the last."""
    half_time_trials: float
    """The median."""


def curve_findings(sample: Sample) -> Iterator[CurveFinding]:
    """Yield those of each task."""
    for task, rows in sample.own(sample.people.learning_curves).groupby("task", sort=False):
        found = _summary(EVERYONE, rows.assign(before=rows["early"], after=rows["late"], index_kind=None), "threshold")
        half_time = float(rows["half_time_trials"].median())
        yield CurveFinding(task, rows, found.before, found.score.value, found.improvement, half_time)


def bias_findings(sample: Sample) -> dict[tuple[str, str], Estimate]:
    """Return the mean point of subjective equality, by task and condition."""
    cells = sample.own(sample.people.bias).groupby(["task", "condition"], sort=False)
    return {key: of_mean(rows["pse"].to_numpy(float)) for key, rows in cells}
