"""QUEST+ (Watson, 2017, Journal of Vision 17(3):10), for the threshold of a Weibull function of known slope."""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_course.procedures.procedure import Adaptive, Level, Threshold
from vplab_course.psychometric import share_at_alpha, weibull

_GRID_LOG10 = 0.05  # one decibel
_TINY = 1e-300


class QuestPlus(Adaptive):
    """QUEST+: shows the level whose answer is expected to say most about the threshold. Each track starts afresh."""

    kind: str = "quest+"
    """The name that selects this procedure."""
    min: Level
    """The lowest level that is shown, and the lowest threshold that is considered. From min to max there is a grid with
    steps of about 1 dB, on which the prior is flat."""
    max: Level
    """The highest level that is shown, and the highest threshold that is considered."""
    slope: float = Field(3.5, ge=0.5, le=10)
    """The slope that is assumed for the observer's psychometric function: the Weibull exponent β."""
    lapse: float = Field(0.02, ge=0, le=0.2)
    """The lapse rate that is assumed: the share of errors that remains at even the easiest level."""
    chance: float = Field(0.5, gt=0, lt=1)
    """The share of right answers that guessing gives. Leave it out: vplab takes it from the number of choices."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 1.5 <= self.max / self.min <= 1e6:
            raise ValueError("max must be from 1.5 to a million times min; change one of them")
        return self

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest level of the grid."""
        return self.min, self.max

    @property
    def percent_correct(self) -> float:
        """The percent correct at the Weibull function's α, which is the threshold."""
        return 100 * share_at_alpha(chance=self.chance, lapse=self.lapse)

    def p_correct(self, level: Array | float, threshold: Array) -> Array:
        """Return the probability of a right answer."""
        return weibull(level, threshold, slope=self.slope, chance=self.chance, lapse=self.lapse)

    def at_chance(self, chance: float) -> Self:
        """Return the procedure with the question's chance level, refusing a different one in study.toml."""
        if "chance" in self.model_fields_set and not math.isclose(self.chance, chance):
            raise UserError(f"procedure.chance = {self.chance:g}, and the question's is {chance:.3g}. Leave it out.")
        return self.model_copy(update={"chance": chance})

    def begin(self) -> "QuestTrack":
        """Return a new track."""
        count = len(_tables(self).grid)
        return QuestTrack(self, np.full(count, 1 / count))


class _Tables(NamedTuple):
    """What all tracks with the same settings share, so that it is computed only once."""

    grid: Array
    """The levels, which are also the thresholds that are considered."""
    p_correct: Array
    """The probability of a right answer, as (levels, thresholds)."""
    answer_entropy: Array
    """The entropy of that answer."""


def _entropy(p: Array) -> Array:
    """Return the entropy, in nats, of an answer that is right with probability p."""
    return np.asarray(-p * np.log(p) - (1 - p) * np.log(np.maximum(1 - p, _TINY)))


@functools.lru_cache(maxsize=256)
def _tables(rules: QuestPlus) -> _Tables:
    grid = np.geomspace(rules.min, rules.max, round(math.log10(rules.max / rules.min) / _GRID_LOG10) + 1)
    p_correct = rules.p_correct(grid[:, None], grid)
    return _Tables(grid, p_correct, _entropy(p_correct))


class QuestTrack(NamedTuple):
    """The state of one QUEST+ track, which is its posterior over the grid of thresholds."""

    rules: QuestPlus
    posterior: Array
    """Shaped (thresholds,), with a sum of 1."""
    trials: int = 0

    @property
    def level(self) -> float:
        """The level with the least expected entropy of the posterior (Watson, 2017).

        That is the level whose answer has most information on the threshold: ``H(answer) − H(answer | threshold)``.
        """
        grid, p_correct, answer_entropy = _tables(self.rules)
        information = _entropy(p_correct @ self.posterior) - answer_entropy @ self.posterior
        return float(grid[information.argmax()])

    @property
    def finished(self) -> bool:
        """Whether the track has had all its trials."""
        return self.trials >= self.rules.trials

    @property
    def mode(self) -> float:
        """The most probable threshold on the grid."""
        return float(_tables(self.rules).grid[self.posterior.argmax()])

    def after(self, shown: float, *, correct: bool) -> "QuestTrack":
        """Return the state after an answer, by Bayes' rule."""
        p_correct = self.rules.p_correct(shown, _tables(self.rules).grid)
        posterior = self.posterior * np.maximum(p_correct if correct else 1 - p_correct, _TINY)
        return QuestTrack(self.rules, posterior / posterior.sum(), self.trials + 1)

    def threshold(self) -> Threshold:
        """Return the posterior's geometric mean, which unlike its mode is not bound to the grid."""
        if self.mode in self.rules.extremes:
            return Threshold(math.nan, "estimate at min or max")
        return Threshold(math.exp(self.posterior @ np.log(_tables(self.rules).grid)))
