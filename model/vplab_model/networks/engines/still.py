"""AlexNet's exact features for one image at a time, while its weights stand still.

Like the fast engine it computes only where the stimulus reaches. But it keeps all that follows from the weights alone,
and spreads each changed input over its outputs in one matrix product, which suits a single small image.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vplab_model.networks.engines.fast import reach_of
from vplab_model.networks.network import TwoStream
from vplab_model.networks.pixels import GREY, Region


def _crop(maps: Tensor, window: Region) -> Tensor:
    return maps[..., slice(*window[0]), slice(*window[1])]


@dataclass
class _Part:
    """A convolution or a pooling, with its input and output on the blank canvas, as (channels, rows, columns)."""

    layer: nn.Conv2d | nn.MaxPool2d
    before: Tensor
    after: Tensor

    def __post_init__(self) -> None:
        shapes = (self.layer.kernel_size, self.layer.stride, self.layer.padding)
        self._kernel, self._stride, self._padding = (int(s if isinstance(s, int) else s[0]) for s in shapes)
        self._padded = functional.pad(self.before, (self._padding,) * 4)
        self._spreading = None
        """For a convolution of stride 1, what each input channel adds to the outputs around it."""
        if isinstance(self.layer, nn.Conv2d) and self._stride == 1:
            self._spreading = self.layer.weight.flip(2, 3).transpose(0, 1).flatten(1).contiguous()

    def __call__(self, inside: Tensor, window: Region) -> tuple[Tensor, Region]:
        """Take the input within a window, and return the output within the window that it reaches."""
        rows, columns = (
            reach_of(span, kernel=self._kernel, stride=self._stride, padding=self._padding, size=self.after.shape[-1])
            for span in window
        )
        if self._spreading is not None:
            return self._spread(self._spreading, inside, window, (rows, columns)), (rows, columns)
        source = self._padded.clone()
        _crop(source[:, self._padding :, self._padding :], window).copy_(inside)
        down, across = (
            (start * self._stride, (stop - 1) * self._stride + self._kernel) for start, stop in (rows, columns)
        )
        source = _crop(source, (down, across))[None].contiguous(memory_format=torch.channels_last)
        if isinstance(self.layer, nn.Conv2d):
            return functional.conv2d(source, self.layer.weight, self.layer.bias, self._stride)[0], (rows, columns)
        return self.layer(source)[0], (rows, columns)

    def _spread(self, weights: Tensor, inside: Tensor, window: Region, reached: Region) -> Tensor:
        change = (inside - _crop(self.before, window)).flatten(1)
        changed = change.any(1).nonzero()[:, 0]  # most channels are not
        margin = self._kernel - 1
        size = tuple(stop - start + margin for start, stop in window)
        spread = functional.fold(weights.index_select(0, changed).T @ change[changed], size, self._kernel)
        down, across = (
            (start - own[0] - self._padding + margin, stop - own[0] - self._padding + margin)
            for (start, stop), own in zip(reached, window, strict=True)
        )
        return _crop(self.after, reached) + _crop(spread, (down, across))


class StillEngine:
    """Evaluates an AlexNet `TwoStream` as it is now. After its weights change, make another."""

    @torch.no_grad()
    def __init__(self, network: TwoStream) -> None:
        self._network = network
        self._parts: list[_Part] = []
        blank = ((GREY - network.mean) / network.sd).expand(1, 3, network.side_px, network.side_px)
        blank = blank.contiguous(memory_format=torch.channels_last)
        for layer in (*network.layers.modules(), *network.pool):
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
                output = layer(blank)
                self._parts.append(_Part(layer, before=blank[0], after=output[0]))
                blank = output.relu()

    @torch.no_grad()
    def features(self, patches: Tensor, window: Region) -> Tensor:
        """Return what the readout reads."""
        features = self._parts[-1].after.repeat(len(patches), 1, 1, 1)
        for whole, image in zip(features, (patches - self._network.mean) / self._network.sd, strict=True):
            inside, at = image, window
            for part in self._parts:
                inside, at = part(inside, at)
                inside = inside.relu()
            _crop(whole, at).copy_(inside)
        return features
