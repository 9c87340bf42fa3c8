"""The runs of the two-stream network, sorted into variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from vplab_core.storage import runs
from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups

from vplab_analysis.groups import Grouping
from vplab_analysis.report.words.phrases import network_label
from vplab_analysis.sample import ByGroup, by_group


def by_variant(results: Sequence[runs.Result]) -> dict[str, list[runs.Result]]:
    """Sort runs by the name of their variant."""
    variants: dict[str, list[runs.Result]] = {}
    for result in results:
        variants.setdefault(result.labels["variant"], []).append(result)
    return variants


def _simulated_groups(results: Sequence[runs.Result], design: Groups[Group]) -> Grouping:
    """Return the groups as they were simulated, in the study's order and with its controls."""
    stored = {result.labels["group"]: Design.model_validate(result.settings["design"]).groups[0] for result in results}
    groups = []
    for group in design.groups:
        if group.name in stored:
            groups.append(stored.pop(group.name).model_copy(update={"control": group.control}))
    groups += stored.values()  # those that the study no longer has
    names = [group.name for group in groups]
    order = list(dict.fromkeys([*(group.name for group in design.groups), *names]))
    return Grouping(design.model_copy(update={"groups": groups}), names, order)


@dataclass(frozen=True)
class Variant:
    """The runs that share their settings and weights."""

    name: str
    results: list[runs.Result]
    table: pd.DataFrame
    """A row for each run and checkpoint."""
    grouping: Grouping

    @classmethod
    def all_of(cls, results: Sequence[runs.Result], design: Groups[Group]) -> list["Variant"]:
        """Sort runs into variants: those with the most runs first, and among them the least changed."""
        variants = [
            cls(name=name, results=own, table=runs.gather(own, "networks"), grouping=_simulated_groups(own, design))
            for name, own in by_variant(results).items()
        ]
        return sorted(variants, key=lambda variant: (-len(variant.results), variant.name.count("_"), variant.name))

    @property
    def settings(self) -> dict[str, Any]:
        """The network's settings."""
        return dict(self.results[0].settings["network"])

    @property
    def label(self) -> str:
        """What a reader must know before trusting these results."""
        return network_label(self.settings)

    @property
    def tests(self) -> list[str]:
        """The transfer tests that were measured."""
        columns = [column for column in self.table.columns if column.startswith("accuracy_")]
        return [column.removeprefix("accuracy_") for column in columns if self.table[column].notna().any()]

    @property
    def checkpoints(self) -> list[int]:
        """The steps at which the networks were tested."""
        return sorted(set(self.table["step"]))

    def count_measured(self, column: str) -> int:
        """Count the runs that took the test behind an index."""
        accuracy = "accuracy" if column == "li" else f"accuracy_{column.removeprefix('si_')}"
        return sum(map(len, self.values(accuracy).values()))

    def values(self, column: str, step: int | None = None) -> ByGroup:
        """Return a column's defined values by group, at a checkpoint or the last one."""
        if step is None:
            step = self.settings["steps"]
        return by_group(self.table[self.table["step"] == step], column, self.grouping.names)
