"""The fast engine's convolution: of a blank and of a batch's differences from it, in the channels that respond.

Tensors are shaped (images, channels, rows, columns) and lie in memory with channels last, as weights do.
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
    """Pick along the second axis. `values` may also be a convolution's output, and are read as they lie in memory."""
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
    """The input channels that the blank holds. The differences hold the first of them."""
    candidates: Tensor | None
    """The output channels to compute, or None for all."""
    choose: Callable[[Tensor, Tensor], tuple[Tensor, int]]
    """Takes the two outputs. Returns the channels to keep of the blank's, and how many of them of the differences'."""

    def __call__(self, blank: Tensor, difference: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the blank's output, the differences' output, and the output channels that the first holds."""
        training = torch.is_grad_enabled()
        outputs: tuple[Tensor, Tensor, Tensor] = _Differentiated.apply(self, training, blank, difference, weight)
        return outputs

    def method(self, difference: Tensor, *, kernel: int, training: bool) -> Direct | Tiled:
        """Choose how to convolve the differences.

        Measurements tell a response that is the same in all images from one that varies a little, so they need exact
        zeros, which tiles blur. A GPU may multiply in TF32, which is too coarse for tiles.
        """
        if training and difference.is_cpu and self.stride == 1 and len(difference) >= _LEAST_FOR_TILES:
            return Tiled(difference, kernel=kernel, padding=self.difference_padding)
        return Direct(difference, stride=self.stride, padding=self.difference_padding)


class _Differentiated(torch.autograd.Function):
    """A `Convolution` whose backward pass leaves out the channels that were not kept."""

    @staticmethod
    def forward(
        ctx: Any, plan: Convolution, training: bool, blank: Tensor, difference: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        used = select(weight if plan.candidates is None else _rows(weight, plan.candidates), plan.inputs)
        ctx.blank = Direct(blank, stride=plan.stride, padding=plan.blank_padding)
        ctx.difference = plan.method(difference, kernel=weight.shape[2], training=training)
        ctx.varying = slice(difference.shape[1])
        of_blank = ctx.blank.output(used)
        of_difference = ctx.difference.output(used[:, ctx.varying])
        kept, n_inside = plan.choose(of_blank, of_difference)
        outputs = kept if plan.candidates is None else plan.candidates[kept]
        ctx.save_for_backward(used, kept, outputs)
        ctx.inputs, ctx.weight_shape = plan.inputs, weight.shape
        ctx.mark_non_differentiable(outputs)
        return select(of_blank, kept), select(of_difference, kept[:n_inside]), outputs

    @staticmethod
    def backward(ctx: Any, of_blank: Tensor, of_difference: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        used, kept, outputs = ctx.saved_tensors
        weight = _rows(used, kept)
        inside = slice(of_difference.shape[1])
        by_blank, block = ctx.blank.gradients(weight, of_blank)
        by_difference, inner_block = ctx.difference.gradients(weight[inside, ctx.varying], of_difference)
        block[inside, ctx.varying] += inner_block
        return None, None, by_blank, by_difference, _embedded(block, outputs, ctx.inputs, ctx.weight_shape)


def _embedded(block: Tensor, outputs: Tensor, inputs: Tensor, shape: torch.Size) -> Tensor:
    """Return weights of `shape` that are zero but for a block of some output and input channels."""
    _, n_inputs, side, _ = shape
    block = block.permute(0, 2, 3, 1)
    rows = block.new_zeros(len(outputs), side, side, n_inputs).scatter_(3, inputs.expand_as(block), block)
    whole = torch.empty(shape, dtype=block.dtype, device=block.device, memory_format=torch.channels_last).zero_()
    whole.permute(0, 2, 3, 1).index_copy_(0, outputs, rows)
    return whole
