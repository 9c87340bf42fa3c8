"""The six transformations of Biscione and Bowers (2022), each as a view, a matrix, a gain and an offset."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array

Transformation = Literal["viewpoint", "translation", "rotation", "scale", "brightness", "contrast"]
TRANSFORMATIONS: tuple[Transformation, ...] = get_args(Transformation)
MAPPED = ("translation", "viewpoint")
"""The transformations that have two parameters, so that their invariance is a map and not a curve."""

_RANGES = {"rotation": (-180, 180), "scale": (0.2, 1.5), "brightness": (0.2, 1.8), "contrast": (0.2, 1.8)}
"""The lowest and the highest value that is drawn at random, for each transformation that has one parameter."""
_CURVES = {
    "rotation": (-180, 180, 50),
    "scale": (0.2, 1.8, 50),
    "brightness": (0.2, 1.8, 20),
    "contrast": (0.2, 1.8, 20),
}
"""The first value of each invariance curve, its last value, and its number of points."""
_MAX_SHIFT = 0.3  # as a share of the image's side


class BatchTransform(NamedTuple):
    """What to do to each image of a batch: ``clip(gain · x + offset · mean(x))`` of the resampled view x."""

    view: NDArray[np.int64]
    matrix: Array
    """Shaped (images, 2, 3). It maps each output position to its source, in −1…1 with y down."""
    gain: Array
    offset: Array


def draw_values(name: str, count: int, n_views: int, rng: np.random.Generator) -> Array:
    """Draw a transformation's parameters uniformly.

    Returns
    -------
    ndarray, shape (count, 2)
        In the units of `to_changes`. They are all 0 if the name is "none".
    """
    values = np.zeros((count, 2))
    if name == "translation":
        values[:] = rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, (count, 2))
    elif name == "viewpoint":
        values[:, 0] = rng.integers(n_views, size=count)
    elif name != "none":
        values[:, 0] = rng.uniform(*_RANGES[name], count)
    return values


def curve_values(name: str, n_views: int) -> Array:
    """Return the parameters at which an invariance curve is measured. The identity is among them.

    Returns
    -------
    ndarray, shape (points, 2)
        In the units of `to_changes`. Translation has a square grid, row by row.
    """
    if name == "translation":
        steps = np.arange(-12, 13) * _MAX_SHIFT / 12
        return np.array([(x, y) for y in steps for x in steps])
    if name == "viewpoint":
        values = np.arange(n_views, dtype=np.float64)
    else:
        values = np.linspace(*_CURVES[name])
        identity = 0 if name == "rotation" else 1
        values[np.abs(values - identity).argmin()] = identity
    return np.stack([values, np.zeros_like(values)], 1)


def to_changes(name: str, values: Array, base_view: int) -> BatchTransform:
    """Turn a transformation's parameters into what is done to each image.

    Parameters
    ----------
    name : str
        The transformation, or "none".
    values : ndarray, shape (images, 2)
        Translation has x and y (up), as shares of the side. The others use the first column alone: the index of a
        viewpoint, a counterclockwise rotation in degrees, or a factor of scale, brightness or contrast.
    base_view : int
        The index of the view that is shown unless the viewpoint changes.
    """
    count = len(values)
    value = values[:, 0]
    view = np.full(count, base_view)
    matrix = np.tile(np.eye(2, 3), (count, 1, 1))
    gain = np.ones(count)
    offset = np.zeros(count)
    if name == "viewpoint":
        view = value.astype(np.int64)
    elif name == "translation":
        matrix[:, :, 2] = values * (-2, 2)
    elif name == "rotation":
        cos, sin = np.cos(np.radians(value)), np.sin(np.radians(value))
        matrix[:, :, :2] = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), 2, 0)
    elif name == "scale":
        matrix /= value[:, None, None]
    elif name == "brightness":
        gain = value
    elif name == "contrast":
        gain = value
        offset = 1 - value
    return BatchTransform(view, matrix, gain, offset)
