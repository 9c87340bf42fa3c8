"""Settings of the models that take the people's course. Importing this needs no torch."""

from typing import Annotated, Literal

from pydantic import Field
from vplab_core.settings import Settings

Noise = Annotated[float, Field(ge=0, le=100)]
Sharing = Literal["likeness", "all"]


class ReweightingSettings(Settings):
    """The reweighting model: fixed channels, and a Hebbian read-out. The values are ours."""

    pixels_per_degree: float = Field(24.0, ge=1, le=1000)
    """How finely it sees. This is raised for a stimulus that needs more."""
    orientation_bandwidth_deg: float = Field(30.0, ge=5, le=180)
    """A channel's full width at half its amplitude."""
    frequency_bandwidth_octaves: float = Field(1.0, ge=0.25, le=5)
    """Likewise."""
    shared_broadening: float = Field(1.6, ge=1, le=5)
    """How much broader the channels are in the bank that all places share."""
    window_s: float = Field(0.08, ge=0.001, le=10)
    """The time constant over which frames are blended, from an interval's onset forward and back."""
    motion_window_s: float = Field(0.3, ge=0.001, le=10)
    """That over which motion energy is summed."""
    channel_noise_sd: Noise = 0.1
    """Added to each channel of a place's own bank. A channel's response stays within ±0.5."""
    shared_noise_sd: Noise = 0.2
    """Added to each channel of the shared bank."""
    decision_noise_sd: float = Field(0.4, gt=0, le=100)
    """Added to the weighted sum."""
    first_weight: float = Field(0.17, gt=0, le=1)
    """The largest weight before learning. Learning moves a weight by at most 1."""
    learning_rate: float = Field(0.0025, ge=0, le=1)
    """Of the Hebbian rule. It makes learning take a few thousand trials."""
    feedback_weight: float = Field(2.0, ge=0, le=100)
    """How strongly feedback pulls the output before the weights change."""
    bias_weight: float = Field(0.5, ge=0, le=100)
    """How strongly it counters a run of equal answers."""
    averaging_rate: float = Field(0.02, gt=0, le=1)
    """The newest trial's share in its running means."""
    sharing: Sharing = "likeness"
    """Each task has its own read-out. A change to one is added to the others of its kind by their "likeness", which is
    the cosine of their first weights. With "all" they take the whole of it, and training harms other orientations."""
    recent_trials: int = Field(8, ge=0, le=1000)
    """A read-out that was used within so many trials takes the whole of a change, so that mixed tasks interfere."""
    attention_gate: bool = True
    """Weigh each channel by how strongly the examples drive it."""
    gains: dict[str, Annotated[float, Field(gt=0)]] = {}
    """The gain of a kind of judgement, as `vplab fit` gives it. Any other follows from observer.threshold."""


class NetworkObserverSettings(Settings):
    """The two-stream network as an observer. Its backbone, weights, input and frozen layers are those of [network]."""

    batch_trials: int = Field(40, ge=1, le=1000)
    """It learns after this many trials with feedback."""
    replayed_trials: int = Field(12, ge=1, le=1000)
    """So many of them give the gradient. They are drawn by the size of their errors, and weighed to stand for all."""
    learning_rate: float = Field(0.2, ge=0, le=100)
    """How far a sure error moves the evidence for its own frame, in SDs of the decision noise."""
    most_growth: float = Field(0.0004, gt=0, le=1)
    """The share by which one trial may raise the evidence for faint examples. It makes learning take a few thousand
    trials, where a stimulus with no randomness of its own would be learnt in one session."""
    readout_share: float = Field(0.5, ge=0, le=1)
    """The share of that which the read-out makes. The layers make the rest."""
    averaging_rate: float = Field(0.05, ge=0, le=1)
    """Its criterion is the running mean of the evidence. This is the newest trial's share in it."""
    sharing: Sharing = "likeness"
    """How its read-outs share what they learn, as in the reweighting model."""


class ModelSettings(Settings):
    """The models of `vplab simulate --observer`, which take the people's course."""

    runs: int = Field(8, ge=1, le=10_000)
    """Observers in each group."""
    seed: int = Field(0, ge=0)
    """With the group's name and the observer's number, this gives an observer its seed."""
    reweighting: ReweightingSettings = ReweightingSettings()
    """The reweighting model: fixed channels, and a Hebbian read-out. The values are ours."""
    network: NetworkObserverSettings = NetworkObserverSettings()
    """The two-stream network as an observer. Its backbone, weights, input and frozen layers are those of [network]."""
