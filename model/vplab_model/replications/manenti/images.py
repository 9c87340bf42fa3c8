"""The Gabors as a network sees them: small patches of whole grey levels on a blank canvas."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_course.template import TemplateTask
from vplab_stimuli.gabor import SIGMAS_PER_SIZE, Gabor, gabor
from vplab_stimuli.geometry import Point, polar

from vplab_model.networks.pixels import FULL_CONTRAST, GREY, Region
from vplab_model.networks.settings import NetworkSettings

_SHIFT_DIRECTION_DEG = 225  # only a diagonal has room for 8°
_NEARER_STEP_DEG = 0.25


def _at(stimulus: Gabor, place_deg: Point) -> Gabor:
    x_deg, y_deg = place_deg
    place = {"eccentricity_deg": math.hypot(x_deg, y_deg), "direction_deg": math.degrees(math.atan2(y_deg, x_deg))}
    return stimulus.model_copy(update=place | {"shift_x_deg": 0.0, "shift_y_deg": 0.0})


class Stimuli(NamedTuple):
    """The Gabors of a batch. Each target is shown at each offset, and has a reference at the same place."""

    targets: list[Gabor]
    references: list[Gabor]
    offsets_deg: list[float]
    """The targets' tilts from their references, in rising order. Positive is counterclockwise."""

    @classmethod
    def of(cls, task: TemplateTask) -> "Stimuli":
        """Return the stimuli of a task that `in_batches` has accepted."""
        offsets_deg = sorted(sign * level for level in task.procedure.counts() if level for sign in (-1, 1))
        return cls(cast(list[Gabor], task.variants), cast(list[Gabor], task.references), offsets_deg)

    @property
    def places_deg(self) -> Array:
        """The targets' centres, shaped (targets, 2)."""
        return np.array([target.position_deg for target in self.targets])

    def placed(self, places_deg: Iterable[Point]) -> "Stimuli":
        """Return the stimuli with each target, and its reference, at a new place."""
        places = list(places_deg)
        return Stimuli(list(map(_at, self.targets, places)), list(map(_at, self.references, places)), self.offsets_deg)

    def shifted(self, distance_deg: float) -> "Stimuli":
        """Return the stimuli moved diagonally down and to the left."""
        return self.placed((self.places_deg + polar(distance_deg, _SHIFT_DIRECTION_DEG)).tolist())


class NearerTest(NamedTuple):
    """The stimuli of a test that lay off the canvas, moved towards its centre until they fit."""

    stimuli: Stimuli
    distance_deg: float
    """The distance of the farthest of them from the centre."""


