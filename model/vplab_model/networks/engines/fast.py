"""The fast engine: AlexNet's exact outputs and gradients, without the arithmetic that changes nothing.

1. A Gabor covers a small part of the canvas. Each layer's response is held as its response to the blank canvas,
   computed once, and each image's own inside the window that the Gabor can reach. A convolution is linear, so it
   acts apart on the blank and on each image's difference from it, which is zero outside the window.
2. The blank's response is uniform but for a rim, where padding reaches it. Only the rim and one uniform row
   and column are held.
3. Most channels are zero for the whole batch. They are found anew in each pass, and left out of the next
   layer's input and of the backward pass. Those that respond only outside the window are held for the blank alone.
4. Of the rest, half respond only near the Gabor. In measurements, they are convolved over a smaller window of their
   own (`direct.py`). Training convolves by tiles instead, which saves more (`tiled.py`).
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vplab_model.networks.engines.convolution import Convolution, select
from vplab_model.networks.engines.direct import CHANNEL_BLOCK
from vplab_model.networks.network import Maps, TwoStream
from vplab_model.networks.pixels import GREY, Region, Span


@dataclass(frozen=True)
class _Blank:
    """A layer's response to the blank canvas: a square map of side `size`, which is uniform inside its rim.

    `values` holds only the rim, and one middle row and column that stand for the whole uniform part.
    """

    values: Tensor
    size: int

    def crop(self, window: Region, size: int | None = None) -> Tensor:
        """Return a window of the map, with the uniform middle stretched to give a side of `size`."""
        cells = _cells(self.values.shape[-1], size or self.size, window, self.values.device)
        picked = self.values.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, cells.flatten())
        return picked.view(1, *cells.shape, -1).permute(0, 3, 1, 2)


@functools.lru_cache(maxsize=1024)
def _cells(held: int, size: int, window: Region, device: torch.device) -> Tensor:
    """Return, for each position in a window of a map of side `size`, its flat index in a `_Blank` of side `held`."""
    rows, columns = (torch.arange(*span, device=device) for span in window)
    rows, columns = (at - (at - held // 2).clamp(0, size - held) for at in (rows, columns))
    return rows[:, None] * held + columns


@dataclass(frozen=True)
class _Response:
    """A layer's response to a batch: each image's own values `inside` the `window`, and the `blank`'s elsewhere."""

    blank: _Blank
    inside: Tensor
    window: Region
    channels: Tensor
    """The channels that the blank holds. All others are zero. `inside` holds only the leading ones, in which the images
    differ."""

    def beneath(self) -> Tensor:
        """Return the blank inside the window, in the channels of `inside`."""
        return self.blank.crop(self.window)[:, : self.inside.shape[1]]

    def around(self, wider: Region) -> Tensor:
        """Return the blank over a wider window, with zeros where the images have their own responses."""
        blank = self.blank.crop(wider)
        kept = torch.ones_like(blank)
        kept[:, : self.inside.shape[1]] -= _widened(torch.ones_like(self.inside[:1, :1]), self.window, wider)
        return blank * kept


def _widened(values: Tensor, window: Region, wider: Region) -> Tensor:
    """Pad the values in a window with zeros, so that they fill a wider window."""
    (top, bottom), (left, right) = window
    margins = (left - wider[1][0], wider[1][1] - right, top - wider[0][0], wider[0][1] - bottom)
    return functional.pad(values, margins) if any(margins) else values


