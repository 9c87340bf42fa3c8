"""Fitting a model that can only be simulated to people's scores, by a synthetic likelihood (Wood, 2010).

Each parameter's range is scaled to run from −1 to 1, and observers are simulated at many points within the ranges. A
polynomial gives their mean scores at any point, and its residuals show how one observer's scores scatter. The prior is
flat within the ranges. A cell is one stage, day and task.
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
"""The coverage of the intervals."""
CELL = ["stage", "day", "task"]
_DEGREE = 5
_GRID = 25  # points along each parameter
_ZOOMS = 3
_NEGLIGIBLE = 10  # in log likelihood, below the peak
_SAMPLES = 4000
_NEARBY_SHARE = 0.3  # of the observers, whose residuals give the scatter at a point
_STEP = 1e-3
_PRIOR_PRECISION = 3  # of a flat prior from −1 to 1
_UNDETERMINED_WIDTH = 1.2  # an interval that is wider covers most of the range
_EDGE = 0.95  # an interval that reaches further touches the end of the range


def by_cell(scores: pd.DataFrame, who: str) -> pd.DataFrame:
    """Give each observer or person a row, with a column for each stage, day and task."""
    return scores.pivot_table("score", index=who, columns=CELL, sort=False)


def _terms(points: Array) -> Array:
    """Return the products of Legendre polynomials up to `_DEGREE`, as (points, terms)."""
    polynomials = np.polynomial.legendre.legvander(points, _DEGREE)
    degrees = [
        combination
        for combination in itertools.product(range(_DEGREE + 1), repeat=points.shape[1])
        if sum(combination) <= _DEGREE
    ]
    return np.asarray(polynomials[:, np.arange(points.shape[1]), np.array(degrees)].prod(axis=2))


class Emulator:
    """A polynomial that predicts what one group's observers would score at any parameters.

    Parameters
    ----------
    points
        The parameters at which the observers were simulated, shaped (observers, parameters).
    scores
        Their scores as `by_cell` gives them, indexed by each observer's row in `points`.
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
        """Return the covariance of one observer's scores near a point.

        It is widened by the polynomial's own error, which does not shrink when a group of `people` is averaged.
        """
        count = max(round(_NEARBY_SHARE * len(self._points)), 5 * len(self.cells))
        nearby = self._residuals[np.linalg.norm(self._points - point, axis=1).argsort()[:count]]
        (terms,) = _terms(point[None])
        scatter = nearby.T @ nearby / max(len(nearby) - len(self.cells) - 1, 1) + 1e-8 * np.eye(len(self.cells))
        return np.asarray(scatter * (1 + people * terms @ self._leverage @ terms))


class _Subgroup(NamedTuple):
    """The people of one group who have scores in the same cells."""

    emulator: Emulator
    cells: NDArray[np.intp]
    scores: Array
    """Shaped (people, their cells)."""
    group_size: int

    def precision(self, point: Array) -> Array:
        covariance = self.emulator.covariance(point, people=self.group_size)
        return np.asarray(linalg.inv(covariance[np.ix_(self.cells, self.cells)]))

    def means(self, points: Array) -> Array:
        return self.emulator.means(points)[:, self.cells]


def _subgroups(emulators: Mapping[str, Emulator], people: Mapping[str, pd.DataFrame]) -> list[_Subgroup]:
    """Divide each group's people by the cells in which they have a score."""
    subgroups = []
    for group, table in people.items():
        scores = table.reindex(columns=emulators[group].cells).to_numpy(float)
        has_score = np.isfinite(scores)
        for pattern in np.unique(has_score[has_score.any(axis=1)], axis=0):
            own = scores[(has_score == pattern).all(axis=1)][:, pattern]
            subgroups.append(_Subgroup(emulators[group], np.flatnonzero(pattern), own, group_size=len(scores)))
    return subgroups


