"""Recognising staircases in imported trials, whose rule is not on record, and reading their thresholds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array
from vplab_course.procedures.procedure import Threshold
from vplab_course.procedures.staircase import DISCARD, Reversal, threshold_of

_WINDOW = 8
_SURE_Z = 4


class Run(NamedTuple):
    """Answered trials at levels above 0, in order."""

    level: Array
    correct: NDArray[np.bool_]

    @property
    def steps(self) -> Array:
        """The change of the level's logarithm after each trial but the last."""
        return np.diff(np.log(self.level)).round(9)


def split_at_restarts(run: Run) -> Iterator[Run]:
    """Begin a new track where the level jumps back to the first, further than an error could have raised it."""
    steps, back = run.steps, np.isclose(run.level[1:], run.level[0])
    usual = max([*steps[~back], *np.abs(steps[steps != 0][:1]), 0])
    starts = np.flatnonzero(back & (steps > 0) & (run.correct[:-1] | (steps > 1.01 * usual))) + 1
    for start, end in itertools.pairwise([0, *starts, len(run.level)]):
        yield Run(run.level[start:end], run.correct[start:end])


def follow_a_rule(runs: Sequence[Run]) -> bool:
    """Tell whether the level goes down after a right answer and up after an error, where it changes at all."""
    steps = np.concatenate([[], *(run.steps for run in runs)])
    right = np.concatenate([np.zeros(0, bool), *(run.correct[:-1] for run in runs)])
    changes, obeyed = int((steps != 0).sum()), int(np.where(right, steps < 0, steps > 0).sum())
    if not ((steps > 0).any() and (steps < 0).any()):
        return False
    if obeyed == changes:
        return changes >= 6
    return obeyed >= 0.85 * changes and bool(special.bdtrc(obeyed - 1, changes, 0.5) < 1e-3)


def follow_the_answers(runs: Sequence[Run]) -> bool:
    """Tell whether errors raise the levels that come after them, as they do where unmarked tracks are interleaved."""
    rises, errors = [], []
    for run in (run for run in runs if len(run.level) > 2 * _WINDOW):
        sums = np.convolve(np.log(run.level), np.ones(_WINDOW), "valid")
        rises.append(sums[_WINDOW + 1 :] - sums[: -_WINDOW - 1])
        errors.append(~run.correct[_WINDOW:-_WINDOW])
    if not rises:
        return False
    rise, error = np.concatenate(rises), np.concatenate(errors)
    if rise.std() < 1e-9 or error.std() == 0:
        return False
    return bool(np.corrcoef(rise, error)[0, 1] * math.sqrt(len(rise)) > _SURE_Z)


def levels_shift(first: Array, last: Array) -> bool:
    """Tell whether two sessions have such different levels that their accuracies cannot be compared."""
    if not len(first) or not len(last):
        return False
    both = np.concatenate([first, last])
    below_first, below_last = (np.searchsorted(np.sort(x), both, "right") / len(x) for x in (first, last))
    chance = 2 * math.sqrt(1 / len(first) + 1 / len(last))  # Kolmogorov and Smirnov's distance at p < 0.001
    return bool(np.abs(below_first - below_last).max() > max(0.25, chance))


def _bounds(run: Run) -> tuple[float, float]:
    """Return the limits at which the track stuck, or else 0 and infinity."""
    low, high, stayed = run.level.min(), run.level.max(), run.steps == 0
    errors = ~run.correct[:-1]
    stuck_high = (errors & stayed & (run.level[:-1] == high)).any() and not (
        errors & stayed & (run.level[:-1] < high)
    ).any()
    longest = {False: 0, True: 0}
    for (level, right), trials in itertools.groupby(zip(run.level.tolist(), run.correct.tolist(), strict=True)):
        if right:
            longest[level == low] = max(longest[level == low], len(list(trials)))
    return low if longest[True] > longest[False] + 1 else 0, high if stuck_high else math.inf


def read_track(run: Run) -> tuple[Threshold, NDArray[np.bool_]]:
    """Return a track's threshold, and the answers after it has settled, which show what that stands for."""
    moves = np.flatnonzero(run.steps)
    turns = moves[1:][np.diff(np.sign(run.steps[moves])) != 0][DISCARD:]
    low, high = _bounds(run)
    threshold = threshold_of([Reversal(level, at_bound=not low < level < high) for level in run.level[turns].tolist()])
    return threshold, run.correct[turns[0] :] if len(turns) else run.correct[:0]
