"""Simulated people's adaptive tracks. Many are run at each threshold of a grid, and each session draws from those."""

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
    """The counts of many tracks that were run at one threshold α."""

    level: Array
    """The levels that occurred, divided by α, as (levels,)."""
    counts: Array
    """The right answers and the trials, as (tracks, kinds, 2, levels). A task of yes or no has two kinds of trial, with
    the signal and without it. Any other task has one."""


class SimulatedTracks:
    """A store of whole tracks of one task, run by its real procedure.

    `starts_at_alpha` stands for a procedure that starts at the threshold of the session before.
    """

    def __init__(self, task: Task, procedure: Adaptive, planted: Planted, *, seed: int, starts_at_alpha: bool) -> None:
        self._task, self._procedure, self._planted = task, procedure, planted
        self._seed, self._starts_at_alpha = seed, starts_at_alpha
        self._played: dict[int, _Played] = {}
        self.percent_correct = procedure.percent_correct

    def _play(self, step: int) -> _Played:
        """Play the tracks at one step of the grid."""
        task, procedure, starts_at_alpha = self._task, self._procedure, self._starts_at_alpha
        alpha = 10 ** (step * _GRID_LOG10)
        rng = random.Random(derive_seed(self._seed, "tracks", step))
        procedure = procedure.for_session(
            previous=lambda: alpha if starts_at_alpha else math.nan, shown=lambda level: level
        )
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

    def draw(self, alpha: float, *, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw `count` tracks at the threshold α. Return their levels and summed counts, as (kinds, 2, levels)."""
        draws = rng.random(count + 1)
        step = math.floor(math.log10(alpha) / _GRID_LOG10 + draws[0])  # either neighbour, the nearer more often
        if step not in self._played:
            self._played[step] = self._play(step)
        played = self._played[step]
        return alpha * played.level, played.counts.take((draws[1:] * _TRACKS).astype(int), axis=0).sum(axis=0)


class TrackBank:
    """The simulated tracks of all tasks. Tasks whose tracks would run alike share them."""

    def __init__(self, planted: Planted, seed: int) -> None:
        self._planted = planted
        self._seed = seed
        self._kinds: dict[tuple[object, ...], SimulatedTracks] = {}

    def of(self, task: Task, *, met: bool) -> SimulatedTracks | None:
        """Return a task's tracks, if its procedure adapts. `met` tells whether an earlier session had the task."""
        procedure = task.procedure
        if not isinstance(procedure, Adaptive):
            return None
        starts_at_alpha = met and getattr(procedure, "start", None) == "previous"
        key = procedure, starts_at_alpha, task.chance, task.main.signal is not None and (task.absent_shows_level,)
        return self._kinds.setdefault(
            key, SimulatedTracks(task, procedure, self._planted, seed=self._seed, starts_at_alpha=starts_at_alpha)
        )
