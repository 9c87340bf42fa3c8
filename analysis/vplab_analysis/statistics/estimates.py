"""Estimates with their 95% intervals: of a group's mean, of a contrast of groups, and of a ratio of two of these."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array

Z_95 = NormalDist().inv_cdf(0.975)
LOG_LIKELIHOOD_95 = 1.92
"""The difference in log likelihood at which a likelihood-ratio test of one parameter is significant at 0.05."""
_STEP = 1e-6  # of the numerical derivative
_NO_ERROR = 1e-10  # equal scores can differ by rounding
Scale = Callable[[float], float]


class Estimate(NamedTuple):
    """A value with Student's 95% interval and two-sided test against 0, which are NaN unless people differ."""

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
    """Each person's part of the error. Their squares sum to the variance, and they are NaN if that is unknown."""
    counted: NDArray[np.bool_]
    """Whether each person enters the mean."""


@dataclass(frozen=True)
class Mean:
    """A group's mean, or any smooth function of the means of some groups, with its error by the delta method.

    It keeps each person's part of its error. So a sum of means has the right error, whichever people they share.
    """

    value: float
    errors: Mapping[str, Errors] = field(default_factory=dict)
    """The people's parts of the error, by group."""

    @classmethod
    def of(cls, values: Array, group: str = "") -> "Mean":
        """Average the finite values of an array of shape (people,)."""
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
        return self + other._mapped(-other.value, slope=-1)

    def __truediv__(self, other: "Mean") -> "Mean":
        ratio = self.value / other.value
        return self._mapped(ratio, slope=1 / other.value) + other._mapped(0, slope=-ratio / other.value)

    def _mapped(self, value: float, *, slope: float) -> "Mean":
        """Return a function of this mean, given the function's value and its slope there."""
        return Mean(value, {group: Errors(own.parts * slope, own.counted) for group, own in self.errors.items()})

    def through(self, function: Scale) -> "Mean":
        """Apply a function that is smooth near the value."""
        slope = (function(self.value + _STEP) - function(self.value - _STEP)) / (2 * _STEP)
        return self._mapped(function(self.value), slope=slope)

    def without(self, groups: Collection[str | None]) -> "Mean":
        """Return the mean without the error that some groups add, as if their means were exact."""
        return Mean(self.value, {group: own for group, own in self.errors.items() if group not in groups})

    def of_other_people(self) -> "Mean":
        """Return the mean with its groups renamed, to make it independent of one whose groups have the same names."""
        return Mean(self.value, {f"other {group}": own for group, own in self.errors.items()})

    def covariance(self, other: "Mean") -> float:
        """Return the covariance of this mean's error with another's."""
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
        """The number of people in the first group. Any other groups are those that it is compared with."""
        return next((int(own.counted.sum()) for own in self.errors.values()), 0)

    @property
    def df(self) -> float:
        """Welch and Satterthwaite's degrees of freedom. With one group they are n − 1."""
        if len(self.errors) == 1 or not self.has_error:
            return self.n - 1
        denominator = sum(
            float(own.parts @ own.parts) ** 2 / (int(own.counted.sum()) - 1) for own in self.errors.values()
        )
        return self.variance**2 / denominator

    def estimate(self) -> Estimate:
        """Return the value with its interval and its test."""
        if math.isnan(self.value):
            return Estimate()
        if not self.has_error:
            return Estimate(self.n, self.value)
        error, df = math.sqrt(self.variance), self.df
        half_width = float(special.stdtrit(df, 0.975)) * error
        t = self.value / error
        p = 2 * float(special.stdtr(df, -abs(t)))
        return Estimate(self.n, self.value, low=self.value - half_width, high=self.value + half_width, t=t, df=df, p=p)


def of_mean(values: Array) -> Estimate:
    """Estimate the mean of an array of shape (people,), from the values that are finite."""
    return Mean.of(values).estimate()


def average(means: Sequence[Mean]) -> Mean:
    """Average some means, with the same weight for each."""
    return sum(means[1:], means[0]).through(lambda total: total / len(means))


def _least_ratio(numerator: Estimate, denominator: Estimate, correlation: float) -> float:
    """Return the least r for which the interval of `numerator − r · denominator` reaches 0."""
    a = numerator.value - numerator.low
    b = denominator.high - denominator.value if numerator.low > 0 else denominator.value - denominator.low
    square = denominator.value**2 - b**2
    middle = numerator.value * denominator.value - correlation * a * b
    constant = numerator.value**2 - a**2
    root = math.sqrt(max(middle**2 - square * constant, 0))
    return constant / (middle + root) if numerator.low > 0 else (middle - root) / square


def of_ratio(numerator: Mean, denominator: Mean, scale: Scale) -> Estimate:
    """Estimate `scale(numerator) / scale(denominator)`, where `scale` rises and keeps 0 at 0.

    The interval is Fieller's, as Donner and Zou (2012) build it from the two intervals, which may be lopsided. It
    excludes 0 just when the numerator's does, and the test is the numerator's. There is no estimate unless the
    denominator's interval lies above 0, for the ratio's would have no bounds.
    """
    top, bottom = numerator.estimate().through(scale), denominator.estimate().through(scale)
    if not (bottom.low > 0 and numerator.has_error):
        return Estimate()
    correlation = numerator.covariance(denominator) / math.sqrt(numerator.variance * denominator.variance)
    return top._replace(
        value=top.value / bottom.value,
        low=_least_ratio(top, bottom, correlation),
        high=-_least_ratio(top.through(lambda value: -value), bottom, -correlation),
    )
