"""Playing reweighting observers with many different parameter values, from which `vplab fit` finds the best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import qmc
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_core.system.output import ShowProgress
from vplab_course.stages import Course

from vplab_model.observers.batch import Player
from vplab_model.observers.reweighting import ObserverParameters, ReweightingModel
from vplab_model.observers.scaling import Anchor, prepare
from vplab_model.observers.settings import ReweightingSettings
from vplab_model.sweep import NUMPY

_LOWEST = ObserverParameters(gain=np.array(1 / 3), learning_rate=np.array(0.0004), shared_noise_sd=np.array(0.1))
_HIGHEST = ObserverParameters(gain=np.array(3), learning_rate=np.array(0.015), shared_noise_sd=np.array(2))


def parameters_at(points: Array) -> ObserverParameters:
    """Convert points shaped (..., 3) to parameter values.

    As a coordinate runs from −1 to 1, its parameter runs through its range on a logarithmic scale.
    """
    low, high = np.log(_LOWEST), np.log(_HIGHEST)
    return ObserverParameters(*np.moveaxis(np.exp(low + (high - low) * (points + 1) / 2), -1, 0))


def spread_points(count: int, seed: int) -> Array:
    """Return points that fill the parameters' ranges evenly, as a Halton sequence shaped (count, 3)."""
    return np.asarray(2 * qmc.Halton(len(ObserverParameters._fields), seed=seed).random(count) - 1)


class PlayedCounts(NamedTuple):
    """The results of the observers who were played for one group of the study."""

    counts: pd.DataFrame
    """The table of `Player.play`, in which `observer` is the index of the observer's point."""
    gains: list[dict[str, float]]
    """For each course, the gain of each kind of judgement. An observer's own `gain` multiplies these."""
    unseen: dict[str, str]
    """The reason why a task was left out, by the task's name."""


def play_points(
    settings: ReweightingSettings,
    courses: Sequence[tuple[Course, Sequence[Anchor]]],
    points: Array,
    *,
    seed: int,
    report: ShowProgress = lambda done: None,
) -> PlayedCounts:
    """Play one observer for each point. The observers are dealt in turn to the courses that a group's people took."""
    tables, gains = [], []
    unseen: dict[str, str] = {}
    for index, (course, anchors) in enumerate(courses):
        point_numbers = np.arange(index, len(points), len(courses))
        model = ReweightingModel(settings, parameters_at(points[point_numbers]))
        instructed = prepare(model, course, anchors, count=len(point_numbers), seed=seed, device=NUMPY)
        unseen |= instructed.unseen
        unseen |= {task.name: "a value in it differs from person to person" for task in course.tasks if task.earlier}
        counts = Player(derive_seed(seed, index)).play(
            instructed,
            course.without(unseen),
            lambda done, index=index: report((index + done) / len(courses)),  # type: ignore[misc]
        )
        if len(counts):
            tables.append(counts.assign(observer=point_numbers[counts["observer"]]))
        gains.append({judgement: scaling.gain for judgement, scaling in instructed.scalings.items()})
    return PlayedCounts(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), gains, unseen)
