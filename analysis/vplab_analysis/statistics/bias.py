"""Bias: a cumulative Gaussian through the share of the answer "more", against the signed level."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from vplab_core.arrays import Array


class Bias(NamedTuple):
    """One fit, in the level's unit. Both are NaN if the answers do not rise with the level, or rise in one step."""

    pse: float = math.nan
    """The point of subjective equality: the level at which both answers are equally likely."""
    sd: float = math.nan


def p_more(level: Array, bias: Bias, lapse: float) -> Array:
    """Return the probability of the answer "more"."""
    return np.asarray(lapse + (1 - 2 * lapse) * special.ndtr((level - bias.pse) / bias.sd))


def fit_bias(level: Array, n_more: Array, n_total: Array, lapse: float) -> Bias:
    """Fit counts by signed level."""
    said_more, said_less = level[n_more > 0], level[n_more < n_total]
    if len(level) < 3 or not len(said_more) or not len(said_less) or said_less.max() <= said_more.min():
        return Bias()
    scale = np.average(np.abs(level), weights=n_total)
    x, lapse = level / scale, max(lapse, 1e-9)

    def cost(point: Array) -> tuple[float, Array]:
        z = point[0] + point[1] * x
        p = lapse + (1 - 2 * lapse) * special.ndtr(z)
        by_z = (n_more / p - (n_total - n_more) / (1 - p)) * (1 - 2 * lapse) * np.exp(-(z**2) / 2) / math.sqrt(math.tau)
        return -float(n_more @ np.log(p) + (n_total - n_more) @ np.log1p(-p)), -np.array([by_z.sum(), by_z @ x])

    intercept, slope = optimize.minimize(cost, [0, 1], jac=True, bounds=((-1e3, 1e3), (0, 1e3))).x
    if not abs(intercept) < slope * np.abs(x).max():
        return Bias()
    return Bias(float(-intercept / slope * scale), float(scale / slope))
