"""The two-stream network, and the plain engine, which applies its layers to whole images."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from vplab_core.errors import UserError

from vplab_model.networks.pixels import GREY, Region
from vplab_model.networks.settings import NetworkSettings

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_SD = (0.229, 0.224, 0.225)


class Maps(NamedTuple):
    """A layer's responses to a batch. No measure depends on the order of positions."""

    varying: Tensor
    """The responses at the positions where the images may differ, shaped (images, `channels`, positions)."""
    channels: Tensor
    """The numbers of the channels in `varying`. The others are zero at its positions."""
    shared: Tensor
    """The responses at the other positions, which are the same for all images. Shaped (all channels, positions)."""


class Engine(Protocol):
    """A way to evaluate a `TwoStream` on patches of grey levels, which lie at `window` on a blank canvas.

    The patches are shaped (images, 1, rows, columns).
    """

    def scores(self, patches: Tensor, window: Region) -> Tensor:
        """Return the readout's value for each image."""

    def features(self, patches: Tensor, window: Region) -> Tensor:
        """Return the features that the read-out weighs, shaped (images, channels, rows, columns)."""

    def maps(self, patches: Tensor, window: Region) -> list[Maps]:
        """Return each layer's responses, after its ReLU."""


def wants_fast_engine(choice: str | None, device: torch.device) -> bool:
    """Tell whether to use the fast engine. `choice` is "fast" or "plain", or None for the fast one on a CPU only."""
    if choice is None:
        return device.type == "cpu"
    return choice == "fast"


class TwoStream(nn.Module):
    """The network of Manenti et al. (2023): a backbone and one linear unit, which both streams share.

    One stream takes the target and the other the reference. An `Engine` evaluates it.

    Attributes
    ----------
    layers, pool
        The layers that are probed, and what lies between the last of them and the readout.
    readout
        The linear unit's weights, shaped (1, channels, rows, columns). They start at zero.
    mean, sd
        The mean and the SD by which an image is normalised, in grey levels, shaped (1, 3, 1, 1).
    """

    mean: Tensor
    sd: Tensor

    def __init__(self, backbone: nn.Module, settings: NetworkSettings) -> None:
        super().__init__()
        self.side_px = settings.side_px
        self.layers = nn.ModuleList(settings.architecture.layers(backbone))
        self.pool = nn.Sequential(*settings.architecture.pool(backbone))
        self.eval()  # batch normalisation keeps ImageNet's statistics
        if max(settings.frozen, default=0) > len(self.layers):
            raise UserError(f"network.frozen_layers is too high: {settings.backbone} has {len(self.layers)} layers.")
        for number in settings.frozen:
            self.layers[number - 1].requires_grad_(False)
        try:
            with torch.no_grad():
                output = self.pool(nn.Sequential(*self.layers)(torch.zeros(1, 3, self.side_px, self.side_px)))
        except RuntimeError as error:
            failure = f"{settings.backbone} fails on an image of {self.side_px} px ({error})."
            raise UserError(f"{failure} Check network.canvas_px.") from error
        self.readout = nn.Parameter(torch.zeros_like(output))
        per_level = 255 / settings.input_range
        self.register_buffer("mean", per_level * torch.tensor(_IMAGENET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("sd", per_level * torch.tensor(_IMAGENET_SD).view(1, 3, 1, 1))


class PlainEngine:
    """Pastes each patch into a whole canvas and applies torchvision's layers."""

    def __init__(self, network: TwoStream) -> None:
        self.network = network

    def responses(self, patches: Tensor, window: Region) -> list[Tensor]:
        """Return each layer's whole output."""
        network = self.network
        (top, bottom), (left, right) = window
        margins = (left, network.side_px - right, top, network.side_px - bottom)
        images = functional.pad(patches.to(network.mean.dtype), margins, value=GREY)
        responses = [((images - network.mean) / network.sd).contiguous(memory_format=torch.channels_last)]
        for layer in network.layers:
            responses.append(layer(responses[-1]))
        return responses[1:]

    def features(self, patches: Tensor, window: Region) -> Tensor:
        """Return the features that the read-out weighs, for each image."""
        output: Tensor = self.network.pool(self.responses(patches, window)[-1])
        return output

    def scores(self, patches: Tensor, window: Region) -> Tensor:
        """Return the readout's value for each image."""
        return (self.features(patches, window) * self.network.readout).sum((1, 2, 3))

    def maps(self, patches: Tensor, window: Region) -> list[Maps]:
        """Return each layer's responses, after its ReLU."""
        maps = []
        for response in self.responses(patches, window):
            channels = torch.arange(response.shape[1], device=response.device)
            maps.append(Maps(response.flatten(2), channels, shared=response.new_zeros(len(channels), 0)))
        return maps
