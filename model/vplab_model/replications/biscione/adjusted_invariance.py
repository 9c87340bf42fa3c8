"""The adjusted invariance of Biscione and Bowers (2022), which both network studies use."""

import numpy as np
from numpy.typing import ArrayLike
from vplab_core.arrays import Array


def adjusted_invariance(same: ArrayLike, different: ArrayLike) -> Array:
    """Return (I − U)/(1 − U), the adjusted invariance of Biscione and Bowers (2022).

    Parameters
    ----------
    same
        I: the mean cosine similarity of an object's features before and after a change.
    different
        U: the same mean for pairs of different objects. It is broadcast against `same`.

    Returns
    -------
    Array
        1 for full invariance, and 0 where a changed object is no more similar to itself than to another object.
        It is NaN where U is 1, which means that all objects have the same features.

    Examples
    --------
    >>> adjusted_invariance(same=[1, 0.75, 0.5], different=0.5).tolist()
    [1.0, 0.5, 0.0]
    """
    room = 1 - np.asarray(different, dtype=np.float64)
    return np.asarray((np.asarray(same) - np.asarray(different)) / np.where(room > 1e-12, room, np.nan))
