"""Reweighting observers of many different values, for a fit to choose among."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import qmc
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_course.stages import Course

from vplab_model.observers.batch import Player
from vplab_model.observers.reweighting import ObserverParameters, ReweightingModel
from vplab_model.observers.scaling import Anchor, prepare
from vplab_model.observers.settings import ReweightingSettings
from vplab_model.sweep import NUMPY

_LOWEST = ObserverParameters(gain=np.array(1 / 3), learning_rate=np.array(0.0004), shared_noise_sd=np.array(0.1))
_HIGHEST = ObserverParameters(gain=np.array(3), learning_rate=np.array(0.015), shared_noise_sd=np.array(2))


def traits_at(points: Array) -> ObserverParameters:
    """Return the values at points shaped (..., 3). From −1 to 1, each runs through its range on a logarithmic scale."""
    low, high = np.log(_LOWEST), np.log(_HIGHEST)
    return ObserverParameters(*np.moveaxis(np.exp(low + (high - low) * (points + 1) / 2), -1, 0))


def spread_points(count: int, seed: int) -> Array:
    """Return points that fill those ranges evenly, shaped (count, 3)."""
    return np.asarray(2 * qmc.Halton(len(ObserverParameters._fields), seed=seed).random(count) - 1)


class PlayedCounts(NamedTuple):
    """What one group's observers did."""

    counts: pd.DataFrame
    """As `Player.play` gives them. An `observer` is the number of its point."""
    gains: list[dict[str, float]]
    """In each course, the gain of each kind of judgement that an observer's own is a factor on."""
    unseen: dict[str, str]


def play_points(
    settings: ReweightingSettings,
    courses: Sequence[tuple[Course, Sequence[Anchor]]],
    points: Array,
    *,
    seed: int,
    report: Callable[[float], None] = lambda done: None,
) -> PlayedCounts:
    """Let an observer for each point take a course. They are divided among the courses of one group's people."""
    tables, gains = [], []
    unseen: dict[str, str] = {}
    for place, (course, anchors) in enumerate(courses):
        numbers = np.arange(place, len(points), len(courses))
        model = ReweightingModel(settings, traits_at(points[numbers]))
        prepared = prepare(model, course, anchors, count=len(numbers), seed=seed, device=NUMPY)
        unseen |= prepared.unseen
        unseen |= {task.name: "a value in it differs from person to person" for task in course.tasks if task.earlier}
        counts = Player(derive_seed(seed, place)).play(
            prepared,
            course.without(unseen),
            lambda done, place=place: report((place + done) / len(courses)),  # type: ignore[misc]
        )
        if len(counts):
            tables.append(counts.assign(observer=numbers[counts["observer"]]))
        gains.append({judgement: scaling.gain for judgement, scaling in prepared.scalings.items()})
    return PlayedCounts(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), gains, unseen)
