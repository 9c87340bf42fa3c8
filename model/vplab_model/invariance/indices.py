"""The adjusted invariance of Biscione and Bowers (2022), which both network studies use."""

import numpy as np
from numpy.typing import ArrayLike
from vplab_core.arrays import Array


def adjusted_invariance(same: ArrayLike, different: ArrayLike) -> Array:
    """Return (I − U)/(1 − U) from the mean cosine similarities of same (I) and different (U) objects.

    It is 1 for full invariance, 0 where a change is as large as another object, and NaN where all is alike.
    """
    room = 1 - np.asarray(different, dtype=np.float64)
    return np.asarray((np.asarray(same) - np.asarray(different)) / np.where(room > 1e-12, room, np.nan))