@dataclass(frozen=True)
class Canvas:
    """Draws Gabors for a network. Places and sizes are relative to the trained task's Gabor, which is at the centre."""

    trained: TemplateTask
    settings: NetworkSettings

    def _centre_px(self, stimulus: Gabor) -> tuple[float, float]:
        """Return the row and the column of a Gabor's centre."""
        x, y = stimulus.position_deg
        base_x, base_y = self.trained.stimulus.position_deg
        scale = self.settings.pixels_per_degree
        middle = self.settings.side_px / 2 + 0.5  # the authors' Gabor lies a pixel below and right of the true centre
        return middle - (y - base_y) * scale, middle + (x - base_x) * scale

    def _sigma_px(self, stimulus: Gabor) -> float:
        return self.settings.sigma_px * stimulus.size_deg / self.trained.stimulus.size_deg

    def _box(self, stimuli: Stimuli) -> Region:
        """Return the box outside which the targets and their references round to the background."""
        rows, columns = [], []
        for stimulus in (*stimuli.targets, *stimuli.references):
            peak = max(FULL_CONTRAST * stimulus.contrast, 1)
            radius = self._sigma_px(stimulus) * math.sqrt(2 * math.log(2 * peak))  # where it is half a grey level
            row, column = self._centre_px(stimulus)
            rows += [math.ceil(row - radius), math.floor(row + radius) + 1]
            columns += [math.ceil(column - radius), math.floor(column + radius) + 1]
        return (min(rows), max(rows)), (min(columns), max(columns))

    def fault(self, stimuli: Stimuli) -> str | None:
        """Say why the stimuli cannot be drawn, if they cannot."""
        side = self.settings.side_px
        if any(start < 0 or stop > side for start, stop in self._box(stimuli)):
            return f"the {side} px canvas would cut the Gabor (raise network.canvas_px, or move or shrink the Gabor)"
        finest = max(each.frequency_cpd for each in (*stimuli.targets, *stimuli.references))
        if finest > self.settings.pixels_per_degree / 2:
            return f"{finest:g} cpd is finer than the pixels can show (raise network.pixels_per_degree)"
        return None

    def nearer(self, stimuli: Stimuli) -> NearerTest | None:
        """Move stimuli that lie off the canvas towards its centre until they fit.

        The result is None if they fit already, or if moving them does not help.
        """
        if not self.fault(stimuli):
            return None
        centre = np.array(self.trained.stimulus.position_deg)
        moves = stimuli.places_deg - centre
        farthest = max(math.hypot(*move) for move in moves)
        for steps in range(int(farthest / _NEARER_STEP_DEG), 0, -1):
            distance = steps * _NEARER_STEP_DEG
            near = stimuli.placed((centre + moves * distance / farthest).tolist())
            if not self.fault(near):
                return NearerTest(near, distance)
        return None

    def window(self, stimuli: Stimuli) -> Region:
        """Return the part of the canvas that is not blank."""
        whole = (0, self.settings.side_px)
        return (whole, whole) if self.settings.noise_sd else self._box(stimuli)

    def probes(self) -> Stimuli:
        """Return the trained task's own Gabor at each of the probes' frequencies."""
        base = cast(Gabor, self.trained.stimulus)
        targets = [base.model_copy(update={"frequency_cpd": cpd}) for cpd in self.settings.probe_frequencies_cpd]
        references = [base.model_copy(update=self.trained.reference)] * len(targets)
        return Stimuli.of(self.trained)._replace(targets=targets, references=references)

    def target(self, stimulus: Gabor) -> Gabor:
        """Return a Gabor as the target's stream sees it, with its contrast multiplied by `target_gain`."""
        return stimulus.model_copy(update={"contrast": self.settings.target_gain * stimulus.contrast})

    def draw(self, window: Region, stimulus: Gabor, offsets_deg: ArrayLike, phases_deg: ArrayLike) -> Array:
        """Draw a Gabor at any number of orientations and phases.

        Parameters
        ----------
        window
            The part of the canvas to draw, in pixels.
        stimulus
            The Gabor. Its size and place are taken relative to those of the trained task's.
        offsets_deg, phases_deg
            The tilts from the reference, and the carrier's phases. They are broadcast against each other.

        Returns
        -------
        Array
            Unrounded grey levels, 127 + 128 × contrast, shaped (*broadcast shape, rows, columns).
        """
        rows, columns = window
        row, column = self._centre_px(stimulus)
        scale = self.settings.pixels_per_degree
        orientation = stimulus.tilt_deg + np.asarray(offsets_deg)
        return GREY + FULL_CONTRAST * stimulus.contrast * gabor(
            (np.arange(*columns) - column) / scale,
            (row - np.arange(*rows)[:, None]) / scale,
            orientation_deg=orientation[..., None, None],
            frequency_cpd=stimulus.frequency_cpd,
            phase_deg=np.asarray(phases_deg)[..., None, None],
            size_deg=self._sigma_px(stimulus) * SIGMAS_PER_SIZE / scale,
            carrier=stimulus.carrier,
        )


def to_levels(grey: Array) -> NDArray[np.uint8]:
    """Round to whole grey levels."""
    return np.asarray(np.rint(grey).clip(0, 255), dtype=np.uint8)


class Batches:
    """Draws batches of images. A batch has each target at each offset, as in Manenti et al. (2023).

    The targets are followed by their references, each of which is drawn only once.

    Attributes
    ----------
    window
        Where on the canvas the images lie.
    n_targets
        How many images come before the references.
    reference_rows
        The image that is each target's reference, shaped (targets,).
    labels
        0 where a target is counterclockwise of its reference, and 1 where it is clockwise. Shaped (targets,).
    """

    def __init__(self, canvas: Canvas, stimuli: Stimuli) -> None:
        self._canvas = canvas
        self._offsets = stimuli.offsets_deg
        self._targets = [canvas.target(target) for target in stimuli.targets]
        self.window = canvas.window(stimuli)
        phase = canvas.settings.reference_phase_deg
        target_references = [reference.model_copy(update={"phase_deg": phase}) for reference in stimuli.references]
        references = list(dict.fromkeys(target_references))
        drawn = [canvas.draw(self.window, reference, offsets_deg=0, phases_deg=phase) for reference in references]
        self._references = np.stack(drawn)
        self.n_targets = len(self._targets) * len(self._offsets)
        reference_indices = [references.index(reference) for reference in target_references]
        self.reference_rows = self.n_targets + np.repeat(reference_indices, len(self._offsets))
        self.labels = np.tile(np.less(self._offsets, 0), len(self._targets)).astype(np.int64)

    def draw(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Return one batch with fresh phases, as (images, 1, rows, columns)."""
        parts = []
        for stimulus in self._targets:
            random_phases = rng.uniform(0, 360, len(self._offsets))  # drawn even if unused: later draws depend on it
            phases = random_phases if stimulus.phase_deg == "random" else stimulus.phase_deg
            parts.append(self._canvas.draw(self.window, stimulus, self._offsets, phases))
        grey = np.concatenate([*parts, self._references])
        if noise_sd := self._canvas.settings.noise_sd:
            grey += rng.normal(0, noise_sd, grey.shape)
        return to_levels(grey)[:, None]
