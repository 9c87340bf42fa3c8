"""Sensitivity and criterion, by signal detection theory with equal variances."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special
from vplab_core.arrays import Array
from vplab_course.criterion import Tally


class Detection(NamedTuple):
    """The performance in a task of yes or no. All of it is NaN unless there were trials with and without a signal."""

    d_prime: float = math.nan
    criterion: float = math.nan
    """The criterion c, which is above 0 for someone who is reluctant to say yes."""
    false_alarm_rate: float = math.nan

    def at(self, d_prime: float) -> "Detection":
        """Return the performance with another d′ and the same rate of false alarms."""
        return self._replace(d_prime=d_prime, criterion=self.criterion + (self.d_prime - d_prime) / 2)

    def criterion_over(self, d_primes: Array, trials: Array) -> float:
        """Return the c that gives the observed rate of "yes" when so many `trials` have each of the `d_primes`.

        The c of rates that are pooled over levels is too close to 0.
        """
        says_yes = special.ndtr([self.d_prime / 2 - self.criterion, -self.d_prime / 2 - self.criterion]).sum()
        criteria = np.linspace(4, -4, 81)[:, None]
        shares = (
            (special.ndtr(d_primes / 2 - criteria) + special.ndtr(-d_primes / 2 - criteria)) @ trials / trials.sum()
        )
        return float(np.interp(says_yes, shares, criteria[:, 0]))


def detection(present: Tally, absent: Tally) -> Detection:
    """Return d′ = z(H) − z(F) and c = −(z(H) + z(F))/2. A rate is (count + 0.5)/(n + 1), so that it is never 0 or 1.

    >>> found = detection(Tally(correct=20, total=20), Tally(correct=16, total=20))
    >>> round(found.d_prime, 3), round(found.criterion, 3)
    (2.772, -0.595)
    """
    if not (present.total and absent.total):
        return Detection()
    false_alarm_rate = (absent.total - absent.correct + 0.5) / (absent.total + 1)
    hits, false_alarms = special.ndtri([(present.correct + 0.5) / (present.total + 1), false_alarm_rate]).tolist()
    return Detection(hits - false_alarms, criterion=-(hits + false_alarms) / 2, false_alarm_rate=false_alarm_rate)


def forced_choice_d_prime(tally: Tally, *, choices: int) -> float:
    """Return the d′ at which the signal's sample is the largest of `choices` as often as an unbiased observer is right.

    The share is (count + 1/choices)/(n + 1), so that it is never 0 or 1.

    >>> [round(forced_choice_d_prime(Tally(right, 10**6), choices=m), 2) for m, right in ((2, 760_200), (10, 341_000))]
    [1.0, 1.0]
    """
    if not tally.total:
        return math.nan
    noise, weights = np.polynomial.hermite_e.hermegauss(60)
    d_primes = np.linspace(-6, 8, 701)
    shares = special.ndtr(d_primes[:, None] + noise) ** (choices - 1) @ weights / weights.sum()
    return float(np.interp((tally.correct + 1 / choices) / (tally.total + 1), shares, d_primes))
