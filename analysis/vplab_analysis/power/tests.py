"""The tests that a simulated study is put to. One that cannot be run counts as not significant."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.task import Measure

from vplab_analysis.findings import Quantity, Summary, comparisons_of, mean_improvement, summaries_of
from vplab_analysis.measures.arranged import Scores, scores_of
from vplab_analysis.measures.changes import INDEX_NAMES, Change
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.indices import indices_of
from vplab_analysis.models import Answers, Question
from vplab_analysis.power.people import Recruit
from vplab_analysis.tests.estimates import of_mean
from vplab_analysis.tests.permutation import permutation_test

Study = Mapping[str, Sequence[Recruit]]
"""Everyone who was run, by group and in order."""
PValues = Iterator[tuple[str, float]]
"""A test's name and its p, for each test of each study."""


def run_until(recruits: Sequence[Recruit], size: int) -> Sequence[Recruit]:
    """Return those who were run until `size` had completed."""
    places = [place for place, person in enumerate(recruits, 1) if person.completed]
    return recruits[: places[size - 1]]


def _defined(values: list[float]) -> Array:
    return np.array([value for value in values if not math.isnan(value)])


def papers_p_values(studies: Sequence[Study], size: int, grouping: Grouping) -> PValues:
    """Test each person's LI and SI as Manenti et al. (2023) do, in the first people of each study."""
    anova_for = functools.cache(lambda sizes: grouping.factorial(dict(sizes)))
    for study in studies:
        indices = {}
        for group, people in study.items():
            own = indices[group] = [indices_of(each.changes) for each in run_until(people, size) if each.completed]
            if any(each.learning for each in own):
                li = _defined([each.li for each in own])
                yield f"li: {group} > 0", permutation_test(li).p_greater if len(li) else 1
            # Neither the criterion nor the choice of the last session can bias this one.
            if early := [each.training[1] - each.training[0] for each in people[:size] if len(each.training) > 1]:
                yield f"second session > first: {group}", permutation_test(np.array(early)).p_greater
        for task in dict.fromkeys(task for own in indices.values() for each in own for task in each.transfer):
            si = {group: _defined([each.si(task) for each in own]) for group, own in indices.items()}
            with suppress(UserError):
                anova = anova_for(tuple((group, len(values)) for group, values in si.items()))
                for term in anova.terms:
                    yield f"si_{task}: {term}", anova.art_test(term, np.concatenate(list(si.values())))["p"]
            for first, second in grouping.pairs:
                p = permutation_test(si[first], si[second]).p_two_sided if len(si[first]) and len(si[second]) else 1
                yield f"si_{task}: {first} vs {second}", p


class _Outcome(NamedTuple):
    """One task by a stage that answers for it: in those who train on it, in those who do not, or in both."""

    task: str
    title: str
    measure: Measure
    answers_for: list[bool]
    scores: Scores


class PooledTests:
    """The report's tests of each task's improvement and transfer. Scores are arranged once, for all the studies."""

    def __init__(self, studies: Sequence[Study], grouping: Grouping) -> None:
        self._grouping = grouping
        self._studies = len(studies)
        rows = []
        numbers: list[tuple[int, int]] = []  # each person's study, and their place in their group
        for number, study in enumerate(studies):
            for group, people in study.items():
                for place, person in enumerate(each for each in people if each.completed):
                    rows += [(len(numbers), group, *change) for change in person.changes]
                    numbers.append((number, place))
        self._study, self._place = np.array(numbers).T
        changes = pd.DataFrame(rows, columns=["participant", "group", *Change._fields])
        main_stages = changes[changes["main"].astype(bool)].groupby("task")["stage"].nunique()
        self._outcomes = []
        for key, own in changes.groupby(["task", "stage", "measure"], sort=False):
            task, stage, measure = cast(tuple[str, str, Measure], key)
            if answers_for := own.loc[own["main"], "trained"].unique().tolist():
                title = task if main_stages[task] == 1 else f"{task} ({stage})"
                self._outcomes.append(_Outcome(task, title, measure, answers_for, scores_of(own, measure)))

    def _each_study(self, size: int) -> Iterator[tuple[_Outcome, list[Summary]]]:
        """Yield each outcome of each study, with its first people, and their groups' summaries."""
        for outcome in self._outcomes:
            first = outcome.scores.of(self._place[outcome.scores.person] < size)
            starts = np.searchsorted(self._study[first.person], np.arange(self._studies + 1))
            for start, stop in itertools.pairwise(starts):
                scores = first.of(slice(start, stop))
                yield outcome._replace(scores=scores), summaries_of(scores, outcome.measure, self._grouping)

    def _index_in(self, summary: Summary) -> str:
        """Name a group's index."""
        name = INDEX_NAMES[str(summary.index_kind)]
        return f"{name} in {summary.group}" if len(self._grouping.names) > 1 else name

    def p_values(self, size: int) -> PValues:
        """Test the first people of each study."""
        for (_, title, measure, answers_for, scores), summaries in self._each_study(size):
            for trained in answers_for:
                if (improvement := mean_improvement(scores.of(scores.trained == trained), measure)).n:
                    yield f"{title}: {'improvement' if trained else 'improvement, untrained'}", improvement.p
            for summary in summaries:
                if summary.index_kind:
                    yield f"{title}: {self._index_in(summary)} is not 0", summary.pooled_index.p
            for comparison in comparisons_of(summaries, self._grouping, pairs=False):
                what = INDEX_NAMES.get(comparison.quantity, comparison.quantity.value)
                for row in comparison.terms:
                    yield f"{title}: {what} by {row['term']}", row["p"]

    def against(self, size: int, rivals: Mapping[str, Answers]) -> PValues:
        """Test each group's index against that of each rival."""
        for outcome, summaries in self._each_study(size):
            for summary in (summary for summary in summaries if summary.index_kind):
                question = Question(outcome.task, trained=False, quantity=Quantity(str(summary.index_kind)))
                own = summary.pooled_index
                for name, rival in rivals.items():
                    if predicted := rival.get(question, {}).get(summary.group):
                        p = math.nan if math.isnan(own.p) else of_mean(own.values - predicted.value).p
                        what = f"{self._index_in(summary)} is not {predicted.value:.2f}, as {name} has it"
                        yield f"{outcome.title}: {what}", p
