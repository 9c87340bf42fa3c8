"""Instructing untrained observers, and setting their sensitivity.

Each kind of judgement has one gain. It is chosen so that the untrained model has the first threshold, or the first
accuracy, that the study states for people.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from vplab_core.arrays import Array
from vplab_course.design import Design
from vplab_course.groups import Row
from vplab_course.psychometric import share_at_alpha
from vplab_course.stages import Course
from vplab_course.task import Task

from vplab_model.observers.observer import Model, Observers, Readout
from vplab_model.observers.viewing import CannotSee, View

_TRIALS = 120
_FIRST_SEED = 1000  # above the seeds of the examples, so that no trial that sets the gain is one of them
_GAINS = 2.0 ** np.arange(-20, 31)
_LEAST_SHARE_TO_SEE = 0.5
"""A model can see a task if, with no internal noise, it gets this share of the way from chance to perfect on the
easiest trials."""
_MOST_SHARE_OF_BEST = 0.9
"""A gain may bring a model at most this share of the way from chance to its best accuracy, so that its internal noise
still matters."""
_STEP_UP = 1.5
_RIGHT_ON_A_CHECK = 0.95
_CANNOT_TELL_APART = "even with no internal noise, it can hardly tell the answers apart"
_NOISE, _NOISE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)  # Gauss–Hermite quadrature over the decision noise


class Anchor(NamedTuple):
    """A task whose stated first threshold sets the gain for its kind of judgement."""

    task: Task
    threshold: float
    accuracy: float | None = None
    """The stated accuracy over all of the task's levels, if there is one. It is then matched instead of the
    threshold."""


def anchors_of(design: Design, course: Course, row: Row, reference_deg: float) -> list[Anchor]:
    """Return an anchor for each kind of judgement in a course: the design's first task of that kind.

    The tasks have a person's row of the counterbalancing and their reference. The anchors are the same for all groups,
    because people do not differ before they are assigned to one.
    """
    anchors: dict[tuple[str, str], Anchor] = {}
    for each in (*(design.course(group.name, row, reference_deg) for group in design.groups), course):
        for task in each.tasks:
            accuracy = design.observer.baseline if task.measure == "accuracy" else None
            anchor = Anchor(task, design.observer.first_threshold(each, task), accuracy)
            anchors.setdefault((task.judged, task.kinds), anchor)
    return [anchors[kind] for kind in dict.fromkeys((task.judged, task.kinds) for task in course.tasks)]


class Scaling(NamedTuple):
    """The gain of a kind of judgement."""

    gain: float
    above_stated: str | None = None
    """The name of the task, if the stimulus's own randomness keeps the model's threshold in it above the stated one."""


def _accuracy_by_gain(readout: Readout, view: View, levels: Sequence[float]) -> Callable[[float], float]:
    """Return a function from a gain to the untrained model's expected accuracy over some levels."""
    count = len(view.choices)
    trials = np.arange(_TRIALS - _TRIALS % count)
    rng = np.random.default_rng(0)
    variants = np.resize(rng.permutation(view.task.variant_count), _TRIALS // count)
    shown = rng.permutation(np.resize(levels, _TRIALS // count))
    movies = [
        view.trial(level, variant, choice, seed=_FIRST_SEED + number)
        for number, (level, variant) in enumerate(zip(shown.tolist(), variants.tolist(), strict=True))
        for choice in range(count)
    ]
    evidence_at = readout.untrained_evidence(movies)
    is_right = trials[:, None] % count == np.arange(count)

    def accuracy(gain: float) -> float:
        evidence = evidence_at(gain)
        leads: Array = evidence[is_right][:, None] - evidence[~is_right].reshape(len(trials), -1)
        beats_all = special.ndtr(leads[:, :, None] + _NOISE).prod(axis=1)
        return float(np.mean(beats_all @ _NOISE_WEIGHTS) / _NOISE_WEIGHTS.sum())

    return accuracy


def _easiest(task: Task) -> float:
    return max(task.practice_level or 0, task.procedure.easy_level)


def _check_visible(readout: Readout, view: View) -> None:
    """Raise `CannotSee` unless some gain lets the model do the task's easiest trials."""
    chance = 1 / len(view.choices)
    accuracy = _accuracy_by_gain(readout, view, [_easiest(view.task)])
    if max(map(accuracy, _GAINS)) < chance + _LEAST_SHARE_TO_SEE * (1 - chance):
        raise CannotSee(_CANNOT_TELL_APART)


def _accuracy_at_threshold(view: View) -> float:
    if view.task_question.role == "check":
        return _RIGHT_ON_A_CHECK
    if view.task_question.signal is not None:  # its threshold is where d′ is 1
        return float(special.ndtr(0.5))
    return share_at_alpha(chance=view.task.chance, lapse=0)


def _least_gain(readout: Readout, view: View, levels: Sequence[float], wanted: float) -> tuple[float | None, bool]:
    """Return the least gain that gives the `wanted` accuracy, and whether that accuracy is within reach.

    If it is not, the gain aims at the highest accuracy that is. The gain is None if the accuracy never rises to its
    aim.
    """
    chance = 1 / len(view.choices)
    accuracy = _accuracy_by_gain(readout, view, levels)
    accuracies = np.array([accuracy(gain) for gain in _GAINS])
    reachable = 1.0 if accuracies.max() > 0.999 else chance + _MOST_SHARE_OF_BEST * (accuracies.max() - chance)
    target = min(wanted, reachable)
    above = int(np.argmax(accuracies >= target))
    if not above:
        return None, False
    gain = optimize.brentq(lambda gain: accuracy(gain) - target, _GAINS[above - 1], _GAINS[above], rtol=1e-6)
    return float(gain), reachable >= wanted


def scale(readout: Readout, view: View, anchor: Anchor) -> Scaling:
    """Find the gain with which the untrained model has the stated accuracy, or the stated threshold.

    If no gain gives that threshold, the threshold is raised until one does. It never exceeds the task's easiest level.
    """
    task = view.task
    if anchor.accuracy is not None and view.task_question.role == "main":
        levels = [level for level in task.procedure.counts() if level]
        gain, as_stated = _least_gain(readout, view, levels, anchor.accuracy)
    else:
        highest = task.procedure.extremes[1] if task.measure == "threshold" else _easiest(task)
        level = min(anchor.threshold, highest)
        gain, as_stated = _least_gain(readout, view, [level], _accuracy_at_threshold(view))
        is_reached = as_stated
        while not is_reached and level < highest:
            level = min(_STEP_UP * level, highest)
            gain, is_reached = _least_gain(readout, view, [level], _accuracy_at_threshold(view))
    if gain is None:
        raise CannotSee(_CANNOT_TELL_APART)
    return Scaling(gain, above_stated=None if as_stated or view.task_question.role != "main" else task.name)


@dataclass(frozen=True, kw_only=True)
class InstructedObservers:
    """Untrained observers who have had every task's instructions."""

    observers: Observers
    count: int
    views: dict[str, View]
    readouts: dict[str, Readout]
    """The read-out for each of the `views`. The keys of both are the views' names."""
    scalings: dict[str, Scaling]
    """The scaling of each kind of judgement."""
    unseen: dict[str, str]
    """The reason why a task is left out, by the task's name."""

    def twin(self) -> "InstructedObservers":
        """Return a copy of these observers as they are now, which learns independently of them."""
        unchanging = {id(each): each for each in self.views.values()}
        observers, readouts = copy.deepcopy((self.observers, self.readouts), unchanging)
        return replace(self, observers=observers, readouts=readouts)


def _views(model: Model, task: Task) -> list[View]:
    return [View.of(task, task_question, model.pixels_per_degree) for task_question in (task.main, *task.checks)]


def prepare(
    model: Model, course: Course, anchors: Sequence[Anchor], *, count: int = 1, seed: int, device: str
) -> InstructedObservers:
    """Instruct and scale untrained observers. Where an anchor cannot be seen, the next task of its kind stands in."""
    tasks = [anchor.task for anchor in anchors if anchor.task not in course.tasks] + list(course.tasks)
    unseen: dict[str, str] = {}
    all_views: list[View] = []
    for task in tasks:
        try:
            all_views += _views(model, task)
        except CannotSee as why:
            unseen |= {task.name: str(why)} if task in course.tasks else {}
    observers = model.observers(all_views, count=count, seed=seed, device=device)
    scalings = {judgement: Scaling(gain) for judgement, gain in model.gains.items()}
    views, readouts = {}, {}
    for view in sorted(all_views, key=lambda view: all(view.task != anchor.task for anchor in anchors)):
        task, is_in_course = view.task, view.task in course.tasks
        if is_in_course and task.name in unseen:  # another of its conditions cannot be seen
            continue
        try:
            readout = observers.instruct(view)
            if view.judgement not in scalings:
                _check_visible(readout, view)
                own_anchors = (anchor for anchor in anchors if anchor.task == task)
                anchor = next(own_anchors, Anchor(task, task.procedure.typical_threshold))
                scalings[view.judgement] = scale(readout, view, anchor)
        except CannotSee as why:
            unseen |= {task.name: str(why)} if is_in_course else {}
            continue
        readout.gain = scalings[view.judgement].gain
        if is_in_course:
            views[view.name], readouts[view.name] = view, readout
    return InstructedObservers(
        observers=observers, count=count, views=views, readouts=readouts, scalings=scalings, unseen=unseen
    )
