"""The tests that a simulated study is put to. One that cannot be run counts as not significant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.forms.design import Design
from vplab_course.indices import learning_index, specificity_index
from vplab_course.task import Measure

from vplab_analysis.findings import EVERYONE, Quantity, Scores, comparisons_of, scores_of, summarise
from vplab_analysis.groups import Grouping
from vplab_analysis.models import Answers, Question
from vplab_analysis.power.people import Recruit
from vplab_analysis.report.words.results import INDEX_NAMES
from vplab_analysis.scores.changes import Change, changes_of, roles_in
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.estimates import of_mean
from vplab_analysis.statistics.permutation import permutation_test

Study = Mapping[str, Sequence[Recruit]]
"""Everyone who was run, by group and in order."""
PValues = Iterator[tuple[str, float]]


def first(recruits: Sequence[Recruit], size: int) -> Sequence[Recruit]:
    """Return those who were run until `size` had completed."""
    return recruits[: [place for place, person in enumerate(recruits, 1) if person.completed][size - 1]]


def _defined(values: list[float]) -> Array:
    return np.array([value for value in values if not math.isnan(value)])


def _si(person: Recruit, test: str) -> float:
    transfer = next(row.accuracy for row in person.measures if row.stage == test)
    return specificity_index(person.training[0], person.training[-1], transfer)


def papers_tests(studies: Sequence[Study], size: int, design: Design, grouping: Grouping) -> PValues:
    """Run the first paper's tests of each person's LI and SI, on the first people of each study."""
    designs: dict[tuple[int, ...], Factorial] = {}
    for study in studies:
        completed = {name: [p for p in people if p.completed][:size] for name, people in study.items()}
        for name, people in completed.items():
            li = _defined([learning_index(p.training[0], p.training[-1]) for p in people])
            yield f"li: {name} > 0", permutation_test(li).p_greater if len(li) else 1
            # Neither the criterion nor the choice of the last session can bias this one.
            early = np.array([p.training[1] - p.training[0] for p in study[name][:size]])
            yield f"second session > first: {name}", permutation_test(early).p_greater
        for test in design.tests:
            si = {name: _defined([_si(person, test.name) for person in people]) for name, people in completed.items()}
            sizes = {name: len(values) for name, values in si.items()}
            with suppress(UserError):
                key = tuple(sizes.values())
                anova = designs[key] = designs.get(key) or grouping.factorial(sizes)
                y = np.concatenate(list(si.values()))
                yield from ((f"si_{test.name}: {term}", anova.art_test(term, y)["p"]) for term in anova.terms)
            for a, b in grouping.pairs:
                p = permutation_test(si[a], si[b]).p_two_sided if sizes[a] and sizes[b] else 1
                yield f"si_{test.name}: {a} vs {b}", p


def _changes(people: Sequence[Recruit]) -> pd.DataFrame:
    roles = {id(course): roles_in(course) for course in {id(p.course): p.course for p in people}.values()}
    rows = [
        (number, *change)
        for number, person in enumerate(people)
        for change in changes_of(person.course.stages, roles[id(person.course)], person.measures)
    ]
    return pd.DataFrame(rows, columns=["participant", *Change._fields])


class ReportsTests:
    """The report's tests of each task's improvement and transfer, for any design. Scores are worked out once."""

    def __init__(self, studies: Sequence[Study], grouping: Grouping) -> None:
        self._grouping, self._count = grouping, len(studies)
        self._tasks: dict[tuple[str, Measure], dict[tuple[str, bool], Scores]] = {}
        for group in grouping.names:
            people = [person for study in studies for person in study[group] if person.completed]
            self._most = len(people) // len(studies)
            trains = {stage.name: stage.trains for stage in people[0].course.stages}
            for (task, trained, measure), rows in _changes(people).groupby(["task", "trained", "measure"], sort=False):
                stages = [stage for stage in trains if stage in set(rows["stage"])]
                stage = next((stage for stage in stages if not trains[stage]), stages[-1])  # as the report does
                scores = scores_of(rows[rows["stage"] == stage], measure, people=range(len(people)))
                self._tasks.setdefault((task, measure), {})[group, bool(trained)] = scores
        if not self._tasks:
            raise UserError("No task is met in two sessions, so there is no change to test. Add a session or a stage.")

    def p_values(self, size: int) -> PValues:
        """Test the first people of each study."""
        for start in range(0, self._count * self._most, self._most):
            for (task, measure), cells in self._tasks.items():
                taken = {key: scores.of(slice(start, start + size)) for key, scores in cells.items()}
                yield from self._of_task(task, measure, taken)

    def against(self, size: int, rivals: Mapping[str, Answers]) -> PValues:
        """Test each group's index against that of each rival."""
        for start in range(0, self._count * self._most, self._most):
            for (task, measure), cells in self._tasks.items():
                for (group, _), scores in cells.items():
                    question = Question(task, False, Quantity(scores.index_kind or "score"))
                    for name, rival in rivals.items():
                        if predicted := rival.get(question, {}).get(group):
                            own = summarise(group, scores.of(slice(start, start + size)), measure).pooled_index
                            p = math.nan if math.isnan(own.p) else of_mean(own.values - predicted.value).p
                            what = f"{INDEX_NAMES[question.quantity]}{self._in(group)}"
                            yield f"{task}: {what} is not {predicted.value:.2f}, as {name} has it", p

    def _in(self, group: str) -> str:
        return f" in {group}" if len(self._grouping.names) > 1 else ""

    def _of_task(self, task: str, measure: Measure, cells: Mapping[tuple[str, bool], Scores]) -> PValues:
        for role in dict.fromkeys(trained for _, trained in cells):
            joined = Scores.joined([scores for (_, trained), scores in cells.items() if trained == role])
            if (change := summarise(EVERYONE, joined, measure).improvement).n:
                yield f"{task}: improvement{'' if role else ', untrained'}", change.p
        by_group = {group: [scores for (name, _), scores in cells.items() if name == group] for group, _ in cells}
        summaries = [summarise(group, Scores.joined(parts), measure) for group, parts in by_group.items()]
        for each in (each for each in summaries if each.index_kind):
            yield f"{task}: {INDEX_NAMES[str(each.index_kind)]}{self._in(each.group)} is not 0", each.pooled_index.p
        for comparison in comparisons_of(summaries, self._grouping, pairs=False):
            what = INDEX_NAMES.get(comparison.quantity, comparison.quantity.value)
            yield from ((f"{task}: {what} by {row['term']}", row["p"]) for row in comparison.terms)
