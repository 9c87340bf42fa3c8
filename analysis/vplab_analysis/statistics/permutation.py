"""Permutation tests of a mean against 0 and of a difference of means. The observed arrangement and all ties count."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError

EXACT_UP_TO = 32
RESAMPLES = 19_999
_TIE = 1e-13  # of the values' total size: sums that are equal on paper differ by less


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


def _subset_sums(values: Array) -> tuple[Array, NDArray[np.int64]]:
    sums, sizes = np.zeros(1), np.zeros(1, np.int64)
    for value in values:
        sums, sizes = np.concatenate([sums, sums + value]), np.concatenate([sizes, sizes + 1])
    return sums, sizes


def _all_arrangements(values: Array, size: int | None) -> Iterator[tuple[Array, Array]]:
    """Yield pairs of lists: every sum over a subset (of `size`, if given) is one item of each, added.

    Halving the values so takes 2·2^(n/2) sums in place of 2^n.
    """
    half = len(values) // 2
    (left, left_sizes), (right, right_sizes) = _subset_sums(values[:half]), _subset_sums(values[half:])
    if size is None:
        yield left, right
    else:
        yield from ((left[left_sizes == k], right[right_sizes == size - k]) for k in range(min(size, half) + 1))


@functools.lru_cache(maxsize=8)
def _random_subsets(n: int, size: int | None, block: int, count: int) -> NDArray[np.bool_]:
    rng = np.random.default_rng(block)
    return (
        rng.random((count, n)) < 0.5 if size is None else rng.permuted(np.tile(np.arange(n) < size, (count, 1)), axis=1)
    )


def _random_sums(values: Array, size: int | None) -> Array:
    rows = max(2_000_000 // len(values), 1)
    counts = [min(rows, RESAMPLES - start) for start in range(0, RESAMPLES, rows)]
    return np.concatenate(
        [_random_subsets(len(values), size, block, count) @ values for block, count in enumerate(counts)]
    )


def permutation_test(first: Array, second: Array | None = None) -> Permutation:
    """Test a mean against 0 by flipping signs, or two means against each other by exchanging members."""
    if not len(first) or (second is not None and not len(second)):
        raise UserError("A permutation test needs at least one value in each group.")
    pooled = first if second is None else np.concatenate([first, second])
    tie = _TIE * np.abs(pooled).sum()
    # The statistic is the sum over a subset, less `centre`, which makes its mean over all arrangements zero.
    if second is None:
        values, size, centre, estimate = pooled, None, pooled.sum() / 2, first.mean()
    else:
        values, size, centre, estimate = pooled - pooled.mean(), len(first), 0.0, first.mean() - second.mean()
    own, exact = values[: len(first)].sum(), len(values) <= EXACT_UP_TO
    if exact:
        parts = [(left, np.sort(right)) for left, right in _all_arrangements(values, size)]
        total = 2 ** len(values) if size is None else math.comb(len(values), size)
    else:
        # Sorted, so that the result does not depend on the order of the rows.
        parts, total = [(np.zeros(1), np.sort(np.append(_random_sums(np.sort(values), size), own)))], RESAMPLES + 1
    observed = own - centre
    bounds = centre + np.array([observed - tie, observed + tie, abs(observed) - tie, tie - abs(observed)])
    below = sum(np.searchsorted(right, bounds[:, None] - left).sum(1) for left, right in parts) / np.full(4, total)
    if tie == 0:  # every value is zero
        return Permutation(0.0, 1.0, 1.0, 1.0, total, exact)
    both = min(1 - below[2] + below[3], 1.0)
    return Permutation(float(estimate), float(1 - below[0]), float(below[1]), float(both), total, exact)
