"""The tests that a simulated study is put to. One that cannot be run counts as not significant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.forms.design import Design
from vplab_course.indices import learning_index, specificity_index
from vplab_course.task import Measure

from vplab_analysis.findings import Quantity, comparisons_of, mean_improvement, summarise
from vplab_analysis.groups import Grouping
from vplab_analysis.models import Answers, Question
from vplab_analysis.power.people import Recruit
from vplab_analysis.report.words.results import INDEX_NAMES
from vplab_analysis.scores.arranged import Scores, scores_of
from vplab_analysis.scores.changes import Change, changes_of, main_stage, roles_in
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.estimates import of_mean
from vplab_analysis.statistics.permutation import permutation_test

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


def _si(person: Recruit, test: str) -> float:
    transfer = next(row.accuracy for row in person.measures if row.stage == test)
    return specificity_index(person.training[0], person.training[-1], transfer)


class PapersTests:
    """The tests of each person's LI and SI that Manenti et al. (2023) ran, for the short form."""

    def __init__(self, studies: Sequence[Study], design: Design, grouping: Grouping) -> None:
        self._studies = studies
        self._design = design
        self._grouping = grouping
        self._anovas: dict[tuple[int, ...], Factorial] = {}

    def p_values(self, size: int) -> PValues:
        """Test the first people of each study."""
        for study in self._studies:
            completed = {}
            for group, people in study.items():
                completed[group] = [person for person in people if person.completed][:size]
                li = _defined([learning_index(person.training[0], person.training[-1]) for person in completed[group]])
                yield f"li: {group} > 0", permutation_test(li).p_greater if len(li) else 1
                # Neither the criterion nor the choice of the last session can bias this one.
                early = np.array([person.training[1] - person.training[0] for person in people[:size]])
                yield f"second session > first: {group}", permutation_test(early).p_greater
            for test in self._design.tests:
                yield from self._of_si(test.name, completed)

    def _anova(self, sizes: Mapping[str, int]) -> Factorial:
        """Prepare the design once for each set of sizes."""
        key = tuple(sizes.values())
        if key not in self._anovas:
            self._anovas[key] = self._grouping.factorial(sizes)
        return self._anovas[key]

    def _of_si(self, test: str, completed: Study) -> PValues:
        si = {group: _defined([_si(person, test) for person in people]) for group, people in completed.items()}
        sizes = {group: len(values) for group, values in si.items()}
        with suppress(UserError):
            anova = self._anova(sizes)
            everyone = np.concatenate(list(si.values()))
            for term in anova.terms:
                yield f"si_{test}: {term}", anova.art_test(term, everyone)["p"]
        for first, second in self._grouping.pairs:
            p = permutation_test(si[first], si[second]).p_two_sided if sizes[first] and sizes[second] else 1
            yield f"si_{test}: {first} vs {second}", p


def _changes(people: Sequence[Recruit]) -> pd.DataFrame:
    """Return the table of changes, with people numbered from 0."""
    courses = {id(person.course): person.course for person in people}  # by identity, for hashing one is slow
    roles = {identity: roles_in(course) for identity, course in courses.items()}
    rows = []
    for number, person in enumerate(people):
        for change in changes_of(person.course.stages, roles[id(person.course)], person.measures):
            rows.append((number, *change))
    return pd.DataFrame(rows, columns=["participant", *Change._fields])


class _Part(NamedTuple):
    """One task's scores in those of a group who train on it, or in those who do not."""

    group: str
    trained: bool
    scores: Scores


class _Outcome(NamedTuple):
    """One task's scores by its main stage."""

    task: str
    measure: Measure
    parts: list[_Part]


class ReportsTests:
    """The report's tests of each task's improvement and transfer, for any design. Scores are worked out once."""

    def __init__(self, studies: Sequence[Study], grouping: Grouping) -> None:
        self._grouping = grouping
        self._tasks: dict[tuple[str, Measure], list[_Part]] = {}
        for group in grouping.names:
            people = [person for study in studies for person in study[group] if person.completed]
            self._add(group, people)
        if not self._tasks:
            raise UserError("No task is met in two sessions, so there is no change to test. Add a session or a stage.")
        # In every group, the studies' people follow each other in equal numbers.
        self._starts = range(0, len(people), len(people) // len(studies))

    def _add(self, group: str, people: Sequence[Recruit]) -> None:
        stages = people[0].course.stages
        training = {stage.name for stage in stages if stage.trains}
        for key, rows in _changes(people).groupby(["task", "trained", "measure"], sort=False):
            task, trained, measure = cast(tuple[str, bool, Measure], key)
            present = set(rows["stage"])
            main = main_stage([stage.name for stage in stages if stage.name in present], training)
            scores = scores_of(rows[rows["stage"] == main], measure, people=range(len(people)))
            self._tasks.setdefault((task, measure), []).append(_Part(group, bool(trained), scores))

    def _outcomes(self, size: int) -> Iterator[_Outcome]:
        """Yield each task of each study, with its first people."""
        for start in self._starts:
            people = slice(start, start + size)
            for (task, measure), parts in self._tasks.items():
                yield _Outcome(task, measure, [part._replace(scores=part.scores.of(people)) for part in parts])

    def p_values(self, size: int) -> PValues:
        """Test the first people of each study."""
        for outcome in self._outcomes(size):
            yield from self._of_improvement(outcome)
            yield from self._of_groups(outcome)

    def against(self, size: int, rivals: Mapping[str, Answers]) -> PValues:
        """Test each group's index against that of each rival."""
        for task, measure, parts in self._outcomes(size):
            for group, _, scores in parts:
                question = Question(task, trained=False, quantity=Quantity(scores.index_kind or Quantity.SCORE))
                for name, rival in rivals.items():
                    if predicted := rival.get(question, {}).get(group):
                        own = summarise(group, scores, measure).pooled_index
                        p = math.nan if math.isnan(own.p) else of_mean(own.values - predicted.value).p
                        what = self._index_in(group, question.quantity)
                        yield f"{task}: {what} is not {predicted.value:.2f}, as {name} has it", p

    def _index_in(self, group: str, index: Quantity) -> str:
        """Name a group's index."""
        return f"{INDEX_NAMES[index]} in {group}" if len(self._grouping.names) > 1 else INDEX_NAMES[index]

    def _of_improvement(self, outcome: _Outcome) -> PValues:
        for trained in dict.fromkeys(part.trained for part in outcome.parts):
            everyone = Scores.joined([part.scores for part in outcome.parts if part.trained == trained])
            improvement = mean_improvement(everyone, outcome.measure)
            if improvement.n:
                what = "improvement" if trained else "improvement, untrained"
                yield f"{outcome.task}: {what}", improvement.p

    def _of_groups(self, outcome: _Outcome) -> PValues:
        summaries = []
        for group in dict.fromkeys(part.group for part in outcome.parts):
            scores = Scores.joined([part.scores for part in outcome.parts if part.group == group])
            summary = summarise(group, scores, outcome.measure)
            summaries.append(summary)
            if summary.index_kind:
                what = self._index_in(group, Quantity(summary.index_kind))
                yield f"{outcome.task}: {what} is not 0", summary.pooled_index.p
        for comparison in comparisons_of(summaries, self._grouping, pairs=False):
            what = INDEX_NAMES.get(comparison.quantity, comparison.quantity.value)
            for row in comparison.terms:
                yield f"{outcome.task}: {what} by {row['term']}", row["p"]
