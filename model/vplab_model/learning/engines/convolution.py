"""The fast engine's convolution: of a blank and of a batch's differences from it, in the channels that respond.

Tensors are shaped (images, channels, rows, columns) and lie in memory with channels last, as weights do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_LEAST_FOR_A_VOLUME = 8  # images
_SECOND_PASS = 6  # what one more convolution costs by itself, in input channels


def select(values: Tensor, channels: Tensor) -> Tensor:
    """Pick along the second axis. `values` may also be what `_convolve` returns, and are read as they lie in memory."""
    order = (2, 3, 0, 1) if values.stride(0) < values.stride(3) else (0, 2, 3, 1)
    stored = values.permute(order)
    picked = stored.gather(3, channels.expand(*stored.shape[:3], -1))
    return picked.movedim((0, 1, 2, 3), order).contiguous(memory_format=torch.channels_last)


def _rows(weight: Tensor, channels: Tensor) -> Tensor:
    """Pick the weights of some output channels."""
    return weight.permute(0, 2, 3, 1).index_select(0, channels).permute(0, 3, 1, 2)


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


class Piece(NamedTuple):
    """A part of a batch's differences, as slices."""

    channels: slice
    rows: slice = slice(None)
    columns: slice = slice(None)

    def of(self, values: Tensor) -> Tensor:
        """Return this part of a convolution's input."""
        return values[:, self.channels, self.rows, self.columns]

    def reached(self, output: Tensor, growth: tuple[int, int]) -> Tensor:
        """Return the part of the output that this reaches. The output is `growth` higher and wider than the input."""
        rows, columns = (
            slice(span.start, None if span.stop is None else span.stop + more)
            for span, more in zip((self.rows, self.columns), growth, strict=True)
        )
        return output[:, :, rows, columns]


def cheapest_pieces(live: Tensor, block: int, slack: list[int]) -> list[Piece]:
    """Divide the channels in two where that saves most: the first over the whole window, the rest over their own box.

    Parameters
    ----------
    live
        Where a unit responds to the blank or to any image, shaped (channels, rows, columns).
    block
        The division is at a multiple of this.
    slack
        The rows and columns that a box needs around it, because the padding is less than the kernel's reach.
    """
    n_channels, height, width = live.shape
    found = live.cpu().numpy()
    best = [Piece(slice(0, n_channels))]
    least = n_channels * height * width
    for first in range(block, n_channels, block):
        rows, columns = np.nonzero(found[first:].any(axis=0))
        if not len(rows):
            continue
        top, bottom = max(int(rows.min()) - slack[0], 0), min(int(rows.max()) + 1 + slack[0], height)
        left, right = max(int(columns.min()) - slack[1], 0), min(int(columns.max()) + 1 + slack[1], width)
        cost = (first + _SECOND_PASS) * height * width + (n_channels - first) * (bottom - top) * (right - left)
        if cost < least:
            rest = Piece(slice(first, n_channels), slice(top, bottom), slice(left, right))
            best = [Piece(slice(0, first)), rest]
            least = cost
    return best


