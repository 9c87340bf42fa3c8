"""Recognising staircases in imported trials, whose rule is not on record, and reading their rules and reversals."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from vplab_core.arrays import Array
from vplab_course.procedures.staircase import DISCARD, Reversal, threshold_of

_WINDOW = 8  # trials, whose levels are summed before an answer and after it
_SURE_Z = 4  # the z above which errors are taken to raise the level
_FEWEST_CHANGES = 6
_LEAST_OBEYED = 0.85  # the share of the changes of level that must follow the rule
_MOST_UNSHARED = 0.1  # the share of a session's trials that may be at levels that the other lacks
_FEWEST_REPEATS = 5  # trials at each level, on average, for the levels to count as a fixed set


class TrialSequence(NamedTuple):
    """One track's answered trials at levels above 0, in order."""

    level: Array
    correct: NDArray[np.bool_]

    @property
    def steps(self) -> Array:
        """The change of the level's logarithm after each trial but the last."""
        return np.diff(np.log(self.level)).round(9)


def split_at_restarts(track: TrialSequence) -> Iterator[TrialSequence]:
    """Begin a new track where the level jumps back to the first, further than an error could have raised it."""
    steps = track.steps
    at_first_level = np.isclose(track.level[1:], track.level[0])
    usual_rise = max([*steps[~at_first_level], *np.abs(steps[steps != 0][:1]), 0])
    starts = np.flatnonzero(at_first_level & (steps > 0) & (track.correct[:-1] | (steps > 1.01 * usual_rise))) + 1
    for start, end in itertools.pairwise([0, *starts, len(track.level)]):
        yield TrialSequence(track.level[start:end], track.correct[start:end])


def follow_a_rule(tracks: Sequence[TrialSequence]) -> bool:
    """Tell whether the level goes down after a right answer and up after an error, where it changes at all."""
    steps = np.concatenate([[], *(track.steps for track in tracks)])
    right = np.concatenate([np.zeros(0, bool), *(track.correct[:-1] for track in tracks)])
    changes = np.count_nonzero(steps)
    obeyed = np.count_nonzero(np.where(right, steps < 0, steps > 0))
    if not ((steps > 0).any() and (steps < 0).any()):
        return False
    if obeyed == changes:
        return bool(changes >= _FEWEST_CHANGES)
    by_chance = special.bdtrc(obeyed - 1, changes, 0.5)
    return bool(obeyed >= _LEAST_OBEYED * changes and by_chance < 1e-3)


def follow_the_answers(tracks: Sequence[TrialSequence]) -> bool:
    """Tell whether errors raise the levels that come after them, as they do where unmarked tracks are interleaved."""
    rises = []
    errors = []
    for track in tracks:
        if len(track.level) <= 2 * _WINDOW:
            continue
        sums = np.convolve(np.log(track.level), np.ones(_WINDOW), "valid")
        rises.append(sums[_WINDOW + 1 :] - sums[: -_WINDOW - 1])
        errors.append(~track.correct[_WINDOW:-_WINDOW])
    if not rises:
        return False
    rise = np.concatenate(rises)
    error = np.concatenate(errors)
    if rise.std() < 1e-9 or error.std() == 0:
        return False
    return bool(np.corrcoef(rise, error)[0, 1] * math.sqrt(len(rise)) > _SURE_Z)


def levels_shift(first: Array, last: Array) -> bool:
    """Tell whether two sessions have such different levels that their accuracies cannot be compared."""
    if not len(first) or not len(last):
        return False
    both = np.concatenate([first, last])
    are_fixed_sets = all(len(own) >= _FEWEST_REPEATS * len(np.unique(own)) for own in (first, last))
    if are_fixed_sets and 1 - min(np.isin(first, last).mean(), np.isin(last, first).mean()) > _MOST_UNSHARED:
        return True
    below_first, below_last = (np.searchsorted(np.sort(x), both, "right") / len(x) for x in (first, last))
    critical = 2 * math.sqrt(1 / len(first) + 1 / len(last))  # Kolmogorov and Smirnov's distance at p < 0.001
    return bool(np.abs(below_first - below_last).max() > max(0.25, critical))


def _stuck_at_top(track: TrialSequence) -> bool:
    """Tell whether errors failed to raise the level at its highest value, and nowhere else."""
    not_raised = track.level[:-1][~track.correct[:-1] & (track.steps == 0)]
    return bool(len(not_raised) and not_raised.min() == track.level.max())


def _stuck_at_bottom(track: TrialSequence) -> bool:
    """Tell whether a streak of right answers at the lowest level was clearly longer than any at another level."""
    lowest = track.level.min()
    at_bottom = [0]
    elsewhere = [0]
    for (level, right), trials in itertools.groupby(zip(track.level.tolist(), track.correct.tolist(), strict=True)):
        if right:
            streaks = at_bottom if level == lowest else elsewhere
            streaks.append(len(list(trials)))
    return max(at_bottom) > max(elsewhere) + 1


def percent_correct(tracks: Sequence[TrialSequence]) -> float | None:
    """Return the percentage correct at which some staircases converge, or None if their trials show no rule.

    The number of right answers before a step down is the commonest one. The steps' sizes are taken from the second half
    of each track, when they have stopped shrinking.
    """
    streaks: list[int] = []
    downs: list[float] = []
    ups: list[float] = []
    for track in tracks:
        streak = 0
        for place, (step, right) in enumerate(zip(track.steps.tolist(), track.correct.tolist(), strict=False)):
            streak = streak + 1 if right else 0
            if step < 0 and right:
                streaks.append(streak)
                streak = 0
            if step and 2 * place >= len(track.level):
                (downs if step < 0 else ups).append(abs(step))
    if not (streaks and downs and ups):
        return None
    ratio = statistics.median_low(downs) / statistics.median_low(ups)
    return round(100 * math.pow(1 + ratio, -1 / statistics.mode(streaks)), 2)


def mean_of_reversals(track: TrialSequence) -> float:
    """Read a threshold from a track's reversals, by the rule of the booth's own staircases, or return NaN."""
    moves = np.flatnonzero(track.steps)
    turns = moves[1:][np.diff(np.sign(track.steps[moves])) != 0][DISCARD:]
    bounds = []
    if _stuck_at_bottom(track):
        bounds.append(track.level.min())
    if _stuck_at_top(track):
        bounds.append(track.level.max())
    return threshold_of([Reversal(level, at_bound=level in bounds) for level in track.level[turns].tolist()]).level
