"""Whole studies of simulated people, analysed by the report's own code."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from vplab_core.provenance import derive_seed
from vplab_course.design import Design
from vplab_course.planted import Planted
from vplab_course.stages import Course

from vplab_analysis.findings import findings_of
from vplab_analysis.headline import Headline
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.observed import ObservedPerson
from vplab_analysis.measures.scales import TaskScale, distinct_names
from vplab_analysis.power.people import Recruit, Recruiter, fit_everyone
from vplab_analysis.power.tracks import TrackBank
from vplab_analysis.settings import AnalysisSettings

PEOPLE_AT_ONCE = 500


class SimulatedPerson(NamedTuple):
    """One simulated person's results, and what the findings need to know of them."""

    recruit: Recruit
    observed: ObservedPerson


SimulatedStudy = Mapping[str, list[SimulatedPerson]]
"""Everyone who was run, by group and in order."""


def first_people(study: SimulatedStudy, size: int) -> SimulatedStudy:
    """Return those who were run until `size` in each group had completed."""
    ends = {
        name: [n for n, each in enumerate(own, 1) if each.recruit.completed][size - 1] for name, own in study.items()
    }
    return {name: own[: ends[name]] for name, own in study.items()}


class Simulator:
    """Simulates studies of a design. It leaves out any control group that trains."""

    def __init__(self, design: Design, observer: Planted, settings: AnalysisSettings, seed: int) -> None:
        main = {group.name for group in design.main_groups}
        self._examples = [each for each in design.examples if each.group in main or not each.course.trained]
        self._observer, self._settings = observer, settings
        self._stages = {stage.name: stage.trains for stage in design.stages}
        self._selected = any(stage.criterion for stage in design.stages)
        names = distinct_names(task for each in self._examples for task in _task_scales(each.course))
        self._names = {
            each.group: {task.task: names[task] for task in _task_scales(each.course) if names[task] != task.task}
            for each in self._examples
        }
        self.grouping = Grouping.of(design, (each.group for each in self._examples), taken={})
        self._seed = seed
        tracks = TrackBank(observer, seed)
        self._recruiters = {
            name: Recruiter([each for each in self._examples if each.group == name], observer, tracks)
            for name in self.grouping.names
        }

    def _person(self, recruit: Recruit, name: str) -> SimulatedPerson:
        observed = recruit.observed(name, selected=self._selected)
        return SimulatedPerson(recruit, observed.renamed(self._names[observed.group]))

    def studies(self, size: int, numbers: range) -> Iterator[SimulatedStudy]:
        """Yield studies in which `size` people complete in each group.

        Each study has its own seed, from its number. They are fitted a batch at a time, so that memory does not grow.
        """
        at_once = max(PEOPLE_AT_ONCE // (size * len(self._recruiters)), 1)
        for start in range(0, len(numbers), at_once):
            batch = []
            for own_seed in (derive_seed(self._seed, number) for number in numbers[start : start + at_once]):
                rngs = {name: np.random.default_rng(derive_seed(own_seed, name)) for name in self._recruiters}
                batch.append({name: each.recruit(size, rngs[name]) for name, each in self._recruiters.items()})
            fit_everyone([each for study in batch for own in study.values() for each in own], self._settings.lapse)
            for study in batch:
                yield {
                    name: [self._person(each, f"{name} {n}") for n, each in enumerate(own)]
                    for name, own in study.items()
                }

    def headline(self, study: SimulatedStudy) -> Headline:
        """Analyse a study as its report would."""
        people = [each.observed for own in study.values() for each in own]
        return Headline.of(findings_of(people, self.grouping, self._stages), self._settings)


def _task_scales(course: Course) -> list[TaskScale]:
    return [TaskScale(task.name, task.measure, task.level_field) for task in course.tasks]
