"""The reweighting model's first stage, which does not learn: it turns a movie into the inputs of a read-out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from vplab_core.arrays import Array

from vplab_model.observers.settings import ReweightingSettings
from vplab_model.observers.viewing import SURROUND, CannotSee, Movie, View

Responses = NDArray[np.float32]
BANKS = 2
"""The number of banks of channels: one for the stimulus's own place, and one that all places share."""
_ORIENTATIONS_DEG = np.arange(0, 180, 15)
_OCTAVES = np.arange(-3, 9) / 2  # 0.35 to 16 cycles per degree
_SATURATION = 0.01  # in contrast times degrees
_REACH_SD = 2.5  # how far a pool's soft edge reaches, in SDs of its Gaussian
_TILINGS = (1, 3, 6)  # the numbers of pools along a side that are tried, in this order
_GOOD_ENOUGH = 0.8  # the accuracy on the examples from which no finer tiling is tried
_CLEARLY_BETTER = 0.1  # the gain in that accuracy that counts as real
_FLOOR = 0.02  # a difference between the answers below this share of the largest response is an artefact of the pixels
_DISTRACTING = 0.3  # the SD to which variation unrelated to the answer is damped, as a share of the answers' own effect


def _power_gain(distance: Array, bandwidth: float) -> Array:
    """Return the square of a Gaussian whose full width at half its height is `bandwidth`."""
    return np.asarray(0.5 ** (8 * (distance / bandwidth) ** 2))


def _window_weights(movie: Movie, onset_s: float, window_s: float) -> Responses:
    """Return each frame's weight: the integral of exp(−|t − onset| / window) / window over its duration.

    A stimulus that begins at the onset and never ends has a total weight of 1.
    """

    def since_onset(times_s: Array) -> Array:
        return np.asarray(np.sign(times_s - onset_s) * -np.expm1(-np.abs(times_s - onset_s) / window_s))

    return (since_onset(movie.onsets_s + movie.durations_s) - since_onset(movie.onsets_s)).astype(np.float32)


class _Pools(NamedTuple):
    """Where the pools lie along one axis of a frame. A pool is a region over which a channel sums its energy."""

    pixels: NDArray[np.intp]
    weights: Array
    """The weight of each of the `pixels`. Both arrays are shaped (pools, pixels of a patch)."""

    @classmethod
    def of(cls, view: View, *, axis: int, count: int, edge_sd_deg: float) -> "_Pools":
        """Divide the attended place evenly. Each pool is flat on its part, and falls off around it."""
        side = view.grid.shape[0]
        part_px = view.attended_deg[axis] * view.pixels_per_degree / count
        sd_px = edge_sd_deg * view.pixels_per_degree
        size = min(fft.next_fast_len(math.ceil(part_px + 2 * _REACH_SD * sd_px), real=True), side)
        centres = (side - 1) / 2 + part_px * (np.arange(count)[:, None] - (count - 1) / 2)
        pixels = np.rint(centres - size / 2).astype(np.intp).clip(0, side - size) + np.arange(size)
        outside = np.maximum(np.abs(pixels - centres) - part_px / 2, 0)
        return cls(pixels, np.exp(-0.5 * (outside / sd_px) ** 2))


