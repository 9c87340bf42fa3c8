"""Convolution by its definition, which keeps a zero exactly zero. It skips regions in which channels are silent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# The number of channels that are kept is rounded up to a multiple of this, which adds a few silent ones. The CPU's
# kernels work on blocks of channels anyway, and are compiled anew for each shape.
CHANNEL_BLOCK = 16
_HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_LEAST_FOR_A_VOLUME = 8  # images
_SECOND_PASS = 6  # the overhead of a second convolution, as the number of input channels that cost as much


def _convolve(images: Tensor, weight: Tensor, stride: int, padding: list[int]) -> Tensor:
    """Return `conv2d`'s result, in whichever layout is computed fastest.

    oneDNN works along one row at a time, and our rows are short. So the batch becomes the innermost axis of a volume,
    along which the kernel is one wide. That is up to twice as fast. torch's `conv3d` would not hand it to oneDNN.
    """
    on_onednn = images.is_cpu and images.dtype == torch.float32 and _HAS_ONEDNN
    if not on_onednn or len(images) < _LEAST_FOR_A_VOLUME or stride != 1:
        return functional.conv2d(images, weight, stride=stride, padding=padding)
    volume = images.permute(1, 2, 3, 0)[None].contiguous(memory_format=torch.channels_last_3d)
    kernels = weight[..., None].contiguous(memory_format=torch.channels_last_3d)
    output = torch.mkldnn_convolution(volume, kernels, None, [*padding, 0], stride=[1] * 3, dilation=[1] * 3, groups=1)
    return output[0].permute(3, 0, 1, 2)


class _Piece(NamedTuple):
    """A part of a convolution's input, as slices."""

    channels: slice
    rows: slice = slice(None)
    columns: slice = slice(None)

    def of(self, values: Tensor) -> Tensor:
        """Return this part of a convolution's input."""
        return values[:, self.channels, self.rows, self.columns]

    def reached(self, output: Tensor, growth: tuple[int, int]) -> Tensor:
        """Return the part of the output that this piece affects. `growth` is the output's extra rows and columns."""
        rows, columns = (
            slice(span.start, None if span.stop is None else span.stop + more)
            for span, more in zip((self.rows, self.columns), growth, strict=True)
        )
        return output[:, :, rows, columns]


def _cheapest_pieces(live: Tensor, slack: list[int]) -> list[_Piece]:
    """Split the channels into two pieces, at the point that saves the most arithmetic, if any does.

    The first piece is convolved over the whole window, and the second only over the box in which its channels respond.

    Parameters
    ----------
    live
        Where the source is not zero in some image, shaped (channels, rows, columns).
    slack
        The rows and columns that a box needs around it, because the padding is less than the kernel's reach.
    """
    n_channels, height, width = live.shape
    is_live = live.cpu().numpy()
    best = [_Piece(slice(0, n_channels))]
    least_cost = n_channels * height * width
    for split in range(CHANNEL_BLOCK, n_channels, CHANNEL_BLOCK):
        rows, columns = np.nonzero(is_live[split:].any(axis=0))
        if not len(rows):
            continue
        top, bottom = max(int(rows.min()) - slack[0], 0), min(int(rows.max()) + 1 + slack[0], height)
        left, right = max(int(columns.min()) - slack[1], 0), min(int(columns.max()) + 1 + slack[1], width)
        cost = (split + _SECOND_PASS) * height * width + (n_channels - split) * (bottom - top) * (right - left)
        if cost < least_cost:
            rest = _Piece(slice(split, n_channels), slice(top, bottom), slice(left, right))
            best = [_Piece(slice(0, split)), rest]
            least_cost = cost
    return best


@dataclass(frozen=True)
class Direct:
    """A convolution of `source`, without a bias."""

    source: Tensor
    stride: int
    padding: list[int]

    def _pieces(self, kernel: int) -> list[_Piece]:
        if self.stride != 1 or len(self.source) == 1:
            return [_Piece(slice(0, self.source.shape[1]))]
        live = self.source.permute(0, 2, 3, 1).abs().amax(0).permute(2, 0, 1) != 0
        return _cheapest_pieces(live, slack=[kernel - 1 - pad for pad in self.padding])

    def output(self, weight: Tensor) -> Tensor:
        """Return `conv2d`'s result."""
        pieces = self._pieces(kernel=weight.shape[2])
        whole, *parts = (
            _convolve(piece.of(self.source), weight[:, piece.channels], self.stride, self.padding) for piece in pieces
        )
        growth = whole.shape[2] - self.source.shape[2], whole.shape[3] - self.source.shape[3]
        for piece, part in zip(pieces[1:], parts, strict=True):
            piece.reached(whole, growth).add_(part)
        return whole

    def gradients(self, weight: Tensor, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return the gradients with respect to the source, if it needs one, and the weight, given the output's."""
        by_source, by_weight, _ = torch.ops.aten.convolution_backward(
            grad_output=gradient,
            input=self.source,
            weight=weight,
            bias_sizes=None,
            stride=[self.stride] * 2,
            padding=self.padding,
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=1,
            output_mask=[self.source.requires_grad, True, False],
        )
        return by_source, by_weight
