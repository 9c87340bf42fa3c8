"""The networks of the invariance study: the classifiers, the same/different network, and raw pixels as a baseline."""

import itertools

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional
from vplab_core.errors import UserError, choose

from vplab_model.replications.biscione.settings import InvarianceSettings

PIXELS = "pixels"
_EMBEDDING = 512
_SMALLEST_PX = {"alexnet": 63}


class _MatrixPool(nn.Module):
    """Adaptive average pooling as two matrix products. torch's own fails on Apple GPUs when it enlarges."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, maps: Tensor) -> Tensor:
        weights = functional.adaptive_avg_pool1d(torch.eye(maps.shape[-1]), self.size).to(maps)
        return weights.T @ maps @ weights


def _block(inputs: int, outputs: int, *, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel_size=3, stride=stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _small(outputs: int) -> nn.Module:
    """Return a network that is small enough to train on a CPU: four convolutional blocks and two dense layers."""
    layers = _block(3, 16, stride=2)
    for narrow, wide in itertools.pairwise((16, 32, 64, 128)):
        layers += [nn.MaxPool2d(2), *_block(narrow, wide, stride=1)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, outputs)
    return nn.Sequential(*layers, *head)


def _coded_embedding(side_px: int) -> nn.Module:
    """Return the same/different VGG11 as the authors' code builds it."""
    body: nn.Module = torchvision.models.vgg11_bn()
    positions = (side_px // 32) ** 2  # five poolings each halve the side
    body.avgpool = nn.Identity()
    body.classifier = nn.Sequential(nn.Linear(512 * positions, 4096), nn.ReLU(), nn.Linear(4096, _EMBEDDING))
    return body


def _body(name: str, n_classes: int, settings: InvarianceSettings) -> nn.Module:
    if name == PIXELS:
        return nn.Flatten()
    if name == "small":
        return _small(n_classes)
    if name == "small-same-different":
        return _small(_EMBEDDING)
    if name == "same-different" and settings.embedding == "code":
        return _coded_embedding(settings.image_px)
    if name == "same-different":
        body = torchvision.models.vgg11(num_classes=_EMBEDDING)
    elif name == "googlenet":
        body = torchvision.models.googlenet(num_classes=n_classes, aux_logits=False, init_weights=True)
    elif name.startswith("vgg"):
        body = torchvision.models.get_model(f"{name}_bn", num_classes=n_classes)
    else:
        body = torchvision.models.get_model(name, num_classes=n_classes)
    if isinstance(body, (torchvision.models.VGG, torchvision.models.AlexNet)):
        body.avgpool = _MatrixPool(body.avgpool.output_size[0])
    module: nn.Module = body
    return module


class Network(nn.Module):
    """A network of Biscione and Bowers (2022), or raw pixels, which are their own output.

    It takes grey images in 0…1, shaped (images, 1, side, side). It returns logits, shaped (images, classes), or a
    same/different network's embedding in 0…1, shaped (images, 512).

    Parameters
    ----------
    name
        One of `InvarianceSettings.networks`, or "pixels".
    mean, sd
        The mean and the SD of the training images' pixels, by which the input is normalised.
    """

    def __init__(self, name: str, settings: InvarianceSettings, *, n_classes: int, mean: float, sd: float) -> None:
        super().__init__()
        if settings.image_px < _SMALLEST_PX.get(name, 0):
            raise UserError(f"{name} needs images of {_SMALLEST_PX[name]} px or more. Raise invariance.image_px.")
        self.body = _body(name, n_classes, settings)
        self.head = nn.Linear(_EMBEDDING, 1) if name.endswith("same-different") else None
        self._normalisation = None if name == PIXELS else (mean, sd)
        self._layer = None if name == PIXELS else settings.layer
        if self._layer:
            layers = [layer for layer, _ in self.body.named_modules() if layer]  # the body itself has no name
            choose(f"layer in {name} called", self._layer, layers)

    @property
    def has_head(self) -> bool:
        """Whether the network has an output unit of its own that answers "same" or "different"."""
        return self.head is not None

    def forward(self, images: Tensor) -> Tensor:
        """Return the last layer's output."""
        if self._normalisation:
            mean, sd = self._normalisation
            images = ((images - mean) / sd).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        output: Tensor = self.body(images).float()
        return output.sigmoid() if self.has_head else output

    def features(self, images: Tensor) -> Tensor:
        """Return the features that the measures compare, shaped (images, features)."""
        if not self._layer:
            return self.forward(images)
        seen: list[Tensor] = []

        def keep(_module: nn.Module, _inputs: object, output: Tensor) -> None:
            seen.append(output.clone())  # an in-place ReLU would overwrite the output itself

        with self.body.get_submodule(self._layer).register_forward_hook(keep):
            self.forward(images)
        if not seen:
            raise UserError(f"The layer '{self._layer}' gives no output. Choose another for invariance.layer.")
        return seen[-1].flatten(1)

    def dissimilarity(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the same/different answer for pairs of embeddings: 0 for the same object, 1 for different."""
        assert self.head is not None
        answer: Tensor = self.head((first - second).abs()).float().sigmoid()
        return answer[:, 0]
