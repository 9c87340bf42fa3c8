"""The indices of learning and of transfer, for people and networks alike. NaN means undefined."""

import math

_NO_GAIN = 1e-12  # equal accuracies can differ by rounding, and must not become a denominator


def learning_index(first: float, last: float, *, thresholds: bool = False) -> float:
    """Return the Learning Index, ``LI = gain / first`` (Manenti, Dizaji and Schwiedrzik, 2023).

    Parameters
    ----------
    first, last : float
        The scores of the first and the last training session, in one unit.
    thresholds : bool
        The scores are thresholds, whose gain is first − last. That of accuracies is last − first.

    Returns
    -------
    float
        Positive for learning. NaN unless the first score is above 0.

    Examples
    --------
    >>> learning_index(0.5, 0.75)
    0.5
    >>> learning_index(8, 2, thresholds=True)
    0.75
    """
    gain = first - last if thresholds else last - first
    return gain / first if first > 0 else math.nan


def specificity_index(first: float, last: float, transfer: float) -> float:
    """Return the Specificity Index, the share of the gain that is lost at transfer.

    ``SI = (last − transfer) / (last − first)`` (Manenti, Dizaji and Schwiedrzik, 2023).

    Parameters
    ----------
    first, last, transfer : float
        The scores of the first and the last training session, and of the transfer test, in one unit.

    Returns
    -------
    float
        1 is wholly specific, and 0 is full transfer. NaN if the score did not change. After a worsening it says little
        by itself, but a mean that left such people out would be biased.

    Examples
    --------
    >>> specificity_index(0.5, 1.0, 0.875)
    0.25
    """
    return (last - transfer) / (last - first) if abs(last - first) > _NO_GAIN else math.nan


def transfer_index(improvement: float, trained_improvement: float) -> float:
    """Return an untrained task's improvement over the trained task's.

    Parameters
    ----------
    improvement, trained_improvement : float
        Each as a share of the task's score before training.

    Returns
    -------
    float
        1 is full transfer, and 0 is none. NaN if the trained task did not change.

    Examples
    --------
    >>> transfer_index(0.1, 0.4)
    0.25
    """
    return improvement / trained_improvement if abs(trained_improvement) > _NO_GAIN else math.nan
