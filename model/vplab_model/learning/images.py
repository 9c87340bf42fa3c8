"""The Gabors as a network sees them: small patches of whole grey levels on a blank canvas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_course.forms.design import Condition, Design
from vplab_stimuli.gabor import SIGMAS_PER_SIZE, gabor
from vplab_stimuli.geometry import polar

from vplab_model.learning.settings import NetworkSettings

GREY = 127
FULL_CONTRAST = 128
Span = tuple[int, int]
Region = tuple[Span, Span]
"""Rows and columns, each as a start and a stop."""
_SHIFT_DIRECTION_DEG = 225  # only a diagonal has room for 8°
_NEARER_STEP_DEG = 0.25


def _placed(condition: Condition, x_deg: float, y_deg: float) -> Condition:
    place = {"eccentricity_deg": math.hypot(x_deg, y_deg), "direction_deg": math.degrees(math.atan2(y_deg, x_deg))}
    return condition.model_copy(update=place)


def shifted(condition: Condition, distance_deg: float) -> Condition:
    """Return a condition moved down and to the left."""
    x, y = condition.position_deg
    right, up = polar(distance_deg, _SHIFT_DIRECTION_DEG)
    return _placed(condition, x + right, y + up)


class Nearer(NamedTuple):
    """A test, brought towards the canvas's centre until it fits."""

    conditions: list[Condition]
    distance_deg: float
    """From the centre."""


@dataclass(frozen=True)
class Canvas:
    """Draws conditions relative to the base one, which stands at the centre with `sigma_px`."""

    design: Design
    settings: NetworkSettings

    def _centre_px(self, condition: Condition) -> tuple[float, float]:
        """Return the row and the column of a condition's centre."""
        x, y = condition.position_deg
        base_x, base_y = self.design.stimulus.position_deg
        scale = self.settings.pixels_per_degree
        middle = self.settings.side_px / 2 + 0.5  # the authors' Gabor lies a pixel below and right of the true centre
        return middle - (y - base_y) * scale, middle + (x - base_x) * scale

    def _sigma_px(self, condition: Condition) -> float:
        return self.settings.sigma_px * condition.size_deg / self.design.stimulus.size_deg

    def _box(self, conditions: Sequence[Condition]) -> Region:
        """Return the box outside which the conditions and their references round to the background."""
        rows, columns = [], []
        for condition in (*conditions, *map(self.reference, conditions)):
            peak = max(FULL_CONTRAST * condition.contrast, 1)
            radius = self._sigma_px(condition) * math.sqrt(2 * math.log(2 * peak))  # where half a level is left
            row, column = self._centre_px(condition)
            rows += [math.ceil(row - radius), math.floor(row + radius) + 1]
            columns += [math.ceil(column - radius), math.floor(column + radius) + 1]
        return (min(rows), max(rows)), (min(columns), max(columns))

    def fault(self, conditions: Sequence[Condition]) -> str | None:
        """Say why the conditions cannot be drawn, if they cannot."""
        side = self.settings.side_px
        if any(start < 0 or stop > side for start, stop in self._box(conditions)):
            return f"the {side} px canvas would cut the Gabor (raise network.canvas_px, or move or shrink the Gabor)"
        finest = max(self.design.reference_frequency_cpd, *(condition.frequency_cpd for condition in conditions))
        if finest > self.settings.pixels_per_degree / 2:
            return f"{finest:g} cpd is finer than the pixels can show (raise network.pixels_per_degree)"
        return None

    def nearer(self, conditions: Sequence[Condition]) -> Nearer | None:
        """Return conditions that lie off the canvas at the farthest place on their way that fits, if one does."""
        if not self.fault(conditions):
            return None
        centre = np.array(self.design.stimulus.position_deg)
        moves = [condition.position_deg - centre for condition in conditions]
        farthest = max(math.hypot(*move) for move in moves)
        for steps in range(int(farthest / _NEARER_STEP_DEG), 0, -1):
            distance = steps * _NEARER_STEP_DEG
            near = []
            for condition, move in zip(conditions, moves, strict=True):
                x_deg, y_deg = centre + move * distance / farthest
                near.append(_placed(condition, x_deg, y_deg))
            if not self.fault(near):
                return Nearer(near, distance)
        return None

    def window(self, conditions: Sequence[Condition]) -> Region:
        """Return the part of the canvas that is not blank."""
        whole = (0, self.settings.side_px)
        return (whole, whole) if self.settings.noise_sd else self._box(conditions)

    def reference(self, condition: Condition) -> Condition:
        """Return the reference that goes with a condition: it shares only its place and rotation."""
        shared = condition.model_dump(include={"eccentricity_deg", "direction_deg", "reference_shift_deg"})
        fixed = {"frequency_cpd": self.design.reference_frequency_cpd, "phase_deg": self.settings.reference_phase_deg}
        return self.design.stimulus.model_copy(update=shared | fixed)

    def target(self, condition: Condition) -> Condition:
        """Return a condition as the target's stream is shown it."""
        return condition.model_copy(update={"contrast": self.settings.target_gain * condition.contrast})

    def draw(self, window: Region, condition: Condition, offsets_deg: ArrayLike, phases_deg: ArrayLike) -> Array:
        """Draw a condition's Gabor at any number of orientations and phases.

        Parameters
        ----------
        window
            The part of the canvas to draw, in pixels.
        condition
            Its size and place count relative to the base condition's.
        offsets_deg, phases_deg
            The tilts from the reference, and the carrier's phases. They are broadcast against each other.

        Returns
        -------
        Array
            Unrounded grey levels, 127 + 128 × contrast, shaped (*broadcast shape, rows, columns).
        """
        rows, columns = window
        row, column = self._centre_px(condition)
        scale = self.settings.pixels_per_degree
        orientation = self.settings.reference_deg + condition.reference_shift_deg + np.asarray(offsets_deg)
        return GREY + FULL_CONTRAST * condition.contrast * gabor(
            (np.arange(*columns) - column) / scale,
            (row - np.arange(*rows)[:, None]) / scale,
            orientation_deg=orientation[..., None, None],
            frequency_cpd=condition.frequency_cpd,
            phase_deg=np.asarray(phases_deg)[..., None, None],
            size_deg=self._sigma_px(condition) * SIGMAS_PER_SIZE / scale,
            carrier=self.design.carrier,
        )


