"""How a design's groups are arranged and compared. The report and the power analysis both follow this."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.stages import Course

from vplab_analysis.statistics.anova import Factorial


class Colours(dict[str, int]):
    """Each group's place among the colours, in the order of the legend, and what a figure calls it."""

    def __init__(self, places: Mapping[str, int], titles: Mapping[str, str] = {}) -> None:
        super().__init__(places)
        self._titles = titles

    def title(self, group: str) -> str:
        """Return a group's title, or else its name."""
        return self._titles.get(group, group)


@dataclass(frozen=True)
class Grouping:
    """The groups that are analysed together, with their factors and their courses."""

    names: list[str]
    """The groups that have data, in the design's order, and then any that the design lacks."""
    order: list[str]
    """Every group of the study, so that each keeps its colour whichever of them have data."""
    levels: dict[str, dict[str, str]]
    """The factor levels of each group that enters the ANOVA. Groups without factors are the levels of one."""
    courses: Mapping[str, Course]
    """An example of each group's course, where one is known."""
    design: Design

    @classmethod
    def of(
        cls,
        design: Design,
        present: Iterable[str],
        taken: Mapping[str, Course],
        successors: Mapping[str, Sequence[str]] = {},
    ) -> "Grouping":
        """Arrange the groups that are `present`, of which some have `taken` a course that is on record.

        A group's factors, and whether it is a control, affect only the analysis, so they come from today's study.toml.
        A group that is no longer there has the factors of its successor, which is today's group with the same course.
        """
        with_data = set(present)
        designed = [group.name for group in design.groups]
        known = [name for name in designed if name in with_data]
        others = sorted(with_data - set(designed))
        today = {group.name: group.factors for group in design.main_groups}
        levels = {name: today[name] for name in known if name in today}
        for name in (name for name in others if name in taken):
            candidates = [other for other in successors.get(name, ()) if other not in with_data] or successors.get(
                name, ()
            )
            if not candidates or any(other in today for other in candidates):  # otherwise it was a control
                levels[name] = today[candidates[0]] if len(candidates) == 1 else {}
        if not levels or not all(levels.values()):
            levels = {name: {"group": name} for name in levels or others}
        courses = {example.group: example.course for example in design.examples} | dict(taken)
        # If none of the design's own groups has data, the others may as well have the first colours.
        return cls(
            known + others, order=designed + others if known else others, levels=levels, courses=courses, design=design
        )

    def as_one_factor(self) -> "Grouping":
        """Return the groups of the ANOVA as the levels of one factor."""
        return replace(self, names=list(self.levels), levels={name: {"group": name} for name in self.levels})

    def likeness(self, group: str, control: str) -> tuple[int, int, bool]:
        """Return a key that ranks controls for a group: by shared tasks, then by shared factor levels, then by name."""
        names = group, control
        first_rows = {example.group: example.course.tasks for example in reversed(self.design.examples)}
        ours, theirs = (first_rows.get(name, ()) for name in names)
        factors = [next((each.factors for each in self.design.groups if each.name == name), {}) for name in names]
        return sum(task in theirs for task in ours), len(factors[0].items() & factors[1].items()), group in control

    def place(self, name: str) -> int:
        """Return a group's place in the study, which sets its colour."""
        return self.order.index(name) if name in self.order else len(self.order)

    @property
    def colours(self) -> Colours:
        """The colour and the title of each group that has data."""
        return Colours({name: self.place(name) for name in self.names}, self.design.group_titles)

    def title(self, name: str) -> str:
        """Name a group in a table or a figure."""
        return self.design.group_titles.get(name, name)

    def called(self, name: str) -> str:
        """Name a group in a sentence. A title is quoted, for it may have commas."""
        return f"“{self.title(name)}”" if name in self.design.group_titles else name

    def within(self, name: str) -> str:
        """Return " in GROUP" for the end of a phrase, or "" if there is only one group."""
        return f" in {self.called(name)}" if len(self.names) > 1 else ""

    def cell(self, name: str) -> str:
        """Return a group's entry in a table, which is empty if there is only one group."""
        return self.title(name) if len(self.names) > 1 else ""

    def factorial(self, sizes: Mapping[str, int]) -> Factorial:
        """Return the ANOVA's design, for values that are sorted as the groups of `levels` are, with `sizes` in each."""
        levels = {name: factors for name, factors in self.levels.items() if sizes[name]}
        if len({tuple(sorted(factors.items())) for factors in levels.values()}) < 2:
            raise UserError("An ANOVA needs data from two groups or more that differ in a factor.")
        counts = [sizes[name] for name in levels]
        columns = {factor: [row[factor] for row in levels.values()] for factor in next(iter(levels.values()))}
        return Factorial({name: np.repeat(column, counts) for name, column in columns.items() if len(set(column)) > 1})

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The pairs of groups that differ in at most one factor."""
        levels = self.levels
        pairs = []
        for first, second in itertools.combinations(levels, 2):
            differing = [factor for factor, level in levels[first].items() if level != levels[second][factor]]
            if len(differing) <= 1:
                pairs.append((first, second))
        return pairs

    @property
    def control_pairs(self) -> list[tuple[str, str]]:
        """Each group of the ANOVA, paired with each control group."""
        return [(name, other) for other in self.names if other not in self.levels for name in self.levels]

    @property
    def varied(self) -> dict[str, bool]:
        """For each group that trains, whether its training mixes several stimuli."""
        trained = {name: course.trained_tasks for name, course in self.courses.items()}
        return {name: any(task.variant_count > 1 for task in tasks) for name, tasks in trained.items() if tasks}

    def fixed_and_varied(self, *, control: bool = False) -> list[tuple[str, str]]:
        """Pair each group that trains on one stimulus with those that train on several, at the same difficulty."""
        varied = self.varied
        names = [name for name in self.names if name in varied]
        difficulty = {name: [task.difficulty for task in self.courses[name].trained_tasks] for name in names}
        return [
            (one, other)
            for one, other in itertools.permutations(names, 2)
            if varied[other] and not varied[one]
            if (other not in self.levels) == control and difficulty[one] == difficulty[other]
        ]
