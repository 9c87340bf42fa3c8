"""People's true scores, in studies where their results decided how long they trained and whether they stayed.

A session that meets a criterion tends to be a lucky one, so its score is too high. But the stopping rule sees only
scores, so a likelihood of all sessions of everyone is not misled by it.

This is a linear mixed model. A score is its group's mean at that moment, plus the person's own level, plus their own
gain after the baseline, plus noise. The three variances are shared by all groups, and are averaged over a grid by their
restricted likelihood. Errors come from leaving out each person in turn (the jackknife).
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array

from vplab_analysis.statistics.estimates import Errors, Mean

# The variances of the level and of the gain, in units of the noise's, at each point of the grid.
_LEVEL_VARIANCE, _GAIN_VARIANCE = (
    sd.ravel() ** 2 for sd in np.meshgrid(np.geomspace(0.3, 12, 9), np.geomspace(0.15, 5, 5))
)
_RIDGE = 1e-9  # keeps the equations solvable where only the person who is left out has a score


class SessionScores(NamedTuple):
    """One group's scores on one task."""

    scores: Array
    """(people, moments), with NaN where there is none."""
    later: NDArray[np.bool_]
    """(moments,): whether each comes after the baseline."""
    kept: NDArray[np.bool_]
    """(people,): false for those who were dropped for their results."""


def _all_and_without_each(parts: Array) -> Array:
    """From (people, ...), return (1 + people, ...): the sum of everyone's, and then that sum less each person's."""
    total = parts.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - parts])


class _Group:
    """One group's generalised least squares. Axes run over who is left out, then the grid, then the moments."""

    def __init__(self, sessions: SessionScores) -> None:
        seen = np.isfinite(sessions.scores)
        scores = np.where(seen, sessions.scores, 0)
        identity = np.eye(len(sessions.later))
        random_effects = _LEVEL_VARIANCE[:, None, None] + _GAIN_VARIANCE[:, None, None] * np.outer(
            sessions.later, sessions.later
        )
        patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
        both_seen = (patterns[:, :, None] & patterns[:, None, :])[:, None]
        covariance = identity + random_effects * both_seen
        precision = np.linalg.inv(covariance) * both_seen
        # The weight of each of a person's residuals in their expected score at each moment.
        self._shrinkage = (random_effects @ precision)[pattern.ravel()]
        self._scores = scores
        precision = precision[pattern.ravel()]
        weighted = np.einsum("pkab,pb->pka", precision, scores)
        normal = _all_and_without_each(precision) + _RIDGE * identity
        right_side = _all_and_without_each(weighted)
        self._means = np.linalg.solve(normal, right_side[..., None])[..., 0]
        self.squares = _all_and_without_each(np.einsum("pka,pa->pk", weighted, scores)) - (
            self._means * right_side
        ).sum(-1)
        of_people = np.linalg.slogdet(covariance).logabsdet[pattern.ravel()]
        self.log_determinant = _all_and_without_each(of_people) + np.linalg.slogdet(normal).logabsdet
        self.df = np.maximum(_all_and_without_each(seen.astype(float)) - 1, 0).sum(axis=1, keepdims=True)

    def expected_sums(self, moments: NDArray[np.int64]) -> Array:
        """Sum people's expected scores at their `moments`, as (1 + people, grid). A moment of −1 leaves one out."""
        counted = (moments >= 0)[:, None, None]
        shrinkage = self._shrinkage[np.arange(len(moments)), :, moments] * counted
        of_means = np.eye(shrinkage.shape[-1])[moments][:, None] * counted - shrinkage
        of_scores = np.einsum("pka,pa->pk", shrinkage, self._scores)
        return np.asarray(_all_and_without_each(of_scores) + (_all_and_without_each(of_means) * self._means).sum(-1))


class StoppingModel:
    """The mixed model of one task, fitted to all the groups that train on it."""

    def __init__(self, groups: Mapping[str, SessionScores]) -> None:
        self._groups = {name: _Group(sessions) for name, sessions in groups.items()}
        self._kept = {name: sessions.kept for name, sessions in groups.items()}
        self._weights = {}
        for name, own in self._groups.items():
            others = [group for group in self._groups.values() if group is not own]
            squares = own.squares + sum(group.squares[0] for group in others)
            log_determinant = own.log_determinant + sum(group.log_determinant[0] for group in others)
            df = own.df + sum(group.df[0] for group in others)
            self._weights[name] = special.softmax(-(log_determinant + df * np.log(squares.clip(1e-7))) / 2, axis=1)

    def mean(self, group: str, moments: NDArray[np.int64]) -> Mean:
        """Estimate some people's mean true score.

        Parameters
        ----------
        moments : (people,)
            For each person of the group, the moment that is asked about, or −1 to leave them out.
        """
        counted = moments >= 0
        n = int(counted.sum())
        sums = (self._groups[group].expected_sums(moments) * self._weights[group]).sum(axis=1)
        value = float(sums[0]) / n if n else math.nan
        if n < 2:
            return Mean(value, {group: Errors(np.full(len(moments), math.nan), counted)})
        without_each = sums[1:] / (n - counted)
        scale = math.sqrt((n - 1) / n)
        if not (kept := self._kept[group]).all() and kept.sum() > 1:
            # Recruiting goes on until the places are filled, so it always ends on someone who is kept. Leaving one
            # such person out makes up for that, with the error of a sample that is smaller by one. The jackknife's
            # own measure of bias takes off most of the rest.
            bias = (len(kept) - 1) * (float(without_each.mean()) - value)
            value = float(without_each[kept].mean()) - bias
            scale *= math.sqrt(len(kept) / (len(kept) - 1))
        return Mean(value, {group: Errors((without_each.mean() - without_each) * scale, counted)})