def to_levels(grey: Array) -> NDArray[np.uint8]:
    """Round to whole grey levels."""
    return np.asarray(np.rint(grey).clip(0, 255), dtype=np.uint8)


class Batches:
    """Batches with each offset once in each condition, as in Manenti et al. (2023), then the distinct references.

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

    def __init__(self, canvas: Canvas, conditions: Sequence[Condition], offsets_deg: Sequence[float]) -> None:
        self._canvas = canvas
        self._offsets = offsets_deg
        self._conditions = [canvas.target(condition) for condition in conditions]
        self.window = canvas.window(conditions)
        references = list(dict.fromkeys(map(canvas.reference, conditions)))
        phase = canvas.settings.reference_phase_deg
        drawn = [canvas.draw(self.window, reference, offsets_deg=0, phases_deg=phase) for reference in references]
        self._references = np.stack(drawn)
        self.n_targets = len(conditions) * len(offsets_deg)
        own = [references.index(canvas.reference(condition)) for condition in conditions]
        self.reference_rows = self.n_targets + np.repeat(own, len(offsets_deg))
        self.labels = np.tile(np.less(offsets_deg, 0), len(conditions)).astype(np.int64)

    def draw(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Return one batch with fresh phases, as (images, 1, rows, columns)."""
        parts = []
        for condition in self._conditions:
            random_phases = rng.uniform(0, 360, len(self._offsets))  # drawn even if unused: later draws depend on it
            phases = random_phases if condition.phase_deg == "random" else condition.phase_deg
            parts.append(self._canvas.draw(self.window, condition, self._offsets, phases))
        grey = np.concatenate([*parts, self._references])
        if noise_sd := self._canvas.settings.noise_sd:
            grey += rng.normal(0, noise_sd, grey.shape)
        return to_levels(grey)[:, None]
