"""Maximum-likelihood Weibull fits: p = 0.5 + (0.5 − lapse) · (1 − exp(−(level/α)^β))."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError

_FREE_LAPSE = (0.0, 0.06)
_BETTER = 1e-6  # in log likelihood


@dataclass(frozen=True)
class Weibull:
    """A fit. If it is not `identifiable`, `reason` says why and the figures are NaN."""

    identifiable: bool
    reason: str = ""
    alpha: float = math.nan
    """The threshold: the level at which `criterion` of the answers are right."""
    beta: float = math.nan
    lapse: float = math.nan
    criterion: float = math.nan
    level_at_75: float = math.nan
    log_likelihood: float = math.nan
    """Without binomial coefficients."""
    deviance: float = math.nan
    inside_range: bool = False
    """Whether the threshold lies among the levels tested."""
    cautions: list[str] = field(default_factory=list)


def _log_likelihood(p: Array | float, right: Array, wrong: Array) -> Array:
    return np.asarray(special.xlogy(right, p) + special.xlogy(wrong, np.maximum(1 - p, 1e-300)))


def _best_limit(right: Array, wrong: Array, lapse: float) -> tuple[float, str]:
    """Return the best likelihood among the curves that a Weibull only approaches: flat lines and steps."""
    total, top = right + wrong, 1 - lapse
    level = float(np.clip(right.sum() / total.sum(), 0.5, top))
    flat = float(_log_likelihood(level, right, wrong).sum())
    low, high = _log_likelihood(0.5, right, wrong), _log_likelihood(top, right, wrong)
    # A step may pass through one level at any height.
    before, after = np.append(0, low.cumsum()[:-1]), np.append(high[::-1].cumsum()[-2::-1], 0)
    step = float((before + _log_likelihood(np.clip(right / total, 0.5, top), right, wrong) + after).max())
    if step > flat + _BETTER:
        return step, "a step, which brackets the threshold"
    return flat, "at ceiling" if level == top else "at chance" if level == 0.5 else "no rise with the level"


def fit_weibull(level: Array, n_correct: Array, n_total: Array, lapse: float | None = 0.02) -> Weibull:
    """Fit counts by level. The sign of a level is ignored, as is level 0. With no `lapse` it is fitted, up to 0.06."""
    if lapse is not None and not 0 <= lapse < 0.5:
        raise UserError(f"The lapse rate is {lapse}. Give a proportion from 0 to below 0.5.")
    if (n_correct < 0).any() or (n_correct > n_total).any() or (n_correct % 1).any() or (n_total % 1).any():
        raise UserError("n_correct and n_total must be counts, with n_correct at most n_total. Check those columns.")
    used = (level != 0) & (n_total > 0)
    levels, index = np.unique(np.abs(level[used]), return_inverse=True)
    limits.check_count("Levels", len(levels), limits.SESSION_TRIALS, "Bin them.")
    if len(levels) < 2:
        return Weibull(False, "fewer than two levels")
    right, wrong = (np.bincount(index, counts[used]).astype(np.float64) for counts in (n_correct, n_total - n_correct))
    x, (least, most) = np.log(levels), _FREE_LAPSE if lapse is None else (lapse, lapse)

    def cost(point: Array) -> tuple[float, Array]:
        beta, rate = math.exp(point[1]), point[2]
        exponent = np.minimum(beta * (x - point[0]), 6)
        missed = np.exp(-np.exp(exponent))
        error = rate + (0.5 - rate) * missed
        by_p = right / (1 - error) - wrong / error
        by_exponent = by_p * (0.5 - rate) * missed * np.exp(exponent)
        gradient = [beta * by_exponent.sum(), -(by_exponent * exponent).sum(), (by_p * (1 - missed)).sum()]
        return -float(right @ np.log1p(-error) + wrong @ np.log(error)), np.array(gradient)

    fits = []
    centres, middle = np.linspace(x[0] - 1, x[-1] + 1, 40), (least + most) / 2
    for beta in (1.0, 3.0, 10.0):  # the likelihood can have a shallow peak and a steep one
        p = 1 - middle - (0.5 - middle) * np.exp(-np.exp(np.minimum(beta * (x - centres[:, None]), 6)))
        start = centres[_log_likelihood(p, right, wrong).sum(1).argmax()], math.log(beta), middle
        bounds = (x[0] - 30, x[-1] + 30), (-5, 6), (least, most)
        fits.append(optimize.minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-14, "gtol": 1e-8}))
    best = min(fits, key=lambda fit: fit.fun)
    alpha, beta, rate = math.exp(best.x[0]), math.exp(best.x[1]), float(best.x[2])
    limit, reason = _best_limit(right, wrong, rate)
    if -best.fun <= limit + _BETTER:
        return Weibull(False, reason)
    return Weibull(
        identifiable=True,
        alpha=alpha,
        beta=beta,
        lapse=rate,
        criterion=1 - rate - (0.5 - rate) / math.e,
        level_at_75=alpha * (-math.log(1 - 0.25 / (0.5 - rate))) ** (1 / beta) if rate < 0.25 else math.nan,
        log_likelihood=-float(best.fun),
        deviance=2 * float(_log_likelihood(right / (right + wrong), right, wrong).sum() + best.fun),
        inside_range=bool(levels[0] <= alpha <= levels[-1]),
    )
