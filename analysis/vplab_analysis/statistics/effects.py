"""Hedges' g, Student's t, Pearson's r, Holm's correction and a regression's band."""

import functools
import math
import warnings
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from vplab_core.arrays import Array
from vplab_core.errors import UserError, choose

from vplab_analysis.statistics.values import varies

_Alternative = Literal["two-sided", "greater", "less"]


@dataclass(frozen=True)
class Effect:
    """Hedges' g with its interval. All of it is NaN where the values do not vary."""

    g: float
    """Cohen's d times 1 − 3/(4·df − 1)."""
    g_exact: float
    """Cohen's d times the exact factor, from the gamma function."""
    low: float
    high: float
    """The 95% interval: the noncentral-t interval of d, times the exact factor."""
    cautions: list[str] = field(default_factory=list)


@functools.lru_cache(maxsize=64)
def _denominators(df: int) -> tuple[Array, Array]:
    """Return quantiles of the denominator of t, and their weights."""
    normal = np.linspace(-8, 8, 801)
    weights = np.exp(-(normal**2) / 2)
    return np.sqrt(special.chdtri(df, special.ndtr(normal)) / df), weights / weights.sum()


def _noncentrality(t: float, df: int, tail: float) -> float:
    """Return the noncentrality at which the share `tail` of the distribution lies below `t`."""
    scale, weights = _denominators(df)  # integrated here, because SciPy's own function gives NaN far out
    bound = 10 + 8 * abs(t)

    def excess(shift: float) -> float:
        return float(special.ndtr(t * scale - shift) @ weights) - tail

    return float(optimize.brentq(excess, -bound, bound))


def mean_difference(first: Array, second: Array | None) -> float:
    """Return the first mean, less the second if there is one."""
    return float(first.mean() if second is None else first.mean() - second.mean())


def hedges_g(first: Array, second: Array | None = None) -> Effect:
    """Return g for a mean against 0, or for the first mean minus the second over their pooled SD.

    Parameters
    ----------
    first, second : (people,)
        Finite values in any one unit. The groups may differ in size.
    """
    groups = [first] if second is None else [first, second]
    df = sum(len(group) - 1 for group in groups)
    if df < 2 or not all(map(len, groups)) or not varies(*groups):
        return Effect(g=math.nan, g_exact=math.nan, low=math.nan, high=math.nan)
    sd = math.sqrt(sum(((group - group.mean()) ** 2).sum() for group in groups) / df)
    cohens_d = mean_difference(first, second) / sd
    d_per_t = math.sqrt(sum(1 / len(group) for group in groups))
    exact_factor = math.exp(math.lgamma(df / 2) - math.lgamma((df - 1) / 2)) / math.sqrt(df / 2)
    low, high = (exact_factor * d_per_t * _noncentrality(cohens_d / d_per_t, df, tail) for tail in (0.975, 0.025))
    return Effect(g=cohens_d * (1 - 3 / (4 * df - 1)), g_exact=cohens_d * exact_factor, low=low, high=high)


@dataclass(frozen=True)
class TTest:
    """The result of Student's t-test."""

    estimate: float
    t: float
    df: int
    p: float
    cautions: list[str] = field(default_factory=list)


def t_test(first: Array, second: Array | None = None, alternative: str = "two-sided") -> TTest:
    """Test a mean against 0, or two means against each other with a pooled variance.

    Parameters
    ----------
    first, second : (people,)
        Finite values in any one unit, at least two in each.
    alternative
        `two-sided`, or that the first mean is `greater` or `less`.
    """
    from scipy import stats  # slow to load, and seldom needed

    groups = [first] if second is None else [first, second]
    side = cast(_Alternative, choose("alternative", alternative, get_args(_Alternative)))
    if min(map(len, groups)) < 2:
        raise UserError("A t-test needs at least two values in each group.")
    if not varies(*groups):
        raise UserError("The values do not vary, so t is undefined.")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if one group does not vary
        if second is None:
            result = stats.ttest_1samp(first, 0, alternative=side)
        else:
            result = stats.ttest_ind(first, second, alternative=side)
    return TTest(mean_difference(first, second), t=float(result.statistic), df=int(result.df), p=float(result.pvalue))


@dataclass(frozen=True)
class Correlation:
    """Pearson's r, with its two-sided p."""

    r: float
    n: int
    p: float
    cautions: list[str] = field(default_factory=list)


def correlation(x: Array, y: Array) -> Correlation:
    """Correlate two arrays of shape (people,). The p is that of Student's t on n − 2 degrees of freedom."""
    if len(x) < 3 or not (varies(x) and varies(y)):
        raise UserError("A correlation needs three pairs or more, and values that vary on both sides.")
    from scipy import stats  # slow to load, and seldom needed

    result = stats.pearsonr(x, y)
    return Correlation(r=float(result.statistic), n=len(x), p=float(result.pvalue))


def holm(p_values: ArrayLike) -> Array:
    """Adjust a family's p-values by Holm (1979), and keep their order. NaN stays NaN, and does not count as a test."""
    adjusted = np.array(p_values, dtype=np.float64)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def regression_band(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Fit a straight line by least squares, with the 95% confidence band of its mean.

    Parameters
    ----------
    x, y : (points,)
        At least three.

    Returns
    -------
    places, fitted, margin : (30,)
        At 30 places over the range of `x`, the line's value and half the band's width.
    """
    from scipy import stats  # slow to load, and seldom needed

    line = stats.linregress(x, y)
    places = np.linspace(x.min(), x.max(), 30)
    standard_error = line.stderr * np.sqrt(x.var() + (places - x.mean()) ** 2)
    return places, line.intercept + line.slope * places, special.stdtrit(len(x) - 2, 0.975) * standard_error
