"""The fast engine: AlexNet's exact outputs and gradients, without the arithmetic that changes nothing.

1. A Gabor covers a small part of the canvas. Each layer's response is held as its response to the blank canvas,
   computed once, plus each image's difference from it inside the window that the Gabor can reach. A convolution
   is linear, so it acts on the two apart. At a ReLU or a pooling the blank is added back and taken off again.
2. The blank's response is uniform but for a rim, where padding reaches it. Only the rim and one uniform row
   and column are held.
3. Most channels are zero for the whole batch. They are found anew in each pass, and left out of the next
   layer's input and of the backward pass. Those that respond only outside the window are held for the blank alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vplab_model.learning.images import GREY, Span, Window
from vplab_model.learning.network import Maps, TwoStream

# Channels are kept in multiples of this, a few silent ones with them: the CPU's kernels work on blocks of
# channels anyway, and are compiled anew for each shape.
_CHANNEL_BLOCK = 16


@dataclass(frozen=True)
class _Blank:
    """A square map of side `size` whose middle row and column stand for all that lie inside its rim."""

    values: Tensor
    size: int

    def crop(self, window: Window, size: int | None = None) -> Tensor:
        """Return a window of the map, with the uniform middle stretched to give a side of `size`."""
        held = self.values.shape[-1]
        folded = (size or self.size) - held
        rows, columns = (torch.arange(*span, device=self.values.device) for span in window)
        rows, columns = (at - (at - held // 2).clamp(0, folded) for at in (rows, columns))
        cells = (
            self.values.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, (rows[:, None] * held + columns).flatten())
        )
        return cells.view(1, len(rows), len(columns), -1).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class _Response:
    """A layer's response: `blank` everywhere, plus each image's `difference` inside `window`."""

    blank: _Blank
    difference: Tensor
    window: Window
    channels: Tensor
    """The channels that the blank holds; all others are zero. The difference holds only the first of them."""

    def beneath(self, window: Window) -> Tensor:
        """Return the blank over a window, in the difference's channels."""
        return self.blank.crop(window)[:, : self.difference.shape[1]]

    def difference_in(self, window: Window) -> Tensor:
        """Return the difference over another window."""
        (top, bottom), (left, right) = self.window
        margins = (left - window[1][0], window[1][1] - right, top - window[0][0], window[0][1] - bottom)
        return functional.pad(self.difference, margins) if any(margins) else self.difference


