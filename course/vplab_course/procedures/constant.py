"""The method of constant stimuli."""

from pydantic import Field, field_validator
from vplab_core import limits

from vplab_course.procedures.procedure import Procedure, Trials


class Constant(Procedure):
    """Constant stimuli: fixed levels in random order."""

    kind: str = "constant"
    """The name that selects this procedure."""
    levels: tuple[float, ...] = Field(min_length=1, max_length=100)
    """The levels, as positive numbers. The trial's right answer gives each its sign."""
    repeats: Trials = 20
    """The number of trials at each level in a track. They are divided evenly between the right answers."""
    zero_trials: int = Field(0, ge=0, le=limits.SESSION_TRIALS)
    """The number of further trials at a level of zero. They have no right answer, get random feedback, and measure
    bias."""

    @field_validator("levels")
    @classmethod
    def _check(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        if min(levels) <= 0:
            raise ValueError("give levels above 0: each is shown with both signs, and zero_trials adds the level 0")
        if len(set(levels)) < len(levels):
            raise ValueError("it has a value twice; give each once")
        return levels

    def counts(self) -> dict[float | None, int]:
        """Return the number of trials at each level, including the level zero."""
        counts: dict[float | None, int] = dict.fromkeys(self.levels, self.repeats)
        if self.zero_trials:
            counts[0.0] = self.zero_trials
        return counts

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest level above zero."""
        return min(self.levels), max(self.levels)

    @property
    def basis_of_comparison(self) -> object:
        """The set of levels, because accuracies are comparable only at the same levels."""
        return frozenset(self.levels)
