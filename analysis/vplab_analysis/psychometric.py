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
from vplab_analysis.statistics.weibull import fit_weibull, p_correct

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


def _points(level: Array, hits: Array, trials: Array, *, most: int) -> tuple[Array, Array, Array]:
    """Join neighbouring levels into at most so many points of about equal weight: their level, share and trials."""
    if len(level) <= most:
        return level, hits / trials, trials
    place = most * (trials.cumsum() - trials / 2) / trials.sum()
    _, point = np.unique(place.astype(int), return_inverse=True)
    totals = np.bincount(point, trials).astype(float)
    return np.bincount(point, level * trials) / totals, np.bincount(point, hits) / totals, totals


def _function(rows: list[Row], *, key: Key, group: str, when: str, lapse: float) -> Function:
    counts = [np.concatenate([row[name] for row in rows]) for name in ("level", "hits", "trials")]
    level, hits, trials = count_by_level(*counts)
    signed = when == "all"
    point_level, share, point_trials = _points(level, hits, trials, most=2 * _POINTS if signed else _POINTS)
    if signed:
        bias = fit_bias(level, n_more=hits, n_total=trials, lapse=lapse)
        curve_level = np.linspace(point_level[0], point_level[-1], 2 * _CURVE_POINTS)
        curve_share = p_more(curve_level, bias, lapse)
    else:
        fit = fit_weibull(level, n_correct=hits, n_total=trials, lapse=lapse)
        curve_level = np.geomspace(point_level[0], point_level[-1], _CURVE_POINTS)
        curve_share = p_correct(np.log(curve_level / fit.alpha), beta=fit.beta, lapse=lapse)
    return Function(
        key=key,
        group=group,
        when=when,
        level=point_level,
        share=share,
        trials=point_trials,
        curve_level=curve_level,
        curve_share=curve_share,
    )


def functions(sample: Sample, keys: list[Key], lapse: float) -> Iterator[Function]:
    """Yield the functions of some tasks and conditions, where there are several levels."""
    pooled: dict[tuple[Key, str, str], list[Row]] = {}
    for each in sample.each:
        for row in (*each.psychometric, *each.biases):
            if (key := Key(row["task"], row["condition"])) in keys and len(row["level"]):
                pooled.setdefault((key, each.who["group"] or NO_GROUP, row.get("when", "all")), []).append(row)
    for (key, group, when), rows in pooled.items():
        if len(np.unique(np.abs(np.concatenate([row["level"] for row in rows])))) > 1:
            yield _function(rows, key=key, group=group, when=when, lapse=lapse)