class Channels:
    """Channels 15° and half an octave apart, after Petrov, Dosher and Lu (2005), in one pool or in several.

    A channel sums its energy E over phase and over its pool, which is a sum over the pool's spectrum. Its response is
    √(E / (0.01 + √Ē)), where Ē is the mean over the orientations at its frequency. Where the stimulus moves, each
    direction has a channel too, with the opponent motion energy of Adelson and Bergen (1985).

    Parameters
    ----------
    tiles
        The number of pools along each side of the attended place.
    """

    def __init__(self, view: View, settings: ReweightingSettings, *, tiles: int) -> None:
        self._settings = settings
        self._moves = view.moves
        by_eccentricity_deg = SURROUND / _REACH_SD * math.hypot(*view.place_deg)
        edge_sd_deg = max(by_eccentricity_deg, min(view.attended_deg) / tiles / 4)
        columns, rows = (_Pools.of(view, axis=axis, count=tiles, edge_sd_deg=edge_sd_deg) for axis in (0, 1))
        shape = tiles**2, rows.pixels.shape[1], columns.pixels.shape[1]
        self._pixels = (rows.pixels[:, None, :, None] * view.grid.shape[1] + columns.pixels[:, None]).reshape(shape)
        self._weights = (rows.weights[:, None, :, None] * columns.weights[:, None]).reshape(shape).astype(np.float32)
        across, up = np.meshgrid(
            fft.rfftfreq(shape[2], view.grid.pixel_deg), -fft.fftfreq(shape[1], view.grid.pixel_deg)
        )
        # Half of the spectrum is left out as the mirror of the rest. The first column holds its own mirror.
        area = np.where(across > 0, 2, 1).reshape(-1, 1) * view.grid.pixel_deg**2 / (shape[1] * shape[2])
        degrees_apart = (np.degrees(np.arctan2(up, across)).ravel() - _ORIENTATIONS_DEG[:, None] + 180) % 360 - 180
        octaves_apart = np.log2(np.maximum(np.hypot(across, up), 1e-9)).reshape(-1, 1) - _OCTAVES
        broadening = np.array([1, settings.shared_broadening])[:, None, None]
        along, against = (
            _power_gain(apart / broadening, settings.orientation_bandwidth_deg)
            for apart in (degrees_apart, 180 - np.abs(degrees_apart))
        )
        by_frequency = area * _power_gain(octaves_apart / broadening, settings.frequency_bandwidth_octaves)
        self._by_orientation, self._by_direction, self._by_frequency = (
            np.where(np.abs(gain) > 1e-12 * gain.max(), gain, 0).astype(np.float32)  # tiny floats are slow
            for gain in (along + against, along - against, by_frequency)
        )

    def _spectra(self, frames: Responses) -> NDArray[np.complex64]:
        """Return each pool's Fourier spectrum in each frame, shaped (frames, pools, Fourier components)."""
        patches = frames.reshape(len(frames), -1).take(self._pixels, axis=1) * self._weights
        return np.asarray(fft.rfft2(patches).reshape(*patches.shape[:2], -1))

    def _summed(self, power: Responses, by_angle: Responses) -> Responses:
        """Sum the power of each pool's Fourier components in each channel.

        The result is shaped (banks, pools, orientations, frequencies).
        """
        power = np.where(np.abs(power) > 1e-12, power, 0)
        return np.asarray((by_angle[:, None] * power[:, None]) @ self._by_frequency[:, None])

    @staticmethod
    def _normalised(energy: Responses) -> Responses:
        """Apply divisive normalisation: the response grows as the contrast at first, and later as its square root."""
        return np.asarray(np.sqrt(energy / (_SATURATION + np.sqrt(energy.mean(axis=2, keepdims=True)))))

    def _motion_responses(self, movie: Movie, start: int) -> Responses:
        """Return the opponent motion responses, for both directions, to the interval that begins at frame `start`."""
        end = next((first for first in movie.intervals if first > start), len(movie.frames))
        weights = _window_weights(movie, movie.onsets_s[start], self._settings.motion_window_s)[start : end - 1]
        spectra = self._spectra(movie.frames[start:end])
        energy = self._summed(np.tensordot(weights, np.abs(spectra[1:]) ** 2, 1), self._by_orientation)
        shifted = np.tensordot(weights, (spectra[:-1] * spectra[1:].conj()).imag, 1)
        opponent = self._normalised(energy) * self._summed(shifted, self._by_direction) / np.maximum(energy, 1e-12)
        return np.concatenate([np.maximum(opponent, 0), np.maximum(-opponent, 0)], axis=2)

    def __call__(self, movie: Movie) -> Responses:
        """Return the responses, as (intervals, banks, pools, orientations and then any directions, frequencies)."""
        responses = []
        for start in movie.intervals:
            blended = np.tensordot(
                _window_weights(movie, movie.onsets_s[start], self._settings.window_s), movie.frames, 1
            )
            (spectrum,) = self._spectra(blended[None])
            form_responses = self._normalised(self._summed(spectrum.real**2 + spectrum.imag**2, self._by_orientation))
            responses.append(
                np.concatenate([form_responses, self._motion_responses(movie, start)], axis=2)
                if self._moves
                else form_responses
            )
        return np.array(responses)


def _in_banks(responses: Responses) -> Responses:
    """Flatten responses shaped (intervals, banks, ...) to one axis, whose first half is the place's own bank."""
    return responses.swapaxes(0, 1).ravel()


def _scaled_in_banks(values: Responses) -> Responses:
    """Scale flat values so that the largest in each bank is 1."""
    by_bank = values.reshape(BANKS, -1)
    return np.asarray(by_bank / np.maximum(by_bank.max(axis=1, keepdims=True), 1e-12)).ravel()


