"""Settings of the invariance study. Importing this needs no torch."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field
from vplab_core import limits
from vplab_core.settings import Settings
from vplab_stimuli.transformations import TRANSFORMATIONS, Transformation

PaperNetwork = Literal[
    "alexnet", "vgg11", "vgg19", "resnet18", "resnet50", "googlenet", "densenet201", "same-different"
]
NetworkName = Literal[PaperNetwork, "small", "small-same-different"]
Count = Annotated[int, Field(ge=1, le=1_000_000)]

_PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "desktop": {
        "networks": ("same-different", "resnet18"),
        "image_px": 128,
        "seeds": 1,
        "max_steps": 100_000,
        "trials": 200,
        "curve_objects": 10,
    },
    "overnight": {
        "networks": get_args(PaperNetwork),
        "transformations": ("rotation",),
        "seeds": 1,
        "max_steps": 100_000,
        "trials": 100,
        "curve_objects": 6,
        "embedding": "code",
        "learning_rate": 1e-4,
    },
    "paper": {
        "networks": get_args(PaperNetwork),
        "image_px": 128,
        "seeds": 3,
        "objects_per_class": (250, 5, 50, 100, 500),
        "test_objects_per_class": 100,
        "max_steps": 100_000,
        "trials": 1000,
        "curve_objects": 200,
    },
}
# A preset's values for single networks. A step of the same/different network costs five times as much as ResNet-18's.
_EXCEPTIONS: dict[tuple[str, str], dict[str, Any]] = {
    ("desktop", "same-different"): {
        "image_px": 64,
        "transformations": ("rotation",),
        "embedding": "code",
        "learning_rate": 1e-4,
    },
    ("overnight", "resnet18"): {"transformations": TRANSFORMATIONS, "seeds": 3},
    ("overnight", "same-different"): {"transformations": TRANSFORMATIONS},
}


class InvarianceSettings(Settings):
    """The settings of the CNN invariance study of Biscione and Bowers (2022)."""

    preset: Literal["laptop", "desktop", "overnight", "paper"] = "laptop"
    """The size of the study. A preset supplies a value for each setting that you do not set yourself. The defaults are
    those of "laptop"."""
    networks: tuple[NetworkName, ...] = Field(("small",), min_length=1)
    """The networks to train. The paper's are alexnet, vgg11, vgg19, resnet18, resnet50, googlenet, densenet201 and
    same-different. The networks small and small-same-different have only four convolutional layers, and suit a CPU."""
    image_px: int = Field(64, ge=32, le=limits.IMAGE_SIDE_PX)
    """The side of the square images, in pixels. The paper uses 128."""
    seeds: int = Field(2, ge=1, le=1000)
    """How many times each network is trained, each time from another random seed. The paper uses 3."""
    objects_per_class: tuple[Count, ...] = Field((20,), min_length=1, max_length=20)
    """The number of training objects in each class. The first number gives the main result, and any others show how it
    depends on that number. The paper uses [250, 5, 50, 100, 500]."""
    test_objects_per_class: Count = 20
    """The most objects of each class to test on. Of a trained class, at most a fifth is held back for testing."""
    max_steps: Count = 600
    """The most training steps. Training ends sooner if the loss stops falling (see patience)."""
    trials: Count = 400
    """The number of trials from which each accuracy is measured."""
    curve_objects: int = Field(16, ge=2, le=10_000)
    """The number of objects over which each invariance curve is averaged. The paper uses 200."""
    transformations: tuple[Transformation, ...] = Field(TRANSFORMATIONS, min_length=1)
    """The transformations to train with, each in a run of its own. Each network is also trained without any, and every
    run is tested on all six."""
    objects: str | None = None
    """A folder of 3D meshes, such as ShapeNet or ModelNet. If it is unset, vplab generates objects of its own."""
    photos: str | None = None
    """The folder of the ETH-80 photographs. If it is set, the networks are also tested on them."""
    training_classes: tuple[str, ...] = ()
    """The classes of objects to train on. If the list is empty, they are the paper's classes for ShapeNet, those that a
    split.csv names, or else every second class."""
    novel_classes: tuple[str, ...] = ()
    """The classes of objects that are only tested, and never trained on. If the list is empty, they are the paper's
    classes for ShapeNet, those that a split.csv names, or else the other half of the classes."""
    photo_gain: float = Field(0.7, gt=0, le=1)
    """A factor on the photographs' brightness. The default darkens them as the authors' code does."""
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate of the Adam optimiser. The authors' code uses 0.0001."""
    batch_size: int = Field(64, ge=2, le=8192)
    """The number of images in a training batch, or of pairs of images for a same/different network."""
    patience: Count = 250
    """Training stops when the moving average of the loss has not fallen by min_fall in this many steps. The authors'
    code uses 1000."""
    min_fall: float = Field(0.01, ge=0)
    """The least fall in the moving average of the loss that counts as progress (see patience)."""
    smoothing: float = Field(0.1, gt=0, le=1)
    """The weight of the newest step in the moving average of the loss."""
    embedding: Literal["paper", "code"] = "paper"
    """Whether the same/different network is built as the "paper" describes it, or as the authors' "code" does. The code
    adds batch normalisation, and leaves out the dropout, the 7 × 7 pooling and one dense layer."""
    layer: str | None = None
    """The layer whose responses are compared, by its name in torchvision, such as "layer3". If it is unset, the last
    linear layer is used."""
    mixed_precision: bool = True
    """Whether to train with 16-bit numbers (bfloat16), which is faster, on devices that support them in hardware. The
    tests always use 32 bits."""
    checkpoint_interval_s: float = Field(120, ge=0)
    """The time between two saves of a run's state. An interrupted run resumes from the last one."""
    keep_weights: bool = False
    """Whether to store each trained network in its run's folder, as weights.safetensors."""

    def parts(self) -> list[Self]:
        """Fill in the preset's values where none is set. Return a copy for each set of networks with equal values."""
        whole = self._filled(_PRESETS[self.preset])
        networks: dict[Self, list[NetworkName]] = {}
        for network in dict.fromkeys(whole.networks):
            values = _PRESETS[self.preset] | _EXCEPTIONS.get((self.preset, network), {})
            networks.setdefault(self._filled(values), []).append(network)
        return [part.model_copy(update={"networks": tuple(names)}) for part, names in networks.items()]

    def _filled(self, values: dict[str, Any]) -> Self:
        unset = {name: value for name, value in values.items() if name not in self.model_fields_set}
        return self.model_copy(update=unset)