def reach_of(span: Span, *, kernel: int, stride: int, padding: int, size: int) -> Span:
    """Return the span of outputs that a span of inputs affects through a convolution or a pooling.

    `size` is the side of the whole output.
    """
    first = math.ceil((span[0] + padding - kernel + 1) / stride)
    return min(max(first, 0), size - 1), min((span[1] - 1 + padding) // stride + 1, size)


@dataclass(frozen=True)
class _Geometry:
    """Where a convolution or pooling reads and writes."""

    size: int
    """The side of the output."""
    window: Region
    """The outputs that the input's window reaches."""
    source: Region
    """The inputs that those outputs read, padding included."""
    blank: Tensor
    """The smallest blank input that gives the output's rim and middle."""

    @classmethod
    def of(cls, below: _Response, kernel: int, stride: int, padding: int) -> "_Geometry":
        size = (below.blank.size + 2 * padding - kernel) // stride + 1

        def source(span: Span) -> Span:
            return span[0] * stride - padding, (span[1] - 1) * stride - padding + kernel

        rows, columns = (
            reach_of(span, kernel=kernel, stride=stride, padding=padding, size=size) for span in below.window
        )
        rim = math.ceil((below.blank.values.shape[-1] // 2 + padding) / stride)
        side = below.blank.size - stride * max(size - (2 * rim + 1), 0)
        blank = below.blank.crop(((0, side), (0, side)), side)
        return cls(size, (rows, columns), (source(rows), source(columns)), blank)


def _add(images: Tensor, blank: Tensor) -> Tensor:
    """Add the blank to each image. With channels last, the gradient's sum over images reads memory in order."""
    return (images.permute(0, 2, 3, 1) + blank.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _positive(values: Tensor) -> Tensor:
    """Tell which values are positive. NaN counts as positive, so that a network's divergence is not hidden."""
    return ~(values <= 0)


def _responding(blank: _Blank, difference: Tensor, window: Region) -> tuple[Tensor, int]:
    """Return the channels that pass the ReLU anywhere, and the number that do so inside the window.

    The latter come first. Among them, the farther from the window's middle a channel responds, the earlier it comes.
    """
    # The floor of 0 counts a channel whose blank responds in the window, even if every image silences it there.
    highest = difference.permute(0, 2, 3, 1).amax(0).relu() + blank.crop(window)[0].permute(1, 2, 0)
    rows, columns = (torch.linspace(-1, 1, side, device=highest.device).abs() for side in highest.shape[:2])
    distance = 1 + torch.maximum(rows[:, None], columns)
    farthest = (_positive(highest) * distance[:, :, None]).amax((0, 1))
    inside = farthest > 0
    anywhere = inside | _positive(blank.values.amax((0, 2, 3)))
    order = (farthest + anywhere).argsort(descending=True, stable=True)
    return order[: _whole_blocks(anywhere)], _whole_blocks(inside)


def _whole_blocks(chosen: Tensor) -> int:
    """Count the chosen channels, rounded up to a whole number of blocks and to at least one."""
    return CHANNEL_BLOCK * max(math.ceil(int(chosen.sum()) / CHANNEL_BLOCK), 1)


def _convolve_and_rectify(below: _Response, layer: nn.Conv2d, weight: Tensor, candidates: Tensor | None) -> _Response:
    """Apply a layer with `weight` in place of its own. With `candidates`, all other channels count as silent."""
    bias, stride, padding = layer.bias, layer.stride[0], int(layer.padding[0])
    assert bias is not None
    geometry = _Geometry.of(below, layer.kernel_size[0], stride, padding)
    # Zeros around the window are left to the convolution's own padding, which skips them.
    pads = [max(min(own[0] - a, b - own[1]), 0) for (a, b), own in zip(geometry.source, below.window, strict=True)]
    rows, columns = ((a + pad, b - pad) for (a, b), pad in zip(geometry.source, pads, strict=True))
    source = _widened(_add(below.inside, -below.beneath()), below.window, (rows, columns))

    def choose(blank: Tensor, difference: Tensor) -> tuple[Tensor, int]:
        own_bias = bias if candidates is None else bias[candidates]
        return _responding(_Blank(blank + own_bias.view(1, -1, 1, 1), geometry.size), difference, geometry.window)

    convolution = Convolution(
        stride=stride,
        blank_padding=[padding, padding],
        difference_padding=pads,
        inputs=below.channels,
        candidates=candidates,
        choose=choose,
    )
    blank, difference, channels = convolution(geometry.blank, source, weight)
    with_bias = _Blank(blank + bias[channels].view(1, -1, 1, 1), geometry.size)
    linear = _Response(with_bias, difference, geometry.window, channels)
    inside = _add(difference, linear.beneath()).relu()
    return _Response(_Blank(linear.blank.values.relu(), geometry.size), inside, geometry.window, channels)


def _pool(below: _Response, layer: nn.MaxPool2d) -> _Response:
    """Apply a max pooling to a response."""
    assert isinstance(layer.kernel_size, int)
    assert isinstance(layer.stride, int)
    geometry = _Geometry.of(below, layer.kernel_size, layer.stride, padding=0)
    # No response is negative, so the window and the blank around it can be pooled apart, each filled up with zeros.
    own = layer(_widened(below.inside, below.window, geometry.source))
    around = layer(below.around(geometry.source)[:, : own.shape[1]])
    larger = _add(_add(own, -around).relu(), around)  # torch.maximum has a far slower gradient
    return _Response(_Blank(layer(geometry.blank), geometry.size), larger, geometry.window, below.channels)


class FastEngine:
    """Evaluates an AlexNet `TwoStream` on patches that leave most of the canvas blank."""

    def __init__(self, network: TwoStream) -> None:
        self.network = network

    def _responses(self, patches: Tensor, window: Region, read: Tensor | None = None) -> Iterator[_Response]:
        """Yield each layer's response. If `read` is given, only those channels of the last layer are computed."""
        network = self.network
        # The three colours are equal but for their normalisation, so they fold into two channels:
        # the difference from grey, and a constant 1 that carries the grey itself.
        fold = torch.cat([1 / network.sd, (GREY - network.mean) / network.sd]).view(2, 3)
        channels = torch.arange(2, device=fold.device)
        blank = _Blank(channels.to(fold).view(1, 2, 1, 1), network.side_px)
        response = _Response(blank, patches.to(fold.dtype) - GREY, window, channels)
        for layer in network.layers:
            for part in layer.children():
                if isinstance(part, nn.MaxPool2d):
                    response = _pool(response, part)
                elif isinstance(part, nn.Conv2d):
                    weight: Tensor = part.weight
                    if layer is network.layers[0]:
                        weight = torch.einsum("fc,ochw->ofhw", fold, weight)
                    candidates = read if layer is network.layers[-1] else None
                    response = _convolve_and_rectify(response, part, weight, candidates)
                    yield response

    def _output(self, patches: Tensor, window: Region, read: Tensor | None = None) -> _Response:
        *_, response = self._responses(patches, window, read)
        pool = self.network.pool[0]
        assert isinstance(pool, nn.MaxPool2d)
        return _pool(response, pool)

    def features(self, patches: Tensor, window: Region) -> Tensor:
        """Return the features that the read-out weighs, for each image."""
        output = self._output(patches, window)
        whole = (0, output.blank.size), (0, output.blank.size)
        inside, around = _widened(output.inside, output.window, whole), output.around(whole)
        held = around + functional.pad(inside, (0, 0, 0, 0, 0, around.shape[1] - inside.shape[1]))
        return held.new_zeros(len(held), *self.network.readout.shape[1:]).index_copy(1, output.channels, held)

    def scores(self, patches: Tensor, window: Region) -> Tensor:
        """Return the readout's value for each image."""
        read = None
        if not torch.is_grad_enabled():  # without gradients, a channel whose read-out weights are zero can be skipped
            weighted = self.network.readout[0].flatten(1).any(1)
            read = weighted.argsort(descending=True, stable=True)[: _whole_blocks(weighted)]
        output = self._output(patches, window, read)
        readout = select(self.network.readout, output.channels)
        rows, columns = (slice(*span) for span in output.window)
        whole = (0, output.blank.size), (0, output.blank.size)
        own = (output.inside * readout[:, : output.inside.shape[1], rows, columns]).sum((1, 2, 3))
        return own + (output.around(whole) * readout).sum()

    def maps(self, patches: Tensor, window: Region) -> list[Maps]:
        """Return each layer's responses, after its ReLU."""
        maps = []
        for response, layer in zip(self._responses(patches, window), self.network.layers, strict=True):
            (n_channels,) = (part.out_channels for part in layer.children() if isinstance(part, nn.Conv2d))
            size = response.blank.size
            outside = torch.ones(size, size, dtype=torch.bool, device=patches.device)
            outside[slice(*response.window[0]), slice(*response.window[1])] = False
            rest = response.blank.crop(((0, size), (0, size)))[0][:, outside]
            shared = rest.new_zeros(n_channels, rest.shape[1]).index_copy(0, response.channels, rest)
            maps.append(Maps(response.inside.flatten(2), response.channels[: response.inside.shape[1]], shared))
        return maps
