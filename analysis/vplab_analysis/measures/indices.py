"""One person's LI and SI (Manenti, Dizaji and Schwiedrzik, 2023): their main changes, over each task's conditions."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from vplab_course.indices import specificity_index
from vplab_course.procedures.procedure import pooled

from vplab_analysis.measures.changes import Change
from vplab_analysis.measures.scales import improvement

_BOOTSTRAPS = 2000


class Indices(NamedTuple):
    """Each is one change, which stands for all the conditions of its task."""

    learning: Change | None
    """That of the trained task. Its `improvement` is LI."""
    transfer: dict[str, Change]
    """Those of the tasks that were first met after training, which have SI."""

    @property
    def li(self) -> float:
        """The Learning Index."""
        return self.learning.improvement if self.learning else math.nan

    def si(self, task: str) -> float:
        """Return a task's Specificity Index."""
        return self.transfer[task].si if task in self.transfer else math.nan


def _over_conditions(changes: list[Change], needed: Sequence[str]) -> Change:
    """Average the scores of the conditions that have all that are `needed`, and work out the indices again."""
    whole = [change for change in changes if not any(math.isnan(getattr(change, name)) for name in needed)]
    if len(whole) < 2:
        return (whole or changes)[0]
    mean = pooled if whole[0].measure == "threshold" else statistics.fmean
    means = {name: mean([getattr(change, name) for change in whole]) for name in needed}
    counts = {name: sum(getattr(change, name) for change in whole) for name in ("n_before", "n_after")}
    change = whole[0]._replace(condition="", **means, **counts)  # type: ignore[arg-type]
    si = specificity_index(change.trained_before, change.trained_after, change.after)
    return change._replace(
        improvement=improvement(change.before, change.after, change.measure),
        si=si if all(each.index_kind == "si" for each in whole) else math.nan,
    )


def indices_of(changes: Sequence[Change]) -> Indices:
    """Pick a person's indices. With several trained tasks, LI is that of the one that the others are compared with."""
    trained: dict[str, list[Change]] = {}
    new: dict[str, list[Change]] = {}
    for change in changes:
        if change.main and change.trained:
            trained.setdefault(change.task, []).append(change)
        elif change.main and change.compared_with and not change.has_baseline:
            new.setdefault(change.task, []).append(change)
    compared = {change.compared_with for change in changes}
    learnt = [own for task, own in trained.items() if len(trained) == 1 or task in compared]
    return Indices(
        learning=_over_conditions(learnt[0], ("before", "after")) if len(learnt) == 1 else None,
        transfer={
            task: _over_conditions(own, ("trained_before", "trained_after", "after")) for task, own in new.items()
        },
    )


def si_interval(learning: Change, test: Change, seed: int) -> tuple[float, float]:
    """Resample the trials behind an SI from accuracy. It is unbounded, so NaN, if the gain may well be nothing."""
    if test.measure != "accuracy" or test.index_kind != "si" or not test.n_after:
        return math.nan, math.nan
    rng = np.random.default_rng(seed)
    scores = (
        (learning.n_before, test.trained_before),
        (learning.n_after, test.trained_after),
        (test.n_after, test.after),
    )
    first, last, transfer = (rng.binomial(count, accuracy, _BOOTSTRAPS) / count for count, accuracy in scores)
    gained = last > first
    if gained.mean() < 0.975:
        return math.nan, math.nan
    low, high = np.quantile((last - transfer)[gained] / (last - first)[gained], [0.025, 0.975])
    return float(low), float(high)
