"""Settings of the models that take the people's course. Importing this needs no torch."""

from typing import Annotated, Literal

from pydantic import Field
from vplab_core.settings import Settings

Noise = Annotated[float, Field(ge=0, le=100)]
Sharing = Literal["likeness", "all"]


class ReweightingSettings(Settings):
    """The parameters of the reweighting model."""

    pixels_per_degree: float = Field(24.0, ge=1, le=1000)
    """The resolution at which stimuli are drawn for the model. It is raised for a stimulus that needs a finer one."""
    orientation_bandwidth_deg: float = Field(30.0, ge=5, le=180)
    """The width of a channel's tuning for orientation, as the full width at half its amplitude."""
    frequency_bandwidth_octaves: float = Field(1.0, ge=0.25, le=5)
    """The width of a channel's tuning for spatial frequency, as the full width at half its amplitude."""
    shared_broadening: float = Field(1.6, ge=1, le=5)
    """The factor by which both bandwidths are wider in the shared bank. Each place in the visual field has its own bank
    of channels, and all places share one more, through which learning transfers between them."""
    window_s: float = Field(0.08, ge=0.001, le=10)
    """The time constant over which the frames before and after a stimulus's onset are blended. The longer it is, the
    weaker a brief stimulus is, and the more a mask mixes with it."""
    motion_window_s: float = Field(0.3, ge=0.001, le=10)
    """The time constant over which motion energy is summed."""
    channel_noise_sd: Noise = 0.1
    """The SD of the internal noise in each channel of a place's own bank. For scale, a channel's response stays within
    ±0.5."""
    shared_noise_sd: Noise = 0.2
    """The SD of the internal noise in each channel of the shared bank. The higher it is, the less learning transfers to
    another place."""
    decision_noise_sd: float = Field(0.4, gt=0, le=100)
    """The SD of the internal noise that is added at the decision, after the channels are weighted and summed."""
    first_weight: float = Field(0.17, gt=0, le=1)
    """The size of the largest read-out weight before learning. For scale, learning moves a weight by at most 1."""
    learning_rate: float = Field(0.0025, ge=0, le=1)
    """The learning rate of the Hebbian rule. With the default, learning takes a few thousand trials."""
    feedback_weight: float = Field(2.0, ge=0, le=100)
    """How strongly feedback pushes the decision units towards the answer that it indicates, before the weights change.
    With 0 the model learns from its own answers alone."""
    bias_weight: float = Field(0.5, ge=0, le=100)
    """How strongly the model corrects its response bias, by leaning away from the answer that it has lately given
    most."""
    averaging_rate: float = Field(0.02, gt=0, le=1)
    """The weight of the newest trial in the model's running means of its inputs, its answers and its outputs."""
    sharing: Sharing = "likeness"
    """How learning passes between tasks with the same kind of judgement, each of which has its own read-out. With
    "likeness", a change to one read-out is added to another in proportion to the cosine similarity of their first
    weights. With "all" it is added in full, so that training one orientation harms others."""
    recent_trials: int = Field(8, ge=0, le=1000)
    """A read-out that was used within this many trials receives another's change in full, whatever their likeness. This
    makes tasks interfere when their trials are mixed."""
    attention_gate: bool = True
    """Whether attention weights each channel by how strongly the task's examples drive it."""
    gains: dict[str, Annotated[float, Field(gt=0)]] = {}
    """Fixed gains by kind of judgement, as `vplab fit` finds them. A gain multiplies the signal before noise is added.
    Any gain that is not given here is chosen to match observer.threshold."""


class NetworkObserverSettings(Settings):
    """The parameters of the two-stream network as a model observer."""

    batch_trials: int = Field(40, ge=1, le=1000)
    """The network takes one step of learning after this many trials of a task with feedback."""
    replayed_trials: int = Field(12, ge=1, le=1000)
    """To save time, each step is estimated from a sample of this many of those trials. A trial with a larger error is
    sampled more often, and the sample is weighted to stand for all."""
    learning_rate: float = Field(0.2, ge=0, le=100)
    """The size of a learning step: how far one confident error moves the evidence for the same image, in SDs of the
    decision noise."""
    most_growth: float = Field(0.0004, gt=0, le=1)
    """The largest share by which one trial may raise the evidence for faint stimuli. With the default, learning takes a
    few thousand trials. Without this limit, a stimulus with no noise of its own would be learnt in one session."""
    readout_share: float = Field(0.5, ge=0, le=1)
    """The share of each learning step's effect that comes from changing the read-out. The rest comes from changing the
    layers."""
    averaging_rate: float = Field(0.05, ge=0, le=1)
    """The weight of the newest trial in the running mean of the evidence, which is the network's decision criterion."""
    sharing: Sharing = "likeness"
    """How learning passes between the read-outs of different tasks. See models.reweighting.sharing."""


class ModelSettings(Settings):
    """The settings of all model observers."""

    runs: int = Field(8, ge=1, le=10_000)
    """The number of model observers in each group."""
    seed: int = Field(0, ge=0)
    """The random seed. Each observer's own seed is derived from it, the group's name and the observer's number."""
    reweighting: ReweightingSettings = ReweightingSettings()
    """The reweighting model, in which channels tuned to orientation and spatial frequency stay fixed, and only their
    read-out learns. The defaults are vplab's own, and are not taken from a paper."""
    network: NetworkObserverSettings = NetworkObserverSettings()
    """The two-stream network as a model observer, in which the layers learn as well as the read-out. It takes its
    backbone, weights, input and frozen layers from [network]."""
