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
"""A threshold is held within this factor of the levels tested in its cell. Beyond that it would be a guess."""
_SLOPE_PRIOR_SD = 0.75
_THRESHOLD_PRIOR_SD = 2.0  # about the mean logarithm of the cell's levels
_LONGEST_STEP = 0.7
_CONVERGED = 1e-4
_MOST_STEPS = 200
_LEAST_ERROR = 1e-9
_SLOPE_GRID = np.linspace(-4.5, 3, 9)  # in standard errors from the peak, whose slope a staircase overestimates
_THRESHOLD_GRID = np.sinh(np.linspace(-3.4, 3.4, 31))
Codes = NDArray[np.int64]


class AnswerCounts(NamedTuple):
    """Counts of answers, with a row for each cell and level. The rows are sorted by cell, and every cell has some."""

    cell: Codes
    level: Array
    """The level of each row, which is above 0."""
    right: Array
    total: Array


class PsychometricFunction(Protocol):
    """A psychometric function of u = slope · ln(level/threshold)."""

    usual_slope: float
    """The slope at the centre of the prior."""

    def at(self, u: Array, cell: Codes) -> tuple[Array, Array]:
        """Return the probability of a right answer, and its derivative by u."""


def target_of(percent_correct: float | None, *, chance: float, lapse: float) -> float:
    """Return the share of right answers that a threshold stands for.

    It is the share that the procedure aims at. If there is none, or it lies near chance or the ceiling, it is the share
    at the Weibull function's α.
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
    """The rate of hits, where d′ is a power of the level and is 1 at the threshold.

    Each cell's rate of false alarms gives its criterion.
    """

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
    """The rate of right answers, where trials without the signal have a level too, such as the time to a mask.

    d′ is as in `YesNo`. The false alarms then change with the level, and each cell's criterion c is what stays fixed.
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
    """The fitted thresholds, in the unit of the levels. Each array has a value for each cell."""

    level: Array
    at_bound: NDArray[np.bool_]
    slope: Array
    low: Array
    high: Array
    """`low` and `high` are the 95% interval, if it was asked for. At a bound, its far end is NaN."""
    log_posterior: Array
    """The log posterior of the cell's family, at its peak."""


class _Peak(NamedTuple):
    """The log thresholds and log slopes at the posterior's peak, with their marginal standard errors."""

    threshold: Array
    threshold_error: Array
    slope: Array
    slope_error: Array
    log_posterior: Array


class _ScoringStep(NamedTuple):
    """The log posterior of each family at one point, and the step that Fisher scoring takes from there."""

    log_posterior: Array
    threshold_step: Array
    slope_step: Array
    threshold_error: Array
    slope_error: Array


