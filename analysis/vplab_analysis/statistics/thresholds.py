"""Thresholds from the likelihood of every trial, with one slope for the cells of a family.

A cell is one session, task and condition. A family is one person's cells whose levels have one unit. Weak normal priors
on the logarithms keep every fit finite. Any number of families are fitted at once, by Fisher scoring. The
intervals come from the whole posterior, since its curvature alone makes them too narrow after a short staircase.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array
from vplab_course.psychometric import MOST_EXPONENT, missed, rate_at, share_at_alpha

REACH = 2
"""A threshold is held within this factor of the levels that its cell had. Beyond that it would be a guess."""
_SLOPE_PRIOR_SD = 0.75
_THRESHOLD_PRIOR_SD = 2.0  # about the mean logarithm of the cell's levels
_LONGEST_STEP = 0.7
_SETTLED = 1e-4
_MOST_STEPS = 200
_LEAST_ERROR = 1e-9
_SLOPE_GRID = np.linspace(-4.5, 3, 9)  # in standard errors from the peak, which a staircase makes too steep
_THRESHOLD_GRID = np.sinh(np.linspace(-3.4, 3.4, 31))
Codes = NDArray[np.int64]


class AnswerCounts(NamedTuple):
    """Counts of answers. Each array has a value for each row. The rows run through every cell, in order."""

    cell: Codes
    level: Array
    """Above 0."""
    right: Array
    total: Array


class PsychometricFunction(Protocol):
    """A psychometric function of u = slope · ln(level/threshold)."""

    usual_slope: float
    """The middle of the prior."""

    def at(self, u: Array, cell: Codes) -> tuple[Array, Array]:
        """Return the probability of a right answer, and its derivative by u."""


def target_of(percent_correct: float | None, *, chance: float, lapse: float) -> float:
    """Return the share of right answers that a threshold stands for.

    That is the procedure's. Without one, or where it aims at the function's floor or top, it is the Weibull's α.
    """
    rise = 1 - lapse - chance
    if percent_correct is not None and 0.05 < (percent_correct / 100 - chance) / rise < 0.99:
        return percent_correct / 100
    return share_at_alpha(chance=chance, lapse=lapse)


class ForcedChoice:
    """Weibull functions that rise from `chance` to 1 − `lapse`, and pass each cell's `target` at its threshold."""

    usual_slope = 2.0

    def __init__(self, *, chance: Array, target: Array, lapse: float) -> None:
        self._lapse = max(lapse, _LEAST_ERROR)
        self._chance = chance
        self._shift = np.log(rate_at(target, chance=chance, lapse=self._lapse))

    def at(self, u: Array, cell: Codes) -> tuple[Array, Array]:
        """Return the probability of a right answer, and its derivative by u."""
        rate = np.exp(np.minimum(u + self._shift[cell], MOST_EXPONENT))
        below_top = missed(rate, chance=self._chance[cell], lapse=self._lapse)
        return 1 - self._lapse - below_top, below_top * rate


class YesNo:
    """Hits where d′ is a power of the level, and 1 at the threshold. Each cell's false alarms give its criterion."""

    usual_slope = 1.0

    def __init__(self, *, false_alarm_rate: Array, lapse: float) -> None:
        self._top = 1 - max(lapse, _LEAST_ERROR)
        self._z = special.ndtri(false_alarm_rate)

    def at(self, u: Array, cell: Codes) -> tuple[Array, Array]:
        """Return the probability of a hit, and its derivative by u."""
        d_prime = np.exp(np.minimum(u, MOST_EXPONENT))
        z = d_prime + self._z[cell]
        return self._top * special.ndtr(z), self._top * d_prime * np.exp(-(z**2) / 2) / math.sqrt(math.tau)


