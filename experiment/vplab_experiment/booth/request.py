"""The options of `vplab run`."""

from typing import Literal, Self

from pydantic import model_validator
from vplab_core.errors import UserError
from vplab_core.settings import Settings
from vplab_participants.journals.entries import Source
from vplab_participants.register import need_reason

from vplab_experiment.needs import Needs


class Request(Settings):
    """How the operator wants the session run."""

    gaze: Literal["eyelink", "mouse", "simulated"] | None = None
    """The last two make a rehearsal. Unset, the EyeLink if the design tracks gaze."""
    headless: bool = False
    """Rehearse on the virtual rig, with no window."""
    speed: float | None = None
    """With headless, so many times real time."""
    stage: str | None = None
    """Overrule the progression, or the daily limit."""
    reason: str | None = None
    """Why, for the log."""
    override: str | None = None
    """Go ahead on a rig that fails its checks, for this reason."""
    rehearsal: bool = False
    """Try it yourself: the data is not real."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.headless and self.gaze not in (None, "simulated"):
            raise UserError(f"--headless has no window for --gaze {self.gaze}. Drop one of the two.")
        if self.speed is not None and not (self.headless and self.speed > 0):
            raise UserError("--speed takes a number above 0, and goes with --headless.")
        if self.stage is not None:
            need_reason(self.reason)
        if self.override is not None and not self.override.strip():
            raise UserError("--override is recorded, and takes the reason as its value.")
        return self

    @property
    def simulated(self) -> bool:
        """Whether a simulated observer answers."""
        return self.headless or self.gaze == "simulated"

    @property
    def source(self) -> Source:
        """A session is real when a person answers on the device that the design names."""
        return "rehearsal" if self.rehearsal or self.simulated or self.gaze == "mouse" else "booth"

    def source_of_gaze(self, needs: Needs) -> str | None:
        """Name where the gaze comes from, if there is any."""
        if self.simulated:
            return "simulated"
        if not needs.tracker:
            return None
        return self.gaze or "eyelink"
