"""The six transformations of Biscione and Bowers (2022), each as a view, a matrix, a gain and an offset."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array

Transformation = Literal["viewpoint", "translation", "rotation", "scale", "brightness", "contrast"]
TRANSFORMATIONS: tuple[Transformation, ...] = get_args(Transformation)

_RANGES = {"rotation": (-180, 180), "scale": (0.2, 1.5), "brightness": (0.2, 1.8), "contrast": (0.2, 1.8)}
_CURVES = {
    "rotation": (-180, 180, 50),
    "scale": (0.2, 1.8, 50),
    "brightness": (0.2, 1.8, 20),
    "contrast": (0.2, 1.8, 20),
}
_MAX_SHIFT = 0.3


class Changes(NamedTuple):
    """What to do to each image of a batch: ``clip(gain · x + offset · mean(x))`` of the resampled view x."""

    view: NDArray[np.int64]
    matrix: Array
    """Shaped (images, 2, 3). It maps each output position to its source, in −1…1 with y down."""
    gain: Array
    offset: Array


def draw_values(name: str, count: int, n_views: int, rng: np.random.Generator) -> Array:
    """Draw a transformation's parameters uniformly, shaped (count, 2). Only translation uses the second."""
    values = np.zeros((count, 2))
    if name == "translation":
        values[:] = rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, (count, 2))
    elif name == "viewpoint":
        values[:, 0] = rng.integers(n_views, size=count)
    elif name != "none":
        values[:, 0] = rng.uniform(*_RANGES[name], count)
    return values


def curve_values(name: str, n_views: int) -> Array:
    """Return the parameters at which an invariance curve is measured. The identity is among them."""
    if name == "translation":
        steps = np.arange(-12, 13) * _MAX_SHIFT / 12
        return np.array([(x, y) for y in steps for x in steps])
    if name == "viewpoint":
        values = np.arange(n_views, dtype=np.float64)
    else:
        values, identity = np.linspace(*_CURVES[name]), 0 if name == "rotation" else 1
        values[np.abs(values - identity).argmin()] = identity
    return np.stack([values, np.zeros_like(values)], 1)


def to_changes(name: str, values: Array, base_view: int) -> Changes:
    """Turn parameters into changes. Rotation is counterclockwise, in degrees; a shift is a share of the side, y up."""
    count, value = len(values), values[:, 0]
    view, matrix = np.full(count, base_view), np.tile(np.eye(2, 3), (count, 1, 1))
    gain, offset = np.ones(count), np.zeros(count)
    if name == "viewpoint":
        view = value.astype(np.int64)
    elif name == "translation":
        matrix[:, :, 2] = values * (-2, 2)
    elif name == "rotation":
        cos, sin = np.cos(np.radians(value)), np.sin(np.radians(value))
        matrix[:, :, :2] = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), 2, 0)
    elif name == "scale":
        matrix /= value[:, None, None]
    elif name in ("brightness", "contrast"):
        gain, offset = value, (1 - value) * (name == "contrast")
    return Changes(view, matrix, gain, offset)
