"""Psychometric functions of each group's pooled trials. They describe, and no test rests on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array

from vplab_analysis.sample import NO_GROUP, Sample
from vplab_analysis.scores.cells import Key
from vplab_analysis.scores.details import count_by_level
from vplab_analysis.scores.wide import Row
from vplab_analysis.statistics.bias import fit_bias, p_more
from vplab_analysis.statistics.weibull import fit_weibull

_POINTS = 12
_CURVE_POINTS = 40


class Function(NamedTuple):
    """One group's data, with the fitted curve. That is NaN if nothing can be fitted."""

    key: Key
    group: str
    when: str
    """`first` or `last` session, or for signed levels `all`."""
    level: Array
    share: Array
    """Of right answers, or for signed levels of the answer "more"."""
    trials: Array
    curve_level: Array
    curve_share: Array


def _points(level: Array, hits: Array, trials: Array, most: int) -> tuple[Array, Array, Array]:
    """Join neighbouring levels into at most so many points, of about equal weight."""
    if len(level) <= most:
        return level, hits / trials, trials
    point = np.unique((most * (trials.cumsum() - trials / 2) / trials.sum()).astype(int), return_inverse=True)[1]
    totals = np.bincount(point, trials).astype(float)
    return np.bincount(point, level * trials) / totals, np.bincount(point, hits) / totals, totals


def _function(key: Key, group: str, when: str, rows: list[Row], lapse: float) -> Function:
    level, hits, trials = count_by_level(
        *(np.concatenate([row[name] for row in rows]) for name in ("level", "hits", "trials"))
    )
    points = _points(level, hits, trials, 2 * _POINTS if when == "all" else _POINTS)
    if when == "all":
        x = np.linspace(points[0][0], points[0][-1], 2 * _CURVE_POINTS)
        y = p_more(x, fit_bias(level, hits, trials, lapse), lapse)
    else:
        x, fit = np.geomspace(points[0][0], points[0][-1], _CURVE_POINTS), fit_weibull(level, hits, trials, lapse)
        y = 1 - lapse - (0.5 - lapse) * np.exp(-np.exp(np.minimum(fit.beta * np.log(x / fit.alpha), 6)))
    return Function(key, group, when, *points, x, y)


def functions(sample: Sample, keys: list[Key], lapse: float) -> Iterator[Function]:
    """Yield the functions of some tasks and conditions, where there are several levels."""
    pooled: dict[tuple[Key, str, str], list[Row]] = {}
    for each in sample.each:
        for row in (*each.psychometric, *each.biases):
            if (key := Key(row["task"], row["condition"])) in keys and len(row["level"]):
                pooled.setdefault((key, each.who["group"] or NO_GROUP, row.get("when", "all")), []).append(row)
    for (key, group, when), rows in pooled.items():
        if len(np.unique(np.abs(np.concatenate([row["level"] for row in rows])))) > 1:
            yield _function(key, group, when, rows, lapse)
