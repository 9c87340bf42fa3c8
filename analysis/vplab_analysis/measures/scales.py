"""The scales on which thresholds, accuracies and d′ are averaged, tested and reported."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from vplab_course.indices import learning_index
from vplab_course.procedures.procedure import pooled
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


def mean_score(scores: Iterable[float], measure: Measure) -> float:
    """Average scores in their own unit. Thresholds get the geometric mean of those that are not NaN."""
    return pooled(scores) if measure == "threshold" else statistics.fmean(scores)


def gain(before: Mean, after: Mean, measure: Measure) -> Mean:
    """Return by how much a score got better, on the scale on which it is averaged."""
    return before - after if measure == "threshold" else after - before


def change(before: Mean, after: Mean, measure: Measure) -> Mean:
    """Return an improvement on the scale that is tested: the gain, which for accuracy is divided by `before`."""
    if measure != "accuracy":
        return gain(before, after, measure)
    return (after - before) / before if before.value > 0 else Mean(math.nan)


def improvement_of(change: float, measure: Measure) -> float:
    """Bring a change from the scale that is tested to the improvement."""
    return -math.expm1(-change) if measure == "threshold" else change


def loss_of(loss: float, measure: Measure) -> float:
    """Bring a loss from the scale that is tested to that which is shown. For a threshold it is the share it rose by."""
    return math.expm1(loss) if measure == "threshold" else loss


def improvement(before: float, after: float, measure: Measure) -> float:
    """Return the share by which a threshold fell or accuracy rose. For d′, which may start at 0, it is the rise."""
    if measure == "d_prime":
        return after - before
    return learning_index(before, after, thresholds=measure == "threshold")


class TaskScale(NamedTuple):
    """A task with its measure and its unit. Scores can be averaged only where all three are the same."""

    task: str
    measure: Measure
    unit: str
    """The stimulus field that the level sets. For an import it is unknown."""


def distinct_names(scales: Iterable[TaskScale]) -> dict[TaskScale, str]:
    """Name each task. One that people have on several scales gets a name for each, so that they are never pooled."""
    distinct = set(scales)
    names = {}
    for scale in distinct:
        others = [other for other in distinct if other.task == scale.task]
        qualifiers = []
        if any(other.measure != scale.measure for other in others):
            qualifiers.append(SCORE_NAMES[scale.measure])
        if any(other.unit != scale.unit for other in others):
            qualifiers.append(scale.unit.rpartition("_")[0] if unit_of(scale.unit) else scale.unit)
        names[scale] = f"{scale.task} ({', '.join(qualifiers)})" if qualifiers else scale.task
    return names
