"""Jones' (2019) rule for outliers, on Rousseeuw and Croux's Sn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.stages import OUTLIER_THRESHOLD

_SMALL_SAMPLE = {2: 0.743, 3: 1.851, 4: 0.954, 5: 1.351, 6: 0.993, 7: 1.198, 8: 1.005, 9: 1.131}


@dataclass(frozen=True)
class Outliers:
    """The result of `sn_outliers`."""

    sn: float
    """The median of `median_distance` times the small-sample factor, without 1.1926. NaN below two values."""
    median_distance: Array
    """Each value's median distance to the others."""
    mask: NDArray[np.bool_]
    """Which values are outliers. None is if Sn is 0, for the rule is then undefined."""


def _kth_distance(ordered: Array, k: int) -> Array:
    """Return each sorted value's distance to its k-th nearest other value.

    A value and its k nearest are a run of k + 1 sorted values. The best run's start is found by bisection, for
    all values at once, which makes the rule O(n log n).
    """
    index = np.arange(len(ordered))
    low, high = np.maximum(index - k, 0), np.minimum(index, len(ordered) - 1 - k)
    while (open_ := low < high).any():
        middle = (low + high) // 2
        later = open_ & (ordered - ordered[middle] > ordered.take(middle + k + 1, mode="clip") - ordered)
        low, high = np.where(later, middle + 1, low), np.where(later, high, middle)
    return np.asarray(np.maximum(ordered - ordered[low], ordered[low + k] - ordered))


def sn_outliers(values: ArrayLike, threshold: float = OUTLIER_THRESHOLD) -> Outliers:
    """Find the values whose median distance to the others exceeds `threshold` times Sn. NaN is passed over."""
    x = np.asarray(values, dtype=np.float64)
    if x.ndim != 1 or np.isinf(x).any() or not threshold > 0:
        raise UserError("The outlier rule needs one column of finite values and a threshold above 0.")
    order = np.argsort(x)[: np.isfinite(x).sum()]
    n, distance = len(order), np.full(len(x), np.nan)
    if n < 2:
        return Outliers(float("nan"), distance, np.zeros(len(x), bool))
    distance[order] = (_kth_distance(x[order], n // 2) + _kth_distance(x[order], (n + 1) // 2)) / 2
    sn = _SMALL_SAMPLE.get(n, n / (n - 0.9) if n % 2 else 1) * float(np.median(distance[order]))
    return Outliers(sn, distance, distance / sn > threshold if sn > 0 else np.zeros(len(x), bool))
