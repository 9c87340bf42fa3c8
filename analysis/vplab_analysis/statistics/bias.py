"""Bias: a cumulative Gaussian through the share of the answer "more", against the signed level."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from vplab_core.arrays import Array


class Bias(NamedTuple):
    """A fitted cumulative Gaussian, in the level's unit.

    Both parameters are NaN if the answers do not rise with the level, or rise in one step.
    """

    pse: float = math.nan
    """The point of subjective equality: the level at which both answers are equally likely."""
    sd: float = math.nan


def p_more(level: Array, bias: Bias, lapse: float) -> Array:
    """Return the probability of the answer "more" at signed levels: lapse + (1 − 2·lapse) · Φ((level − pse)/sd)."""
    return np.asarray(lapse + (1 - 2 * lapse) * special.ndtr((level - bias.pse) / bias.sd))


def fit_bias(level: Array, n_more: Array, n_total: Array, lapse: float) -> Bias:
    """Fit `p_more` by maximum likelihood.

    Parameters
    ----------
    level : (levels,)
        Distinct signed levels, in the task's own unit.
    n_more, n_total : (levels,)
        The answers "more" at each, and all answers.
    lapse
        The fixed share of errors at either end.
    """
    said_more = level[n_more > 0]
    said_less = level[n_more < n_total]
    if len(level) < 3 or not len(said_more) or not len(said_less) or said_less.max() <= said_more.min():
        return Bias()
    n_less = n_total - n_more
    scale = np.average(np.abs(level), weights=n_total)
    scaled = level / scale
    lapse = max(lapse, 1e-9)  # keeps the logarithms finite

    def cost(point: Array) -> tuple[float, Array]:
        """Return minus the log likelihood of an intercept and a slope, and its gradient."""
        z = point[0] + point[1] * scaled
        p = lapse + (1 - 2 * lapse) * special.ndtr(z)
        by_z = (n_more / p - n_less / (1 - p)) * (1 - 2 * lapse) * np.exp(-(z**2) / 2) / math.sqrt(math.tau)
        return -float(n_more @ np.log(p) + n_less @ np.log1p(-p)), -np.array([by_z.sum(), by_z @ scaled])

    intercept, slope = optimize.minimize(cost, [0, 1], jac=True, bounds=((-1e3, 1e3), (0, 1e3))).x
    if not abs(intercept) < slope * np.abs(scaled).max():
        return Bias()
    return Bias(pse=float(-intercept / slope * scale), sd=float(scale / slope))
