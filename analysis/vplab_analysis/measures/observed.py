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
from vplab_analysis.measures.sessions import MeasureRow, tally_of
from vplab_analysis.statistics.estimates import Mean
from vplab_analysis.statistics.stopping import SessionScores, StoppingModel

_BASELINE = "", 0
Moment = tuple[str, int]
"""A stage and its session, counted from 0. A test's sessions are one moment, and so is the baseline."""


class ObservedPerson(NamedTuple):
    """What the findings need to know of one person, real or simulated."""

    participant: str
    group: str
    changes: list[Change]
    untrained: bool = False
    """Whether they only take the tests, and so are a control for those who train."""
    accuracies: Mapping[MeasureKey, Mapping[Moment, float]] = {}
    """Their accuracy in each session of their trained tasks, if results decide how long training lasts."""
    dropped: bool = False
    """Whether they missed the training criterion, and so are not kept."""

    def renamed(self, names: Mapping[str, str]) -> "ObservedPerson":
        """Return the person with some of their tasks renamed."""
        if not names:
            return self
        changes = []
        for change in self.changes:
            other = change.compared_with and names.get(change.compared_with, change.compared_with)
            changes.append(change._replace(task=names.get(change.task, change.task), compared_with=other))
        accuracies = {key._replace(task=names.get(key.task, key.task)): own for key, own in self.accuracies.items()}
        return self._replace(changes=changes, accuracies=accuracies)

    def only(self, condition: str) -> "ObservedPerson":
        """Return the person with only one condition of each task, and with the tasks that have no conditions."""
        kept = (condition, "")
        return self._replace(
            changes=[change for change in self.changes if change.condition in kept],
            accuracies={key: own for key, own in self.accuracies.items() if key.condition in kept},
        )


def accuracies_of(
    stages: Sequence[Stage], roles: Mapping[MeasureKey, Role], measures: Sequence[MeasureRow]
) -> dict[MeasureKey, dict[Moment, float]]:
    """Return the accuracy at each moment of each trained task that has that measure. The baseline is `changes_of`'s."""
    accuracies = {}
    for key in (key for key, role in roles.items() if role.trained):
        rows = [row for row in measures if row.counted and row.key == key and row.measure == "accuracy"]
        moments: dict[Moment, float] = {}
        training_began = False
        for stage in stages:
            training_began = training_began or stage.trains
            own = [row for row in rows if row.stage == stage.name and row.n_scored]
            if stage.trains:
                for day, row in enumerate(own):
                    moments[(stage.name, day) if moments else _BASELINE] = row.accuracy
            elif own:
                moments[(stage.name, 0) if training_began else _BASELINE] = tally_of(own).accuracy
        if _BASELINE in moments:
            accuracies[key] = moments
    return accuracies


class Scores:
    """One group's changes on one task in one stage. Its arrays have a value, or NaN, for everyone in the group."""

    def __init__(self, group: str, size: int, changes: Mapping[int, list[Change]]) -> None:
        self.group = group
        self.changes = changes
        """Each person's changes, one for each condition, by the person's index in the group."""
        self.example = next(iter(changes.values()))[0]
        self._size = size

    def values(self, *columns: str) -> Array:
        """Return some columns of `Change` as (columns, people), on the scale on which they are averaged.

        A person's values are their means over the conditions in which all these columns are known.
        """
        measure = self.example.measure
        table = np.full((len(columns), self._size), np.nan)
        for place, changes in self.changes.items():
            rows = [[averaged(getattr(change, name), measure) for name in columns] for change in changes]
            if complete := [row for row in rows if not math.isnan(sum(row))]:
                table[:, place] = [sum(column) / len(complete) for column in zip(*complete, strict=True)]
        return table

    def means(self, *columns: str) -> list[Mean]:
        """Return the group's mean of each of those `values`."""
        return [Mean.of(values, self.group) for values in self.values(*columns)]

    @property
    def mostly_at_bound(self) -> bool:
        """Whether most changes rest on a threshold at its bound, so that their mean would say little."""
        changes = [change for own in self.changes.values() for change in own]
        return 2 * sum(change.at_bound for change in changes) > len(changes)

    @functools.cached_property
    def indexed(self) -> Change | None:
        """An example of the changes that have an index, with the commonest kind of index and trained task."""
        changes = [change for own in self.changes.values() for change in own if change.index_kind]
        kinds = [(change.index_kind, change.compared_with, change.compared_at) for change in changes]
        return changes[kinds.index(Counter(kinds).most_common(1)[0][0])] if changes else None


class TrueAccuracies:
    """A trained task's accuracies, corrected by a `StoppingModel` for the luck that ended each person's training."""

    def __init__(self, task: str, groups: Mapping[str, Sequence[ObservedPerson]]) -> None:
        self._seen: dict[str, NDArray[np.bool_]] = {}
        self._moments: dict[str, list[Moment]] = {}
        sessions = {}
        for group, people in groups.items():
            by_person = [[own for key, own in person.accuracies.items() if key.task == task] for person in people]
            if moments := sorted({moment for conditions in by_person for own in conditions for moment in own}):
                scores = np.array([[_over_conditions(own, moment) for moment in moments] for own in by_person])
                kept = np.array([not person.dropped for person in people])
                sessions[group] = SessionScores(scores, later=np.arange(len(moments)) > 0, kept=kept)
                self._seen[group], self._moments[group] = np.isfinite(scores), moments
        self._model = StoppingModel(sessions)

    def has(self, group: str, stage: str) -> bool:
        """Tell whether a group's sessions of a stage are modelled."""
        return any(name == stage for name, _ in self._moments.get(group, ()))

    def before_and_after(self, group: str, stage: str, among: Array | None = None) -> list[Mean]:
        """Return the group's mean at the baseline, and its mean in each person's last session of a stage.

        With `among`, only the people whose value in it is finite count. Without it everyone does, and those who did not
        reach the stage count by what was to be expected of them in its first session.
        """
        seen = self._seen[group]
        places = [place for place, (name, _) in enumerate(self._moments[group]) if name == stage]
        last = np.where(seen[:, places], places, places[0]).max(axis=1)
        counted = seen[:, 0] & (True if among is None else np.isfinite(among))
        return [self._model.mean(group, np.where(counted, moments, -1)) for moments in (0, last)]


def _over_conditions(conditions: Sequence[Mapping[Moment, float]], moment: Moment) -> float:
    return sum(own.get(moment, math.nan) for own in conditions) / len(conditions) if conditions else math.nan
