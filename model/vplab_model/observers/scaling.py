"""The one scaling: a gain for each task, with which the untrained model has the stated first threshold."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from vplab_core.arrays import Array
from vplab_course.psychometric import share_at_alpha
from vplab_course.template import LESS, MORE

from vplab_model.observers.briefing import CannotSee, Skill, View

_TRIALS = 100
_TARGET = share_at_alpha(chance=0.5, lapse=0)
_SEEN = 0.75  # the share of the easiest trials that it must get right with no internal noise
_WIDEST = 3  # the gain is sought up to this many times that for a stimulus with no randomness


class Scaling(NamedTuple):
    """A task's gain."""

    gain: float
    reached: bool
    """False if the stimulus's own randomness keeps the threshold above the stated one, whatever the gain."""


def _evidence_for_right(skill: Skill, view: View, level: float, rng: np.random.Generator) -> Array:
    """Return the evidence for the right answer in trials at `level`, in SDs of the internal noise, as (trials,)."""
    choices = np.resize([MORE, LESS], _TRIALS)
    trials = []
    for number, choice in enumerate(choices.tolist()):
        variant = number // 2 % view.task.variant_count  # each has both answers in turn
        trials.append(view.trial_at(level, variant, choice, rng))
    evidence = skill.evidence(np.array(trials))
    return np.asarray(
        np.where(choices == MORE, 1, -1) * (evidence - evidence.mean()) / skill.noise_sd
    )  # it adapts to the mean


def scale(skill: Skill, view: View, threshold: float, rng: np.random.Generator) -> Scaling:
    """Find the gain at which the untrained model is right 81.6% of the time at `threshold`.

    A trial whose evidence for the right answer is e, in SDs of the internal noise, is right with the probability
    Φ(gain × e). The gain makes the mean of that over a sample of trials 81.6%.

    Parameters
    ----------
    threshold
        A Weibull α, in the units of the task's level. One beyond the task's easiest level is taken as that level.

    Raises
    ------
    CannotSee
        If the model fails a quarter of the easiest trials with no internal noise, or has no evidence at `threshold`.
    """
    task = view.task
    easiest = max(task.practice_level or 0, task.procedure.easy_level)
    easy = _evidence_for_right(skill, view, easiest, rng)
    highest = task.procedure.extremes[1] if task.measure == "threshold" else easiest
    evidence = _evidence_for_right(skill, view, min(threshold, highest), rng)
    if np.mean(easy > 0) < _SEEN or evidence.mean() <= 0:
        raise CannotSee("even with no internal noise, it can hardly tell the answers apart")
    by_mean = float(special.ndtri(_TARGET) / evidence.mean())  # the gain, if the stimulus were not random

    def excess(gain: float) -> float:
        return float(special.ndtr(gain * evidence).mean()) - _TARGET

    if excess(_WIDEST * by_mean) < 0:
        return Scaling(by_mean, reached=False)
    return Scaling(float(optimize.brentq(excess, 0, _WIDEST * by_mean, xtol=1e-6 * by_mean)), reached=True)
