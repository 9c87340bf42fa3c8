"""Finding the group size at which the primary contrast has the power that is wanted."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

FEWEST = 2
_RESOLUTION = 0.05  # of the size, since larger groups cost more to simulate and one person more changes less
_LONGEST_LEAP = 4


class Power(NamedTuple):
    """The share of simulated studies in which a test was significant, with Wilson's 95% interval."""

    share: float
    low: float
    high: float


def _z(share: float) -> float:
    return NormalDist().inv_cdf(min(max(share, 0.001), 0.999))


def _extrapolated(size: int, power: float, *, target: float, alpha: float) -> float:
    """Return the size that a z-test would need, whose effect grows as the root of the size."""
    critical = _z(1 - alpha / 2)
    return size * ((_z(target) + critical) / max(_z(power) + critical, 0.01)) ** 2


def _interpolated(known: Mapping[int, Power], too_few: int, enough: int, *, target: float, alpha: float) -> float:
    """Estimate the size that reaches the target, between one that is too small and one that is large enough."""
    if too_few not in known:
        return _extrapolated(enough, known[enough].share, target=target, alpha=alpha)
    low, high = _z(known[too_few].share), _z(known[enough].share)
    along = (_z(target) - low) / max(high - low, 0.01)
    return (math.sqrt(too_few) + along * (math.sqrt(enough) - math.sqrt(too_few))) ** 2


def size_for(
    power_at: Callable[[Sequence[int]], Mapping[int, Power]],
    sizes: Sequence[int],
    *,
    target: float,
    alpha: float,
    most: int,
) -> int | None:
    """Return the smallest size that reaches the target, to within one person or 5%, or None if it is above `most`.

    `power_at` simulates further sizes, and returns the power at every size so far. The search begins at `sizes`.
    """
    known = power_at(sizes)
    while not (reaching := [size for size, power in known.items() if power.share >= target]):
        largest = max(known)
        if largest >= most or _extrapolated(largest, known[largest].high, target=target, alpha=alpha) > most:
            return None
        guess = math.ceil(_extrapolated(largest, known[largest].share, target=target, alpha=alpha))
        leap = min(max(guess, largest + 1), _LONGEST_LEAP * largest, most)
        known = power_at([leap - math.ceil(_RESOLUTION * leap), leap])
    enough = min(reaching)
    while True:
        too_few = max((size for size in known if size < enough), default=FEWEST - 1)
        step = math.ceil(_RESOLUTION * enough)
        if enough - too_few <= step:
            return enough
        guess = math.ceil(_interpolated(known, too_few, enough, target=target, alpha=alpha))
        guess = min(max(guess, too_few + 1), enough - 1)
        known = power_at([size for size in (guess - step, guess, guess + step) if too_few < size < enough])
        enough = min(size for size, power in known.items() if power.share >= target)


def to_recruit(completing: int, dropout: float) -> int:
    """Return how many people must begin, so that the number `completing` is expected to finish."""
    return math.ceil(round(completing / (1 - dropout), 9))
