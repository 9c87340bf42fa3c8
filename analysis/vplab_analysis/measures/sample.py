"""The people of one source and one version of the design, who are analysed together."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from vplab_core.arrays import Array
from vplab_course.design import Design
from vplab_course.task import Task

from vplab_analysis.findings import Finding, findings_of
from vplab_analysis.measures.cells import RECIPROCAL, MeasureKey
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.imported import imported_criterion
from vplab_analysis.measures.observed import ObservedPerson, accuracies_of
from vplab_analysis.measures.people import People
from vplab_analysis.measures.person import ScoredPerson, Setup
from vplab_analysis.measures.scales import TaskScale, distinct_names
from vplab_analysis.measures.versions import changed_keys, successors_of

NO_GROUP = "no group"
ByGroup = dict[str, Array]


def by_group(table: pd.DataFrame, column: str, names: Iterable[str]) -> ByGroup:
    """Return each group's values of a column, without NaN."""
    return {name: table.loc[table["group"] == name, column].dropna().to_numpy(float) for name in names}


def _with_groups(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(group=table["group"].astype(object).fillna(NO_GROUP))


@dataclass(frozen=True)
class Sample:
    """The people of one source and one version of the design."""

    source: str
    version: int
    """The version of the design, counted from 1."""
    people: People
    design: Design
    """The design as study.toml has it today."""

    @classmethod
    def all_of(cls, people: People, source: str, design: Design) -> list["Sample"]:
        """Pick a source's people from everyone, as a sample for each version."""
        count = max(len(people.versions.get(source, ())), 1)
        return [cls(source, number, people, design) for number in range(1, count + 1)]

    @property
    def has_other_versions(self) -> bool:
        """Whether other people of the same source ran another version of the design."""
        return len(self.people.versions.get(self.source, ())) > 1

    @property
    def key(self) -> str:
        """The sample's name in files and links."""
        return f"{self.source}-{self.version}" if self.has_other_versions else self.source

    @functools.cached_property
    def everyone(self) -> pd.DataFrame:
        """The sample's rows of `participants`. Those whose version was left out are listed with the first."""
        table = _with_groups(self.people.participants)
        of_source = self.people.pooled_sources == self.source
        return table[of_source & (table["version"].fillna(1) == self.version).astype(bool)]

    @functools.cached_property
    def included(self) -> pd.DataFrame:
        """The rows of those who are included."""
        return self.everyone[self.everyone["included"]]

    @functools.cached_property
    def _scored(self) -> list[ScoredPerson]:
        own = set(self.everyone["participant"])
        return [each for each in self.people.scored if each.participant in own]

    @functools.cached_property
    def included_people(self) -> list[ScoredPerson]:
        """The people who are included."""
        return [each for each in self._scored if each.row.included]

    @functools.cached_property
    def recruited(self) -> list[ScoredPerson]:
        """The included, and those whom the criterion dropped. To leave those out would select people by results."""
        return [each for each in self._scored if each.row.included or each.dropped]

    @functools.cached_property
    def setups(self) -> list[Setup]:
        """The setup of each person who is still in the study."""
        return [each.setup for each in self._scored if each.setup and not each.left]

    @functools.cached_property
    def successors(self) -> dict[str, list[str]]:
        """For each group that is no longer in study.toml, today's groups that have its course."""
        designed = {group.name for group in self.design.groups}
        gone = {str(setup.group): setup for setup in self.setups if setup.group not in designed}
        return {name: successors_of(setup, self.design) for name, setup in gone.items()}

    @functools.cached_property
    def grouping(self) -> Grouping:
        """The sample's groups, with the courses that they were run with."""
        taken = {str(setup.group): setup.course for setup in reversed(self.setups)}
        return Grouping.of(self.design, (each.group or NO_GROUP for each in self.recruited), taken, self.successors)

    @property
    def changed(self) -> dict[tuple[str, ...], list[str]]:
        """The keys of study.toml that have changed since people were run, with the IDs of those people."""
        changed: dict[tuple[str, ...], list[str]] = {}
        for setup in self.setups:
            if keys := changed_keys(setup, self.design):
                changed.setdefault(keys, []).append(setup.participant)
        return changed

    @functools.cached_property
    def _names(self) -> dict[str, dict[str, str]]:
        """For each person, a distinct name for each of their tasks that others have on another scale."""
        own = {
            each.participant: {TaskScale(row.task, row.measure, row.unit) for row in each.measures}
            for each in self.recruited
        }
        names = distinct_names(task for tasks in own.values() for task in tasks)
        return {
            who: {each.task: names[each] for each in tasks if names[each] != each.task} for who, tasks in own.items()
        }

    def name_of(self, participant: str, task: str) -> str:
        """Return the name that one person's task has in the report."""
        return self._names.get(participant, {}).get(task, task)

    def key_of(self, participant: str, key: MeasureKey) -> MeasureKey:
        """Return one person's task and condition, with the name that the task has in the report."""
        return key._replace(task=self.name_of(participant, key.task))

    def rows_in(self, table: pd.DataFrame, *, recruited: bool = False) -> pd.DataFrame:
        """Return a table's rows of the included, or of everyone `recruited`, with the tasks named as in the report."""
        people = [each.participant for each in (self.recruited if recruited else self.included_people)]
        rows = _with_groups(table[table["participant"].isin(people)])
        if "task" in rows and any(self._names.values()):
            return rows.assign(task=list(map(self.name_of, rows["participant"], rows["task"])))
        return rows

    @functools.cached_property
    def sessions(self) -> pd.DataFrame:
        """The finished sessions of those who are included."""
        sessions = self.rows_in(self.people.sessions)
        return sessions[sessions["finished"].astype(bool)]

    @functools.cached_property
    def measures(self) -> pd.DataFrame:
        """The measures that count, of everyone recruited, with `day` counted from 0 in each stage."""
        rows = self.rows_in(self.people.measures, recruited=True)
        rows = rows[rows["counted"].astype(bool)]
        days = rows.groupby(["participant", "stage"])["session"].rank(method="dense").astype(int) - 1
        if self.source == "imported":  # a gap in the sessions' numbers shows that a day is missing
            counted_within = ["stage"] if rows["stage"].nunique() == 1 else ["participant", "stage"]
            days = rows["session"] - rows.groupby(counted_within)["session"].transform("min")
        return rows.assign(day=days)

    @functools.cached_property
    def changes(self) -> pd.DataFrame:
        """The changes of everyone recruited."""
        return self.rows_in(self.people.changes, recruited=True)

    @functools.cached_property
    def stages(self) -> dict[str, bool]:
        """Whether each stage trains, in the order of the course."""
        order: list[str] = []
        for each in self.recruited:
            place = len(order)
            for stage in reversed(each.stages):  # a stage that is new goes before the one that follows it
                if stage.name not in order:
                    order.insert(place, stage.name)
                place = order.index(stage.name)
        trains = {stage.name: stage.trains for each in self.recruited for stage in each.stages}
        return {name: trains[name] for name in order}

    @functools.cached_property
    def tasks(self) -> dict[str, Task]:
        """An example of each task. Imports have none."""
        setups = [each.setup for each in reversed(self._scored) if each.setup and (each.dropped or not each.left)]
        return {self.name_of(setup.participant, task.name): task for setup in setups for task in setup.course.tasks}

    @functools.cached_property
    def reciprocal_tasks(self) -> set[str]:
        """The imported tasks in which higher was harder, and whose levels are stored as reciprocals."""
        return set(self.measures.loc[self.measures["unit"] == RECIPROCAL, "task"])

    @functools.cached_property
    def selected(self) -> bool:
        """Whether results decided how long people trained. In an import that is only a possibility."""
        if self.source != "imported":
            courses = [each.setup.course for each in self.recruited if each.setup]
            return any(stage.criterion for course in courses for stage in course.stages)
        return bool(imported_criterion(self._scored, self.design))

    @functools.cached_property
    def observed(self) -> list[ObservedPerson]:
        """What the findings need to know of everyone recruited."""
        people = []
        for each in self.recruited:
            person = ObservedPerson(
                participant=each.participant,
                group=each.group or NO_GROUP,
                changes=self.people.changes_by_person[each.participant],
                untrained=each.untrained,
                accuracies=accuracies_of(each.stages, each.roles, each.measures) if self.selected else {},
                dropped=each.dropped or each.row.exclusion_advised,
            )
            people.append(person.renamed(self._names[each.participant]))
        return people

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """The findings, by task and then stage. Each person enters them with the mean of their conditions."""
        return findings_of(self.observed, self.grouping, self.stages)

    def findings_in(self, condition: str) -> list[Finding]:
        """Return the findings in one condition alone, for the tasks that have it."""
        tasks = set(self.changes.loc[self.changes["condition"] == condition, "task"])
        found = findings_of([each.only(condition) for each in self.observed], self.grouping, self.stages)
        return [finding for finding in found if finding.task in tasks]

    def changes_in(self, finding: Finding) -> pd.DataFrame:
        """Return the rows of the table of changes that are behind a finding."""
        rows = self.changes
        is_own = (rows["task"] == finding.task) & (rows["stage"] == finding.stage)
        return rows[is_own & rows["participant"].isin(finding.people)]

    @staticmethod
    def over_conditions(rows: pd.DataFrame, column: str) -> pd.DataFrame:
        """Average rows of `measures` within each person, task and session. Thresholds get their geometric mean."""
        keys = [rows[name] for name in ("participant", "group", "task", "stage", "day")]
        values = rows[column].astype(float)
        if column == "threshold":
            return values.map(math.log).groupby(keys, sort=False).mean().map(math.exp).reset_index()
        return values.groupby(keys, sort=False).mean().reset_index()

    def values(self, column: str) -> ByGroup:
        """Return each group's values of a column of `participants`, for the included people who have one."""
        return by_group(self.included, column, self.grouping.names)

    def has(self, column: str) -> bool:
        """Tell whether anyone included has a value in a column of `participants`."""
        return bool(self.included[column].notna().any())

    def ids_where(self, marked: pd.Series) -> list[str]:
        """Return the IDs of the included people for whom `marked` is true."""
        return list(self.included.loc[marked.astype(bool), "participant"])

    @property
    def unfinished(self) -> list[str]:
        """The IDs of those who have sessions left."""
        return list(self.everyone.loc[self.everyone["has_sessions_left"].astype(bool), "participant"])
