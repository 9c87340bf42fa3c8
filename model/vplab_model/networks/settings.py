"""Settings of the two-stream networks. Importing this needs no torch."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from vplab_core import limits
from vplab_core.errors import UserError, suggest
from vplab_core.settings import Settings
from vplab_core.system.own_code import IMPORT_PATH

from vplab_model.networks.backbones import BUILT_IN, Backbone, backbone_called

Step = Annotated[int, Field(ge=1, le=1_000_000)]


class NetworkSettings(Settings):
    """The two-stream network, its training and its probes."""

    runs: int = Field(25, ge=1, le=10_000)
    """Networks trained in each group. Each has its own random seed."""
    steps: Step = 360
    """The number of training steps. Each step updates the weights from one batch of images, which shows each tilt once
    in each trained condition."""
    checkpoints: tuple[Step, ...] = Field((2, 5, 15, 35, 45, 50, 100, 360), max_length=1000)
    """The steps at which transfer and the layers' responses are measured. The last step is always measured too."""
    seed: int = Field(0, ge=0)
    """The random seed. Each run's own seed is derived from it, the group's name and the run's number."""
    backbone: str = "alexnet"
    """The convolutional layers that both streams share: "alexnet" as in the paper, "resnet18" for that network's stem
    and first three stages, or your own `vplab.Backbone` as "module:Class"."""
    weights: str = Field("imagenet", min_length=1)
    """The backbone's starting weights: "imagenet" for those pretrained on ImageNet, "random", or the path of a
    .safetensors or .pth file. For your own backbone, "imagenet" means the weights that its class provides."""
    frozen_layers: Annotated[int, Field(ge=0, le=1000)] | tuple[Annotated[int, Field(ge=1, le=1000)], ...] = 0
    """The layers that do not learn. Give a list of layers, counting from 1, such as [2, 4], or a number n to freeze the
    first n layers."""
    learning_rate: float = Field(1e-5, gt=0)
    """The learning rate of stochastic gradient descent, which sets the size of each update."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The momentum of stochastic gradient descent: the share of the last update that is carried into the next."""
    weight_decay: float = Field(1e-4, ge=0)
    """The weight decay of stochastic gradient descent: how strongly each update pulls the weights towards zero."""
    input_range: Literal[1, 255] = 255
    """The value that white has when an image is normalised by ImageNet's mean and SD. The authors' code uses 255,
    whereas the pretrained weights were trained with 1."""
    second_softmax: bool = True
    """Whether the outputs pass through a softmax before the cross-entropy loss, which applies one of its own. The
    authors' code does this."""
    canvas_px: int | None = Field(None, ge=64, le=limits.IMAGE_SIDE_PX)
    """The side of the square image that the network sees, in pixels. If it is unset, it is 224 for AlexNet and 64 for
    ResNet-18."""
    pixels_per_degree: float = Field(13.84, gt=0, le=1000)
    """The image's pixels per degree of visual angle, which converts spatial frequencies and distances to pixels."""
    sigma_px: float = Field(5.49, ge=0.5, le=500)
    """The standard deviation of the Gabor's envelope in the trained task, in pixels. Gabors of other sizes are drawn in
    proportion."""
    noise_sd: float = Field(0.0, ge=0, le=128)
    """The standard deviation of Gaussian noise that is added to each pixel, in grey levels."""
    reference_deg: float = 236.0
    """The orientation that "$reference" stands for in the networks' tasks. For a person it is drawn at random."""
    reference_phase_deg: float = 1.2
    """The phase of the reference Gabor, in degrees."""
    target_gain: float = Field(1.0, gt=0, le=1)
    """A factor on the contrast of every image but the reference. With 0.5 the runs match the authors' own."""
    evaluation_images: int = Field(180, ge=1, le=100_000)
    """The least number of new images from which each accuracy is measured."""
    probe_frequencies_cpd: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (0.53, 1.7, 2.76), min_length=2, max_length=10
    )
    """The spatial frequencies of the Gabors with which each layer's responses are probed."""
    probe_phases: int = Field(8, ge=1, le=360)
    """The number of evenly spaced phases over which the responses to a probe are averaged."""
    sioi_from: Literal["channels", "maps"] = "channels"
    """What is correlated for SIOI, the index of how far a layer codes orientation alike at all spatial frequencies:
    each channel's mean over space ("channels"), or the whole response maps ("maps")."""
    distances_deg: tuple[Annotated[float, Field(gt=0)], ...] = Field((0.125, 0.25, 0.5, 1, 2, 4, 8), max_length=100)
    """After the last step, the trained stimuli are also tested at these distances from their place, diagonally down and
    to the left."""
    variations: tuple[dict[str, Any], ...] = Field((), max_length=100)
    """Further variants to run, each as changes to these settings, such as [{ input_range = 1 }]."""

    @field_validator("backbone")
    @classmethod
    def _check_backbone(cls, name: str) -> str:
        if name not in BUILT_IN and not re.fullmatch(IMPORT_PATH, name):
            raise ValueError(f"there is no backbone '{name}'. {suggest(name, BUILT_IN)} Name your own as module:Class")
        return name

    @field_validator("frozen_layers")
    @classmethod
    def _one_spelling(cls, frozen: int | tuple[int, ...]) -> int | tuple[int, ...]:
        """Bring equivalent ways to write the same layers to one form, so that they give the same variant."""
        if isinstance(frozen, int):
            return frozen
        layers = tuple(sorted(set(frozen)))
        return len(layers) if layers == tuple(range(1, len(layers) + 1)) else layers

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.backbone in BUILT_IN:
            count = len(BUILT_IN[self.backbone].ends)
            if max(self.frozen, default=0) > count:
                raise ValueError(f"frozen_layers is too high: {self.backbone} has {count} layers")
        if len(set(self.probe_frequencies_cpd)) < len(self.probe_frequencies_cpd):
            raise ValueError("probe_frequencies_cpd has a value twice; give each once")
        try:
            if self.variations:
                self.variants()
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    @property
    def architecture(self) -> Backbone:
        """The `Backbone` that `backbone` names. A lab's own class is imported here."""
        return backbone_called(self.backbone)

    @property
    def frozen(self) -> tuple[int, ...]:
        """The numbers of the layers that do not learn, counting from 1."""
        if isinstance(self.frozen_layers, int):
            return tuple(range(1, self.frozen_layers + 1))
        return self.frozen_layers

    @property
    def side_px(self) -> int:
        """The side of the canvas: `canvas_px`, or else the backbone's own."""
        return self.canvas_px or self.architecture.canvas_px

    @property
    def measured_steps(self) -> list[int]:
        """The checkpoints that are reached, with the last step."""
        return sorted({self.steps, *(step for step in self.checkpoints if step < self.steps)})

    def deciding(self) -> dict[str, Any]:
        """Return the settings that determine a run's result.

        `target_gain` is left out at its default, so that stored runs which lack that key still match.
        """
        left_out = {"runs", "variations"}
        if self.target_gain == 1:
            left_out.add("target_gain")
        return self.model_dump(mode="json", exclude=left_out)

    def variants(self) -> list[Self]:
        """Return these settings, then each variation of them."""
        base = self.model_copy(update={"variations": ()})
        varied = [base.changed(f"variation {number}", **change) for number, change in enumerate(self.variations, 1)]
        return [base, *varied]
