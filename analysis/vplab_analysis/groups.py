"""The comparisons that a design calls for. The report and the power analysis both follow them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from vplab_core.errors import UserError
from vplab_course.forms.design import TiltGroup
from vplab_course.groups import Group, Groups

from vplab_analysis.statistics.anova import Factorial


@dataclass(frozen=True)
class Grouping:
    """The groups at hand, in the design's order, and then any that the design lacks."""

    design: Groups[Group]
    names: list[str]
    order: Sequence[str] = ()
    """Every group of the study, so that each keeps its place whichever are at hand."""

    @classmethod
    def of(cls, design: Groups[Group], present: Sequence[str]) -> "Grouping":
        """Order the groups that are `present`."""
        known = [group.name for group in design.groups if group.name in set(present)]
        others = sorted(set(present) - set(known))
        if not known:  # the others are then apart from the design's own, and may as well have the first colours
            return cls(design, names=others, order=others)
        return cls(design, names=known + others, order=[group.name for group in design.groups] + others)

    def place(self, name: str) -> int:
        """Return a group's place in the study, which sets its colour."""
        return self.order.index(name) if name in self.order else len(self.order)

    @property
    def colours(self) -> dict[str, int]:
        """The place of each group at hand."""
        return {name: self.place(name) for name in self.names}

    @property
    def levels(self) -> dict[str, dict[str, str]]:
        """The factor levels of each group that enters the ANOVA. Groups without factors are the levels of one."""
        main = [group for group in self.design.main_groups if group.name in self.names]
        if main:
            return {group.name: dict(group.factors) or {"group": group.name} for group in main}
        known = {group.name for group in self.design.groups}
        return {name: {"group": name} for name in self.names if name not in known}

    def factorial(self, sizes: Mapping[str, int]) -> Factorial:
        """Return the design for values that run through the groups of `levels`, with these numbers in each."""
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
        """Each group of the ANOVA with each one outside it."""
        return [(name, other) for other in self.names if other not in self.levels for name in self.levels]

    def fixed_and_varied(self, *, control: bool = False) -> list[tuple[str, str]]:
        """Pair each group that trains on several conditions with those that train on one, at the same offsets."""
        groups = [group for group in self.design.groups if group.name in self.names and isinstance(group, TiltGroup)]
        return [
            (fixed.name, varied.name)
            for fixed, varied in itertools.permutations(groups, 2)
            if not fixed.varied
            and varied.varied
            and varied.control == control
            and fixed.offsets_deg == varied.offsets_deg
        ]
