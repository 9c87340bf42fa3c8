"""The reweighting model, after Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013).

Channels for orientation and spatial frequency are fixed, and only the weights of their read-out learn. Each place has
a bank of channels, and all places share a broader and noisier one. The values, and some of the forms, are ours.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import fft
from vplab_core.arrays import Array
from vplab_course.trial import Feedback
from vplab_participants.journals.entries import Model
from vplab_stimuli.geometry import Point

from vplab_model.observers.briefing import Briefing, CannotSee, Frames, Observer, View
from vplab_model.observers.settings import ReweightingSettings

Responses = Array
"""With (the place's bank and the shared one, orientations, frequencies) as the last three axes."""
Bank = Point | Literal["shared"]
"""A bank of channels: that of a place, in degrees, or the one that all places share."""
_ORIENTATIONS_DEG = np.arange(0, 180, 15)
_OCTAVES = np.arange(-3, 9) / 2  # 0.35 to 16 cycles per degree
_BIN_OCTAVES = np.arange(-48, 73) / 12  # a spectrum is first summed in bins of 1° and a twelfth of an octave
_SATURATION = 0.01  # in contrast times degrees
_LEAST_CHANGE = 0.005  # of the responses. A smaller difference between the answers is an artefact of the pixels


def _power_gain(distance: Array, bandwidth: float) -> Array:
    """Return the square of a Gaussian whose full width at half its height is `bandwidth`."""
    return np.asarray(0.5 ** (8 * (distance / bandwidth) ** 2))


class Channels:
    """The fixed representation, after Petrov, Dosher and Lu (2005): channels 15° and half an octave apart.

    A channel pools its energy E over phase and space, which is a sum over the frame's spectrum. Its response is
    √(E / (0.01 + √Ē)), where Ē is the mean over the orientations at its frequency.

    Parameters
    ----------
    side_px, pixels_per_degree
        The size and the resolution of the square frames that it will be given.
    """

    def __init__(self, side_px: int, pixels_per_degree: float, settings: ReweightingSettings) -> None:
        across = fft.rfftfreq(side_px, 1 / pixels_per_degree)[None, :]
        up = -fft.fftfreq(side_px, 1 / pixels_per_degree)[:, None]
        angle_bin = np.rint(np.degrees(np.arctan2(up, across))).astype(int) % 180
        octaves = np.log2(np.maximum(np.hypot(across, up), 1e-9))
        frequency_bin = np.abs(octaves[..., None] - _BIN_OCTAVES).argmin(-1)
        self._bins = (angle_bin * len(_BIN_OCTAVES) + frequency_bin).ravel()
        # Half of the spectrum is left out as the mirror of the rest. The first column holds its own mirror.
        self._area = (np.where(across > 0, 2, 1) / (side_px * pixels_per_degree) ** 2 * np.ones_like(up)).ravel()
        degrees_apart = (np.arange(180) - _ORIENTATIONS_DEG[:, None] + 90) % 180 - 90.0
        octaves_apart = _BIN_OCTAVES[:, None] - _OCTAVES
        by_angle, by_frequency = [], []
        for broadening in (1, settings.shared_broadening):  # the place's bank, then the shared one
            by_angle.append(_power_gain(degrees_apart, broadening * settings.orientation_bandwidth_deg))
            by_frequency.append(_power_gain(octaves_apart, broadening * settings.frequency_bandwidth_octaves))
        self._by_angle = np.array(by_angle)
        self._by_frequency = np.array(by_frequency)

    def _of_frame(self, frame: Frames) -> Responses:
        spectrum = fft.rfft2(frame).ravel()
        unbinned = (spectrum.real**2 + spectrum.imag**2) * self._area
        power = np.bincount(self._bins, weights=unbinned, minlength=180 * len(_BIN_OCTAVES))
        energy = self._by_angle @ (power.reshape(180, -1) @ self._by_frequency)
        pool = np.sqrt(energy.mean(axis=1, keepdims=True))
        return np.asarray(np.sqrt(energy / (_SATURATION + pool)))  # it rises with contrast, and later with its root

    def __call__(self, frames: Frames) -> Responses:
        """Return the responses to contrasts shaped (..., rows, columns), as (..., 2, orientations, frequencies)."""
        each = np.array([self._of_frame(frame) for frame in frames.reshape(-1, *frames.shape[-2:])])
        return each.reshape(*frames.shape[:-2], *each.shape[1:])


@dataclass(frozen=True)
class ReweightingTheory:
    """The model's settings."""

    settings: ReweightingSettings
    source: Model = "reweighting"

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""
        return self.settings.pixels_per_degree

    def observer(self, views: list[View], seed: int, device: str) -> "Reweighting":
        """Return an untrained observer."""
        return Reweighting(self.settings)

    def keep(self, observer: Observer, folder: Path) -> None:
        """Nothing is kept, for a run takes seconds."""


class Reweighting:
    """One observer. It has a read-out for each judged field."""

    def __init__(self, settings: ReweightingSettings) -> None:
        self.settings = settings
        self._changes: dict[tuple[str, Bank], Array] = {}

    def learnt(self, judge: str, bank: Bank) -> Array:
        """Return what learning has added to a field's weights on a bank, to be changed in place."""
        return self._changes.setdefault((judge, bank), np.zeros((len(_ORIENTATIONS_DEG), len(_OCTAVES))))

    def brief(self, briefing: Briefing) -> "ReweightingSkill":
        """Take a task's instructions."""
        return ReweightingSkill(self, briefing)


def _first_weights(examples: Responses, largest: float) -> Responses:
    """Return weights in proportion to how the examples' answers differ. Examples are (variants, pairs, 2, ...)."""
    differences = (examples[:, :, 0] - examples[:, :, 1]).mean(axis=1)
    if np.abs(differences).max() < _LEAST_CHANGE * examples.max():
        raise CannotSee("its channels respond alike to both answers")
    pattern = differences.sum(axis=0)
    return np.asarray(largest * pattern / np.abs(pattern).max())


class ReweightingSkill:
    """How the reweighting model does one task: a noisy weighted sum of its channels, with weights that learn."""

    def __init__(self, observer: Reweighting, briefing: Briefing) -> None:
        settings = self._settings = observer.settings
        self.gain = 1.0
        self._channels = Channels(briefing.usual.shape[-1], briefing.pixels_per_degree, settings)
        self._channel_noise = np.array([settings.channel_noise_sd, settings.shared_noise_sd])[:, None, None]
        plainest = self._channels(briefing.examples[:, briefing.strengths == 1])
        self._first_weights = _first_weights(plainest, largest=settings.first_weight)
        x_deg, y_deg = briefing.place_deg
        place = (round(x_deg, 2), round(y_deg, 2))
        self._learnt = (observer.learnt(briefing.judge, place), observer.learnt(briefing.judge, "shared"))
        # Running means: of the responses to each variant of the stimulus, of the answers (±1), and of the output.
        self._usual = self._channels(briefing.usual).mean(axis=1)
        self._mean_answer = 0.0
        self._mean_output = 0.0
        # What the last answer rested on.
        self._inputs = np.zeros_like(self._first_weights)
        self._sum = 0.0

    @property
    def noise_sd(self) -> float:
        """The SD of the decision's noise and of the channels' weighted noise together, before learning."""
        of_channels = np.linalg.norm(self._first_weights * self._channel_noise)
        return math.hypot(self._settings.decision_noise_sd, of_channels)

    def _departure(self, frames: Frames) -> tuple[Responses, int | None]:
        """Compare the first interval with the second, or the only one with the usual response that it is most like.

        The second value is the variant that this usual response belongs to, if one was used.
        """
        first, *second = self._channels(frames)
        if second:
            return first - second[0], None
        usual = self._usual.reshape(len(self._usual), -1)
        variant = int((usual @ first.ravel() / np.linalg.norm(usual, axis=1)).argmax())
        return first - self._usual[variant], variant

    def evidence(self, trials: Frames) -> Array:
        """Return the untrained weighted sum for each of (trials, intervals, rows, columns), with no gain or noise."""
        return np.array([np.vdot(self._first_weights, self._departure(frames)[0]) for frames in trials])

    def _weights(self) -> Responses:
        return np.asarray((self._first_weights + self._learnt).clip(-1, 1))

    def answer(self, frames: Frames, rng: np.random.Generator) -> bool:
        """Tell whether the answer to contrasts shaped (intervals, rows, columns) is "more".

        Each channel's input is gain × departure + noise, squashed to ±0.5. The answer is the sign of their weighted
        sum, less a running mean of the answers, plus decision noise.
        """
        settings = self._settings
        departure, variant = self._departure(frames)
        if variant is not None:
            self._usual[variant] += settings.averaging_rate * departure
        noisy = self.gain * departure + self._channel_noise * rng.standard_normal(departure.shape)
        self._inputs = 0.5 * np.tanh(2 * noisy)
        self._sum = float(np.vdot(self._weights(), self._inputs)) - settings.bias_weight * self._mean_answer
        self._sum += rng.normal(0, settings.decision_noise_sd)
        self._mean_answer += settings.averaging_rate * (math.copysign(1, self._sum) - self._mean_answer)
        return self._sum > 0

    def learn(self, feedback: Feedback | None) -> None:
        """Change the weights by a Hebbian rule, after Petrov, Dosher and Lu (2005).

        The output is tanh(sum + feedback), where feedback is ±1 or absent. A weight changes by
        rate × input × (output − its running mean), and more slowly as it nears ±1.
        """
        settings = self._settings
        said = math.copysign(1, self._sum)
        teacher = {"right": said, "wrong": -said, None: 0}[feedback]
        output = math.tanh(self._sum + settings.feedback_weight * teacher)
        step = settings.learning_rate * self._inputs * (output - self._mean_output)
        self._mean_output += settings.averaging_rate * (output - self._mean_output)
        changes = step - np.abs(step) * self._weights()
        for learnt, change in zip(self._learnt, changes, strict=True):
            learnt += change
