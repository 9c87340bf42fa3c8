"""The reweighting model, after Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013).

Channels for orientation and spatial frequency are fixed, and only the weights of their read-out learn. Each place has
a bank of channels, and all places share a broader and noisier one. The values, and some of the forms, are ours.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import fft
from vplab_core.arrays import Array
from vplab_course.trial import Feedback
from vplab_participants.journals.entries import Model

from vplab_model.observers.briefing import Briefing, CannotSee, Frames, Observer, View
from vplab_model.observers.settings import ReweightingSettings

Responses = Array
"""With (the place's bank and the shared one, orientations, frequencies) as the last three axes."""
_ORIENTATIONS_DEG = np.arange(0, 180, 15)
_OCTAVES = np.arange(-3, 9) / 2  # 0.35 to 16 cycles per degree
_BIN_OCTAVES = np.arange(-48, 73) / 12
_SATURATION = 0.01  # in contrast times degrees
_LEAST_CHANGE = 0.005  # of the responses. A smaller difference between the answers is an artefact of the pixels


def _power_gain(distance: Array, bandwidth: float) -> Array:
    """Return the square of a Gaussian whose full width at half its height is `bandwidth`."""
    return np.asarray(0.5 ** (8 * (distance / bandwidth) ** 2))


class Channels:
    """Filters a frame, and pools each channel's energy over phase and space, which is a sum over its spectrum."""

    def __init__(self, side_px: int, pixels_per_degree: float, settings: ReweightingSettings) -> None:
        across = fft.rfftfreq(side_px, 1 / pixels_per_degree)[None, :]
        up = -fft.fftfreq(side_px, 1 / pixels_per_degree)[:, None]
        angle_bin = np.rint(np.degrees(np.arctan2(up, across))).astype(int) % 180
        octaves = np.log2(np.maximum(np.hypot(across, up), 1e-9))
        self._bins = (angle_bin * len(_BIN_OCTAVES) + np.abs(octaves[..., None] - _BIN_OCTAVES).argmin(-1)).ravel()
        # Half of the spectrum is left out as the mirror of the rest. The first column holds its own mirror.
        self._area = (np.where(across > 0, 2, 1) / (side_px * pixels_per_degree) ** 2 * np.ones_like(up)).ravel()
        turn = (np.arange(180) - _ORIENTATIONS_DEG[:, None] + 90) % 180 - 90.0
        apart, broadenings = _BIN_OCTAVES[:, None] - _OCTAVES, (1, settings.shared_broadening)
        self._by_angle = np.array([_power_gain(turn, b * settings.orientation_bandwidth_deg) for b in broadenings])
        self._by_frequency = np.array(
            [_power_gain(apart, b * settings.frequency_bandwidth_octaves) for b in broadenings]
        )

    def _of_frame(self, frame: Frames) -> Responses:
        spectrum = fft.rfft2(frame).ravel()
        power = np.bincount(self._bins, (spectrum.real**2 + spectrum.imag**2) * self._area, 180 * len(_BIN_OCTAVES))
        energy = self._by_angle @ (power.reshape(180, -1) @ self._by_frequency)
        pool = np.sqrt(energy.mean(axis=1, keepdims=True))
        return np.asarray(np.sqrt(energy / (_SATURATION + pool)))  # it rises with contrast, and later with its root

    def __call__(self, frames: Frames) -> Responses:
        """Return the normalised responses to any array of frames."""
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
        self._changes: dict[tuple[object, ...], Array] = {}

    def learnt(self, *bank: object) -> Array:
        """Return what learning has added to the weights of a bank, to be changed in place."""
        return self._changes.setdefault(bank, np.zeros((len(_ORIENTATIONS_DEG), len(_OCTAVES))))

    def brief(self, briefing: Briefing) -> "_Skill":
        """Take a task's instructions."""
        return _Skill(self, briefing)


class _Skill:
    def __init__(self, observer: Reweighting, briefing: Briefing) -> None:
        settings = self._settings = observer.settings
        self._channels = Channels(briefing.usual.shape[-1], briefing.pixels_per_degree, settings)
        examples = self._channels(briefing.examples[:, briefing.strengths == 1])
        differences = (examples[:, :, 0] - examples[:, :, 1]).mean(axis=1)
        if np.abs(differences).max() < _LEAST_CHANGE * examples.max():
            raise CannotSee("its channels respond alike to both answers")
        pattern = differences.sum(axis=0)
        self._first_weights = settings.first_weight * pattern / np.abs(pattern).max()
        place = tuple(round(axis, 2) + 0.0 for axis in briefing.place_deg)
        self._learnt = observer.learnt(briefing.judge, place), observer.learnt(briefing.judge, "shared")
        self._channel_noise = np.array([settings.channel_noise_sd, settings.shared_noise_sd])[:, None, None]
        self._usual = self._channels(briefing.usual).mean(axis=1)
        """The running mean of the responses, for each variant of the stimulus."""
        self._mean_answer = self._mean_output = self._sum = 0.0
        self._inputs = np.zeros_like(pattern)
        self.gain = 1.0

    @property
    def noise_sd(self) -> float:
        of_channels = np.linalg.norm(self._first_weights * self._channel_noise)
        return math.hypot(self._settings.decision_noise_sd, of_channels)

    def _departure(self, frames: Frames) -> tuple[Responses, int | None]:
        """Compare the first interval with the second, or the only one with the usual response that it is most like."""
        first, *second = self._channels(frames)
        if second:
            return first - second[0], None
        usual = self._usual.reshape(len(self._usual), -1)
        variant = int((usual @ first.ravel() / np.linalg.norm(usual, axis=1)).argmax())
        return first - self._usual[variant], variant

    def evidence(self, trials: Frames) -> Array:
        return np.array([np.vdot(self._first_weights, self._departure(frames)[0]) for frames in trials])

    def _weights(self) -> Responses:
        return np.asarray((self._first_weights + self._learnt).clip(-1, 1))

    def answer(self, frames: Frames, rng: np.random.Generator) -> bool:
        settings, (departure, variant) = self._settings, self._departure(frames)
        if variant is not None:
            self._usual[variant] += settings.averaging_rate * departure
        noisy = self.gain * departure + self._channel_noise * rng.standard_normal(departure.shape)
        self._inputs = 0.5 * np.tanh(2 * noisy)
        self._sum = float(np.vdot(self._weights(), self._inputs)) - settings.bias_weight * self._mean_answer
        self._sum += rng.normal(0, settings.decision_noise_sd)
        self._mean_answer += settings.averaging_rate * (math.copysign(1, self._sum) - self._mean_answer)
        return self._sum > 0

    def learn(self, feedback: Feedback | None) -> None:
        settings, said = self._settings, math.copysign(1, self._sum)
        teacher = {"right": said, "wrong": -said, None: 0}[feedback]
        output = math.tanh(self._sum + settings.feedback_weight * teacher)
        step = settings.learning_rate * self._inputs * (output - self._mean_output)
        self._mean_output += settings.averaging_rate * (output - self._mean_output)
        for learnt, change in zip(self._learnt, step - np.abs(step) * self._weights(), strict=True):  # slows near ±1
            learnt += change
