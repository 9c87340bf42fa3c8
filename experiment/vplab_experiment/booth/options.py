"""The options of `vplab run`."""

from typing import Literal, Self

from pydantic import model_validator
from vplab_core.errors import UserError
from vplab_core.settings import Settings
from vplab_participants.journals.entries import Source
from vplab_participants.register import need_reason

from vplab_experiment.needs import Needs


class RunOptions(Settings):
    """How the operator wants the session run."""

    gaze: Literal["eyelink", "mouse", "simulated"] | None = None
    """Where the gaze comes from. "mouse" and "simulated" make the session a rehearsal. If unset, the EyeLink is used
    when the design tracks gaze."""
    headless: bool = False
    """Rehearse with a simulated observer and no window."""
    speed: float | None = None
    """With headless, run this many times faster than real time. If unset, run as fast as possible."""
    stage: str | None = None
    """Run this stage, whatever is planned next, and even if the person has had a session today. This needs a reason."""
    reason: str | None = None
    """Why you chose the stage yourself. It is kept in the person's log."""
    override: str | None = None
    """Go ahead although the rig fails its checks. Give your reason, which is kept with the session."""
    rehearsal: bool = False
    """Try the session yourself. Its data are marked as a rehearsal, and are never mixed with real data."""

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
        """The source of the session's data. It is real only if a person answers on the device that the design names."""
        return "rehearsal" if self.rehearsal or self.simulated or self.gaze == "mouse" else "booth"

    def source_of_gaze(self, needs: Needs) -> str | None:
        """Name where the gaze comes from, if there is any."""
        if self.simulated:
            return "simulated"
        if not needs.tracker:
            return None
        return self.gaze or "eyelink"
