"""AlexNet's exact features for one image at a time, for as long as its weights do not change.

Like the fast engine, this one computes only where the stimulus reaches. It also caches each layer's response to the
blank canvas, and adds to it the effect of only those inputs that the stimulus changes. That suits a single small image.

Maps are shaped (rows, columns, channels).
"""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from vplab_model.networks.engines.fast import reach_of
from vplab_model.networks.network import TwoStream
from vplab_model.networks.pixels import GREY, Region


def _crop(maps: Tensor, window: Region) -> Tensor:
    return maps[slice(*window[0]), slice(*window[1])]


def _as_batch(maps: Tensor) -> Tensor:
    return maps[None].permute(0, 3, 1, 2)


def _as_maps(batch: Tensor) -> Tensor:
    return batch[0].permute(1, 2, 0)


@functools.lru_cache(maxsize=1024)
def _sources(window: Region, reached: Region, kernel: int, padding: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """List, for each output position, the pairs of an input position and a kernel cell that contribute to it.

    Returns
    -------
    tuple
        Each pair's flat index in an array shaped (positions, cells), and where each output's pairs begin.
    """
    down, across = (
        torch.arange(*outputs)[:, None] + torch.arange(kernel) - padding - inputs[0]
        for outputs, inputs in zip(reached, window, strict=True)
    )
    height, width = (stop - start for start, stop in window)
    down, across = down[:, None, :, None], across[None, :, None, :]
    is_inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
    pairs = (down * width + across) * kernel**2 + torch.arange(kernel**2).view(kernel, kernel)
    counts = is_inside.sum((2, 3)).flatten()
    return pairs[is_inside].to(device), (counts.cumsum(0) - counts).to(device)


class _Step:
    """A convolution or a pooling, with its input and output on the blank canvas.

    Parameters
    ----------
    channels
        The only outputs that a convolution of stride 1 computes, or None for all.
    """

    def __init__(self, layer: nn.Conv2d | nn.MaxPool2d, before: Tensor, channels: Tensor | None) -> None:
        shapes = (layer.kernel_size, layer.stride, layer.padding)
        self._kernel, self._stride, self._padding = (int(s if isinstance(s, int) else s[0]) for s in shapes)
        self._layer = layer
        self._before = before
        self._spreading = None
        """For a convolution of stride 1, what each input channel adds through each of the kernel's cells."""
        if isinstance(layer, nn.Conv2d) and self._stride == 1:
            assert layer.bias is not None
            kept = slice(None) if channels is None else channels
            weight = layer.weight[kept]
            self._spreading = weight.permute(1, 2, 3, 0).flatten(1).contiguous()
            self.after = _as_maps(functional.conv2d(_as_batch(before), weight, layer.bias[kept], padding=self._padding))
        else:
            self._padded = functional.pad(before, (0, 0, *(self._padding,) * 4))
            self.after = _as_maps(layer(_as_batch(before)))

    def __call__(self, inside: Tensor, window: Region) -> tuple[Tensor, Region]:
        """Take the input within a window, and return the output within the window that it reaches."""
        rows, columns = (
            reach_of(span, kernel=self._kernel, stride=self._stride, padding=self._padding, size=len(self.after))
            for span in window
        )
        if self._spreading is not None:
            return self._spread(self._spreading, inside, window, (rows, columns)), (rows, columns)
        down, across = (
            (start * self._stride, max((stop - 1) * self._stride + self._kernel, own[1] + self._padding))
            for (start, stop), own in zip((rows, columns), window, strict=True)
        )
        source = _crop(self._padded, (down, across)).clone()
        top, left = window[0][0] + self._padding - down[0], window[1][0] + self._padding - across[0]
        source[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
        if isinstance(self._layer, nn.Conv2d):
            output = functional.conv2d(_as_batch(source), self._layer.weight, self._layer.bias, self._stride)
        else:
            output = self._layer(_as_batch(source))
        return _as_maps(output), (rows, columns)

    def _spread(self, weights: Tensor, inside: Tensor, window: Region, reached: Region) -> Tensor:
        """Add the effect of the changed inputs to the blank's output, by two sparse sums (torch's "embedding bags")."""
        change = (inside - _crop(self._before, window)).flatten(0, 1)
        places, channels = change.nonzero(as_tuple=True)  # most inputs are silent both with the stimulus and without
        starts = torch.searchsorted(places.contiguous(), torch.arange(len(change), device=change.device))
        sizes = change[places, channels]
        by_cell = functional.embedding_bag(channels, weights, starts, mode="sum", per_sample_weights=sizes)
        blank = _crop(self.after, reached)
        pairs, starts = _sources(window, reached, self._kernel, self._padding, change.device)
        added = functional.embedding_bag(pairs, by_cell.view(-1, blank.shape[2]), starts, mode="sum")
        return blank + added.view(blank.shape)


class StillEngine:
    """Evaluates an AlexNet `TwoStream` with its present weights. After they change, make a new engine.

    Parameters
    ----------
    read
        The channels of the last layer that are wanted. The others are given as zero.
    """

    @torch.no_grad()
    def __init__(self, network: TwoStream, read: Tensor) -> None:
        self._network = network
        self._read = read
        self._steps: list[_Step] = []
        layers = [
            each for each in (*network.layers.modules(), *network.pool) if isinstance(each, nn.Conv2d | nn.MaxPool2d)
        ]
        blank = _as_maps((GREY - network.mean) / network.sd).expand(network.side_px, network.side_px, 3).contiguous()
        for layer in layers:
            self._steps.append(_Step(layer, blank, read if layer is layers[-2] else None))
            blank = self._steps[-1].after.relu()

    @torch.no_grad()
    def features(self, patches: Tensor, window: Region) -> Tensor:
        """Return the features that the read-out weighs, for each image."""
        network = self._network
        maps = self._steps[-1].after.repeat(len(patches), 1, 1, 1)
        for whole, image in zip(maps, ((patches - network.mean) / network.sd).permute(0, 2, 3, 1), strict=True):
            inside, at = image, window
            for step in self._steps:
                inside, at = step(inside, at)
                inside = inside.relu()
            _crop(whole, at).copy_(inside)
        features = maps.new_zeros(len(patches), *network.readout.shape[1:])
        return features.index_copy_(1, self._read, maps.permute(0, 3, 1, 2))
