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
# Where a preset treats one network apart. A step of the same/different network costs five times ResNet-18's.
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
    """The CNN invariance study."""

    preset: Literal["laptop", "desktop", "overnight", "paper"] = "laptop"
    """Gives the settings below their values, unless they are set here. Their defaults are the laptop's."""
    networks: tuple[NetworkName, ...] = Field(("small",), min_length=1)
    """The paper's are alexnet, vgg11, vgg19, resnet18, resnet50, googlenet, densenet201 and same-different.
    small and small-same-different have four blocks and suit a CPU."""
    image_px: int = Field(64, ge=32, le=limits.IMAGE_SIDE_PX)
    """The side of an image. The paper's is 128."""
    seeds: int = Field(2, ge=1, le=1000)
    """Repeats of each run. The paper has 3."""
    objects_per_class: tuple[Count, ...] = Field((20,), min_length=1, max_length=20)
    """Objects to train on. The first is the main result and the rest a sweep. The paper's: [250, 5, 50, 100, 500]."""
    test_objects_per_class: Count = 20
    """The most objects of a class to test on. A trained class holds back at most a fifth of its objects."""
    max_steps: Count = 600
    """Training ends here if the stopping rule has not ended it."""
    trials: Count = 400
    """Trials behind each accuracy."""
    curve_objects: int = Field(16, ge=2, le=10_000)
    """Objects behind each invariance curve. The paper has 200."""
    transformations: tuple[Transformation, ...] = Field(TRANSFORMATIONS, min_length=1)
    """Those to train with. A network is also trained with none, and all are tested on all six."""
    objects: str | None = None
    """A folder of meshes. Unset, built-in procedural objects serve."""
    photos: str | None = None
    """The folder of ETH-80."""
    training_classes: tuple[str, ...] = ()
    """Empty, they are the paper's for ShapeNet, those of a split.csv, or else every other class."""
    novel_classes: tuple[str, ...] = ()
    """Likewise."""
    photo_gain: float = Field(0.7, gt=0, le=1)
    """Darkens the photographs, as the authors' code does."""
    learning_rate: float = Field(1e-3, gt=0)
    """Of Adam. The authors' code has 0.0001."""
    batch_size: int = Field(64, ge=2, le=8192)
    """Images in a batch, or pairs for a same/different network."""
    patience: Count = 250
    """Stop when the loss's moving average has not fallen by min_fall in this many steps. The code has 1000."""
    min_fall: float = Field(0.01, ge=0)
    """See patience."""
    smoothing: float = Field(0.1, gt=0, le=1)
    """The weight of the newest loss in that average."""
    embedding: Literal["paper", "code"] = "paper"
    """The same/different network as the paper has it, or as the authors' code does: with batch norm, and without
    dropout, the 7 × 7 pooling and one of its dense layers."""
    layer: str | None = None
    """The torchvision module whose output is compared, such as "layer3". Unset, the last linear layer."""
    mixed_precision: bool = True
    """Train in bfloat16 on devices that have it in hardware. Measurements are always in float32."""
    checkpoint_interval_s: float = Field(120, ge=0)
    """How often a run saves its state, from which it resumes."""
    keep_weights: bool = False
    """Keep each trained network as weights.safetensors."""

    def parts(self) -> list[Self]:
        """Fill in the preset's values for those that are not set. Networks whose values differ are returned apart."""
        whole = self._filled(_PRESETS[self.preset])
        networks: dict[Self, list[NetworkName]] = {}
        for network in dict.fromkeys(whole.networks):
            values = _PRESETS[self.preset] | _EXCEPTIONS.get((self.preset, network), {})
            networks.setdefault(self._filled(values), []).append(network)
        return [part.model_copy(update={"networks": tuple(names)}) for part, names in networks.items()]

    def _filled(self, values: dict[str, Any]) -> Self:
        unset = {name: value for name, value in values.items() if name not in self.model_fields_set}
        return self.model_copy(update=unset)
