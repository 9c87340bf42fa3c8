"""Permutation tests of a mean against 0 and of a difference of means. The observed arrangement and all ties count."""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.statistics.effects import mean_difference

EXACT_UP_TO = 32
RESAMPLES = 19_999
_TIE = 1e-13  # of the values' total size: sums that are equal on paper differ by less
_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Permutation:
    """The result of a permutation test."""

    estimate: float
    """The mean, or the first group's mean minus the second's."""
    p_greater: float
    p_less: float
    p_two_sided: float
    """The share of arrangements whose absolute statistic is at least the observed one."""
    n_arrangements: int
    exact: bool
    """False beyond 32 values, where 19,999 seeded random arrangements and the observed one are counted."""
    cautions: list[str] = field(default_factory=list)


class _SubsetSums(NamedTuple):
    """The null distribution: the sum over each subset of the values that could have been the observed one."""

    halves: list[tuple[Array, Array]]
    """Pairs of arrays of partial sums. Each subset's sum is a left one plus a right one. The right are sorted."""
    total: int

    def shares_below(self, bounds: Array) -> list[float]:
        """Return the share of the sums that lie below each bound."""
        counts = np.zeros(len(bounds), np.int64)
        for left, right in self.halves:
            counts += np.searchsorted(right, bounds[:, None] - left).sum(axis=1)
        return [count / self.total for count in counts.tolist()]


def _sums_and_sizes(values: Array) -> tuple[Array, NDArray[np.int64]]:
    """Return the sum and the size of every subset."""
    sums = np.zeros(1)
    sizes = np.zeros(1, np.int64)
    for value in values:
        sums = np.concatenate([sums, sums + value])
        sizes = np.concatenate([sizes, sizes + 1])
    return sums, sizes


def _all_sums(values: Array, size: int | None) -> _SubsetSums:
    """Sum every subset, or every subset of one `size`. Splitting the values in two needs 2·2^(n/2) sums, not 2^n."""
    half = len(values) // 2
    left, left_sizes = _sums_and_sizes(values[:half])
    right, right_sizes = _sums_and_sizes(values[half:])
    if size is None:
        return _SubsetSums([(left, np.sort(right))], total=2 ** len(values))
    halves = [
        (left[left_sizes == from_left], np.sort(right[right_sizes == size - from_left]))
        for from_left in range(min(size, half) + 1)
    ]
    return _SubsetSums(halves, total=math.comb(len(values), size))


@functools.lru_cache(maxsize=8)
def _random_subsets(n: int, size: int | None, *, seed: int, count: int) -> NDArray[np.bool_]:
    """Return `count` random subsets of `n` values as (count, n) masks. With no `size`, they may have any size."""
    rng = np.random.default_rng(seed)
    if size is None:
        return rng.random((count, n)) < 0.5
    return rng.permuted(np.tile(np.arange(n) < size, (count, 1)), axis=1)


def _random_sums(values: Array, size: int | None, observed_sum: float) -> _SubsetSums:
    """Sum seeded random subsets, and count the observed one too."""
    values = np.sort(values)  # so that the result does not depend on the order of the rows
    at_once = max(_VALUES_AT_ONCE // len(values), 1)
    sums = [np.array([observed_sum])]
    for block, start in enumerate(range(0, RESAMPLES, at_once)):
        sums.append(_random_subsets(len(values), size, seed=block, count=min(at_once, RESAMPLES - start)) @ values)
    return _SubsetSums([(np.zeros(1), np.sort(np.concatenate(sums)))], total=RESAMPLES + 1)


def permutation_test(first: Array, second: Array | None = None) -> Permutation:
    """Test a mean against 0 by flipping signs, or two means against each other by exchanging members.

    Either statistic rises with the sum over a subset: of the values that keep their sign, or of those in the first
    group. So the subsets' sums are counted, about the centre that is their mean.

    Parameters
    ----------
    first, second : (people,)
        Finite values in any one unit. The groups may differ in size.
    """
    if not len(first) or (second is not None and not len(second)):
        raise UserError("A permutation test needs at least one value in each group.")
    pooled = first if second is None else np.concatenate([first, second])
    if second is None:
        values = pooled
        size = None
        centre = pooled.sum() / 2
    else:
        values = pooled - pooled.mean()
        size = len(first)
        centre = 0.0
    observed_sum = values[: len(first)].sum()
    exact = len(values) <= EXACT_UP_TO
    null = _all_sums(values, size) if exact else _random_sums(values, size, observed_sum)
    tie = _TIE * np.abs(pooled).sum()
    if tie == 0:  # every value is zero
        return Permutation(0.0, p_greater=1.0, p_less=1.0, p_two_sided=1.0, n_arrangements=null.total, exact=exact)
    observed = observed_sum - centre
    bounds = centre + np.array([observed - tie, observed + tie, abs(observed) - tie, tie - abs(observed)])
    below, at_most, below_upper_tail, in_lower_tail = null.shares_below(bounds)
    return Permutation(
        estimate=mean_difference(first, second),
        p_greater=1 - below,
        p_less=at_most,
        p_two_sided=min(1 - below_upper_tail + in_lower_tail, 1.0),
        n_arrangements=null.total,
        exact=exact,
    )
