"""The indices of learning and of transfer, for people and networks alike. NaN means undefined."""

import math

_NO_GAIN = 1e-12  # equal accuracies can differ by rounding, and must not become a denominator


def learning_index(first: float, last: float, *, thresholds: bool = False) -> float:
    """Return the gain from the first to the last training session, over the first session's score.

    The scores are accuracies, or with `thresholds` scores that fall as performance improves.
    """
    gain = first - last if thresholds else last - first
    return gain / first if first > 0 else math.nan


def specificity_index(first: float, last: float, transfer: float, *, thresholds: bool = False) -> float:
    """Return the share of the gain that is lost at transfer: 1 is specific, 0 is full transfer.

    It is undefined unless there was a gain.
    """
    gain = first - last if thresholds else last - first
    return (last - transfer) / (last - first) if gain > _NO_GAIN else math.nan


def transfer_index(improvement: float, trained_improvement: float) -> float:
    """Return an untrained task's improvement over the trained task's: 1 is full transfer. It too needs a gain."""
    return improvement / trained_improvement if trained_improvement > _NO_GAIN else math.nan
