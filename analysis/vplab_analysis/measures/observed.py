"""What the findings need of one person, real or simulated, and a group's scores as arrays."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.stages import Stage

from vplab_analysis.measures.cells import MeasureKey
from vplab_analysis.measures.changes import Change, Role
from vplab_analysis.measures.scales import averaged
from vplab_analysis.measures.sessions import MeasureRow
from vplab_analysis.statistics.estimates import Mean
from vplab_analysis.statistics.stopping import SessionScores, StoppingModel

_BASELINE = "", 0
Moment = tuple[str, int]
"""A stage and its session, counted from 0. A test's sessions are one moment, and so is the baseline."""


class ObservedPerson(NamedTuple):
    """One person."""

    participant: str
    group: str
    changes: list[Change]
    untrained: bool = False
    """Whether they only take the tests, and so are a control for those who train."""
    accuracies: Mapping[MeasureKey, Mapping[Moment, float]] = {}
    """Every session of their trained tasks, where results decide how long training lasts."""
    dropped: bool = False
    """Whether the criterion dropped them."""

    def renamed(self, names: Mapping[str, str]) -> "ObservedPerson":
        """Give some of their tasks other names."""
        if not names:
            return self
        changes = []
        for change in self.changes:
            other = change.compared_with and names.get(change.compared_with, change.compared_with)
            changes.append(change._replace(task=names.get(change.task, change.task), compared_with=other))
        accuracies = {key._replace(task=names.get(key.task, key.task)): own for key, own in self.accuracies.items()}
        return self._replace(changes=changes, accuracies=accuracies)

    def only(self, condition: str) -> "ObservedPerson":
        """Keep one condition, and the tasks that have none."""
        kept = (condition, "")
        return self._replace(
            changes=[change for change in self.changes if change.condition in kept],
            accuracies={key: own for key, own in self.accuracies.items() if key.condition in kept},
        )


def accuracies_of(
    stages: Sequence[Stage], roles: Mapping[MeasureKey, Role], measures: Sequence[MeasureRow]
) -> dict[MeasureKey, dict[Moment, float]]:
    """Return each session of the trained tasks that accuracy measures. The baseline is that of `changes_of`."""
    found = {}
    for key in (key for key, role in roles.items() if role.trained):
        rows = [row for row in measures if row.counted and row.key == key and row.measure == "accuracy"]
        moments: dict[Moment, float] = {}
        begun = False
        for stage in stages:
            begun = begun or stage.trains
            own = [row for row in rows if row.stage == stage.name and row.n_scored]
            if stage.trains:
                for day, row in enumerate(own):
                    moments[(stage.name, day) if moments else _BASELINE] = row.accuracy
            elif own:
                accuracy = sum(row.n_correct for row in own) / sum(row.n_scored for row in own)
                moments[(stage.name, 0) if begun else _BASELINE] = accuracy
        if _BASELINE in moments:
            found[key] = moments
    return found


class Scores:
    """One group's changes on one task, by one stage. Arrays have a value for everyone in the group, or NaN."""

    def __init__(self, group: str, size: int, changes: Mapping[int, list[Change]]) -> None:
        self.group = group
        self.changes = changes
        """Each condition's, by the person's place in the group."""
        self.example = next(iter(changes.values()))[0]
        self._size = size

    def values(self, *columns: str) -> Array:
        """Return (columns, people): each person's means over the conditions that have all these columns of `Change`."""
        measure = self.example.measure
        table = np.full((len(columns), self._size), np.nan)
        for place, changes in self.changes.items():
            rows = [[averaged(getattr(change, name), measure) for name in columns] for change in changes]
            if whole := [row for row in rows if not math.isnan(sum(row))]:
                table[:, place] = [sum(column) / len(whole) for column in zip(*whole, strict=True)]
        return table

    def means(self, *columns: str) -> list[Mean]:
        """Return the means of those `values`."""
        return [Mean.of(values, self.group) for values in self.values(*columns)]

    @property
    def mostly_at_bound(self) -> bool:
        """Whether most rest on a threshold at its bound, so that their mean would say little."""
        changes = [change for own in self.changes.values() for change in own]
        return 2 * sum(change.at_bound for change in changes) > len(changes)

    @functools.cached_property
    def indexed(self) -> Change | None:
        """A change with the index that most people have, and with its trained task."""
        changes = [change for own in self.changes.values() for change in own if change.index_kind]
        kinds = [(change.index_kind, change.compared_with, change.compared_at) for change in changes]
        return changes[kinds.index(Counter(kinds).most_common(1)[0][0])] if changes else None


class TrueAccuracies:
    """A trained task's accuracies, freed of the luck that ended each person's training."""

    def __init__(self, task: str, groups: Mapping[str, Sequence[ObservedPerson]]) -> None:
        self._seen: dict[str, NDArray[np.bool_]] = {}
        self._moments: dict[str, list[Moment]] = {}
        sessions = {}
        for group, people in groups.items():
            each = [[own for key, own in person.accuracies.items() if key.task == task] for person in people]
            if moments := sorted({moment for conditions in each for own in conditions for moment in own}):
                scores = np.array([[_over_conditions(own, moment) for moment in moments] for own in each])
                kept = np.array([not person.dropped for person in people])
                sessions[group] = SessionScores(scores, later=np.arange(len(moments)) > 0, kept=kept)
                self._seen[group], self._moments[group] = np.isfinite(scores), moments
        self._model = StoppingModel(sessions)

    def has(self, group: str, stage: str) -> bool:
        """Tell whether a group's sessions of a stage are modelled."""
        return any(name == stage for name, _ in self._moments.get(group, ()))

    def before_and_after(self, group: str, stage: str, among: Array | None = None) -> list[Mean]:
        """Return the mean at the baseline, and in each person's last session of a stage.

        It is of those whose value of `among` is finite. Without that it is of everyone, so those who did not reach the
        stage count by what was to be expected of them in its first session.
        """
        seen = self._seen[group]
        places = [place for place, (name, _) in enumerate(self._moments[group]) if name == stage]
        last = np.where(seen[:, places], places, places[0]).max(axis=1)
        counted = seen[:, 0] & (True if among is None else np.isfinite(among))
        return [self._model.mean(group, np.where(counted, moments, -1)) for moments in (0, last)]


def _over_conditions(conditions: Sequence[Mapping[Moment, float]], moment: Moment) -> float:
    return sum(own.get(moment, math.nan) for own in conditions) / len(conditions) if conditions else math.nan
