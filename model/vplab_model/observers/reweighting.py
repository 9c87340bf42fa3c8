"""The reweighting model, after Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013).

The channels are fixed, and only the weights of their read-out learn. Each place has a bank of channels, and all places
share a broader and noisier one. The parameter values, and some of the equations, are vplab's own. A whole batch of
observers is computed as one array.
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
    """The parameters in which the observers of one batch may differ. Each is shaped (observers,)."""

    gain: Array
    """A factor on the gain of every judgement."""
    learning_rate: Array
    shared_noise_sd: Array


@dataclass(frozen=True)
class ReweightingModel:
    """The `Model` of `--observer reweighting`. If `parameters` is given, each observer has their own values."""

    settings: ReweightingSettings
    parameters: ObserverParameters | None = None
    source: ModelName = "reweighting"
    most_together: int = 256

    @property
    def pixels_per_degree(self) -> float:
        """The resolution at which its movies are drawn, unless a stimulus needs a finer one."""
        return self.settings.pixels_per_degree

    @property
    def gains(self) -> Mapping[str, float]:
        """The gains that the settings fix, by kind of judgement."""
        return self.settings.gains

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> "Reweighting":
        """Return untrained observers."""
        values = 1, self.settings.learning_rate, self.settings.shared_noise_sd
        same_for_all = (np.full(count, value) for value in values)
        return Reweighting(self.settings, self.parameters or ObserverParameters(*same_for_all))

    def keep(self, observers: Observers, folder: Path) -> None:
        """Store nothing, because a run takes only seconds to repeat."""


class Reweighting:
    """A batch of reweighting observers. Each question has a read-out, which shares its learning with similar ones."""

    def __init__(self, settings: ReweightingSettings, parameters: ObserverParameters) -> None:
        self.settings = settings
        self.parameters = parameters
        self.trials = 0
        self._readouts: list[HebbianReadout] = []

    def instruct(self, view: View) -> "HebbianReadout":
        """Return a new read-out for a question.

        The first question of each kind of judgement decides into how many pools the attended place is divided.
        """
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
    """Another read-out of the same kind of judgement, to which a read-out passes on what it learns."""

    readout: "HebbianReadout"
    likeness: float
    """The share of each weight change that is passed on."""
    inputs: slice
    """The inputs whose weights are changed: both banks if the two tasks have the same place, and else the shared
    bank."""

    @classmethod
    def of(cls, own: "HebbianReadout", other: "HebbianReadout") -> "_Sibling":
        first, second = own.first_weights.ravel(), other.first_weights.ravel()
        cosine = float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))
        likeness = 1 if own.observers.settings.sharing == "all" else max(cosine, 0)
        is_same_place = math.dist(own.view.place_deg, other.view.place_deg) < _SAME_PLACE_DEG
        return cls(other, likeness, slice(0 if is_same_place else own.weights.shape[-1] // BANKS, None))


def _squashed(values: Responses) -> Responses:
    """Squash values into the range ±0.5 by a tanh, in place. Small values are almost unchanged."""
    values *= 2
    np.tanh(values, out=values)
    values *= 0.5
    return values


class HebbianReadout:
    """A read-out with a unit for each choice. Each takes a noisy weighted sum of the inputs, and the highest wins.

    Attributes
    ----------
    weights
        Shaped (observers, choices, inputs). They start in proportion to the examples' templates.
    """

    def __init__(self, observers: Reweighting, view: View, encoder: Encoder) -> None:
        settings, parameters = observers.settings, observers.parameters
        count = len(parameters.gain)
        self.observers, self.view, self.encoder = observers, view, encoder
        self.encode: Callable[[Movie], Responses] | None = encoder
        self.gain = 1.0
        self.siblings: list[_Sibling] = []
        self.last_used = -math.inf
        self.first_weights = settings.first_weight * encoder.templates / np.abs(encoder.templates).max()
        self.weights = np.tile(self.first_weights, (count, 1, 1))
        self._gate = encoder.gate if settings.attention_gate else np.ones_like(encoder.gate)
        noise_sd_by_bank = np.column_stack([np.full(count, settings.channel_noise_sd), parameters.shared_noise_sd])
        self._noise_sd = noise_sd_by_bank.repeat(len(self._gate) // BANKS, axis=1).astype(np.float32)
        # Running means: of the inputs, of how often each choice is made, and of the units' outputs.
        self._mean_input = np.tile(encoder.mean, (count, 1))
        self._mean_answer = np.zeros(self.weights.shape[:2])
        self._mean_output = np.zeros(self.weights.shape[:2])
        # The last trial, kept for `learn`. `_answer` is 1 for the choice that was made, and sums to 0 over the choices.
        self._inputs = np.zeros_like(self._mean_input)
        self._sums = np.zeros(self.weights.shape[:2])
        self._answer = np.zeros(self.weights.shape[:2])

    def untrained_evidence(self, movies: Sequence[Movie]) -> Callable[[float], Array]:
        """Return a function from a gain to the units' sums, in SDs of the internal noise that the settings give."""
        settings = self.observers.settings
        inputs = np.array([self.encoder(movie) for movie in movies])
        inputs -= inputs.mean(axis=0)
        weights = self.first_weights * self._gate
        noise_sd = np.repeat([settings.channel_noise_sd, settings.shared_noise_sd], len(self._gate) // BANKS)
        # The units' sums add up to 0, so their noise is like independent noise that is this much stronger.
        channel_variance = np.square(weights * noise_sd).sum() / (len(weights) - 1)
        total_sd = math.sqrt(channel_variance + 2 * settings.decision_noise_sd**2)
        return lambda gain: (_squashed(gain * inputs) @ weights.T).astype(float) / total_sd

    def answer(self, inputs: Responses, rng: np.random.Generator) -> Choices:
        """Answer one trial for each observer, from inputs shaped (observers, inputs).

        Each input has its running mean subtracted, is multiplied by the gain, and gets noise. It is then squashed, and
        weighted by attention. A unit sums its weighted inputs, subtracts the running mean of its own answers, and gets
        decision noise.
        """
        settings = self.observers.settings
        departures = inputs - self._mean_input
        self._mean_input += settings.averaging_rate * departures
        departures *= (self.gain * self.observers.parameters.gain[:, None]).astype(np.float32)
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

        Feedback pushes the chosen unit up or down, and the others the other way. A unit's output is tanh(sum + push). A
        weight changes by rate × input × (output − its running mean), and more slowly as its distance from its first
        value nears 1. Their rule bounds the weight itself at ±1, with the effect that uninformative feedback wears the
        first weights away.
        """
        observers, settings = self.observers, self.observers.settings
        outputs = np.tanh(self._sums + settings.feedback_weight * feedback[:, None] * self._answer)
        surprise = outputs - self._mean_output
        self._mean_output += settings.averaging_rate * surprise
        rates = (observers.parameters.learning_rate * took_part)[:, None] * surprise
        change = rates.astype(np.float32)[:, :, None] * self._inputs[:, None]
        change -= np.abs(change) * (self.weights - self.first_weights)
        self.weights += change
        observers.trials += 1
        self.last_used = observers.trials
        for other, likeness, inputs in self.siblings:
            share = 1 if observers.trials - other.last_used <= settings.recent_trials else likeness
            if share >= _LEAST_LIKENESS:
                other.weights[:, :, inputs] += share * change[:, :, inputs]
