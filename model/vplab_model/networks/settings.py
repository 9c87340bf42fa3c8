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
    """Networks trained in each group."""
    steps: Step = 360
    """Updates. A batch holds each offset once in each trained condition."""
    checkpoints: tuple[Step, ...] = Field((2, 5, 15, 35, 45, 50, 100, 360), max_length=1000)
    """Steps at which transfer and the layers are measured. The last step is always one."""
    seed: int = Field(0, ge=0)
    """With the group's name and the run's number, this gives a run its seed."""
    backbone: str = "alexnet"
    """"alexnet" is the paper's. "resnet18" is that network's stem and first three stages. Or a lab's own
    `vplab.Backbone`, as "module:Class"."""
    weights: str = Field("imagenet", min_length=1)
    """"imagenet", "random", or a .safetensors or .pth file. For a lab's own backbone, "imagenet" stands for the
    weights that its class gives it."""
    frozen_layers: Annotated[int, Field(ge=0, le=1000)] | tuple[Annotated[int, Field(ge=1, le=1000)], ...] = 0
    """The layers that do not learn: a list such as [2, 4], or a number, which stands for so many from the first."""
    learning_rate: float = Field(1e-5, gt=0)
    """Of stochastic gradient descent."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """Of stochastic gradient descent."""
    weight_decay: float = Field(1e-4, ge=0)
    """Of stochastic gradient descent."""
    input_range: Literal[1, 255] = 255
    """The value of white when ImageNet's mean and SD are applied. The authors' code has 255; ImageNet has 1."""
    second_softmax: bool = True
    """Feed a softmax into the cross-entropy loss, which applies another, as the authors' code does."""
    canvas_px: int | None = Field(None, ge=64, le=limits.IMAGE_SIDE_PX)
    """The image's side. Unset, it is the backbone's: 224 for AlexNet and 64 for ResNet-18."""
    pixels_per_degree: float = Field(13.84, gt=0, le=1000)
    """Converts frequencies and distances to pixels."""
    sigma_px: float = Field(5.49, ge=0.5, le=500)
    """The envelope's standard deviation at the size of the trained task's stimulus."""
    noise_sd: float = Field(0.0, ge=0, le=128)
    """Gaussian pixel noise, in grey levels."""
    reference_deg: float = 236.0
    """The orientation that "$reference" stands for, where a person's would be drawn."""
    reference_phase_deg: float = 1.2
    """The reference's phase."""
    target_gain: float = Field(1.0, gt=0, le=1)
    """Multiplies the contrast of every image but the reference. At 0.5 the runs match the authors' own."""
    evaluation_images: int = Field(180, ge=1, le=100_000)
    """The least number of fresh images behind each accuracy."""
    probe_frequencies_cpd: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (0.53, 1.7, 2.76), min_length=2, max_length=10
    )
    """The frequencies at which layers are probed."""
    probe_phases: int = Field(8, ge=1, le=360)
    """Evenly spaced phases over which a probe's responses are averaged."""
    sioi_from: Literal["channels", "maps"] = "channels"
    """Correlate the channels' spatial means, or whole maps."""
    distances_deg: tuple[Annotated[float, Field(gt=0)], ...] = Field((0.125, 0.25, 0.5, 1, 2, 4, 8), max_length=100)
    """After the last step, the trained stimuli are also tested this far down and to the left."""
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
        """Give the same layers the same variant, however they are written."""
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
        """The backbone's class. A lab's own is imported."""
        return backbone_called(self.backbone)

    @property
    def frozen(self) -> tuple[int, ...]:
        """The numbers of the layers that do not learn, counting from 1."""
        if isinstance(self.frozen_layers, int):
            return tuple(range(1, self.frozen_layers + 1))
        return self.frozen_layers

    @property
    def side_px(self) -> int:
        """The image's side."""
        return self.canvas_px or self.architecture.canvas_px

    @property
    def measured_steps(self) -> list[int]:
        """The checkpoints that are reached, with the last step."""
        return sorted({self.steps, *(step for step in self.checkpoints if step < self.steps)})

    def deciding(self) -> dict[str, Any]:
        """Return the settings that decide a run. One that came later counts only away from its default."""
        left_out = {"runs", "variations"}
        if self.target_gain == 1:
            left_out.add("target_gain")
        return self.model_dump(mode="json", exclude=left_out)

    def variants(self) -> list[Self]:
        """Return these settings, then each variation of them."""
        base = self.model_copy(update={"variations": ()})
        varied = [base.changed(f"variation {number}", **change) for number, change in enumerate(self.variations, 1)]
        return [base, *varied]
