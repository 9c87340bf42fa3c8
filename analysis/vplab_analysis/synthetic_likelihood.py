"""Fitting a model that can only be simulated to people's scores, by a synthetic likelihood (Wood, 2010).

Observers are played at many points of the values' ranges, each of which runs from −1 to 1. A polynomial gives their
mean scores at any point, and its residuals how one observer's scores scatter. The prior is flat within the ranges.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, special
from vplab_core.arrays import Array

LEVEL = 0.9
"""Of the intervals."""
CELL = ["stage", "day", "task"]
_DEGREE = 5
_GRID = 25  # points along each value
_ZOOMS = 3
_NEGLIGIBLE = 10  # in log likelihood, below the peak
_SAMPLES = 4000
_NEARBY_SHARE = 0.3  # of the observers, whose residuals give the scatter at a point
_STEP = 1e-3
_PRIOR_PRECISION = 3  # of a flat prior from −1 to 1
_UNDETERMINED_WIDTH = 1.2
_EDGE = 0.95


def by_cell(scores: pd.DataFrame, who: str) -> pd.DataFrame:
    """Give each observer or person a row, with a column for each stage, day and task."""
    return scores.pivot_table("score", index=who, columns=CELL, sort=False)


def _terms(points: Array) -> Array:
    """Return the products of Legendre polynomials up to `_DEGREE`, as (points, terms)."""
    each = np.polynomial.legendre.legvander(points, _DEGREE)
    degrees = [own for own in itertools.product(range(_DEGREE + 1), repeat=points.shape[1]) if sum(own) <= _DEGREE]
    return np.asarray(each[:, np.arange(points.shape[1]), np.array(degrees)].prod(axis=2))


class Emulator:
    """What one group's observers would score at any point.

    Parameters
    ----------
    points
        Shaped (observers, values).
    scores
        As `by_cell` gives them, with the number of each observer's point as the index.
    """

    def __init__(self, points: Array, scores: pd.DataFrame) -> None:
        scores = scores.dropna(axis=1, thresh=len(scores) // 2).dropna()
        self.cells = scores.columns
        self._points = points[scores.index]
        terms = _terms(self._points)
        self._coefficients = linalg.lstsq(terms, scores.to_numpy())[0]
        self._residuals = (scores.to_numpy() - terms @ self._coefficients) / np.sqrt(1 - terms.shape[1] / len(terms))
        self._leverage = linalg.inv(terms.T @ terms)

    def means(self, points: Array) -> Array:
        """Return the mean scores, as (points, cells)."""
        return np.asarray(_terms(points) @ self._coefficients)

    def covariance(self, point: Array, *, people: int) -> Array:
        """Return that of one observer's scores near a point. It holds their part of the polynomial's own error."""
        count = max(round(_NEARBY_SHARE * len(self._points)), 5 * len(self.cells))
        nearby = self._residuals[np.linalg.norm(self._points - point, axis=1).argsort()[:count]]
        (terms,) = _terms(point[None])
        scatter = nearby.T @ nearby / max(len(nearby) - len(self.cells) - 1, 1) + 1e-8 * np.eye(len(self.cells))
        return np.asarray(scatter * (1 + people * terms @ self._leverage @ terms))


class _Alike(NamedTuple):
    """People of one group who have the same cells."""

    emulator: Emulator
    cells: NDArray[np.intp]
    scores: Array
    """Shaped (people, their cells)."""
    in_group: int

    def precision(self, point: Array) -> Array:
        covariance = self.emulator.covariance(point, people=self.in_group)
        return np.asarray(linalg.inv(covariance[np.ix_(self.cells, self.cells)]))

    def means(self, points: Array) -> Array:
        return self.emulator.means(points)[:, self.cells]


def _sorted_by_cells(emulators: Mapping[str, Emulator], people: Mapping[str, pd.DataFrame]) -> list[_Alike]:
    alike = []
    for group, table in people.items():
        scores = table.reindex(columns=emulators[group].cells).to_numpy(float)
        has = np.isfinite(scores)
        for pattern in np.unique(has[has.any(axis=1)], axis=0):
            own = scores[(has == pattern).all(axis=1)][:, pattern]
            alike.append(_Alike(emulators[group], np.flatnonzero(pattern), own, in_group=len(scores)))
    return alike


def _posterior_sample(alike: list[_Alike], count: int, rng: np.random.Generator) -> Array:
    """Draw from the posterior on a grid, which closes in on where it is not negligible."""
    low, high, middle = np.full(count, -1.0), np.ones(count), np.zeros(count)
    for _ in range(_ZOOMS):
        step = (high - low) / _GRID
        points = low + step * (np.indices([_GRID] * count).reshape(count, -1).T + 0.5)
        height = np.zeros(len(points))
        for each in alike:
            misses = each.means(points) - each.scores.mean(axis=0)
            height -= len(each.scores) / 2 * (misses @ each.precision(middle) * misses).sum(axis=1)
        weights = special.softmax(height)
        middle = weights @ points
        likely = points[height > height.max() - _NEGLIGIBLE]
        low, high = np.maximum(likely.min(axis=0) - 2 * step, -1), np.minimum(likely.max(axis=0) + 2 * step, 1)
    return np.asarray(rng.choice(points, _SAMPLES, p=weights) + step * rng.uniform(-0.5, 0.5, (_SAMPLES, count)))


def _spread_of_people(alike: list[_Alike], point: Array) -> Array:
    """Return the SD that each value's estimate gains because people differ more than observers of one model do.

    It sets the sandwich estimate of the variance against the model's own.
    """
    information = np.zeros((len(point), len(point)))
    pulls = []
    for each in alike:
        (mean,) = each.means(point[None])
        slopes = (each.means(point + _STEP * np.eye(len(point))) - mean) / _STEP
        weighted = slopes @ each.precision(point)
        information += len(each.scores) * weighted @ slopes.T
        pulls.append((each.scores - mean) @ weighted.T)
    inverse = linalg.inv(information + _PRIOR_PRECISION * np.eye(len(point)))
    influences = np.concatenate(pulls) @ inverse
    if (people := len(influences)) < 2:
        return np.zeros(len(point))
    excess = people * influences.var(axis=0, ddof=1) - np.diag(inverse @ information @ inverse)
    tail = (1 + LEVEL) / 2
    return np.asarray(np.sqrt(np.maximum(excess, 0)) * special.stdtrit(people - 1, tail) / special.ndtri(tail))


class Fit(NamedTuple):
    """A sample of the posterior, shaped (draws, values)."""

    sample: Array

    @property
    def middle(self) -> Array:
        """Each value's median."""
        return np.asarray(np.median(self.sample, axis=0))

    @property
    def interval(self) -> Array:
        """Each value's lower and upper end, as (2, values)."""
        return np.asarray(np.quantile(self.sample, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0))

    @property
    def doubts(self) -> list[str]:
        """For each value, why the data do not determine it, or nothing if they do."""
        doubts = []
        for low, high in self.interval.T:
            if high - low > _UNDETERMINED_WIDTH:
                doubts.append("the data hardly narrow its range")
            elif low < -_EDGE or high > _EDGE:
                doubts.append(f"it may lie {'below' if low < -_EDGE else 'above'} the range that was searched")
            else:
                doubts.append("")
        return doubts


def fit(emulators: Mapping[str, Emulator], people: Mapping[str, pd.DataFrame], *, values: int) -> Fit:
    """Fit one set of values to everyone. Both mappings are by group, and people are as `by_cell` gives them."""
    rng = np.random.default_rng(0)
    alike = _sorted_by_cells(emulators, people)
    sample = _posterior_sample(alike, values, rng)
    sample += rng.normal(0, _spread_of_people(alike, sample.mean(axis=0)), sample.shape)
    return Fit(sample.clip(-1, 1))


def predictions(found: Fit, emulator: Emulator, people: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cell: the `model`'s mean score and the `people`'s, each with the ends of its interval."""
    low, middle, high = np.quantile(emulator.means(found.sample), [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2], axis=0)
    scores = people.reindex(columns=emulator.cells)
    reach = scores.sem() * special.stdtrit(scores.count() - 1, (1 + LEVEL) / 2)
    seen = {"n": scores.count(), "people": scores.mean(), "people_low": scores.mean() - reach}
    seen["people_high"] = scores.mean() + reach
    return pd.DataFrame(seen).assign(model=middle, model_low=low, model_high=high).reset_index()
