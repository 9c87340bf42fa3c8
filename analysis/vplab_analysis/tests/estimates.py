"""A group's estimate with its 95% interval: of a mean, or of any smooth function of means, such as a ratio."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from vplab_core.arrays import Array

from vplab_analysis.tests.values import varies

_STEP = 1e-6


class Estimate(NamedTuple):
    """A value, with Student's interval and two-sided test against 0. They are NaN unless people differ."""

    values: Array
    """One for each person, on the scale that is tested."""
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    t: float = math.nan
    p: float = math.nan

    @property
    def n(self) -> int:
        """The number of people."""
        return len(self.values)

    def through(self, function: Callable[[float], float]) -> "Estimate":
        """Bring the value and its interval to another scale. The test stays as it is."""
        low, high = sorted([function(self.low), function(self.high)])
        return self._replace(value=function(self.value), low=low, high=high)


def of_mean(values: Array) -> Estimate:
    """Estimate the mean of an array of shape (people,), from the values that are finite."""
    values = values[np.isfinite(values)]
    if not varies(values, tolerance=1e-9):
        return Estimate(values, float(values.mean()) if len(values) else math.nan)
    mean = float(values.mean())
    df = len(values) - 1
    error = float(values.std(ddof=1)) / math.sqrt(len(values))
    reach = float(special.stdtrit(df, 0.975)) * error
    t = mean / error
    p = 2 * float(special.stdtr(df, -abs(t)))
    return Estimate(values, value=mean, low=mean - reach, high=mean + reach, t=t, p=p)


def of_means(function: Callable[[Array], float], rows: Array) -> Estimate:
    """Estimate a function of the column means, by the delta method.

    Each person's value is the estimate plus their linearised share of its error. So the values have the estimate as
    their mean and its standard error as theirs, and any test of means can compare groups.

    Parameters
    ----------
    function
        Takes the means, of shape (scores,). It must be smooth near them.
    rows : (people, scores)
        With no gaps.
    """
    means = rows.mean(axis=0)
    steps = np.eye(len(means)) * _STEP
    gradient = np.array([function(means + step) - function(means - step) for step in steps]) / (2 * _STEP)
    return of_mean(function(means) + (rows - means) @ gradient)
