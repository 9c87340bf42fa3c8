"""The reweighting model, after Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013).

The channels are fixed, and only the weights of their read-out learn. Each place has a bank of channels, and all places
share a broader and noisier one. The values, and some of the forms, are ours. Any number of observers play as one array.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_participants.journals.entries import ModelName

from vplab_model.observers.channels import BANKS, Encoder, Responses
from vplab_model.observers.observer import Choices, Observers
from vplab_model.observers.settings import ReweightingSettings
from vplab_model.observers.viewing import Movie, View

_LEAST_LIKENESS = 0.01
_SAME_PLACE_DEG = 0.1


class ObserverParameters(NamedTuple):
    """The values in which observers who play in step may differ. Each is shaped (observers,)."""

    gain: Array
    """A factor on the gain of every judgement."""
    learning_rate: Array
    shared_noise_sd: Array


@dataclass(frozen=True)
class ReweightingModel:
    """The model's settings. `traits` take the place of some, for so many observers."""

    settings: ReweightingSettings
    traits: ObserverParameters | None = None
    source: ModelName = "reweighting"
    most_together: int = 256

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""
        return self.settings.pixels_per_degree

    @property
    def gains(self) -> Mapping[str, float]:
        """Those that are given."""
        return self.settings.gains

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> "Reweighting":
        """Return untrained observers."""
        alike = (np.full(count, value) for value in (1, self.settings.learning_rate, self.settings.shared_noise_sd))
        return Reweighting(self.settings, self.traits or ObserverParameters(*alike))

    def keep(self, observers: Observers, folder: Path) -> None:
        """Nothing is kept, for a run takes seconds."""


class Reweighting:
    """Some observers. They have a read-out for each question, which shares what it learns with those like it."""

    def __init__(self, settings: ReweightingSettings, traits: ObserverParameters) -> None:
        self.settings = settings
        self.traits = traits
        self.trials = 0
        self._readouts: list[HebbianReadout] = []

    def instruct(self, view: View) -> "HebbianReadout":
        """Take a question's instructions. The first of a kind of judgement decides how finely space is divided."""
        alike = [other for other in self._readouts if other.view.judgement == view.judgement]
        if alike:
            encoder = Encoder(view, self.settings, tiles=alike[0].encoder.tiles)
        else:
            encoder = Encoder.coarsest(view, self.settings)
        readout = HebbianReadout(self, view, encoder)
        for other in alike:
            if other.weights.shape == readout.weights.shape:
                readout.siblings.append(_Sibling.of(readout, other))
                other.siblings.append(_Sibling.of(other, readout))
        self._readouts.append(readout)
        return readout


