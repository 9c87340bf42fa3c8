"""The runs of the two-stream network, sorted into variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from vplab_course.design import Design
from vplab_course.stages import Course
from vplab_participants import runs

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.sample import ByGroup, by_group
from vplab_analysis.report.phrases import network_label
from vplab_analysis.report.variants import titles_of


def _grouping(results: Sequence[runs.RunResult], design: Design) -> Grouping:
    """Return the groups as they were simulated."""
    courses = {result.labels["group"]: result.settings["course"] for result in reversed(results)}
    return Grouping.of(design, courses, taken={name: Course.model_validate(data) for name, data in courses.items()})


@dataclass(frozen=True)
class Variant:
    """The runs of the two-stream network that share their settings and starting weights."""

    name: str
    title: str
    results: list[runs.RunResult]
    table: pd.DataFrame
    """A row for each run and checkpoint."""
    grouping: Grouping

    @classmethod
    def all_of(cls, results: Sequence[runs.RunResult], design: Design) -> list["Variant"]:
        """Sort runs into variants. Those with the most runs come first, and among them the least changed."""
        by_name = runs.by_variant(results)
        titles = titles_of(
            "two-stream network", {name: of_variant[0].settings["network"] for name, of_variant in by_name.items()}
        )
        variants = [
            cls(
                name,
                titles[name],
                results=of_variant,
                table=runs.gather(of_variant, "networks"),
                grouping=_grouping(of_variant, design),
            )
            for name, of_variant in by_name.items()
        ]
        return sorted(variants, key=lambda variant: (-len(variant.results), variant.name.count("_"), variant.name))

    @property
    def settings(self) -> dict[str, Any]:
        """The network's settings."""
        return dict(self.results[0].settings["network"])

    @property
    def label(self) -> str:
        """The warning that marks these results, if the network is not the published one."""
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
