"""Convolution with a stride of 1 in a third of the multiplications, by Toom and Cook's method, as in Winograd's.

To convolve is to multiply polynomials. So the images are cut into tiles, each tile and each kernel is evaluated at a
few points, the values are multiplied point by point, and the products are interpolated and added where they overlap.
The algebra is exact. In float32, rounding leaves up to 1e-5 of the largest output, also where the true output is zero.

Values at the points are shaped (rows of tiles, points, columns of tiles × images, channels).
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from vplab_core.arrays import Array

_POINTS = (math.inf, 0, 1, -1, 0.5, -0.5, 2, -2)  # with more than these, rounding grows quickly


@dataclass(frozen=True)
class _Axis:
    """The three linear maps between positions in an image and evaluation points, along the rows or the columns."""

    inputs: Tensor
    """Shaped (tiles, points, places in the input)."""
    kernel: Tensor
    """Shaped (points, places in the kernel)."""
    outputs: Tensor
    """Shaped (tiles, points, places in the output)."""


def _evaluation(n_points: int, n_coefficients: int) -> Array:
    """Return the matrix that evaluates a polynomial at the first points. At infinity it takes the last coefficient."""
    finite = np.vander(_POINTS[1:n_points], n_coefficients, increasing=True)
    return np.vstack([np.eye(n_coefficients)[-1], finite])


@functools.lru_cache(maxsize=256)
def _axis(length: int, *, kernel: int, padding: int, dtype: torch.dtype) -> _Axis:
    """Cut an axis into the fewest tiles that the points allow."""
    n_tiles = math.ceil(length / (len(_POINTS) - kernel + 1))
    tile = math.ceil(length / n_tiles)
    n_points = tile + kernel - 1
    inputs = np.zeros((n_tiles, n_points, n_tiles * tile))
    outputs = np.zeros((n_tiles, n_points, n_tiles * tile + kernel - 1))
    for index in range(n_tiles):
        start = index * tile
        inputs[index, :, start : start + tile] = _evaluation(n_points, tile)
        outputs[index, :, start : start + n_points] = np.linalg.inv(_evaluation(n_points, n_points)).T
    return _Axis(
        inputs=torch.tensor(inputs[..., :length], dtype=dtype),
        kernel=torch.tensor(_evaluation(n_points, kernel), dtype=dtype).flip(1),  # a network's kernel is mirrored
        outputs=torch.tensor(outputs[..., kernel - 1 - padding : length + padding], dtype=dtype),
    )


def _to_points(values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Evaluate values shaped (images, channels, rows, columns) at the points, with one linear map for each axis."""
    n_images, n_channels, height, width = values.shape
    by_row = values.permute(2, 3, 0, 1).reshape(height, -1)
    half_done = (rows.flatten(0, 1) @ by_row).view(-1, width, n_images * n_channels)
    points = columns.transpose(0, 1).flatten(0, 1).expand(len(half_done), -1, -1).bmm(half_done)
    return points.view(len(rows), -1, len(columns) * n_images, n_channels)


def _to_places(points: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Go back from the points to positions in an image, by the transpose of `_to_points`."""
    by_row = points.view(rows.shape[0] * rows.shape[1], columns.shape[0] * columns.shape[1], -1)
    half_done = columns.transpose(0, 1).flatten(0, 1).T.expand(len(by_row), -1, -1).bmm(by_row)
    places = rows.flatten(0, 1).T.expand(columns.shape[2], -1, -1).bmm(half_done.transpose(0, 1))
    return places.view(columns.shape[2], rows.shape[2], -1, points.shape[3]).permute(2, 3, 1, 0)


def _products(points: Tensor, kernels: Tensor) -> Tensor:
    """Mix the channels at each point by its own matrix. `matmul` would copy the kernels for each row of tiles."""
    products = points.new_empty(*points.shape[:3], kernels.shape[2])
    for row_of_tiles, out in zip(points, products, strict=True):
        torch.bmm(row_of_tiles, kernels, out=out)
    return products


class Tiled:
    """A convolution of `source`, without a bias. The source is evaluated once, for the output and the gradients."""

    def __init__(self, source: Tensor, *, kernel: int, padding: list[int]) -> None:
        self._side = kernel
        self._rows = _axis(source.shape[2], kernel=kernel, padding=padding[0], dtype=source.dtype)
        self._columns = _axis(source.shape[3], kernel=kernel, padding=padding[1], dtype=source.dtype)
        self._of_kernel = torch.kron(self._rows.kernel, self._columns.kernel)
        self._source = _to_points(source, self._rows.inputs, self._columns.inputs)

    def _kernels(self, weight: Tensor) -> Tensor:
        """Evaluate weights at the points, which become their first axis."""
        by_place = weight.permute(2, 3, 0, 1).reshape(self._side**2, -1)
        return (self._of_kernel @ by_place).view(-1, *weight.shape[:2])

    def output(self, weight: Tensor) -> Tensor:
        """Return `conv2d`'s result."""
        products = _products(self._source, self._kernels(weight.transpose(0, 1)))
        return _to_places(products, self._rows.outputs, self._columns.outputs)

    def gradients(self, weight: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients with respect to the source and the weight, given the output's `gradient`."""
        points = _to_points(gradient, self._rows.outputs, self._columns.outputs)
        by_source = _to_places(_products(points, self._kernels(weight)), self._rows.inputs, self._columns.inputs)
        by_kernels = points[0].mT.bmm(self._source[0])
        for of_outputs, of_inputs in zip(points[1:], self._source[1:], strict=True):
            by_kernels.baddbmm_(of_outputs.mT, of_inputs)
        by_place = (self._of_kernel.T @ by_kernels.flatten(1)).view(self._side, self._side, *weight.shape[:2])
        return by_source.contiguous(memory_format=torch.channels_last), by_place.permute(2, 3, 0, 1)
