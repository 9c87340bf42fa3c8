"""Maximum-likelihood Weibull fits: p = chance + (1 − chance − lapse) · (1 − exp(−(level/α)^β))."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.psychometric import MOST_EXPONENT, missed, share_at_alpha, weibull

_FREE_LAPSE = (0.0, 0.06)
_BETTER = 1e-6  # in log likelihood
_FIRST_SLOPES = (1.0, 3.0, 10.0)  # the likelihood can have a shallow peak and a steep one


@dataclass(frozen=True)
class Weibull:
    """A fitted Weibull function. If it is not `identifiable`, `reason` says why and the numbers are NaN."""

    identifiable: bool
    reason: str = ""
    alpha: float = math.nan
    """The threshold: the level at which `criterion` of the answers are right."""
    beta: float = math.nan
    lapse: float = math.nan
    criterion: float = math.nan
    level_at_75: float = math.nan
    log_likelihood: float = math.nan
    """The log likelihood, without the binomial coefficients."""
    deviance: float = math.nan
    inside_range: bool = False
    """Whether the threshold lies among the levels tested."""
    cautions: list[str] = field(default_factory=list)


class _Counts(NamedTuple):
    """The answers at each distinct level, from the lowest level up."""

    log_level: Array
    right: Array
    wrong: Array
    chance: float

    def log_likelihoods(self, p: Array | float) -> Array:
        """Return each level's log likelihood, if `p` is its probability of a right answer."""
        return np.asarray(special.xlogy(self.right, p) + special.xlogy(self.wrong, np.maximum(1 - p, 1e-300)))

    def cost(self, point: Array) -> tuple[float, Array]:
        """Return minus the log likelihood of (ln α, ln β, lapse), and its gradient."""
        log_alpha, log_beta, lapse = point
        beta = math.exp(log_beta)
        exponent = np.minimum(beta * (self.log_level - log_alpha), MOST_EXPONENT)
        rate = np.exp(exponent)
        below_top = missed(rate, chance=self.chance, lapse=lapse)
        error = lapse + below_top
        by_p = self.right / (1 - error) - self.wrong / error
        by_exponent = by_p * below_top * rate
        gradient = [beta * by_exponent.sum(), -(by_exponent * exponent).sum(), -(by_p * np.expm1(-rate)).sum()]
        return -float(self.right @ np.log1p(-error) + self.wrong @ np.log(error)), np.array(gradient)


def _best_fit(counts: _Counts, lapse_bounds: tuple[float, float]) -> optimize.OptimizeResult:
    """Minimise the cost from several slopes, each with the best threshold of a grid."""
    lowest, highest = counts.log_level[[0, -1]]
    log_alphas = np.linspace(lowest - 1, highest + 1, 40)
    lapse = sum(lapse_bounds) / 2
    bounds = (lowest - 30, highest + 30), (-5, 6), lapse_bounds
    fits = []
    for beta in _FIRST_SLOPES:
        p = weibull(
            np.exp(counts.log_level), np.exp(log_alphas)[:, None], slope=beta, chance=counts.chance, lapse=lapse
        )
        start = log_alphas[counts.log_likelihoods(p).sum(axis=1).argmax()], math.log(beta), lapse
        fit = optimize.minimize(counts.cost, start, jac=True, bounds=bounds, options={"ftol": 1e-14, "gtol": 1e-8})
        fits.append(fit)
    return min(fits, key=lambda fit: fit.fun)


def _best_limit(counts: _Counts, lapse: float) -> tuple[float, str]:
    """Return the log likelihood and the name of the best flat line or step, which a Weibull can only approach."""
    total = counts.right + counts.wrong
    ceiling = 1 - lapse
    height = float(np.clip(counts.right.sum() / total.sum(), counts.chance, ceiling))
    flat = float(counts.log_likelihoods(height).sum())
    # A step is at chance below one level and at ceiling above it, and passes through that level at any height.
    below = np.append(0, counts.log_likelihoods(counts.chance).cumsum()[:-1])
    above = np.append(counts.log_likelihoods(ceiling)[::-1].cumsum()[-2::-1], 0)
    through = counts.log_likelihoods(np.clip(counts.right / total, counts.chance, ceiling))
    step = float((below + through + above).max())
    if step > flat + _BETTER:
        return step, "a step, which brackets the threshold"
    if height == ceiling:
        return flat, "at ceiling"
    if height == counts.chance:
        return flat, "at chance"
    return flat, "no rise with the level"


def _check(n_correct: Array, n_total: Array, lapse: float | None) -> None:
    if lapse is not None and not 0 <= lapse < 0.5:
        raise UserError(f"The lapse rate is {lapse}. Give a proportion from 0 to below 0.5.")
    if (n_correct < 0).any() or (n_correct > n_total).any() or (n_correct % 1).any() or (n_total % 1).any():
        raise UserError("n_correct and n_total must be counts, with n_correct at most n_total. Check those columns.")


def fit_weibull(
    level: Array, n_correct: Array, n_total: Array, lapse: float | None = 0.02, *, chance: float = 0.5
) -> Weibull:
    """Fit the Weibull function of a forced choice.

    Parameters
    ----------
    level : (rows,)
        Linear, in the unit that the threshold is to have. It may recur. Its sign is ignored, as is level 0.
    n_correct, n_total : (rows,)
        The right answers in each row, and all answers.
    lapse
        The share of errors at the highest levels. With None it is fitted, up to 0.06.
    """
    _check(n_correct, n_total, lapse)
    used = (level != 0) & (n_total > 0)
    levels, index = np.unique(np.abs(level[used]), return_inverse=True)
    limits.check_count("Levels", len(levels), limits.SESSION_TRIALS, "Bin them.")
    if len(levels) < 2:
        return Weibull(identifiable=False, reason="fewer than two levels")
    right = np.bincount(index, n_correct[used]).astype(np.float64)
    wrong = np.bincount(index, (n_total - n_correct)[used]).astype(np.float64)
    counts = _Counts(np.log(levels), right, wrong, chance)
    best = _best_fit(counts, _FREE_LAPSE if lapse is None else (lapse, lapse))
    alpha, beta = map(math.exp, best.x[:2])
    lapse = float(best.x[2])
    limit, reason = _best_limit(counts, lapse)
    if -best.fun <= limit + _BETTER:
        return Weibull(identifiable=False, reason=reason)
    level_at_75 = math.nan
    if lapse < 0.25:
        level_at_75 = alpha * (-math.log((0.25 - lapse) / (1 - chance - lapse))) ** (1 / beta)
    return Weibull(
        identifiable=True,
        alpha=alpha,
        beta=beta,
        lapse=lapse,
        criterion=share_at_alpha(chance=chance, lapse=lapse),
        level_at_75=level_at_75,
        log_likelihood=-float(best.fun),
        deviance=2 * float(counts.log_likelihoods(right / (right + wrong)).sum() + best.fun),
        inside_range=bool(levels[0] <= alpha <= levels[-1]),
    )
