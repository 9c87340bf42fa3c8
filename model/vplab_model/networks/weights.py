"""Finding, checking and loading a backbone's weights."""

import hashlib
import os
import socket
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from vplab_core import limits
from vplab_core.errors import DownloadFailed, UserError
from vplab_core.storage.files import write_atomic

from vplab_model.networks.backbones import BUILT_IN, backbone_called

KEPT = "weights.safetensors"
_TIMEOUT_S = 10


@dataclass(frozen=True)
class Weights:
    """Weights that have been found and checked, so that a worker needs no internet."""

    path: Path | None
    """The file of weights. It is None for random weights, and for those that a lab's own class loads itself."""
    identity: str
    """The word `random`, or a hash of the weights' values, which does not depend on the file's name or format."""

    @property
    def random(self) -> bool:
        """Whether each run draws its own random weights."""
        return self.identity == "random"


def find_weights(backbone: str, choice: str, folder: Path) -> Weights:
    """Resolve the `weights` setting, downloading ImageNet's if need be. A file is relative to `folder`."""
    if choice == "imagenet" and backbone == "alexnet":
        choice = os.environ.get("VPLAB_ALEXNET_WEIGHTS") or choice
        folder = Path.cwd()
    if choice == "random":
        return Weights(path=None, identity="random")
    path = _download(backbone) if choice == "imagenet" else (folder / Path(choice).expanduser()).absolute()
    digest = hashlib.sha256()
    for _, values in sorted(_starting_weights(backbone, path).items()):
        digest.update(values.float().contiguous().numpy().tobytes())
    return Weights(path, digest.hexdigest()[:16])


def _build(backbone: str) -> nn.Module:
    architecture = backbone_called(backbone)
    try:
        module = architecture.build()
    except Exception as error:  # a lab's code may raise anything
        raise UserError(f"{backbone} cannot be built ({type(error).__name__}: {error}). Mend its build.") from error
    if not (isinstance(module, nn.Module) and architecture.layers(module)):
        raise UserError(f"The build of {backbone} must return a torch module, with its layers as its children.")
    return module


def _starting_weights(backbone: str, path: Path | None) -> dict[str, Tensor]:
    if path:
        return read_weights(backbone, path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return dict(_build(backbone).state_dict())


def load_backbone(backbone: str, weights: Weights, seed: int) -> nn.Module:
    """Build a backbone with its starting weights. Random ones depend on `seed` alone."""
    torch.manual_seed(seed)
    module = _build(backbone)
    if weights.path:
        module.load_state_dict(read_weights(backbone, weights.path))
    elif weights.random and backbone not in BUILT_IN:  # a lab's `build` may have loaded pretrained ones
        for part in module.modules():
            if reset := getattr(part, "reset_parameters", None):
                reset()
    return module


def keep_weights(network: nn.Module, folder: Path) -> None:
    """Store a trained network in its run's folder."""
    state = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    write_atomic(folder / KEPT, safetensors.torch.save(state))


def read_weights(backbone: str, path: Path) -> dict[str, Tensor]:
    """Return the tensors that a backbone needs. A .pth file's code is never run."""
    limits.check_file(path, limits.WEIGHTS_BYTES)
    remedy = f"Give a .safetensors or .pth file with the state dict of {backbone}."
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # its JSON header follows eight bytes of length
        stored = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        stored = dict(stored)
    except Exception as error:  # the loaders raise many kinds for a broken file
        raise UserError(f"{path} cannot be read as weights ({type(error).__name__}). {remedy}") from error
    weights = {}
    for name, wanted in _build(backbone).state_dict().items():
        values = wanted if name.endswith("num_batches_tracked") else stored.get(name)
        if not isinstance(values, Tensor) or values.shape != wanted.shape or not values.isfinite().all():
            raise UserError(f"{path} has no finite '{name}' of shape {tuple(wanted.shape)}. {remedy}")
        weights[name] = values.detach()
    return weights


def _download(backbone: str) -> Path | None:
    architecture = backbone_called(backbone)
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_S)  # torch.hub sets none, and would hang behind a firewall
    try:
        return architecture.download()
    except Exception as error:  # each HTTP library has its own kinds
        variable = " or set VPLAB_ALEXNET_WEIGHTS=FILE" if backbone == "alexnet" else ""
        raise DownloadFailed(
            f"The ImageNet weights of {backbone} could not be downloaded ({type(error).__name__}). "
            f"Fetch them on another machine and name the file with --weights FILE{variable}."
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
