"""Jones' (2019) rule for outliers, which is based on Rousseeuw and Croux's robust measure of spread, Sn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.stages import OUTLIER_THRESHOLD

_SMALL_SAMPLE = {2: 0.743, 3: 1.851, 4: 0.954, 5: 1.351, 6: 0.993, 7: 1.198, 8: 1.005, 9: 1.131}
"""Sn's correction for the bias of a small sample, by its size."""


@dataclass(frozen=True)
class Outliers:
    """The result of `sn_outliers`."""

    sn: float
    """The median of `median_distance` times the small-sample factor. The constant 1.1926, which would scale it to a
    normal distribution's SD, is not applied. It is NaN for fewer than two values."""
    median_distance: Array
    """Each value's median distance to the others."""
    mask: NDArray[np.bool_]
    """Which values are outliers. If Sn is 0 the rule is undefined, and no value is an outlier."""


def _kth_distance(ordered: Array, k: int) -> Array:
    """Return each sorted value's distance to its k-th nearest other value.

    A value and its k nearest are a run of k + 1 sorted values. The best run's start is found by bisection,
    for all values at once, which makes the rule O(n log n).
    """
    index = np.arange(len(ordered))
    low = np.maximum(index - k, 0)
    high = np.minimum(index, len(ordered) - 1 - k)
    while (unsettled := low < high).any():
        middle = (low + high) // 2
        to_run_start = ordered - ordered[middle]
        to_next_beyond_run = ordered.take(middle + k + 1, mode="clip") - ordered
        starts_later = unsettled & (to_run_start > to_next_beyond_run)
        low = np.where(starts_later, middle + 1, low)
        high = np.where(starts_later, high, middle)
    return np.asarray(np.maximum(ordered - ordered[low], ordered[low + k] - ordered))


def _sample_factor(count: int) -> float:
    """Return the factor that corrects Sn for a sample's size."""
    if count in _SMALL_SAMPLE:
        return _SMALL_SAMPLE[count]
    return count / (count - 0.9) if count % 2 else 1.0


def sn_outliers(values: ArrayLike, threshold: float = OUTLIER_THRESHOLD) -> Outliers:
    """Find the values that lie far from most others, by the rule of Jones (2019).

    With d_i the median of |x_i - x_j| over all j other than i, Sn is the median of the d_i times a factor for the
    sample's size. A value is an outlier if d_i / Sn exceeds the threshold.

    Parameters
    ----------
    values : array_like, shape (n,)
        In any unit. NaN is passed over, and is no outlier.
    threshold : float
        In multiples of Sn.

    Returns
    -------
    Outliers
        `sn` and `median_distance` have the values' unit. `median_distance` and `mask` have shape (n,).

    Examples
    --------
    >>> sn_outliers([1, 5, 2, 2, 7, 4, 1, 50], threshold=3).mask.tolist()
    [False, False, False, False, False, False, False, True]
    """
    sample = np.asarray(values, dtype=np.float64)
    if sample.ndim != 1 or np.isinf(sample).any() or not threshold > 0:
        raise UserError("The outlier rule needs one column of finite values and a threshold above 0.")
    count = int(np.isfinite(sample).sum())
    distance = np.full(len(sample), np.nan)
    no_outliers = np.zeros(len(sample), bool)
    if count < 2:
        return Outliers(sn=float("nan"), median_distance=distance, mask=no_outliers)
    order = np.argsort(sample)[:count]  # NaN sorts last
    ordered = sample[order]
    # The median of a value's count - 1 distances is the mean of the two in the middle, which may be the same.
    distance[order] = (_kth_distance(ordered, count // 2) + _kth_distance(ordered, (count + 1) // 2)) / 2
    sn = _sample_factor(count) * float(np.median(distance[order]))
    mask = distance / sn > threshold if sn > 0 else no_outliers
    return Outliers(sn=sn, median_distance=distance, mask=mask)
