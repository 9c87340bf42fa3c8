"""Tests of whether one person's threshold changes in the course of training.

A fitted learning curve cannot tell, for it follows the noise and takes a good day for learning. So where there are
several sessions, each counts as one observation. Within a single session a score test is used, which stays valid
however the levels followed the answers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array

from vplab_analysis.statistics.thresholds import AnswerCounts, ForcedChoice, fit_thresholds

_FEWEST_SESSIONS = 3


class Trend(NamedTuple):
    """How one person's threshold changed in training, with the two-sided p of that change."""

    fall: float = math.nan
    """It is above 0 if the threshold fell. With no learning its mean is 0, so a group's mean can be tested."""
    p: float = math.nan


def over_sessions(thresholds: Array) -> Trend:
    """Regress the sessions' log thresholds on the logarithm of their number. Two sessions give no p."""
    known = np.isfinite(thresholds)
    x, y = np.log(np.flatnonzero(known) + 1), np.log(thresholds[known])
    if len(x) < 2:
        return Trend()
    x, y = x - x.mean(), y - y.mean()
    slope = float(x @ y / (x @ x))
    squares = float(((y - slope * x) ** 2).sum())
    if len(x) < _FEWEST_SESSIONS or not squares:
        return Trend(-slope)
    df = len(x) - 2
    return Trend(-slope, p=2 * float(special.stdtr(df, -abs(slope) * math.sqrt(df * (x @ x) / squares))))


def within_session(level: Array, correct: NDArray[np.bool_], *, chance: float, lapse: float) -> Trend:
    """Test a steady threshold against one that moves with the trial's number. `fall` is Rao's score, as z."""
    cell = np.zeros(len(level), dtype=np.int64)
    function = ForcedChoice(chance=np.array([chance]), target=np.array([(1 + chance) / 2]), lapse=lapse)
    steady = fit_thresholds(AnswerCounts(cell, level, correct.astype(float), np.ones(len(level))), cell[:1], function)
    u = steady.slope[0] * np.log(level / steady.level[0])
    p, derivative = function.at(u, cell)
    if steady.at_bound[0] or np.count_nonzero(derivative > 1e-9) < 2:
        return Trend()
    spread = np.sqrt(p * (1 - p))
    # The slope is taken as known. To allow for its fit as well would make a staircase's z too large by a third.
    by_time = (
        derivative
        / spread
        * (np.arange(len(level)) - np.average(np.arange(len(level)), weights=(derivative / spread) ** 2))
    )
    z = float(by_time @ ((correct - p) / spread) / np.linalg.norm(by_time))
    return Trend(z, p=2 * float(special.ndtr(-abs(z))))