class _Posterior:
    """The joint posterior of each cell's log threshold and each family's log slope."""

    def __init__(self, answers: AnswerCounts, family: Codes, function: PsychometricFunction) -> None:
        self._answers = answers
        self._family = family
        self._function = function
        self._log_level = np.log(answers.level)
        self.usual_slope = math.log(function.usual_slope)
        self.centre = np.bincount(answers.cell, answers.total * self._log_level) / np.bincount(
            answers.cell, answers.total
        )

    def score(self, threshold: Array, slope: Array, wanted: NDArray[np.bool_]) -> _ScoringStep:
        """Take one step of Fisher scoring for the families that are `wanted`. The others' results mean nothing."""
        family = self._family
        rows = np.flatnonzero(wanted[family][self._answers.cell])
        cell, right, total = self._answers.cell[rows], self._answers.right[rows], self._answers.total[rows]
        steepness = np.exp(slope)[family]
        u = steepness[cell] * (self._log_level[rows] - threshold[cell])
        p, derivative = self._function.at(u, cell)
        weight = derivative / (p * (1 - p))
        by_u = weight * (right - total * p)
        information = weight * derivative * total

        def in_cells(values: Array) -> Array:
            return np.asarray(np.bincount(cell, values, minlength=len(family)), dtype=float)

        def in_families(values: Array) -> Array:
            return np.asarray(np.bincount(family, values), dtype=float)

        off_centre = (threshold - self.centre) / _THRESHOLD_PRIOR_SD
        off_slope = (slope - self.usual_slope) / _SLOPE_PRIOR_SD
        log_likelihood = in_cells(right * np.log(p) + (total - right) * np.log1p(-p))
        by_threshold = -steepness * in_cells(by_u) - off_centre / _THRESHOLD_PRIOR_SD
        by_slope = in_families(in_cells(by_u * u)) - off_slope / _SLOPE_PRIOR_SD
        # Cells are linked only by their slope, so the equations are solved by eliminating the thresholds.
        threshold_information = steepness**2 * in_cells(information) + _THRESHOLD_PRIOR_SD**-2
        coupling = -steepness * in_cells(information * u) / threshold_information
        slope_information = (
            in_families(in_cells(information * u**2) - coupling**2 * threshold_information) + _SLOPE_PRIOR_SD**-2
        )
        slope_step = (by_slope - in_families(coupling * by_threshold)) / slope_information
        return _ScoringStep(
            log_posterior=in_families(log_likelihood - off_centre**2 / 2) - off_slope**2 / 2,
            threshold_step=by_threshold / threshold_information - coupling * slope_step[family],
            slope_step=slope_step,
            threshold_error=np.sqrt(1 / threshold_information + coupling**2 / slope_information[family]),
            slope_error=slope_information**-0.5,
        )

    def interval(self, peak: _Peak) -> Array:
        """Return each log threshold's central 95% interval, as (2, cells), from a grid of thresholds and slopes."""
        family, (cell, _, right, total) = self._family, self._answers
        thresholds = peak.threshold + np.outer(_THRESHOLD_GRID, peak.threshold_error)
        slopes = peak.slope + np.outer(_SLOPE_GRID, peak.slope_error)
        starts = np.searchsorted(cell, np.arange(len(family)))
        log_density = np.empty((len(slopes), *thresholds.shape))
        log_ratio = self._log_level - thresholds[:, cell]
        for at_slope, slope in zip(log_density, slopes, strict=True):
            p, _ = self._function.at(np.exp(slope)[family][cell] * log_ratio, cell)
            at_slope[:] = np.add.reduceat(right * np.log(p) + (total - right) * np.log1p(-p), starts, axis=1)
        log_density += np.log(np.gradient(_THRESHOLD_GRID))[:, None]
        log_density -= ((thresholds - self.centre) / _THRESHOLD_PRIOR_SD) ** 2 / 2
        of_cells = special.logsumexp(log_density, axis=1)
        of_slopes = np.array([np.bincount(family, row) for row in of_cells])
        weights = special.softmax(of_slopes - ((slopes - self.usual_slope) / _SLOPE_PRIOR_SD) ** 2 / 2, axis=0)
        mass = (weights[:, None, family] * np.exp(log_density - of_cells[:, None])).sum(axis=0)
        shares = special.ndtri(np.clip(mass.cumsum(axis=0)[:-1], _LEAST_ERROR, 1 - _LEAST_ERROR))
        edges = (thresholds[1:] + thresholds[:-1]) / 2
        ends = special.ndtri([0.025, 0.975])
        return np.array([np.interp(ends, z, cell_edges) for z, cell_edges in zip(shares.T, edges.T, strict=True)]).T


def _find_peak(posterior: _Posterior, family: Codes) -> _Peak:
    """Find the posterior's peak by Fisher scoring. A step that lowers the posterior is halved and tried again."""
    count = int(family.max()) + 1
    threshold, slope = posterior.centre, np.full(count, posterior.usual_slope)
    threshold_step, slope_step = np.zeros(len(family)), np.zeros(count)
    threshold_error, slope_error = np.zeros(len(family)), np.zeros(count)
    log_posterior = np.full(count, -np.inf)
    moving = np.ones(count, dtype=bool)
    for _ in range(_MOST_STEPS):
        tried = posterior.score(threshold + threshold_step, slope + slope_step, moving)
        higher = moving & (tried.log_posterior >= log_posterior)
        taken = higher[family]
        threshold, slope = threshold + taken * threshold_step, slope + higher * slope_step
        log_posterior = np.where(higher, tried.log_posterior, log_posterior)
        threshold_error = np.where(taken, tried.threshold_error, threshold_error)
        slope_error = np.where(higher, tried.slope_error, slope_error)
        threshold_step = np.where(taken, tried.threshold_step, threshold_step / 2)
        slope_step = np.where(higher, tried.slope_step, slope_step / 2)
        length = np.abs(slope_step)
        np.maximum.at(length, family, np.abs(threshold_step))
        shortened = _LONGEST_STEP / np.maximum(length, _LONGEST_STEP)
        threshold_step, slope_step = threshold_step * shortened[family], slope_step * shortened
        moving &= length > _CONVERGED
        if not moving.any():
            break
    return _Peak(threshold, threshold_error, slope, slope_error, log_posterior)


def fit_thresholds(
    answers: AnswerCounts, family: Codes, function: PsychometricFunction, *, intervals: bool = False
) -> Thresholds:
    """Fit a threshold to every cell, and a slope to every family.

    Parameters
    ----------
    family : (cells,)
        Each cell's family, numbered from 0 with no gaps.
    """
    posterior = _Posterior(answers, family, function)
    peak = _find_peak(posterior, family)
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
        log_posterior=peak.log_posterior[family],
    )
