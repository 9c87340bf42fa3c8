"""Measures of how a layer codes orientation across spatial frequencies.

They are computed in float64, because training changes them by as little as 1e-5.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array

from vplab_model.replications.biscione.adjusted_invariance import adjusted_invariance

_CONSTANT = 1e-10  # a map is constant if its variance is below this share of its power
_SENSITIVE = 1e-6  # above the rounding error of a sum of |1 − r|


class _Pairs(NamedTuple):
    """Masks over all pairs of stimuli, each shaped (stimuli, stimuli)."""

    matched: NDArray[np.bool_]
    """The same orientation at different frequencies."""
    unmatched: NDArray[np.bool_]
    """Different orientations at different frequencies."""
    others: NDArray[np.bool_]
    """All pairs of two different stimuli that are not `matched`."""


def _pairs(n_stimuli: int, n_frequencies: int) -> _Pairs:
    frequency, orientation = np.divmod(np.arange(n_stimuli), n_stimuli // n_frequencies)
    across = frequency[:, None] != frequency
    matched = across & (orientation[:, None] == orientation)
    return _Pairs(matched=matched, unmatched=across & ~matched, others=~matched & ~np.eye(n_stimuli, dtype=bool))


def measure_layer(
    varying: Array, shared: Array, *, n_frequencies: int, sioi_from: Literal["channels", "maps"]
) -> dict[str, float]:
    """Measure how far a layer's code for orientation is the same at every spatial frequency.

    Parameters
    ----------
    varying
        Responses shaped (stimuli, channels, positions). Stimuli run through the orientations at each frequency.
    shared
        Responses at the positions where all stimuli agree, shaped (channels, positions).
    n_frequencies
        How many frequencies the stimuli have.
    sioi_from
        Whether SIOI correlates the channels' spatial means, or whole maps.

    Returns
    -------
    dict
        `sioi`, of Manenti et al. (2023), is the mean correlation of the same orientation at different frequencies,
        over that of all other pairs. `sf_channels` counts the channels whose maps are not perfectly correlated across
        all stimuli. `invariance` is `adjusted_invariance` across frequencies, with orientations in place of objects.
    """
    n_stimuli, n_channels, _ = varying.shape
    n_positions = varying.shape[2] + shared.shape[1]
    responding = varying.any(axis=(0, 2)) | shared.any(axis=1)  # the others add nothing to any sum
    varying = varying[:, responding]
    shared = shared[responding]
    # Every measure follows from each channel's sums and inner products.
    sums = varying.sum(2) + shared.sum(1)
    by_channel = varying.transpose(1, 0, 2)
    products = by_channel @ by_channel.transpose(0, 2, 1) + (shared**2).sum(1)[:, None, None]
    whole = products.sum(0)

    pairs = _pairs(n_stimuli, n_frequencies)
    if sioi_from == "channels":
        correlation = _correlation(sums @ sums.T, sums.sum(1), n_channels)
    else:
        correlation = _correlation(whole, sums.sum(1), n_channels * n_positions)
    dissimilarity = np.nansum(np.abs(1 - _correlation(products, sums.T, n_positions)), axis=(1, 2)) / 2
    with np.errstate(invalid="ignore", divide="ignore"):  # a silent layer has no defined measures
        cosine = whole / np.sqrt(np.outer(whole.diagonal(), whole.diagonal()))
        sioi = correlation[pairs.matched].mean() / correlation[pairs.others].mean()
    return {
        "sioi": float(sioi),
        "sf_channels": int((dissimilarity > _SENSITIVE).sum()),
        "invariance": float(adjusted_invariance(cosine[pairs.matched].mean(), cosine[pairs.unmatched].mean())),
    }


def _correlation(products: Array, sums: Array, count: int) -> Array:
    """Return Pearson's r from inner products (..., n, n) and sums (..., n). It is NaN for a constant."""
    covariance = products - sums[..., :, None] * sums[..., None, :] / count
    variance = covariance.diagonal(axis1=-2, axis2=-1)
    sd = np.sqrt(np.where(variance > _CONSTANT * products.diagonal(axis1=-2, axis2=-1), variance, np.nan))
    return np.asarray(covariance / (sd[..., :, None] * sd[..., None, :]))
