"""The type of the arrays that the science computes with."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
