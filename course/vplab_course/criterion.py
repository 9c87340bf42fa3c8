"""The criterion that ends training (Manenti, Dizaji and Schwiedrzik, 2023)."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator
from vplab_core.settings import Settings

from vplab_course.indices import learning_index

Then = Literal["training", "transfer", "exclude"]
"""What follows a training session: more training, the transfer test, or advice to exclude the person."""
_ROUNDING = 1e-12  # an LI that equals min_li reaches it


class Criterion(Settings):
    """Train until accuracy has risen and is stable."""

    min_sessions: int = Field(2, ge=1, le=100)
    """The smallest number of training sessions."""
    max_sessions: int = Field(5, ge=1, le=100)
    """The largest number of training sessions. After these a person goes on to the transfer test or, if their Learning
    Index is below min_li, vplab advises excluding them."""
    min_li: float = Field(0.05, ge=-1, le=1)
    """The Learning Index that must be reached: the gain in accuracy since the first session, as a share of the first
    session's accuracy."""
    stability_alpha: float = Field(0.05, ge=0, lt=1)
    """The significance level of the test of stability. Accuracy is stable unless a session differs significantly from
    the last block of the session before."""

    @model_validator(mode="after")
    def _check_sessions(self) -> Self:
        if self.min_sessions > self.max_sessions:
            raise ValueError("min_sessions is above max_sessions; lower it")
        return self


class Tally(NamedTuple):
    """Right answers out of scored trials."""

    correct: int
    total: int

    @property
    def accuracy(self) -> float:
        """The proportion correct, or NaN if there are no trials."""
        return self.correct / self.total if self.total else math.nan


class TrainingScore(NamedTuple):
    """What the criterion needs from one training session."""

    whole: Tally
    last_block: Tally


class CriterionDecision(NamedTuple):
    """What follows a training session, with the figures behind it."""

    then: Then
    li: float | None
    stability_p: float | None
    flag: str | None


def _difference_p(first: Tally, second: Tally) -> float:
    """Return the two-sided p of the pooled z-test of two proportions."""
    if not first.total or not second.total or first.accuracy == second.accuracy:
        return 1
    pooled = (first.correct + second.correct) / (first.total + second.total)
    error = math.sqrt(pooled * (1 - pooled) * (1 / first.total + 1 / second.total))
    return math.erfc(abs(first.accuracy - second.accuracy) / error / math.sqrt(2))


def _flag(first: Tally, chance: float) -> str | None:
    """Warn of a first session that is not above chance, by a one-sided z-test at 0.05."""
    z = (first.correct - chance * first.total) / math.sqrt(max(first.total, 1) * chance * (1 - chance))
    limit = NormalDist().inv_cdf(0.95)
    if z < -limit:
        return "answers look reversed"
    return "answers are at chance" if z < limit else None


def decide(
    sessions: Sequence[TrainingScore], criterion: Criterion | None, most_sessions: int, chance: float = 0.5
) -> CriterionDecision:
    """Say what follows the training sessions so far.

    Parameters
    ----------
    sessions : sequence of TrainingScore
        The scores of at least one session, in order.
    criterion : Criterion or None
        With None, everyone trains for `most_sessions`, and nobody is excluded.
    most_sessions : int
        The number of sessions after which training ends at the latest.
    chance : float
        The share of right answers that guessing gives.

    Returns
    -------
    CriterionDecision
        From the second session on it has LI, and the p of the last session against the last block before it.
        Only the first session can be flagged.
    """
    last = sessions[-1].whole
    li = stability_p = flag = None
    if len(sessions) == 1:
        flag = _flag(last, chance)
    else:
        index = learning_index(sessions[0].whole.accuracy, last.accuracy)
        li = None if math.isnan(index) else index
        stability_p = _difference_p(last, sessions[-2].last_block)
    at_the_end = len(sessions) >= most_sessions
    then: Then
    if criterion is None:
        then = "transfer" if at_the_end else "training"
    elif li is None or li < criterion.min_li - _ROUNDING:
        then = "exclude" if at_the_end else "training"
    else:
        stable = (stability_p or 0) >= criterion.stability_alpha
        ready = stable and len(sessions) >= criterion.min_sessions
        then = "transfer" if ready or at_the_end else "training"
    return CriterionDecision(then=then, li=li, stability_p=stability_p, flag=flag)
