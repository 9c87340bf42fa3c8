"""Trial-by-trial learning curves, as in TEfits (Cochrane, 2020), with its link, its constants and its bounds.

The threshold on trial t is `asymptote + (start − asymptote) · 2^(−(t − 1)/half_time)`. It is that of a Weibull function
at 75% correct, and all is fitted by Bernoulli likelihood.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from vplab_core.arrays import Array

PERCENT_CORRECT = 75
LAPSE = 0.005
FEWEST_TRIALS = 50
_RATE_AT_THRESHOLD = math.log((0.5 - LAPSE) / (1 - LAPSE - PERCENT_CORRECT / 100))
_SHORTEST_HALF_TIME = 2.03
_SHAPES = (0.1, 10)
_CLEARLY_WORSE = 1.92  # in log likelihood: the end of a 95% profile interval
_AT_BOUND = 1e-3


class Curve(NamedTuple):
    """One fit."""

    start: float
    asymptote: float
    half_time_trials: float
    shape: float
    """The Weibull function's exponent."""
    early: float
    """The geometric mean threshold over the first fifth of the trials. The start can rest on a handful of them."""
    late: float
    """The same over the last fifth. The asymptote can lie far beyond."""
    n_trials: int
    """The number of the last trial."""
    p_change: float
    """The likelihood ratio against a constant threshold, on 3 degrees of freedom. 2 are too few with staircases."""
    half_time_is_weak: bool
    """Whether the shortest or the longest half-time allowed fits about as well."""
    at_bound: bool
    """Whether the start or the asymptote lies where the levels no longer fix it."""


def threshold_at(trial: Array | float, start: float, asymptote: float, half_time_trials: float) -> Array:
    """Return the threshold on trials that are counted from 1."""
    return np.asarray(asymptote + (start - asymptote) * np.exp2((1 - trial) / half_time_trials))


class _Likelihood:
    """Of the logarithms of the start, the asymptote, the half-time and the shape."""

    def __init__(self, trial: Array, level: Array, correct: NDArray[np.bool_]) -> None:
        self._elapsed, self._log_level, self._correct = (trial - 1) * math.log(2), np.log(level), correct

    def cost(self, point: Array) -> tuple[float, Array]:
        """Return minus the log likelihood, and its gradient."""
        start, asymptote, half_time, shape = np.exp(point)
        left = np.exp(-self._elapsed / half_time)
        threshold = asymptote + (start - asymptote) * left
        exponent = np.minimum(shape * (self._log_level - np.log(threshold)), 6)
        rate = _RATE_AT_THRESHOLD * np.exp(exponent)
        missed = (0.5 - LAPSE) * np.exp(-rate)
        signed = self._correct - (LAPSE + missed)  # the probability of what happened, negative for an error
        by_exponent = missed * rate / signed
        by_threshold = -shape * by_exponent / threshold
        by_start = by_threshold @ left
        by_half_time = (start - asymptote) / half_time * ((by_threshold * left) @ self._elapsed)
        gradient = [start * by_start, asymptote * (by_threshold.sum() - by_start), by_half_time, by_exponent @ exponent]
        return -float(np.log(np.abs(signed)).sum()), -np.array(gradient)

    def constant_cost(self, point: Array) -> tuple[float, Array]:
        """Return the same for one threshold and the shape."""
        cost, gradient = self.cost(np.array([point[0], point[0], 0, point[1]]))
        return cost, np.array([gradient[0] + gradient[1], gradient[3]])


def fit_curve(trial: Array, level: Array, correct: NDArray[np.bool_]) -> Curve | None:
    """Fit trials with levels above 0. There is no curve from too few trials, one level, or answers all alike."""
    if len(trial) < FEWEST_TRIALS or np.ptp(level) == 0 or correct.all() or not correct.any():
        return None
    likelihood, last = _Likelihood(trial, level, correct), trial.max()
    levels, shapes = (math.log(level.min() / 10), math.log(2 * level.max())), tuple(np.log(_SHAPES))
    times = math.log(_SHORTEST_HALF_TIME), math.log((last - 1) / 2)

    def fit(point: Array, half_times: tuple[float, float], tolerance: float) -> optimize.OptimizeResult:
        bounds = levels, levels, half_times, shapes
        return optimize.minimize(likelihood.cost, point, jac=True, bounds=bounds, options={"ftol": tolerance})

    first_guess = [np.log(level).mean(), math.log(2)]
    flat = optimize.minimize(likelihood.constant_cost, first_guess, jac=True, bounds=(levels, shapes))
    # The likelihood can have several peaks along the half-time, and a short one hardly tells where to start.
    profile = [fit(np.array([flat.x[0], flat.x[0], t, flat.x[1]]), (t, t), 1e-6) for t in np.linspace(*times, 4)]
    points = [min(profile, key=lambda found: found.fun).x, np.array([levels[1], flat.x[0], times[0], flat.x[1]])]
    best = min((fit(point, times, 1e-11) for point in points), key=lambda found: found.fun)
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
        p_change=float(special.chdtrc(3, max(2 * (flat.fun - best.fun), 0))),
        half_time_is_weak=bool(min(profile[0].fun, profile[-1].fun) - best.fun < _CLEARLY_WORSE),
        at_bound=not all(levels[0] + _AT_BOUND < value < levels[1] - _AT_BOUND for value in best.x[:2]),
    )