class YesNoAtEachLevel:
    """Right answers with and without the signal, where both show the level, as with the time to a mask.

    d′ is as in `YesNo`. False alarms then change with the level too, and it is each cell's c that stays.
    """

    usual_slope = 1.0

    def __init__(self, *, criterion: Array, lapse: float) -> None:
        self._lapse = max(lapse, _LEAST_ERROR)
        self._criterion = criterion

    def at(self, u: Array, cell: Codes) -> tuple[Array, Array]:
        """Return the probability of a right answer, and its derivative by u."""
        half = np.exp(np.minimum(u, MOST_EXPONENT)) / 2
        hit, rejection = half - self._criterion[cell], half + self._criterion[cell]
        scale = (1 - 2 * self._lapse) / 2
        density = (np.exp(-(hit**2) / 2) + np.exp(-(rejection**2) / 2)) / math.sqrt(math.tau)
        return self._lapse + scale * (special.ndtr(hit) + special.ndtr(rejection)), scale * half * density


class Thresholds(NamedTuple):
    """Each array has a value for each cell, in the unit of its levels."""

    level: Array
    at_bound: NDArray[np.bool_]
    slope: Array
    low: Array
    high: Array
    """The 95% interval, if it was asked for. At a bound, it has no far end."""
    height: Array
    """The log posterior of its family at the peak."""


class _Peak(NamedTuple):
    """The best log thresholds and log slopes, with the standard errors that each has by itself."""

    threshold: Array
    threshold_error: Array
    slope: Array
    slope_error: Array
    height: Array


class _Scored(NamedTuple):
    """The log posterior of each family at one point, and where Fisher scoring goes from there."""

    height: Array
    threshold_step: Array
    slope_step: Array
    threshold_error: Array
    slope_error: Array


class _Posterior:
    """Of each cell's log threshold and each family's log slope."""

    def __init__(self, answers: AnswerCounts, family: Codes, function: PsychometricFunction) -> None:
        self._answers = answers
        self._family = family
        self._function = function
        self._log_level = np.log(answers.level)
        self.usual_slope = math.log(function.usual_slope)
        self.centre = np.bincount(answers.cell, answers.total * self._log_level) / np.bincount(
            answers.cell, answers.total
        )

    def score(self, threshold: Array, slope: Array, wanted: NDArray[np.bool_]) -> _Scored:
        """Evaluate the families that are `wanted`. The others' figures mean nothing."""
        family = self._family
        rows = np.flatnonzero(wanted[family][self._answers.cell])
        cell, right, total = self._answers.cell[rows], self._answers.right[rows], self._answers.total[rows]
        steepness = np.exp(slope)[family]
        u = steepness[cell] * (self._log_level[rows] - threshold[cell])
        p, rise = self._function.at(u, cell)
        weight = rise / (p * (1 - p))
        surprise = weight * (right - total * p)
        information = weight * rise * total

        def in_cells(values: Array) -> Array:
            return np.asarray(np.bincount(cell, values, minlength=len(family)), dtype=float)

        def in_families(values: Array) -> Array:
            return np.asarray(np.bincount(family, values), dtype=float)

        off_centre = (threshold - self.centre) / _THRESHOLD_PRIOR_SD
        off_slope = (slope - self.usual_slope) / _SLOPE_PRIOR_SD
        likelihood = in_cells(right * np.log(p) + (total - right) * np.log1p(-p))
        by_threshold = -steepness * in_cells(surprise) - off_centre / _THRESHOLD_PRIOR_SD
        by_slope = in_families(in_cells(surprise * u)) - off_slope / _SLOPE_PRIOR_SD
        # Cells meet only through their slope, so the equations are solved by eliminating the thresholds.
        own = steepness**2 * in_cells(information) + _THRESHOLD_PRIOR_SD**-2
        pull = -steepness * in_cells(information * u) / own
        of_slope = in_families(in_cells(information * u**2) - pull**2 * own) + _SLOPE_PRIOR_SD**-2
        slope_step = (by_slope - in_families(pull * by_threshold)) / of_slope
        return _Scored(
            height=in_families(likelihood - off_centre**2 / 2) - off_slope**2 / 2,
            threshold_step=by_threshold / own - pull * slope_step[family],
            slope_step=slope_step,
            threshold_error=np.sqrt(1 / own + pull**2 / of_slope[family]),
            slope_error=of_slope**-0.5,
        )

    def interval(self, peak: _Peak) -> Array:
        """Return each log threshold's central 95%, as (2, cells), from a grid of thresholds at each of some slopes."""
        family, (cell, _, right, total) = self._family, self._answers
        thresholds = peak.threshold + np.outer(_THRESHOLD_GRID, peak.threshold_error)
        slopes = peak.slope + np.outer(_SLOPE_GRID, peak.slope_error)
        starts = np.searchsorted(cell, np.arange(len(family)))
        heights = np.empty((len(slopes), *thresholds.shape))
        above = self._log_level - thresholds[:, cell]
        for height, slope in zip(heights, slopes, strict=True):
            p, _ = self._function.at(np.exp(slope)[family][cell] * above, cell)
            height[:] = np.add.reduceat(right * np.log(p) + (total - right) * np.log1p(-p), starts, axis=1)
        heights += np.log(np.gradient(_THRESHOLD_GRID))[:, None]
        heights -= ((thresholds - self.centre) / _THRESHOLD_PRIOR_SD) ** 2 / 2
        of_cells = special.logsumexp(heights, axis=1)
        of_slopes = np.array([np.bincount(family, row) for row in of_cells])
        weights = special.softmax(of_slopes - ((slopes - self.usual_slope) / _SLOPE_PRIOR_SD) ** 2 / 2, axis=0)
        mass = (weights[:, None, family] * np.exp(heights - of_cells[:, None])).sum(axis=0)
        shares = special.ndtri(np.clip(mass.cumsum(axis=0)[:-1], _LEAST_ERROR, 1 - _LEAST_ERROR))
        edges = (thresholds[1:] + thresholds[:-1]) / 2
        ends = special.ndtri([0.025, 0.975])
        return np.array([np.interp(ends, own, at) for own, at in zip(shares.T, edges.T, strict=True)]).T


