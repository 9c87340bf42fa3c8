"""The psychometric function of a forced choice: ``p = 1 − λ − (1 − γ − λ) · exp(−(x/α)^β)``.

γ is the chance level, which is one over the number of choices, and λ the share of errors at the easiest levels.
"""

import math

import numpy as np
from vplab_core.arrays import Array

MOST_EXPONENT = 6
"""The value of β · ln(x/α) beyond which the function equals its upper asymptote, to the last digit."""
_MOST_LOG = 700  # the exponential of much more would overflow a float


def missed(rate: Array | float, *, chance: Array | float, lapse: float) -> Array:
    """Return how far the function lies below its upper asymptote, where `rate` is ``(x/α)^β``.

    The derivative of the result with respect to ln(rate) is ``−rate · missed``.
    """
    return np.asarray((1 - chance - lapse) * np.exp(-rate))


def weibull(level: Array | float, threshold: Array | float, *, slope: float, chance: float, lapse: float) -> Array:
    """Return the probability of a right answer.

    Parameters
    ----------
    level, threshold : float or ndarray
        x and α, in one linear unit. They broadcast.
    slope, chance, lapse : float
        β, γ and λ.
    """
    rate = np.minimum(level / threshold, math.exp(min(MOST_EXPONENT / slope, _MOST_LOG))) ** slope
    return np.asarray(1 - lapse - missed(rate, chance=chance, lapse=lapse))


def share_at_alpha(*, chance: float, lapse: float) -> float:
    """Return the share of right answers at α."""
    return 1 - lapse - (1 - chance - lapse) / math.e


def rate_at(share: Array | float, *, chance: Array | float, lapse: float) -> Array:
    """Return the ``(x/α)^β`` at which a share of the answers is right. The share is kept off both asymptotes."""
    return np.asarray(-np.log1p(-np.clip((share - chance) / (1 - chance - lapse), 0.01, 0.99)))
