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
from vplab_course.task import Task

_GRID_LOG10 = 0.1
_TRACKS = 400  # at each threshold of the grid


class _Played(NamedTuple):
    """Many tracks at one α."""

    level: Array
    """(levels,), over that α."""
    counts: Array
    """(tracks, kinds, 2, levels): the right answers, and the trials. With a signal, the second kind is without it."""


class TrackBank:
    """Whole tracks, as the procedures themselves run them."""

    def __init__(self, planted: Planted, seed: int) -> None:
        self._planted = planted
        self._seed = seed
        self._played: dict[tuple[object, ...], _Played] = {}

    def _play(self, task: Task, procedure: Adaptive, step: int, *, goes_on: bool) -> _Played:
        """Play the tracks at one step of the grid. One that `goes_on` starts at α."""
        alpha = 10 ** (step * _GRID_LOG10)
        rng = random.Random(derive_seed(self._seed, "tracks", step))
        procedure = procedure.for_session(previous=lambda: alpha if goes_on else math.nan, shown=lambda level: level)
        p_correct = functools.cache(
            lambda level, absent: float(self._planted.p_correct(task, level, alpha, present=not absent))
        )
        has_signal = task.main.signal is not None
        trials = []
        for number in range(_TRACKS):
            track = procedure.begin()
            while not track.finished:
                level = track.level
                absent = has_signal and rng.random() < 0.5
                correct = rng.random() < p_correct(level, absent)
                trials.append((number, absent, level, correct))
                track = track.after(level, correct=correct)
        numbers, absent_on, levels, right = np.array(trials).T
        distinct, index = np.unique(np.log(levels / alpha).round(2), return_inverse=True)
        counts = np.zeros((_TRACKS, 1 + has_signal, len(distinct), 2))
        np.add.at(
            counts, (numbers.astype(int), absent_on.astype(int), index), np.column_stack([right, np.ones(len(right))])
        )
        return _Played(np.exp(distinct), counts.swapaxes(2, 3).copy())

    def draw(self, task: Task, alpha: float, *, count: int, rng: np.random.Generator, met: bool) -> tuple[Array, Array]:
        """Return the levels of `count` tracks in α's unit, and their summed `_Played.counts`.

        `met` tells whether an earlier session had the task.
        """
        procedure = task.procedure
        assert isinstance(procedure, Adaptive)
        draws = rng.random(count + 1)
        step = math.floor(math.log10(alpha) / _GRID_LOG10 + draws[0])  # either neighbour, by its nearness
        goes_on = met and getattr(procedure, "start", None) == "previous"
        key = procedure, step, goes_on, task.chance, task.main.signal is not None and (task.absent_shows_level,)
        if key not in self._played:
            self._played[key] = self._play(task, procedure, step, goes_on=goes_on)
        played = self._played[key]
        return alpha * played.level, played.counts[(draws[1:] * _TRACKS).astype(int)].sum(axis=0)