@dataclass(frozen=True)
class Convolution:
    """One pass through a convolution without its bias."""

    stride: int
    blank_padding: list[int]
    difference_padding: list[int]
    inputs: Tensor
    """The input channels that the blank holds. The differences hold the first of them."""
    pieces: list[Piece]
    """The parts of the differences that count. The first covers the whole window. Others need a stride of 1."""
    candidates: Tensor | None
    """The output channels to compute, or None for all."""
    choose: Callable[[Tensor, Tensor], tuple[Tensor, int]]
    """Takes the two outputs. Returns the channels to keep of the blank's, and how many of them of the differences'."""

    def __call__(self, blank: Tensor, difference: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the blank's output, the differences' output, and the output channels that the first holds."""
        outputs: tuple[Tensor, Tensor, Tensor] = _Differentiated.apply(self, blank, difference, weight)
        return outputs


class _Differentiated(torch.autograd.Function):
    """A `Convolution` whose backward pass leaves out the channels that were not kept."""

    @staticmethod
    def forward(
        ctx: Any, plan: Convolution, blank: Tensor, difference: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        used = select(weight if plan.candidates is None else _rows(weight, plan.candidates), plan.inputs)
        of_blank = functional.conv2d(blank, used, stride=plan.stride, padding=plan.blank_padding)
        of_difference, *others = (
            _convolve(piece.of(difference), used[:, piece.channels], plan.stride, plan.difference_padding)
            for piece in plan.pieces
        )
        growth = of_difference.shape[2] - difference.shape[2], of_difference.shape[3] - difference.shape[3]
        for piece, output in zip(plan.pieces[1:], others, strict=True):
            piece.reached(of_difference, growth).add_(output)
        kept, n_inside = plan.choose(of_blank, of_difference)
        outputs = kept if plan.candidates is None else plan.candidates[kept]
        ctx.save_for_backward(blank, difference, used, kept, outputs)
        ctx.plan, ctx.weight_shape, ctx.growth = plan, weight.shape, growth
        ctx.mark_non_differentiable(outputs)
        return select(of_blank, kept), select(of_difference, kept[:n_inside]), outputs

    @staticmethod
    def backward(ctx: Any, of_blank: Tensor, of_difference: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        plan: Convolution = ctx.plan
        blank, difference, used, kept, outputs = ctx.saved_tensors
        _, wants_blank, wants_difference, wants_weight = ctx.needs_input_grad
        weight, inside = _rows(used, kept), slice(of_difference.shape[1])
        blank_pass = _Pass(blank, weight, gradient=of_blank, stride=plan.stride, padding=plan.blank_padding)
        by_blank = blank_pass.by_source() if wants_blank else None
        by_difference = torch.zeros_like(difference) if wants_difference else None
        block = blank_pass.by_weight() if wants_weight else None
        for piece in plan.pieces:
            source = piece.of(difference).contiguous(memory_format=torch.channels_last)
            gradient = piece.reached(of_difference, ctx.growth).contiguous(memory_format=torch.channels_last)
            kernels = weight[inside, piece.channels]
            own = _Pass(source, kernels, gradient=gradient, stride=plan.stride, padding=plan.difference_padding)
            if by_difference is not None:
                piece.of(by_difference).copy_(own.by_source())
            if block is not None:
                block[inside, piece.channels] += own.by_weight_swapped() if plan.stride == 1 else own.by_weight()
        by_weight = None if block is None else _embedded(block, outputs, plan.inputs, ctx.weight_shape)
        return None, by_blank, by_difference, by_weight


@dataclass(frozen=True)
class _Pass:
    """A plain convolution, with the `gradient` of the loss by its output."""

    source: Tensor
    weight: Tensor
    gradient: Tensor
    stride: int
    padding: list[int]

    def _gradients(self, *, by_source: bool) -> tuple[Tensor, Tensor, Tensor]:
        found: tuple[Tensor, Tensor, Tensor] = torch.ops.aten.convolution_backward(
            grad_output=self.gradient,
            input=self.source,
            weight=self.weight,
            bias_sizes=None,
            stride=[self.stride] * 2,
            padding=self.padding,
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=1,
            output_mask=[by_source, not by_source, False],
        )
        return found

    def by_source(self) -> Tensor:
        return self._gradients(by_source=True)[0]

    def by_weight(self) -> Tensor:
        return self._gradients(by_source=False)[1]

    def by_weight_swapped(self) -> Tensor:
        """Return the same sum for a stride of 1, with the roles of source and gradient swapped.

        It then runs over the smaller of the two, and not over padding, which is 2.4 times as fast.
        """
        n_outputs, n_inputs, side, _ = self.weight.shape
        shape_alone = self.weight.new_empty(n_inputs, side, side, n_outputs).permute(0, 3, 1, 2)
        padding = [side - 1 - pad for pad in self.padding]
        swapped = _Pass(source=self.gradient, weight=shape_alone, gradient=self.source, stride=1, padding=padding)
        return swapped.by_weight().transpose(0, 1).flip(2, 3)


def _embedded(block: Tensor, outputs: Tensor, inputs: Tensor, shape: torch.Size) -> Tensor:
    """Return weights of `shape` that are zero but for a block of some output and input channels."""
    _, n_inputs, side, _ = shape
    block = block.permute(0, 2, 3, 1)
    rows = block.new_zeros(len(outputs), side, side, n_inputs).scatter_(3, inputs.expand_as(block), block)
    whole = torch.empty(shape, dtype=block.dtype, device=block.device, memory_format=torch.channels_last).zero_()
    whole.permute(0, 2, 3, 1).index_copy_(0, outputs, rows)
    return whole
