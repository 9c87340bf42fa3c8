"""The transformed and weighted up-down staircase (García-Pérez, 1998, Vision Research 38:1861)."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, field_validator, model_serializer
from vplab_core.errors import UserError

from vplab_course.procedures.procedure import Adaptive, Level, Threshold, Trials, pooled

DISCARD = 2
_ABOVE_START = 10
_BELOW_START = 1000
_START_OVER_THRESHOLD = 3
_OF_ONE_ERROR = 2  # reversals: up, and down again


class Staircase(Adaptive):
    """A staircase: some right answers in a row lower the level, and one error raises it."""

    kind: str = "staircase"
    """"staircase"."""
    start: Level | Literal["previous"]
    """The first level, or "previous" for the threshold in the last session that has one."""
    first_start: Level | None = None
    """With "previous", the first level while there is no threshold yet. Unset, it is max."""
    down: int = Field(3, ge=1, le=20)
    """Right answers in a row that lower the level."""
    step_log10: tuple[Annotated[float, Field(gt=0, le=2)], ...] = Field((0.2, 0.1, 0.05), min_length=1, max_length=100)
    """The step up. A list moves on to its next value at each reversal."""
    forgive_lapse: bool = True
    """The first error may be a lapse, so its two reversals leave the step as it is. They are forgotten if the track
    then falls two steps below them."""
    step_ratio: float = Field(1.0, gt=0, le=10)
    """The step down, over the step up. 0.2845, 0.5488, 0.7393 and 0.8415 converge best with down = 1, 2, 3 and 4."""
    min: Level | None = None
    """The lowest level. Unset, a thousandth of the first."""
    max: Level | None = None
    """The highest level. Unset, ten times the first, or the most that the stimulus has room for."""
    discard: int = Field(DISCARD, ge=0, le=1000)
    """The first reversals, which stay out of the threshold."""
    reversals: Trials | None = None
    """End the track at this reversal, if that comes before its last trial."""

    @field_validator("step_log10", mode="before")
    @classmethod
    def _one_step(cls, steps: Any) -> Any:
        return [steps] if isinstance(steps, int | float) else steps

    @model_serializer(mode="wrap")
    def _as_hashed(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """A design's hash leaves defaults out. The names of stored runs go by a staircase that forgives nothing."""
        data = dump(self)
        if info.exclude_defaults and data.pop("forgive_lapse", True):
            data["forgive_lapse"] = True
        return data

    @property
    def percent_correct(self) -> float:
        """Where the expected step is zero: ``100 · (1 + step_ratio)^(−1/down)``."""
        return 100 * math.pow(1 + self.step_ratio, -1 / self.down)

    @property
    def extremes(self) -> tuple[float, float]:
        """The bounds."""
        return self.min or 0, self.max or math.inf

    @property
    def easy_level(self) -> float:
        """The first level that a person ever meets."""
        if self.start == "previous":
            return self.first_start or self.extremes[1]
        return self.start

    @property
    def typical_threshold(self) -> float:
        """A staircase starts well above the threshold."""
        return self.easy_level / _START_OVER_THRESHOLD

    def within(self, lowest: float, highest: float) -> Self:
        """Fill in the bounds, and refuse a start outside them."""
        first = self.easy_level
        if self.start == "previous" and not self.first_start:
            first = min(first, highest)
        if math.isinf(first):
            raise UserError('procedure.start = "previous" needs a level for the first session. Set first_start.')
        low = self.min or max(first / _BELOW_START, lowest)
        high = self.max or min(first * _ABOVE_START, highest)
        if not low <= first <= high:
            key = "first_start" if self.start == "previous" else "start"
            raise UserError(
                f"procedure.{key} = {first:g} is outside its bounds, {low:g} to {high:g}. Change it, min or max. "
                f"The stimulus has room for a level of up to {highest:g}."
            )
        if low == high:
            raise UserError("procedure.min must be below max. Change one of them.")
        if self.reversals is not None and self.reversals < self.discard + 2:
            raise UserError("procedure.reversals leaves no threshold. Make it at least discard + 2.")
        bounded = self.model_copy(update={"min": low, "max": high})
        return super(Staircase, bounded).within(lowest, highest)

    def for_session(self, previous: Callable[[], float], shown: Callable[[float], float]) -> Self:
        """Settle the start. Keep the level from sinking below what can be shown, where answers would teach nothing."""
        low, high = self.extremes
        low = min(max(low, shown(low)), high)
        start = previous() if self.start == "previous" else self.start
        if math.isnan(start):
            start = self.easy_level
        return self.model_copy(update={"min": low, "start": min(max(start, low), high)})

    def begin(self) -> "StaircaseTrack":
        """Return a new track."""
        return StaircaseTrack(self, self.easy_level)


class Direction(Enum):
    """Of a step."""

    UP = auto()
    DOWN = auto()


class Reversal(NamedTuple):
    """A trial at which the steps changed direction."""

    shown: float
    at_bound: bool


class StaircaseTrack(NamedTuple):
    """It steps on the unrounded level, or one on durations would stick at a number of frames."""

    rules: Staircase
    level: float
    trials: int = 0
    right_in_row: int = 0
    last_step: Direction | None = None
    reversals: tuple[Reversal, ...] = ()

    @property
    def finished(self) -> bool:
        """Whether it has had its trials or its reversals."""
        return self.trials >= self.rules.trials or len(self.reversals) == self.rules.reversals

    def after(self, shown: float, *, correct: bool) -> "StaircaseTrack":
        """Return the state after an answer. The step at a reversal already has the next size."""
        rules = self.rules
        if correct and self.right_in_row + 1 < rules.down:
            return self._replace(trials=self.trials + 1, right_in_row=self.right_in_row + 1)
        direction = Direction.DOWN if correct else Direction.UP
        low, high = rules.extremes
        reversals = self.reversals
        if self.last_step not in (None, direction):
            inside = low < self.level < high and low < shown < high
            reversals += (Reversal(shown, at_bound=not inside),)
        turns = max(len(reversals) - _OF_ONE_ERROR, 0) if rules.forgive_lapse else len(reversals)
        step = rules.step_log10[min(turns, len(rules.step_log10) - 1)]
        level = self.level * 10 ** (-step * rules.step_ratio if correct else step)
        if rules.forgive_lapse and correct and not turns:
            reversals = reversals if _within_a_step(level, reversals, step) else ()
        return StaircaseTrack(
            rules=rules,
            level=min(max(level, low), high),
            trials=self.trials + 1,
            right_in_row=0,
            last_step=direction,
            reversals=reversals,
        )

    def threshold(self) -> Threshold:
        """Return the threshold from the reversals that count."""
        return threshold_of(self.reversals[self.rules.discard :])


def _within_a_step(level: float, reversals: Sequence[Reversal], step_log10: float) -> bool:
    """Tell whether a level is at most about one step below some reversal."""
    return any(math.log10(reversal.shown / level) < 1.5 * step_log10 for reversal in reversals)


def threshold_of(reversals: Sequence[Reversal]) -> Threshold:
    """Estimate a staircase's threshold.

    Parameters
    ----------
    reversals : sequence of Reversal
        Those that count, without the discarded first ones.

    Returns
    -------
    Threshold
        The geometric mean of their levels, in the levels' unit. There is none with fewer than two reversals, or if
        at least half of them lie at a bound.
    """
    if len(reversals) < 2:
        return Threshold(math.nan, "too few reversals")
    if 2 * sum(reversal.at_bound for reversal in reversals) >= len(reversals):
        return Threshold(math.nan, "reversals at min or max")
    return Threshold(pooled(reversal.shown for reversal in reversals))
