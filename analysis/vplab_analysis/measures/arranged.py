"""Some people's scores on one task, by one stage, arranged as arrays with a row for each person."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.task import Measure

from vplab_analysis.measures.changes import Index


class Scores(NamedTuple):
    """Scores on the scale that is averaged: a threshold's natural logarithm, or accuracy. A row with a gap is NaN."""

    person: NDArray[Any]
    group: NDArray[np.str_]
    trained: NDArray[np.bool_]
    kind: NDArray[np.str_]
    """The index that the design gives each person, or ""."""
    paired: Array
    """(people, 2): before and after."""
    after: Array
    """(people, 1), for those who have no baseline too."""
    for_si: Array
    """(people, 3): the trained task's before and after, and this task's after."""
    for_transfer_index: Array
    """(people, 4): the trained task's before and after, and then this task's."""

    def of(self, people: NDArray[np.bool_] | slice) -> "Scores":
        """Return those of some people."""
        return Scores._make(column[people] for column in self)

    @property
    def index_kind(self) -> Index | None:
        """The index that most of those have who have one."""
        kinds = Counter(self.kind[self.kind != ""].tolist())
        return max(sorted(kinds), key=kinds.__getitem__, default=None)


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


def scores_of(rows: pd.DataFrame, measure: Measure) -> Scores:
    """Arrange rows of the table of changes, in the order of the people's IDs."""
    each = rows.groupby("participant")[["group", "trained", "index_kind"]].first()
    trained = ["trained_before", "trained_after"]

    def means(columns: list[str], kind: Index | None = None) -> Array:
        return _means(rows[rows["index_kind"] == kind] if kind else rows, columns, measure=measure, people=each.index)

    return Scores(
        person=each.index.to_numpy(),
        group=each["group"].to_numpy(str),
        trained=each["trained"].to_numpy(bool),
        kind=each["index_kind"].to_numpy(object, na_value="").astype(str),
        paired=means(["before", "after"]),
        after=means(["after"]),
        for_si=means([*trained, "after"], "si"),
        for_transfer_index=means([*trained, "before", "after"], "transfer_index"),
    )
