"""Estimates with their 95% intervals: of a group's mean, of a contrast of groups, and of a ratio of two such."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array

_STEP = 1e-6
_NO_ERROR = 1e-10  # equal scores can differ by rounding
Scale = Callable[[float], float]


class Estimate(NamedTuple):
    """A value, with Student's interval and two-sided test against 0. They are NaN unless people differ."""

    n: int = 0
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    t: float = math.nan
    df: float = math.nan
    p: float = math.nan

    def through(self, function: Scale) -> "Estimate":
        """Bring the value and its interval to another scale. The test stays as it is."""
        low, high = sorted([function(self.low), function(self.high)])
        return self._replace(value=function(self.value), low=low, high=high)


class Errors(NamedTuple):
    """What one group's people add to the error of a mean. Both arrays have a value for everyone in the group."""

    parts: Array
    """Their squares sum to the variance. They are NaN if that cannot be estimated."""
    counted: NDArray[np.bool_]
    """Whose mean it is."""


@dataclass(frozen=True)
class Mean:
    """A group's mean, or any smooth function of the means of some groups, by the delta method.

    It keeps each person's part of its error. So a sum of means has the right error, whichever people they share.
    """

    value: float
    errors: Mapping[str, Errors] = field(default_factory=dict)
    """By group."""

    @classmethod
    def of(cls, values: Array, group: str = "") -> "Mean":
        """Average those values that are finite, of an array of shape (people,)."""
        counted = np.isfinite(values)
        n = int(counted.sum())
        value = float(values[counted].sum()) / n if n else math.nan
        scale = 1 / math.sqrt(n * (n - 1)) if n > 1 else math.nan
        return cls(value, {group: Errors(np.where(counted, values - value, 0) * scale, counted)})

    def __add__(self, other: "Mean") -> "Mean":
        errors = dict(self.errors)
        for group, theirs in other.errors.items():
            own = errors.get(group)
            errors[group] = Errors(own.parts + theirs.parts, own.counted | theirs.counted) if own else theirs
        return Mean(self.value + other.value, errors)

    def __sub__(self, other: "Mean") -> "Mean":
        return self + other._moved(-other.value, slope=-1)

    def __truediv__(self, other: "Mean") -> "Mean":
        ratio = self.value / other.value
        return self._moved(ratio, slope=1 / other.value) + other._moved(0, slope=-ratio / other.value)

    def _moved(self, value: float, *, slope: float) -> "Mean":
        return Mean(value, {group: Errors(own.parts * slope, own.counted) for group, own in self.errors.items()})

    def through(self, function: Scale) -> "Mean":
        """Apply a function that is smooth near the value."""
        slope = (function(self.value + _STEP) - function(self.value - _STEP)) / (2 * _STEP)
        return self._moved(function(self.value), slope=slope)

    def without(self, groups: Collection[str | None]) -> "Mean":
        """Return it as if some groups' means were exact."""
        return Mean(self.value, {group: own for group, own in self.errors.items() if group not in groups})

    def of_other_people(self) -> "Mean":
        """Return it as independent of any mean whose groups have the same names."""
        return Mean(self.value, {f"other {group}": own for group, own in self.errors.items()})

    def covariance(self, other: "Mean") -> float:
        """Return that of the two errors."""
        shared = (group for group in self.errors if group in other.errors)
        return float(sum(self.errors[group].parts @ other.errors[group].parts for group in shared))

    @property
    def variance(self) -> float:
        """The squared standard error."""
        return self.covariance(self)

    @property
    def has_error(self) -> bool:
        """Whether each group has two people or more, and any of them differ."""
        return self.variance > _NO_ERROR**2

    @property
    def n(self) -> int:
        """The number of people in the first group. The others are what it is set against."""
        return next((int(own.counted.sum()) for own in self.errors.values()), 0)

    @property
    def df(self) -> float:
        """Welch and Satterthwaite's degrees of freedom. With one group they are n − 1."""
        if len(self.errors) == 1 or not self.has_error:
            return self.n - 1
        doubt = sum(float(own.parts @ own.parts) ** 2 / (int(own.counted.sum()) - 1) for own in self.errors.values())
        return self.variance**2 / doubt

    def estimate(self) -> Estimate:
        """Return the value with its interval and its test."""
        if math.isnan(self.value):
            return Estimate()
        if not self.has_error:
            return Estimate(self.n, self.value)
        error, df = math.sqrt(self.variance), self.df
        reach = float(special.stdtrit(df, 0.975)) * error
        t = self.value / error
        p = 2 * float(special.stdtr(df, -abs(t)))
        return Estimate(self.n, self.value, low=self.value - reach, high=self.value + reach, t=t, df=df, p=p)


def of_mean(values: Array) -> Estimate:
    """Estimate the mean of an array of shape (people,), from the values that are finite."""
    return Mean.of(values).estimate()


def average(means: Sequence[Mean]) -> Mean:
    """Weigh some means alike."""
    return sum(means[1:], means[0]).through(lambda total: total / len(means))


def _least_ratio(above: Estimate, below: Estimate, correlation: float) -> float:
    """Return the least r for which the interval of `above − r · below` reaches 0."""
    a = above.value - above.low
    b = below.high - below.value if above.low > 0 else below.value - below.low
    square = below.value**2 - b**2
    middle = above.value * below.value - correlation * a * b
    constant = above.value**2 - a**2
    root = math.sqrt(max(middle**2 - square * constant, 0))
    return constant / (middle + root) if above.low > 0 else (middle - root) / square


def of_ratio(above: Mean, below: Mean, scale: Scale) -> Estimate:
    """Estimate `scale(above) / scale(below)`, where `scale` rises and keeps 0 at 0.

    The interval is Fieller's, as Donner and Zou (2012) build it from the two intervals, which may be lopsided. It
    excludes 0 just when the numerator's does, and the test is the numerator's. There is no estimate unless the
    denominator's interval lies above 0, for the ratio's would have no bounds.
    """
    top, bottom = above.estimate().through(scale), below.estimate().through(scale)
    if not (bottom.low > 0 and above.has_error):
        return Estimate()
    correlation = above.covariance(below) / math.sqrt(above.variance * below.variance)
    return top._replace(
        value=top.value / bottom.value,
        low=_least_ratio(top, bottom, correlation),
        high=-_least_ratio(top.through(lambda value: -value), bottom, -correlation),
    )