def _climb(posterior: _Posterior, family: Codes) -> _Peak:
    """Find the peak. A step that descends is halved."""
    count = int(family.max()) + 1
    threshold, slope = posterior.centre, np.full(count, posterior.usual_slope)
    threshold_step, slope_step = np.zeros(len(family)), np.zeros(count)
    threshold_error, slope_error = np.zeros(len(family)), np.zeros(count)
    height = np.full(count, -np.inf)
    moving = np.ones(count, dtype=bool)
    for _ in range(_MOST_STEPS):
        tried = posterior.score(threshold + threshold_step, slope + slope_step, moving)
        higher = moving & (tried.height >= height)
        taken = higher[family]
        threshold, slope = threshold + taken * threshold_step, slope + higher * slope_step
        height = np.where(higher, tried.height, height)
        threshold_error = np.where(taken, tried.threshold_error, threshold_error)
        slope_error = np.where(higher, tried.slope_error, slope_error)
        threshold_step = np.where(taken, tried.threshold_step, threshold_step / 2)
        slope_step = np.where(higher, tried.slope_step, slope_step / 2)
        length = np.abs(slope_step)
        np.maximum.at(length, family, np.abs(threshold_step))
        shortened = _LONGEST_STEP / np.maximum(length, _LONGEST_STEP)
        threshold_step, slope_step = threshold_step * shortened[family], slope_step * shortened
        moving &= length > _SETTLED
        if not moving.any():
            break
    return _Peak(threshold, threshold_error, slope, slope_error, height)


def fit_thresholds(
    answers: AnswerCounts, family: Codes, function: PsychometricFunction, *, intervals: bool = False
) -> Thresholds:
    """Fit every cell.

    Parameters
    ----------
    family : (cells,)
        Each cell's, numbered from 0 with no gaps.
    """
    posterior = _Posterior(answers, family, function)
    peak = _climb(posterior, family)
    lowest, highest = np.full(len(family), np.inf), np.zeros(len(family))
    np.minimum.at(lowest, answers.cell, answers.level / REACH)
    np.maximum.at(highest, answers.cell, answers.level * REACH)
    level = np.exp(peak.threshold)
    low, high = np.exp(posterior.interval(peak)) if intervals else np.full((2, len(family)), np.nan)
    below, above = level < lowest, level > highest
    level = np.clip(level, lowest, highest)
    return Thresholds(
        level=level,
        at_bound=below | above,
        slope=np.exp(peak.slope)[family],
        low=np.where(below, np.nan, np.minimum(low, level)),
        high=np.where(above, np.nan, np.maximum(high, level)),
        height=peak.height[family],
    )
