"""Some people's scores on one task, arranged as arrays with a row for each person."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_course.task import Measure

from vplab_analysis.scores.changes import Index

_NO_INDEX = np.zeros((0, 3))


class Scores(NamedTuple):
    """Scores on the scale that is averaged: a threshold's natural logarithm, or accuracy. A row with a gap is NaN."""

    paired: Array
    """(people, 2): before and after."""
    after: Array
    """(people, 1), for those who have no baseline too."""
    indexed: Array
    """(people, 3 or 4): the trained task's before and after, and then this task's before, if it has one, and after."""
    index_kind: Index | None

    def of(self, people: slice) -> "Scores":
        """Return those of some people."""
        return self._replace(paired=self.paired[people], after=self.after[people], indexed=self.indexed[people])

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Return those of several sets of people. The index rests on the sets that have one, if it is of one kind."""
        paired = np.concatenate([part.paired for part in parts])
        after = np.concatenate([part.after for part in parts])
        with_index = [part for part in parts if part.index_kind]
        if len({part.index_kind for part in with_index}) != 1:
            return cls(paired, after, indexed=_NO_INDEX, index_kind=None)
        indexed = np.concatenate([part.indexed for part in with_index])
        return cls(paired, after, indexed=indexed, index_kind=with_index[0].index_kind)


def _means(rows: pd.DataFrame, columns: list[str], *, measure: Measure, people: pd.Index) -> Array:
    """Return each person's means over the conditions that have every column, as (people, columns)."""
    values = rows[columns].to_numpy(float)
    whole = np.isfinite(values).all(axis=1)
    if measure == "accuracy":  # an improvement divides by the first
        whole &= np.all(values[:, [name.endswith("before") for name in columns]] > 0, axis=1)
    values = np.log(values[whole]) if measure == "threshold" else values[whole]
    person = people.get_indexer(pd.Index(rows["participant"]))[whole]
    counts = np.bincount(person, minlength=len(people))
    sums = np.column_stack([np.bincount(person, weights=column, minlength=len(people)) for column in values.T])
    return np.asarray(sums / np.where(counts, counts, np.nan)[:, None])


def scores_of(rows: pd.DataFrame, measure: Measure, people: Iterable[int] | None = None) -> Scores:
    """Arrange rows of the table of changes, for these numbered people or else for those who are in it."""
    order = pd.Index(sorted(set(rows["participant"]) if people is None else people))
    paired = _means(rows, ["before", "after"], measure=measure, people=order)
    after = _means(rows, ["after"], measure=measure, people=order)
    kinds = rows["index_kind"].dropna()
    if kinds.empty:
        return Scores(paired, after, indexed=_NO_INDEX, index_kind=None)
    kind = kinds.mode()[0]
    own = ["after"] if kind == "si" else ["before", "after"]
    columns = ["trained_before", "trained_after", *own]
    indexed = _means(rows[rows["index_kind"] == kind], columns, measure=measure, people=order)
    return Scores(paired, after, indexed=indexed, index_kind=kind)
