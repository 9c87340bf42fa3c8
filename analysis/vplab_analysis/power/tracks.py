"""Simulated people's adaptive tracks. Many are played at each threshold of a grid, and then drawn from."""

import functools
import math
import random
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_course.planted import Planted
from vplab_course.procedures.procedure import Adaptive

_GRID_LOG10 = 0.1
_TRACKS = 400  # at each threshold of the grid


class _Played(NamedTuple):
    """Many tracks at one α."""

    level: Array
    """(levels,), over that α."""
    counts: Array
    """(tracks, 2, levels): the right answers, and the trials."""


class TrackBank:
    """Whole tracks, as the procedures themselves run them."""

    def __init__(self, planted: Planted, seed: int) -> None:
        self._planted = planted
        self._seed = seed
        self._played = functools.cache(self._play)

    def _play(self, procedure: Adaptive, step: int, *, goes_on: bool) -> _Played:
        """Play the tracks at one step of the grid. One that `goes_on` starts at α."""
        alpha = 10 ** (step * _GRID_LOG10)
        rng = random.Random(derive_seed(self._seed, "tracks", step))
        procedure = procedure.for_session(previous=lambda: alpha if goes_on else math.nan, shown=lambda level: level)
        p_correct = functools.cache(lambda level: float(self._planted.p_correct(level, alpha)))
        trials = []
        for number in range(_TRACKS):
            track = procedure.begin()
            while not track.finished:
                level = track.level
                correct = rng.random() < p_correct(level)
                trials.append((number, level, correct))
                track = track.after(level, correct=correct)
        numbers, levels, right = np.array(trials).T
        distinct, index = np.unique(np.log(levels / alpha).round(2), return_inverse=True)
        counts = np.zeros((_TRACKS, len(distinct), 2))
        np.add.at(counts, (numbers.astype(int), index), np.column_stack([right, np.ones(len(right))]))
        return _Played(np.exp(distinct), counts.transpose(0, 2, 1).copy())

    def draw(self, procedure: Adaptive, alpha: float, *, count: int, rng: np.random.Generator, met: bool) -> Array:
        """Return the trials of `count` tracks as (3, levels): each level in α's unit, its right answers and its trials.

        `met` tells whether an earlier session had the task.
        """
        draws = rng.random(count + 1)
        step = math.floor(math.log10(alpha) / _GRID_LOG10 + draws[0])  # either neighbour, by its nearness
        played = self._played(procedure, step, goes_on=met and getattr(procedure, "start", None) == "previous")
        counts = played.counts[(draws[1:] * _TRACKS).astype(int)].sum(axis=0)
        return np.concatenate([[alpha * played.level], counts])[:, counts[1] > 0]