class _Sibling(NamedTuple):
    """Another read-out of the same kind of judgement."""

    readout: "HebbianReadout"
    likeness: float
    """The share of a change that it takes."""
    inputs: slice
    """Both banks at the same place, and elsewhere the shared one."""

    @classmethod
    def of(cls, own: "HebbianReadout", other: "HebbianReadout") -> "_Sibling":
        first, second = own.first_weights.ravel(), other.first_weights.ravel()
        cosine = float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))
        likeness = 1 if own.observers.settings.sharing == "all" else max(cosine, 0)
        is_here = math.dist(own.view.place_deg, other.view.place_deg) < _SAME_PLACE_DEG
        return cls(other, likeness, slice(0 if is_here else own.weights.shape[-1] // BANKS, None))


def _squashed(values: Responses) -> Responses:
    """Bring values within ±0.5, in place. Small ones stay as they are."""
    values *= 2
    np.tanh(values, out=values)
    values *= 0.5
    return values


class HebbianReadout:
    """A unit for each choice takes a noisy weighted sum of the inputs, and the highest answers.

    Attributes
    ----------
    weights
        Shaped (observers, choices, inputs). They start in proportion to the examples' templates.
    """

    def __init__(self, observers: Reweighting, view: View, encoder: Encoder) -> None:
        settings, traits = observers.settings, observers.traits
        count = len(traits.gain)
        self.observers, self.view, self.encoder = observers, view, encoder
        self.encode: Callable[[Movie], Responses] | None = encoder
        self.gain = 1.0
        self.siblings: list[_Sibling] = []
        self.last_used = -math.inf
        self.first_weights = settings.first_weight * encoder.templates / np.abs(encoder.templates).max()
        self.weights = np.tile(self.first_weights, (count, 1, 1))
        self._gate = encoder.gate if settings.attention_gate else np.ones_like(encoder.gate)
        by_bank = np.column_stack([np.full(count, settings.channel_noise_sd), traits.shared_noise_sd])
        self._noise_sd = by_bank.repeat(len(self._gate) // BANKS, axis=1).astype(np.float32)
        # Running means: of the inputs, of how often each choice is made, and of the units' outputs.
        self._mean_input = np.tile(encoder.mean, (count, 1))
        self._mean_answer = np.zeros(self.weights.shape[:2])
        self._mean_output = np.zeros(self.weights.shape[:2])
        # What the last answer rested on. It is 1 for the choice that was made, and sums to 0.
        self._inputs = np.zeros_like(self._mean_input)
        self._sums = np.zeros(self.weights.shape[:2])
        self._answer = np.zeros(self.weights.shape[:2])

    def untrained_evidence(self, movies: Sequence[Movie]) -> Callable[[float], Array]:
        """Return what gives the units' sums at a gain, over the SD of the noise that the settings state."""
        settings = self.observers.settings
        inputs = np.array([self.encoder(movie) for movie in movies])
        inputs -= inputs.mean(axis=0)
        weights = self.first_weights * self._gate
        noise_sd = np.repeat([settings.channel_noise_sd, settings.shared_noise_sd], len(self._gate) // BANKS)
        # The units' sums add up to 0, so their noise is like independent noise that is this much stronger.
        of_channels = np.square(weights * noise_sd).sum() / (len(weights) - 1)
        total_sd = math.sqrt(of_channels + 2 * settings.decision_noise_sd**2)
        return lambda gain: (_squashed(gain * inputs) @ weights.T).astype(float) / total_sd

    def answer(self, inputs: Responses, rng: np.random.Generator) -> Choices:
        """Answer inputs shaped (observers, inputs).

        Each is taken less its running mean, times the gain, plus noise. It is then squashed and gated. A unit's sum is
        that of its weighted inputs, less the running mean of its answers, plus decision noise.
        """
        settings = self.observers.settings
        departures = inputs - self._mean_input
        self._mean_input += settings.averaging_rate * departures
        departures *= (self.gain * self.observers.traits.gain[:, None]).astype(np.float32)
        departures += self._noise_sd * rng.standard_normal(departures.shape, dtype=np.float32)
        self._inputs = _squashed(departures) * self._gate
        sums = (self.weights @ self._inputs[:, :, None])[:, :, 0] - settings.bias_weight * self._mean_answer
        sums += rng.normal(0, math.sqrt(2) * settings.decision_noise_sd, sums.shape)
        count = sums.shape[1]
        self._sums = sums - sums.sum(axis=1, keepdims=True) / count
        choices: Choices = sums.argmax(axis=1)
        self._answer = np.where(choices[:, None] == np.arange(count), 1, -1 / (count - 1))
        self._mean_answer += settings.averaging_rate * (self._answer - self._mean_answer)
        return choices

    def learn(self, feedback: NDArray[np.int_], took_part: NDArray[np.bool_]) -> None:
        """Change the weights by a Hebbian rule, after Petrov, Dosher and Lu (2005).

        Feedback pushes the chosen unit up or down, and the others the other way. A unit's output is tanh(sum + push).
        A weight changes by rate × input × (output − its running mean), and more slowly as it nears 1 from its first
        value. Their rule bounds it at ±1, so that feedback which tells nothing wears the first weights away.
        """
        observers, settings = self.observers, self.observers.settings
        outputs = np.tanh(self._sums + settings.feedback_weight * feedback[:, None] * self._answer)
        surprise = outputs - self._mean_output
        self._mean_output += settings.averaging_rate * surprise
        rates = (observers.traits.learning_rate * took_part)[:, None] * surprise
        change = rates.astype(np.float32)[:, :, None] * self._inputs[:, None]
        change -= np.abs(change) * (self.weights - self.first_weights)
        self.weights += change
        observers.trials += 1
        self.last_used = observers.trials
        for other, likeness, inputs in self.siblings:
            share = 1 if observers.trials - other.last_used <= settings.recent_trials else likeness
            if share >= _LEAST_LIKENESS:
                other.weights[:, :, inputs] += share * change[:, :, inputs]
