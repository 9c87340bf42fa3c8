"""The fast engine's convolution, which is computed only in the channels that respond.

It acts separately on the *blank*, which is the response to the empty canvas, and on each image's *difference* from the
blank. Tensors are shaped (images, channels, rows, columns), and lie in memory with channels last, as weights do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vplab_model.networks.engines.direct import Direct
from vplab_model.networks.engines.tiled import Tiled

_LEAST_FOR_TILES = 20  # images; for fewer, evaluating the kernels costs more than it saves


def select(values: Tensor, channels: Tensor) -> Tensor:
    """Pick some channels, along the second axis, of weights or of a convolution's output.

    The values are read in the order in which they lie in memory.
    """
    order = (2, 3, 0, 1) if values.stride(0) < values.stride(3) else (0, 2, 3, 1)
    stored = values.permute(order)
    picked = stored.gather(3, channels.expand(*stored.shape[:3], -1))
    return picked.movedim((0, 1, 2, 3), order).contiguous(memory_format=torch.channels_last)


def _rows(weight: Tensor, channels: Tensor) -> Tensor:
    """Pick the weights of some output channels."""
    return weight.permute(0, 2, 3, 1).index_select(0, channels).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Convolution:
    """One pass through a convolution without its bias."""

    stride: int
    blank_padding: list[int]
    difference_padding: list[int]
    inputs: Tensor
    """The input channels that the blank holds. The differences hold only the leading ones."""
    candidates: Tensor | None
    """The output channels to compute, or None for all."""
    choose: Callable[[Tensor, Tensor], tuple[Tensor, int]]
    """A function of the blank's output and the differences' output. It returns the channels to keep for the blank, and
    how many of the leading ones to keep for the differences."""

    def __call__(self, blank: Tensor, difference: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the blank's output, the differences' output, and the numbers of the channels that the former holds."""
        training = torch.is_grad_enabled()
        outputs: tuple[Tensor, Tensor, Tensor] = _ConvolutionFunction.apply(self, training, blank, difference, weight)
        return outputs

    def method(self, difference: Tensor, *, kernel: int, training: bool) -> Direct | Tiled:
        """Choose how to convolve the differences.

        Tiles are used only for training on a CPU. The probes must tell a response that is the same in all images from
        one that varies a little, so they need exact zeros, which tiles blur. A GPU may multiply in TF32, which is too
        coarse for tiles.
        """
        if training and difference.is_cpu and self.stride == 1 and len(difference) >= _LEAST_FOR_TILES:
            return Tiled(difference, kernel=kernel, padding=self.difference_padding)
        return Direct(difference, stride=self.stride, padding=self.difference_padding)


class _ConvolutionFunction(torch.autograd.Function):
    """A `Convolution` as an autograd function, whose backward pass leaves out the channels that were not kept."""

    @staticmethod
    def forward(
        ctx: Any, convolution: Convolution, training: bool, blank: Tensor, difference: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        candidates = convolution.candidates
        used_weight = select(weight if candidates is None else _rows(weight, candidates), convolution.inputs)
        ctx.blank = Direct(blank, stride=convolution.stride, padding=convolution.blank_padding)
        ctx.difference = convolution.method(difference, kernel=weight.shape[2], training=training)
        ctx.varying = slice(difference.shape[1])
        blank_output = ctx.blank.output(used_weight)
        difference_output = ctx.difference.output(used_weight[:, ctx.varying])
        kept, n_inside = convolution.choose(blank_output, difference_output)
        outputs = kept if candidates is None else candidates[kept]
        ctx.save_for_backward(used_weight, kept, outputs)
        ctx.inputs, ctx.weight_shape = convolution.inputs, weight.shape
        ctx.mark_non_differentiable(outputs)
        return select(blank_output, kept), select(difference_output, kept[:n_inside]), outputs

    @staticmethod
    def backward(ctx: Any, blank_gradient: Tensor, difference_gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        used_weight, kept, outputs = ctx.saved_tensors
        weight = _rows(used_weight, kept)
        inside = slice(difference_gradient.shape[1])
        by_blank, block = ctx.blank.gradients(weight, blank_gradient)
        by_difference, inner_block = ctx.difference.gradients(weight[inside, ctx.varying], difference_gradient)
        block[inside, ctx.varying] += inner_block
        return None, None, by_blank, by_difference, _embedded(block, outputs, ctx.inputs, ctx.weight_shape)


def _embedded(block: Tensor, outputs: Tensor, inputs: Tensor, shape: torch.Size) -> Tensor:
    """Return weights of `shape` that are zero except for `block`, at the given output and input channels."""
    _, n_inputs, side, _ = shape
    block = block.permute(0, 2, 3, 1)
    rows = block.new_zeros(len(outputs), side, side, n_inputs).scatter_(3, inputs.expand_as(block), block)
    whole = torch.empty(shape, dtype=block.dtype, device=block.device, memory_format=torch.channels_last).zero_()
    whole.permute(0, 2, 3, 1).index_copy_(0, outputs, rows)
    return whole
