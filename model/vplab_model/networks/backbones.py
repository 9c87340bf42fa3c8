"""The backbones: the convolutional layers of the two-stream network. Importing this module needs no torch."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from vplab_core.errors import UserError
from vplab_core.storage.files import checksum
from vplab_core.system.own_code import import_class

if TYPE_CHECKING:
    from torch import nn


class Backbone:
    """The layers that both streams of the network share. To use your own, derive from this class and define `build`.

    The layers receive images shaped (images, 3, rows, columns), normalised as for ImageNet. Name the class in
    study.toml as `network.backbone = "module:Class"`.

    >>> import torch, vplab
    >>> class Shallow(vplab.Backbone):
    ...     canvas_px = 96
    ...
    ...     def build(self):
    ...         first = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 7, stride=2), torch.nn.ReLU())
    ...         return torch.nn.Sequential(first, torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.ReLU()))
    >>> len(Shallow().layers(Shallow().build()))
    2
    """

    canvas_px: ClassVar[int] = 224
    """The side of the square images that the backbone takes, unless `network.canvas_px` is set."""
    has_fast_engine: ClassVar[bool] = False

    def build(self) -> "nn.Module":
        """Return the module, with the weights that it starts from unless `network.weights` names others."""
        raise NotImplementedError("the class defines no build(self)")

    def layers(self, module: "nn.Module") -> list["nn.Module"]:
        """Divide the module into the layers that are probed and frozen.

        Each layer must return maps shaped (images, channels, …). By default the layers are the module's children.
        """
        return list(module.children())

    def pool(self, module: "nn.Module") -> list["nn.Module"]:
        """Return the modules that lie between the last layer and the read-out. By default there are none."""
        return []

    def download(self) -> Path | None:
        """Fetch the file of pretrained weights, or return None if `build` has loaded them."""
        return None

    def source_hash(self) -> str:
        """Return the SHA-256 of the file that defines the class."""
        return checksum(Path(inspect.getfile(type(self))))


def _divided(parts: list["nn.Module"], ends: tuple[int, ...]) -> list["nn.Module"]:
    """Group modules into layers that stop at `ends`. A layer ends with its ReLU, so a pooling begins the next one."""
    from torch import nn

    return [nn.Sequential(*parts[start:end]) for start, end in zip((0, *ends), ends, strict=False)]


class AlexNet(Backbone):
    """AlexNet's five convolutions, as in Manenti et al. (2023), under the names that torchvision's weights have."""

    has_fast_engine = True
    ends = (2, 5, 8, 10, 12)

    def build(self) -> "nn.Module":
        """Return AlexNet's convolutional part, with random weights."""
        import torch
        import torchvision

        with torch.device("meta"):  # the classifier is 95% of AlexNet, and is not needed
            features = torchvision.models.alexnet().features
        for module in features.to_empty(device="cpu"):
            if isinstance(module, torch.nn.Conv2d):
                module.reset_parameters()
        return torch.nn.ModuleDict({"features": features})

    def layers(self, module: "nn.Module") -> list["nn.Module"]:
        """Return the five convolutions, each with its ReLU and any pooling before it."""
        return _divided(list(module.get_submodule("features").children()), self.ends)

    def pool(self, module: "nn.Module") -> list["nn.Module"]:
        """Return the last pooling."""
        return list(module.get_submodule("features").children())[self.ends[-1] :]

    def download(self) -> Path:
        """Fetch ImageNet's weights through torchvision."""
        import torch
        import torchvision

        url = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.url
        path = Path(torch.hub.get_dir(), "checkpoints", url.rsplit("/", 1)[1])
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rsplit("-", 1)[1])
        return path


class ResNet18(Backbone):
    """ResNet-18's stem and first three stages."""

    canvas_px = 64
    ends = (3, 5, 6, 7)

    def build(self) -> "nn.Module":
        """Return the stem and the three stages, with random weights."""
        import torch
        import torchvision

        resnet = torchvision.models.resnet18()
        names = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
        return torch.nn.ModuleDict({name: getattr(resnet, name) for name in names})

    def layers(self, module: "nn.Module") -> list["nn.Module"]:
        """Return the stem and the three stages."""
        return _divided(list(module.children()), self.ends)

    def download(self) -> Path:
        """Fetch ImageNet's weights from the Hugging Face hub."""
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


BUILT_IN: dict[str, AlexNet | ResNet18] = {"alexnet": AlexNet(), "resnet18": ResNet18()}


def backbone_called(name: str) -> Backbone:
    """Return a built-in backbone by its name, or a lab's own by its import path."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    found = import_class(name, "network.backbone")
    if not issubclass(found, Backbone):
        raise UserError(f"network.backbone = '{name}' is no backbone. Derive the class from vplab.Backbone.")
    return found()
