"""One person's LI and SI (Manenti, Dizaji and Schwiedrzik, 2023), from their main changes averaged over conditions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from vplab_course.indices import specificity_index

from vplab_analysis.measures.changes import Change
from vplab_analysis.measures.scales import improvement, mean_score

_BOOTSTRAPS = 2000


class Indices(NamedTuple):
    """The changes that give one person's LI and SI. Each stands for all the conditions of its task."""

    learning: Change | None
    """The change on the trained task. Its `improvement` is LI."""
    transfer: dict[str, Change]
    """The change on each task that was first met after training, which has an SI."""

    @property
    def li(self) -> float:
        """The Learning Index."""
        return self.learning.improvement if self.learning else math.nan

    def si(self, task: str) -> float:
        """Return a task's Specificity Index."""
        return self.transfer[task].si if task in self.transfer else math.nan


def _over_conditions(changes: list[Change], needed: Sequence[str]) -> Change:
    """Average the conditions in which every `needed` score is known, and work out the indices from those means."""
    complete = [change for change in changes if not any(math.isnan(getattr(change, name)) for name in needed)]
    if len(complete) < 2:
        return (complete or changes)[0]
    means = {name: mean_score([getattr(change, name) for change in complete], complete[0].measure) for name in needed}
    counts = {name: sum(getattr(change, name) for change in complete) for name in ("n_before", "n_after")}
    change = complete[0]._replace(condition="", **means, **counts)  # type: ignore[arg-type]
    si = specificity_index(change.trained_before, change.trained_after, change.after)
    return change._replace(
        improvement=improvement(change.before, change.after, change.measure),
        si=si if all(each.index_kind == "si" for each in complete) else math.nan,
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
    """Return the 95% interval of an SI from accuracy, by a parametric bootstrap of its trials.

    If the gain may well be nothing, the interval has no bounds, and both ends are NaN.
    """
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