def reach_of(span: Span, kernel: int, stride: int, padding: int, size: int) -> Span:
    """Return the outputs, of `size`, that a span of inputs reaches through a convolution or a pooling."""
    first = -((kernel - 1 - padding - span[0]) // stride)
    return min(max(first, 0), size - 1), min((span[1] - 1 + padding) // stride + 1, size)


@dataclass(frozen=True)
class _Geometry:
    """Where a convolution or pooling reads and writes."""

    size: int
    """The side of the output."""
    window: Window
    """The outputs that the input's window reaches."""
    source: Window
    """The inputs that those outputs read, padding included."""
    blank: Tensor
    """The smallest blank input that gives the output's rim and middle."""

    @classmethod
    def of(cls, below: _Response, kernel: int, stride: int, padding: int) -> "_Geometry":
        size = (below.blank.size + 2 * padding - kernel) // stride + 1

        def source(span: Span) -> Span:
            return span[0] * stride - padding, (span[1] - 1) * stride - padding + kernel

        rows, columns = (reach_of(span, kernel, stride, padding, size) for span in below.window)
        rim = -(-(below.blank.values.shape[-1] // 2 + padding) // stride)
        side = below.blank.size - stride * max(size - (2 * rim + 1), 0)
        blank = below.blank.crop(((0, side), (0, side)), side)
        return cls(size, (rows, columns), (source(rows), source(columns)), blank)


class _KnownConvolution(torch.autograd.Function):
    """Attaches a convolution's gradient to its output, which is already computed."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, source: Tensor, weight: Tensor, stride: int, padding: list[int]) -> Tensor:
        ctx.save_for_backward(source, weight)
        ctx.stride, ctx.padding = stride, padding
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        source, weight = ctx.saved_tensors
        by_source = by_weight = None
        if ctx.needs_input_grad[1]:
            by_source = _backward(gradient, source, weight, ctx.stride, ctx.padding, 0)
        if ctx.needs_input_grad[2] and ctx.stride == 1:
            # The same sum with the roles of source and gradient swapped. It then runs over the smaller of
            # the two, and not over padding, which is 2.4 times as fast.
            padding = [weight.shape[-1] - 1 - pad for pad in ctx.padding]
            by_weight = _backward(source, gradient, weight.transpose(0, 1), 1, padding, 1).transpose(0, 1).flip(2, 3)
        elif ctx.needs_input_grad[2]:
            by_weight = _backward(gradient, source, weight, ctx.stride, ctx.padding, 1)
        return None, by_source, by_weight, None, None


def _backward(gradient: Tensor, source: Tensor, weight: Tensor, stride: int, padding: list[int], which: int) -> Tensor:
    """Return a convolution's gradient by its source (`which` is 0) or by its weight (1)."""
    layout = [stride, stride], padding, [1, 1], False, [0, 0], 1
    wanted = [which == 0, which == 1, False]
    found: Tensor = torch.ops.aten.convolution_backward(gradient, source, weight, None, *layout, wanted)[which]
    return found


def _add(images: Tensor, blank: Tensor) -> Tensor:
    """Add the blank to each image. With channels last, the gradient's sum over images reads memory in order."""
    return (images.permute(0, 2, 3, 1) + blank.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _select(values: Tensor, channels: Tensor) -> Tensor:
    """Pick along the second axis, keeping the channels-last layout."""
    last = values.permute(0, 2, 3, 1)
    return last.gather(3, channels.expand(*last.shape[:3], -1)).permute(0, 3, 1, 2)


def _responding(blank: _Blank, difference: Tensor, window: Window) -> tuple[Tensor, int]:
    """Return the channels that pass the ReLU anywhere, and how many of them, put first, do so inside the window."""
    # The floor of 0 counts a channel whose blank responds in the window, even if every image silences it there.
    highest = difference.permute(0, 2, 3, 1).amax(0).relu() + blank.crop(window)[0].permute(1, 2, 0)
    # Written so that NaN counts as responding, and a diverged network shows as one.
    inside = ~(highest.amax((0, 1)) <= 0)
    anywhere = inside | ~(blank.values.amax((0, 2, 3)) <= 0)
    order = (inside.int() + anywhere).argsort(descending=True, stable=True)
    n_inside, n_anywhere = (_CHANNEL_BLOCK * max(-(-int(x.sum()) // _CHANNEL_BLOCK), 1) for x in (inside, anywhere))
    return order[:n_anywhere], n_inside


def _convolve_and_rectify(below: _Response, weight: Tensor, layer: nn.Conv2d, bias: Tensor) -> _Response:
    stride, padding = layer.stride[0], int(layer.padding[0])
    at = _Geometry.of(below, layer.kernel_size[0], stride, padding)
    # Zeros around the window are left to the convolution's own padding, which skips them.
    pads = [max(min(own[0] - a, b - own[1]), 0) for (a, b), own in zip(at.source, below.window, strict=True)]
    rows, columns = ((a + pad, b - pad) for (a, b), pad in zip(at.source, pads, strict=True))
    source = below.difference_in((rows, columns))
    with torch.no_grad():
        blank = functional.conv2d(at.blank, weight, None, stride, padding)
        difference = functional.conv2d(source, weight[:, : source.shape[1]], None, stride, pads)
        channels, n_inside = _responding(_Blank(blank + bias.view(1, -1, 1, 1), at.size), difference, at.window)
    weight = weight.permute(0, 2, 3, 1).index_select(0, channels).permute(0, 3, 1, 2)
    attach: Any = _KnownConvolution.apply
    blank = attach(_select(blank, channels), at.blank, weight, stride, [padding, padding])
    inner_weight = weight[:n_inside, : source.shape[1]]
    difference = attach(_select(difference, channels[:n_inside]), source, inner_weight, stride, pads)
    linear = _Response(_Blank(blank + bias[channels].view(1, -1, 1, 1), at.size), difference, at.window, channels)
    beneath = linear.beneath(at.window)
    rectified = _add(_add(difference, beneath).relu(), -beneath.relu())
    return _Response(_Blank(linear.blank.values.relu(), at.size), rectified, at.window, channels)


def _pool(below: _Response, layer: nn.MaxPool2d) -> _Response:
    assert isinstance(layer.kernel_size, int)
    assert isinstance(layer.stride, int)
    at = _Geometry.of(below, layer.kernel_size, layer.stride, 0)
    blank = _Blank(layer(at.blank), at.size)
    pooled = layer(_add(below.difference_in(at.source), below.beneath(at.source)))
    return _Response(blank, _add(pooled, -blank.crop(at.window)[:, : pooled.shape[1]]), at.window, below.channels)


class FastEngine:
    """Evaluates an AlexNet `TwoStream` on patches that leave most of the canvas blank."""

    def __init__(self, network: TwoStream) -> None:
        self.network = network

    def _responses(self, patches: Tensor, window: Window) -> Iterator[tuple[_Response, int]]:
        network = self.network
        # The three colours are equal but for their normalisation, so they fold into two channels:
        # the difference from grey, and a constant 1 that carries the grey itself.
        fold = torch.cat([1 / network.sd, (GREY - network.mean) / network.sd]).view(2, 3)
        difference = functional.pad(patches.to(fold.dtype) - GREY, (0, 0, 0, 0, 0, 1))
        blank = _Blank(torch.arange(2).to(fold).view(1, 2, 1, 1), network.side_px)
        response = _Response(blank, difference.contiguous(memory_format=torch.channels_last), window, fold)
        for index, layer in enumerate(network.layers):
            for part in layer.children():
                if isinstance(part, nn.MaxPool2d):
                    response = _pool(response, part)
                elif isinstance(part, nn.Conv2d):
                    assert part.bias is not None
                    if index == 0:
                        weight = torch.einsum("fc,ochw->ofhw", fold, part.weight)
                    else:
                        weight = _select(part.weight, response.channels)
                    response = _convolve_and_rectify(response, weight, part, part.bias)
                    yield response, part.out_channels

    def _output(self, patches: Tensor, window: Window) -> _Response:
        *_, (response, _) = self._responses(patches, window)
        pool = self.network.pool[0]
        assert isinstance(pool, nn.MaxPool2d)
        return _pool(response, pool)

    def features(self, patches: Tensor, window: Window) -> Tensor:
        """Return what the readout reads."""
        output = self._output(patches, window)
        whole = (0, output.blank.size), (0, output.blank.size)
        difference, blank = output.difference_in(whole), output.blank.crop(whole)
        held = blank + functional.pad(difference, (0, 0, 0, 0, 0, blank.shape[1] - difference.shape[1]))
        return held.new_zeros(len(held), *self.network.readout.shape[1:]).index_copy(1, output.channels, held)

    def scores(self, patches: Tensor, window: Window) -> Tensor:
        """Return the readout's value for each image."""
        output = self._output(patches, window)
        readout = _select(self.network.readout, output.channels)
        rows, columns = (slice(*span) for span in output.window)
        whole = (0, output.blank.size)
        blank_score = (output.blank.crop((whole, whole)) * readout).sum()
        return blank_score + (output.difference * readout[:, : output.difference.shape[1], rows, columns]).sum(
            (1, 2, 3)
        )

    def maps(self, patches: Tensor, window: Window) -> list[Maps]:
        """Return each layer's responses, after its ReLU."""
        found = []
        for response, n_channels in self._responses(patches, window):
            size = response.blank.size
            inside = (response.difference + response.beneath(response.window)).flatten(2)
            outside = torch.ones(size, size, dtype=torch.bool, device=inside.device)
            outside[slice(*response.window[0]), slice(*response.window[1])] = False
            rest = response.blank.crop(((0, size), (0, size)))[0][:, outside]
            varying = inside.new_zeros(len(inside), n_channels, inside.shape[2]).index_copy(
                1, response.channels[: inside.shape[1]], inside
            )
            found.append(
                Maps(varying, rest.new_zeros(n_channels, rest.shape[1]).index_copy(0, response.channels, rest))
            )
        return found
