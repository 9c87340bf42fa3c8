"""The people of one source, who are analysed together."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from vplab_core.arrays import Array
from vplab_course.design import Design
from vplab_course.task import Task

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.people import People
from vplab_analysis.measures.person import Scored, Setup
from vplab_analysis.measures.stored import changed_keys

NO_GROUP = "no group"
ByGroup = dict[str, Array]


def by_group(table: pd.DataFrame, column: str, names: Iterable[str]) -> ByGroup:
    """Return each group's defined values."""
    return {name: table.loc[table["group"] == name, column].dropna().to_numpy(float) for name in names}


def _with_groups(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(group=table["group"].astype(object).fillna(NO_GROUP))


@dataclass(frozen=True)
class Sample:
    """The people of one source."""

    source: str
    people: People
    everyone: pd.DataFrame
    included: pd.DataFrame
    grouping: Grouping
    """By the design that they were run with."""
    changed: dict[tuple[str, ...], list[str]]
    """The keys in which study.toml has changed since, with those who were run before."""

    @classmethod
    def of(cls, people: People, source: str, design: Design) -> "Sample":
        """Pick them from everyone."""
        table = _with_groups(people.participants)
        everyone = table[table["source"] == source]
        included = everyone[everyone["included"]]
        setups = [each.setup for each in people.each if each.setup and each.source == source]
        changed: dict[tuple[str, ...], list[str]] = {}
        for setup in setups:
            if keys := changed_keys(setup, design):
                changed.setdefault(keys, []).append(setup.participant)
        grouping = Grouping.of(
            design, included["group"], {str(setup.group): setup.course for setup in reversed(setups)}
        )
        return cls(source, people, everyone=everyone, included=included, grouping=grouping, changed=changed)

    def own(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table's rows of those who are included."""
        return _with_groups(table[table["participant"].isin(self.included["participant"])])

    @functools.cached_property
    def each(self) -> list[Scored]:
        """Those who are included."""
        return [each for each in self.people.each if each.source == self.source and each.standing.included]

    @functools.cached_property
    def sessions(self) -> pd.DataFrame:
        """Their finished sessions."""
        sessions = self.own(self.people.sessions)
        return sessions[sessions["finished"].astype(bool)]

    @functools.cached_property
    def measures(self) -> pd.DataFrame:
        """Their measures that count, with `day` counted from 0 in each stage, and no extrapolated threshold."""
        rows = self.own(self.people.measures)
        rows = rows[rows["counted"].astype(bool)]
        days = rows.groupby(["participant", "stage"])["session"].rank(method="dense").astype(int) - 1
        if self.source == "imported":  # their numbers show a day that is missing
            alike = ["stage"] if rows["stage"].nunique() == 1 else ["participant", "stage"]
            days = rows["session"] - rows.groupby(alike)["session"].transform("min")
        return rows.assign(day=days, threshold=rows["threshold"].mask(rows["extrapolated"].astype(bool)))

    @functools.cached_property
    def changes(self) -> pd.DataFrame:
        """Their changes."""
        return self.own(self.people.changes)

    @functools.cached_property
    def stages(self) -> dict[str, bool]:
        """Whether each stage trains, in the order of the course."""
        order: list[str] = []
        for each in self.each:
            place = len(order)
            for stage in reversed(each.stages):  # a stage that is new goes before the one that follows it
                if stage.name not in order:
                    order.insert(place, stage.name)
                place = order.index(stage.name)
        trains = {stage.name: stage.trains for each in self.each for stage in each.stages}
        return {name: trains[name] for name in order}

    @functools.cached_property
    def setups(self) -> list[Setup]:
        """What those who are still in the study were run with."""
        return [each.setup for each in self.people.each if each.setup and each.source == self.source]

    @functools.cached_property
    def tasks(self) -> dict[str, Task]:
        """An example of each task. Imports have none."""
        return {task.name: task for setup in reversed(self.setups) for task in setup.course.tasks}

    def values(self, column: str) -> ByGroup:
        """Return the defined values of a column of `participants`, by group."""
        return by_group(self.included, column, self.grouping.names)

    def has(self, column: str) -> bool:
        """Tell whether anyone included has a value in a column of `participants`."""
        return bool(self.included[column].notna().any())

    def those(self, marked: pd.Series) -> list[str]:
        """Return the IDs of some of those included."""
        return list(self.included.loc[marked.astype(bool), "participant"])

    @property
    def unfinished(self) -> list[str]:
        """Those who have begun, and have sessions left."""
        return list(self.everyone.loc[self.everyone["has_sessions_left"].astype(bool), "participant"])

    @property
    def selected(self) -> bool:
        """Whether people had to reach a Learning Index to go on."""
        return any(stage.criterion for setup in self.setups for stage in setup.course.stages)
