"""The transformed and weighted up-down staircase (García-Pérez, 1998, Vision Research 38:1861)."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, field_validator, model_serializer
from vplab_core.errors import UserError

from vplab_course.procedures.procedure import Adaptive, Level, Threshold, Trials, pooled

DISCARD = 2
"""The number of first reversals that are left out of a threshold by default."""
_MAX_OVER_START = 10
_START_OVER_MIN = 1000
_START_OVER_THRESHOLD = 3
_REVERSALS_OF_A_LAPSE = 2  # the track turns up, and then down again


class Staircase(Adaptive):
    """A staircase: some right answers in a row lower the level, and one error raises it."""

    kind: str = "staircase"
    """The name that selects this procedure."""
    start: Level | Literal["previous"]
    """The first level. With "previous", it is the person's threshold in the latest session that gave one."""
    first_start: Level | None = None
    """With start = "previous", the first level while the person has no threshold yet. If unset, it is max."""
    down: int = Field(3, ge=1, le=20)
    """The number of right answers in a row that lower the level. 3 makes a 3-down, 1-up staircase."""
    step_log10: tuple[Annotated[float, Field(gt=0, le=2)], ...] = Field((0.2, 0.1, 0.05), min_length=1, max_length=100)
    """The size of a step up, in log10 units: 0.1 multiplies the level by 1.26. With a list, the staircase moves on to
    the next size at each reversal, and then keeps the last."""
    forgive_lapse: bool = True
    """Allow for the first error being a lapse: the two reversals that it causes do not shrink the step. They are also
    forgotten if the track then falls two steps below them."""
    step_ratio: float = Field(1.0, gt=0, le=10)
    """The size of a step down, divided by that of a step up. For down = 1, 2, 3 and 4, the ratios that converge best
    are 0.2845, 0.5488, 0.7393 and 0.8415 (García-Pérez, 1998)."""
    min: Level | None = None
    """The lowest level. If unset, it is a thousandth of the first level."""
    max: Level | None = None
    """The highest level. If unset, it is ten times the first level, or the most that the stimulus allows if less."""
    discard: int = Field(DISCARD, ge=0, le=1000)
    """The number of first reversals that are left out. The threshold is the geometric mean of the others."""
    reversals: Trials | None = None
    """End the track after this many reversals, even if it has trials left."""

    @field_validator("step_log10", mode="before")
    @classmethod
    def _one_step(cls, steps: Any) -> Any:
        """Let a single step size be written without a list."""
        return [steps] if isinstance(steps, int | float) else steps

    @model_serializer(mode="wrap")
    def _as_hashed(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Dump the settings. For a hash, which leaves defaults out, treat `forgive_lapse = false` as the default.

        Stored runs are named after hashes in which a staircase without that key forgives nothing.
        """
        data = dump(self)
        if info.exclude_defaults and data.pop("forgive_lapse", True):
            data["forgive_lapse"] = True
        return data

    @property
    def percent_correct(self) -> float:
        """The percent correct at which the expected step is zero: ``100 · (1 + step_ratio)^(−1/down)``."""
        return 100 * math.pow(1 + self.step_ratio, -1 / self.down)

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest level. Until `within` fills them in, unset ones are 0 and infinity."""
        return self.min or 0, self.max or math.inf

    @property
    def easy_level(self) -> float:
        """The first level that a person ever meets."""
        if self.start == "previous":
            return self.first_start or self.extremes[1]
        return self.start

    @property
    def typical_threshold(self) -> float:
        """A fraction of the first level, because a staircase starts well above the threshold."""
        return self.easy_level / _START_OVER_THRESHOLD

    def within(self, lowest: float, highest: float) -> Self:
        """Fill in the bounds, and refuse a start outside them."""
        first = self.easy_level
        if self.start == "previous" and not self.first_start:
            first = min(first, highest)
        if math.isinf(first):
            raise UserError('procedure.start = "previous" needs a level for the first session. Set first_start.')
        low = self.min or max(first / _START_OVER_MIN, lowest)
        high = self.max or min(first * _MAX_OVER_START, highest)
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
        """Fix the first level, and raise `min` to what can be shown, since answers below that would tell nothing."""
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
    """The direction of a staircase's step. Up makes the task easier."""

    UP = auto()
    DOWN = auto()


class Reversal(NamedTuple):
    """A trial at which the steps changed direction."""

    shown: float
    at_bound: bool


class StaircaseTrack(NamedTuple):
    """The state of one staircase.

    Steps are taken from the unrounded level. Otherwise a staircase on a duration could stick at one number of frames.
    """

    rules: Staircase
    level: float
    trials: int = 0
    right_in_row: int = 0
    last_step: Direction | None = None
    reversals: tuple[Reversal, ...] = ()

    @property
    def finished(self) -> bool:
        """Whether the track has had all its trials, or all its reversals."""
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
        turns = max(len(reversals) - _REVERSALS_OF_A_LAPSE, 0) if rules.forgive_lapse else len(reversals)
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
