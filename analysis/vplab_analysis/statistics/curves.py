"""Trial-by-trial learning curves, as in TEfits (Cochrane, 2020), with its link, its constants and its bounds.

The threshold on trial t is `asymptote + (start − asymptote) · 2^(−(t − 1)/half_time)`. It is the level at which a
Weibull function is halfway from chance to 100% correct. All parameters are fitted to the single trials' answers, by
maximum likelihood.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from vplab_core.arrays import Array
from vplab_course.psychometric import MOST_EXPONENT, missed, rate_at

from vplab_analysis.statistics.estimates import LOG_LIKELIHOOD_95

LAPSE = 0.005
FEWEST_TRIALS = 50
_SHORTEST_HALF_TIME = 2.03
_SHAPES = (0.1, 10)
_AT_BOUND = 1e-3


class Curve(NamedTuple):
    """One person's fitted learning curve on one task and condition. Thresholds are in the level's unit."""

    start: float
    asymptote: float
    half_time_trials: float
    shape: float
    """The Weibull function's exponent."""
    early: float
    """The geometric mean threshold over the first fifth of the trials. It is steadier than `start`, which can rest on a
    handful of trials."""
    late: float
    """The same over the last fifth. It is steadier than `asymptote`, which can lie far beyond the last trial."""
    n_trials: int
    """The number of the last trial."""
    percent_correct: float
    half_time_is_weak: bool
    """Whether the shortest or the longest half-time allowed fits about as well."""
    at_bound: bool
    """Whether the start or the asymptote lies at its bound, far outside the levels that were tested."""
    trend: float = math.nan
    p_change: float = math.nan
    """`trend` and `p_change` are the `fall` and the `p` of a `trends.Trend`. They do not come from the fit."""


def threshold_at(trial: Array | float, start: float, asymptote: float, half_time_trials: float) -> Array:
    """Return the threshold on trials that are counted from 1, in the unit of `start` and `asymptote`."""
    return np.asarray(asymptote + (start - asymptote) * np.exp2((1 - trial) / half_time_trials))


class _Likelihood:
    """The likelihood of the logarithms of the start, the asymptote, the half-time and the shape."""

    def __init__(self, trial: Array, level: Array, correct: NDArray[np.bool_], chance: float) -> None:
        self._chance = chance
        self._rate_at_threshold = float(rate_at((1 + chance) / 2, chance=chance, lapse=LAPSE))
        self._elapsed = (trial - 1) * math.log(2)
        self._log_level = np.log(level)
        self._correct = correct

    def cost(self, point: Array) -> tuple[float, Array]:
        """Return minus the log likelihood, and its gradient."""
        start, asymptote, half_time, shape = np.exp(point)
        to_learn = np.exp(-self._elapsed / half_time)
        threshold = asymptote + (start - asymptote) * to_learn
        exponent = np.minimum(shape * (self._log_level - np.log(threshold)), MOST_EXPONENT)
        rate = self._rate_at_threshold * np.exp(exponent)
        below_top = missed(rate, chance=self._chance, lapse=LAPSE)
        error = LAPSE + below_top
        signed = np.where(self._correct, 1 - error, -error)  # the probability of what happened, negative for an error
        by_exponent = below_top * rate / signed
        by_threshold = -shape * by_exponent / threshold
        by_start = by_threshold @ to_learn
        by_half_time = (start - asymptote) / half_time * ((by_threshold * to_learn) @ self._elapsed)
        gradient = [start * by_start, asymptote * (by_threshold.sum() - by_start), by_half_time, by_exponent @ exponent]
        return -float(np.log(np.abs(signed)).sum()), -np.array(gradient)

    def constant_cost(self, point: Array) -> tuple[float, Array]:
        """Return the cost and its gradient for a threshold that does not change, from its logarithm and the shape's."""
        log_threshold, log_shape = point
        cost, gradient = self.cost(np.array([log_threshold, log_threshold, 0, log_shape]))
        return cost, np.array([gradient[0] + gradient[1], gradient[3]])


class _Bounds(NamedTuple):
    """The lower and the upper bound of each parameter's logarithm."""

    start: tuple[float, float]
    asymptote: tuple[float, float]
    half_time: tuple[float, float]
    shape: tuple[float, float]

    @classmethod
    def of(cls, level: Array, last_trial: float) -> "_Bounds":
        """Return the bounds that TEfits uses."""
        thresholds = math.log(level.min() / 10), math.log(2 * level.max())
        half_times = math.log(_SHORTEST_HALF_TIME), math.log((last_trial - 1) / 2)
        return cls(start=thresholds, asymptote=thresholds, half_time=half_times, shape=tuple(np.log(_SHAPES)))


def _fit_changing(likelihood: _Likelihood, bounds: _Bounds, constant: Array) -> tuple[optimize.OptimizeResult, bool]:
    """Fit the curve from the fit of a constant threshold, and tell whether an extreme half-time fits about as well.

    The likelihood can have several peaks along the half-time, so that is first held at each of a few values.
    """

    def fit(point: Array, within: _Bounds, tolerance: float) -> optimize.OptimizeResult:
        return optimize.minimize(likelihood.cost, point, jac=True, bounds=within, options={"ftol": tolerance})

    threshold, shape = constant
    profile = []
    for half_time in np.linspace(*bounds.half_time, 4):
        held = bounds._replace(half_time=(half_time, half_time))
        profile.append(fit(np.array([threshold, threshold, half_time, shape]), held, tolerance=1e-6))
    best_held = min(profile, key=lambda found: found.fun).x
    # With a short half-time the data hardly constrain the start, so the highest start is tried too.
    sudden_fall = np.array([bounds.start[1], threshold, bounds.half_time[0], shape])
    best = min((fit(point, bounds, tolerance=1e-11) for point in (best_held, sudden_fall)), key=lambda found: found.fun)
    return best, bool(min(profile[0].fun, profile[-1].fun) - best.fun < LOG_LIKELIHOOD_95)


def fit_curve(trial: Array, level: Array, correct: NDArray[np.bool_], chance: float = 0.5) -> Curve | None:
    """Fit one person's learning curve. Return None with too few trials, only one level, or answers all alike.

    Parameters
    ----------
    trial : (trials,)
        Each trial's number, counted from 1. There may be gaps.
    level : (trials,)
        Above 0, in the unit that the thresholds are to have.
    correct : (trials,)
        Whether the answer was right.
    """
    if len(trial) < FEWEST_TRIALS or np.ptp(level) == 0 or correct.all() or not correct.any():
        return None
    last = trial.max()
    likelihood = _Likelihood(trial, level, correct, chance)
    bounds = _Bounds.of(level, last)
    first_guess = [np.log(level).mean(), math.log(2)]
    flat = optimize.minimize(likelihood.constant_cost, first_guess, jac=True, bounds=(bounds.start, bounds.shape))
    best, half_time_is_weak = _fit_changing(likelihood, bounds, flat.x)
    lowest, highest = bounds.start
    start, asymptote, half_time, shape = np.exp(best.x).tolist()
    fifths = np.array_split(np.log(threshold_at(np.arange(1, last + 1), start, asymptote, half_time)), 5)
    return Curve(
        start=start,
        asymptote=asymptote,
        half_time_trials=half_time,
        shape=shape,
        early=math.exp(fifths[0].mean()),
        late=math.exp(fifths[-1].mean()),
        n_trials=int(last),
        percent_correct=50 * (1 + chance),
        half_time_is_weak=half_time_is_weak,
        at_bound=not all(lowest + _AT_BOUND < value < highest - _AT_BOUND for value in best.x[:2]),
    )