def _posterior_sample(subgroups: list[_Subgroup], n_parameters: int, rng: np.random.Generator) -> Array:
    """Draw from the posterior on a grid, which closes in on where it is not negligible."""
    low, high, posterior_mean = np.full(n_parameters, -1.0), np.ones(n_parameters), np.zeros(n_parameters)
    for _ in range(_ZOOMS):
        step = (high - low) / _GRID
        points = low + step * (np.indices([_GRID] * n_parameters).reshape(n_parameters, -1).T + 0.5)
        log_likelihood = np.zeros(len(points))
        for each in subgroups:
            residuals = each.means(points) - each.scores.mean(axis=0)
            log_likelihood -= (
                len(each.scores) / 2 * (residuals @ each.precision(posterior_mean) * residuals).sum(axis=1)
            )
        weights = special.softmax(log_likelihood)
        posterior_mean = weights @ points
        likely = points[log_likelihood > log_likelihood.max() - _NEGLIGIBLE]
        low, high = np.maximum(likely.min(axis=0) - 2 * step, -1), np.minimum(likely.max(axis=0) + 2 * step, 1)
    return np.asarray(rng.choice(points, _SAMPLES, p=weights) + step * rng.uniform(-0.5, 0.5, (_SAMPLES, n_parameters)))


def _spread_of_people(subgroups: list[_Subgroup], point: Array) -> Array:
    """Return the extra SD of each parameter's estimate, which arises as people differ more than a model's observers.

    It comes from the excess of the sandwich estimate of the variance over the model's own.
    """
    information = np.zeros((len(point), len(point)))
    gradients = []
    for each in subgroups:
        (mean,) = each.means(point[None])
        slopes = (each.means(point + _STEP * np.eye(len(point))) - mean) / _STEP
        weighted = slopes @ each.precision(point)
        information += len(each.scores) * weighted @ slopes.T
        gradients.append((each.scores - mean) @ weighted.T)
    inverse = linalg.inv(information + _PRIOR_PRECISION * np.eye(len(point)))
    influences = np.concatenate(gradients) @ inverse
    if (people := len(influences)) < 2:
        return np.zeros(len(point))
    excess = people * influences.var(axis=0, ddof=1) - np.diag(inverse @ information @ inverse)
    tail = (1 + LEVEL) / 2
    return np.asarray(np.sqrt(np.maximum(excess, 0)) * special.stdtrit(people - 1, tail) / special.ndtri(tail))


class Fit(NamedTuple):
    """The fitted parameters, as a sample of their posterior that is shaped (draws, parameters)."""

    sample: Array

    @property
    def middle(self) -> Array:
        """Each parameter's median."""
        return np.asarray(np.median(self.sample, axis=0))

    @property
    def interval(self) -> Array:
        """The lower and the upper end of each parameter's interval, as (2, parameters)."""
        return np.asarray(np.quantile(self.sample, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0))

    @property
    def doubts(self) -> list[str]:
        """For each parameter, why the data do not determine it, or "" if they do."""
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
    """Fit one set of parameters to everyone.

    Both mappings are by group, and `people` has their scores as `by_cell` gives them. `values` is the number of
    parameters.
    """
    rng = np.random.default_rng(0)
    subgroups = _subgroups(emulators, people)
    sample = _posterior_sample(subgroups, values, rng)
    sample += rng.normal(0, _spread_of_people(subgroups, sample.mean(axis=0)), sample.shape)
    return Fit(sample.clip(-1, 1))


def predictions(found: Fit, emulator: Emulator, people: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cell: the `model`'s mean score and the `people`'s, each with the ends of its interval."""
    low, middle, high = np.quantile(emulator.means(found.sample), [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2], axis=0)
    scores = people.reindex(columns=emulator.cells)
    half_width = scores.sem() * special.stdtrit(scores.count() - 1, (1 + LEVEL) / 2)
    observed = {"n": scores.count(), "people": scores.mean(), "people_low": scores.mean() - half_width}
    observed["people_high"] = scores.mean() + half_width
    return pd.DataFrame(observed).assign(model=middle, model_low=low, model_high=high).reset_index()
