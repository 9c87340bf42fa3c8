"""The base of every procedure. One run of a procedure is a track."""

import math
import statistics
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Annotated, ClassVar, NamedTuple, Protocol, Self

from pydantic import Field
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.settings import Settings

Level = Annotated[float, Field(ge=1e-9, le=1e9)]
Trials = Annotated[int, Field(ge=1, le=limits.SESSION_TRIALS)]


class Threshold(NamedTuple):
    """A level, in the field's own unit. If there is none it is NaN, and the note says why."""

    level: float
    note: str = ""


def pooled(thresholds: Iterable[float]) -> float:
    """Return the geometric mean of the thresholds that are not NaN, or NaN if there are none."""
    found = [level for level in thresholds if not math.isnan(level)]
    return statistics.geometric_mean(found) if found else math.nan


class Track(Protocol):
    """An adaptive procedure's state: a pure function of the answers so far."""

    @property
    def level(self) -> float:
        """The level to ask for next."""

    @property
    def finished(self) -> bool:
        """Whether the track needs no more trials."""

    def after(self, shown: float, *, correct: bool) -> "Track":
        """Return the state after an answer at the level that was really shown."""

    def threshold(self) -> Threshold:
        """Return the estimate from the answers so far."""


class Procedure(Settings):
    """The base of every procedure."""

    kind: str

    level_keys: ClassVar[str] = "procedure.levels"
    """What a refusal tells the user to change, if the stimulus has no room for the levels."""

    @abstractmethod
    def counts(self) -> dict[float | None, int]:
        """Return the most trials that a track has at each level. None stands for levels that adapt."""

    @property
    def length(self) -> int:
        """The largest number of trials that a track can have."""
        return sum(self.counts().values())

    @property
    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest level above zero."""

    @property
    @abstractmethod
    def basis_of_comparison(self) -> object:
        """What two procedures must share for their measures to be compared."""

    @property
    def easy_level(self) -> float:
        """The level of the practice, unless the task names one."""
        return self.extremes[1]

    @property
    def typical_threshold(self) -> float:
        """A threshold that suits the procedure's levels. Simulated people have it, unless another is planted."""
        return pooled(self.extremes)

    def at_chance(self, chance: float) -> Self:
        """Return the procedure for a question with this chance level."""
        return self

    def within(self, lowest: float, highest: float) -> Self:
        """Return the procedure with every value stated, refusing levels that the stimulus cannot have."""
        low, high = self.extremes
        if low < lowest or high > highest:
            raise UserError(
                f"procedure has levels from {low:g} to {high:g}, and the stimulus has room for {lowest:g} to "
                f"{highest:g}. Change {self.level_keys}."
            )
        return self


class Adaptive(Procedure):
    """A procedure whose levels follow the answers."""

    trials: Trials = 60
    """The largest number of trials in a track."""

    level_keys: ClassVar[str] = "its min and max"

    def counts(self) -> dict[float | None, int]:
        """Return all trials under the key None, because no level is known beforehand."""
        return {None: self.trials}

    @property
    @abstractmethod
    def percent_correct(self) -> float:
        """The percent correct at the threshold that the procedure estimates."""

    @property
    def basis_of_comparison(self) -> object:
        """The percent correct, because thresholds are comparable only at the same performance."""
        return self.percent_correct

    @abstractmethod
    def begin(self) -> Track:
        """Return a new track."""

    def for_session(self, previous: Callable[[], float], shown: Callable[[float], float]) -> Self:
        """Return the procedure as a session runs it, given the last threshold and how the screen rounds a level."""
        return self
