"""What learning is measured by, and the scale on which each measure is averaged and tested."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from vplab_course.indices import learning_index
from vplab_course.task import Measure
from vplab_stimuli.units import unit_of

from vplab_analysis.statistics.estimates import Mean

SCORE_NAMES = {"threshold": "threshold", "accuracy": "accuracy", "d_prime": "d′"}


def averaged(score: float, measure: Measure) -> float:
    """Bring a score to the scale on which it is averaged. For a threshold that is the natural logarithm."""
    return math.log(score) if measure == "threshold" else score


def natural(mean: float, measure: Measure) -> float:
    """Bring a mean back to the score's own unit."""
    return math.exp(mean) if measure == "threshold" else mean


def gain(before: Mean, after: Mean, measure: Measure) -> Mean:
    """Return by how much a score got better, on the scale on which it is averaged."""
    return before - after if measure == "threshold" else after - before


def change(before: Mean, after: Mean, measure: Measure) -> Mean:
    """Return what is tested of an improvement: the gain, which for accuracy is a share of the first."""
    if measure != "accuracy":
        return gain(before, after, measure)
    return (after - before) / before if before.value > 0 else Mean(math.nan)


def improvement_of(change: float, measure: Measure) -> float:
    """Bring a change from the scale that is tested to the improvement."""
    return -math.expm1(-change) if measure == "threshold" else change


def loss_of(loss: float, measure: Measure) -> float:
    """Bring a loss from the scale that is tested to that which is shown. For a threshold it is a share of the last."""
    return math.expm1(loss) if measure == "threshold" else loss


def improvement(before: float, after: float, measure: Measure) -> float:
    """Return the share by which a threshold fell or accuracy rose. d′ may start at 0, so its own is the difference."""
    if measure == "d_prime":
        return after - before
    return learning_index(before, after, thresholds=measure == "threshold")


class TaskScale(NamedTuple):
    """A task, as one person had it. Scores can be averaged only where all of this is the same."""

    task: str
    measure: Measure
    unit: str
    """The field that has the level. An import has none."""


def distinct_names(everyones: Iterable[TaskScale]) -> dict[TaskScale, str]:
    """Name each task. One that people have on several scales gets a name for each, so that nothing pools them."""
    found = set(everyones)
    names = {}
    for own in found:
        others = [other for other in found if other.task == own.task]
        marks = []
        if any(other.measure != own.measure for other in others):
            marks.append(SCORE_NAMES[own.measure])
        if any(other.unit != own.unit for other in others):
            marks.append(own.unit.rpartition("_")[0] if unit_of(own.unit) else own.unit)
        names[own] = f"{own.task} ({', '.join(marks)})" if marks else own.task
    return names