class Encoder:
    """Turns a movie into the inputs of one question's read-out. It is set up from the task's examples alone.

    Attributes
    ----------
    mean
        The examples' mean inputs, shaped (inputs,).
    templates
        How each answer's inputs depart from the mean of the answers, shaped (choices, inputs).
    gate
        How much each input is attended to, from 0 to 1.
    accuracy
        The leave-one-out accuracy of matching the easier examples to the templates.
    """

    def __init__(self, view: View, settings: ReweightingSettings, *, tiles: int) -> None:
        self.tiles = tiles
        self._channels = Channels(view, settings, tiles=tiles)
        self._is_yes_or_no = view.task_question.signal is not None
        is_easy, responses = [], []
        for example in view.examples():
            is_easy.append(example.strength >= 1 / 2)
            responses.append([self._channels(movie) for movie in example.movies])
        inputs = np.array([[self._compared(each) for each in example] for example in responses])
        common = inputs.mean(axis=1) if view.task_question.signal is None else inputs[:, 1 - view.task_question.signal]
        departures = inputs - inputs.mean(axis=1, keepdims=True)
        answer_effect = np.linalg.norm(departures[is_easy].mean(axis=0), axis=1).max()
        self._directions, self._damping = _distractions(common, most_sd=_DISTRACTING * answer_effect / math.sqrt(BANKS))
        inputs = self._damped(inputs)
        self.mean = inputs.mean(axis=(0, 1))
        easy_inputs = inputs[is_easy]
        self.templates = (easy_inputs - easy_inputs.mean(axis=1, keepdims=True)).mean(axis=0)
        driven = np.mean(responses, axis=(0, 1, 2))
        self.accuracy = _left_out_accuracy(easy_inputs, noise_sd=_FLOOR * float(driven.max()))
        driven = _in_banks(np.array([driven] * max(len(view.intervals) - 1, 1)))
        self.gate = np.maximum(_scaled_in_banks(driven), _scaled_in_banks(np.abs(self.templates).max(axis=0)))

    @classmethod
    def coarsest(cls, view: View, settings: ReweightingSettings) -> "Encoder":
        """Return the encoder with the fewest pools that tells the examples apart about as well as any other."""
        best = cls(view, settings, tiles=_TILINGS[0])
        for tiles in _TILINGS[1:]:
            if best.accuracy < _GOOD_ENOUGH:
                finer = cls(view, settings, tiles=tiles)
                best = finer if finer.accuracy > best.accuracy + _CLEARLY_BETTER else best
        if best.accuracy < 1 / len(view.choices) + _CLEARLY_BETTER:
            raise CannotSee("its channels respond alike to all answers")
        return best

    def _compared(self, responses: Responses) -> Responses:
        """Subtract from each interval but the last the mean of the others. A task of yes or no drops the sign."""
        if (count := len(responses)) > 1:
            responses = (responses[:-1] - responses.mean(axis=0)) * (count / (count - 1))
            responses = np.abs(responses) if self._is_yes_or_no else responses
        return _in_banks(responses)

    def _damped(self, inputs: Responses) -> Responses:
        """Reduce the inputs along the directions in which they vary whatever the answer is."""
        by_bank = inputs.reshape(*inputs.shape[:-1], BANKS, 1, -1)
        along = by_bank @ self._directions.swapaxes(1, 2)
        return np.asarray((by_bank - (along * self._damping) @ self._directions).reshape(inputs.shape))

    def __call__(self, movie: Movie) -> Responses:
        """Return a trial's inputs."""
        return self._damped(self._compared(self._channels(movie)))


def _distractions(common: Responses, *, most_sd: float) -> tuple[Responses, Responses]:
    """Find the directions in which the examples' inputs change whatever the answer: with level, variant and noise.

    Returns
    -------
    tuple
        The directions, as (banks, directions, inputs of a bank), and the share to take off each, as
        (banks, 1, directions).
    """
    by_bank = (common - common.mean(axis=0)).reshape(len(common), BANKS, -1).swapaxes(0, 1)
    _, sizes, directions = np.linalg.svd(by_bank / math.sqrt(len(common)), full_matrices=False)
    damping = 1 - most_sd / np.hypot(sizes, most_sd + 1e-30)
    matters = damping.max(axis=0) > 0.01
    return directions[:, matters], damping[:, None, matters].astype(np.float32)


def _left_out_accuracy(inputs: Responses, *, noise_sd: float) -> float:
    """Return the leave-one-out accuracy of template matching on noisy inputs shaped (examples, choices, inputs)."""
    departures = inputs - inputs.mean(axis=1, keepdims=True)
    templates = departures.sum(axis=0) - departures
    seen = inputs - inputs.mean(axis=(0, 1)) + np.random.default_rng(0).normal(0, noise_sd, inputs.shape)
    return float(np.mean((seen @ templates.swapaxes(1, 2)).argmax(axis=2) == np.arange(inputs.shape[1])))
