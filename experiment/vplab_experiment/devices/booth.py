"""All that the trial engine knows of a booth: a clock, a display, a speaker, keys and a source of gaze."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from vplab_course.attempts import Attempt
from vplab_course.task import Task
from vplab_course.trial import Question, Scene, Trial
from vplab_participants.journals.entries import AttemptRow, Calibrated, ResponseClock, Tone

GazeSample = tuple[float, float, float, float, float, float, float, float]
"""One sample, with the `SAMPLE_FIELDS` of a gaze file. Its time is on the display's clock. A missing value is NaN."""
ENDLESS_FRAMES = 10**9
"""A number of frames that never runs out, for a scene that lasts until its caller stops it."""
Flip = tuple[float, int]
"""When a frame appeared, and how many were dropped just before it."""


class TrackerError(Exception):
    """The tracker or its link has failed. It is never the participant's fault."""


class MarkerError(Exception):
    """A marker could not be sent."""


class Press(NamedTuple):
    """A key that went down or a click, at a time on the display's clock."""

    on: str | int
    """The key's name, or the number of the choice that was clicked on."""
    time_s: float
    clock: ResponseClock

    def choice_in(self, question: Question) -> int | None:
        """Return the choice that the press stands for, or None if it does not answer this question."""
        if isinstance(self.on, int):
            return self.on if question.device == "click" else None
        return question.keys.index(self.on) if self.on in question.keys else None


class Clock(Protocol):
    """The clock of a sitting."""

    def now(self) -> float:
        """Return the time since the sitting began, in seconds."""


class Display(Protocol):
    """The screen and the keyboard."""

    refresh_hz: float

    @property
    def focused(self) -> bool:
        """Whether keys reach the window, as of the last call of `keys`."""

    @property
    def key_is_down(self) -> bool:
        """Whether the latest key is still held, as of the last call of `keys`."""

    def load(self, trial: Trial) -> float | None:
        """Prepare a trial's pictures. If any are drawn, return the share of pixels beyond the screen's range."""

    def load_examples(self, task: Task, question: Question, *, reference_label: str) -> None:
        """Prepare a picture of each of a question's answers."""

    def show(self, scene: Scene, frames: int) -> Iterator[Flip]:
        """Show a scene for so many frames. Yield at its onset, and after that as often as suits the display."""

    def keys(self) -> list[str]:
        """Return the keys pressed since the last call, except the observer's answers."""


class Speaker(Protocol):
    """Plays the feedback."""

    def play(self, tone: Tone) -> None:
        """Start a tone, and return at once."""


class Buttons(Protocol):
    """A source of the observer's key presses, or of their clicks."""

    def begin(self, trial: Trial) -> None:
        """Start taking answers."""

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Take note that a scene has just begun."""

    def read(self) -> list[Press]:
        """Return the presses since the last call, in order."""

    def end(self) -> None:
        """Stop taking answers."""


class Gaze(Protocol):
    """A source of gaze samples. Any method may raise `TrackerError`."""

    def begin(self, trial: Trial) -> None:
        """Start recording."""

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Take note that a scene has just begun."""

    def read(self) -> list[GazeSample]:
        """Return every sample since the last call, in order."""

    def end(self, row: AttemptRow) -> None:
        """Stop recording."""


class Tracker(Protocol):
    """What a real eye tracker needs between trials. Any method may raise `TrackerError`."""

    def open_file(self, name: str) -> None:
        """Start a data file on the tracker, connecting again if the link is down."""

    def calibrate(self) -> Calibrated:
        """Run set-up, calibration and validation, and return what the tracker says of them."""

    def check_drift(self) -> Calibrated | None:
        """Check the gaze on the centre. If the operator calibrated instead, return that result."""

    def close_file(self) -> None:
        """Close the data file."""

    def fetch(self, name: str, path: Path) -> None:
        """Copy a closed file from the tracker, and verify it."""


class Markers(Protocol):
    """Sends codes to an EEG recording. Any method but `close` may raise `MarkerError`."""

    def open(self) -> None:
        """Connect, or connect again."""

    def send(self, code: int, *, age_s: float) -> None:
        """Send a code from 1 to 255, for something that happened `age_s` ago."""

    def clear(self) -> None:
        """End the last code."""

    def close(self) -> None:
        """Disconnect."""


@dataclass(frozen=True)
class Booth:
    """The devices of a sitting."""

    clock: Clock
    display: Display
    speaker: Speaker
    gaze: Gaze | None = None
    keys: Buttons | None = None
    pointer: Buttons | None = None
    tracker: Tracker | None = None
    markers: Markers | None = None
    gamma_table: Callable[[], str | None] = lambda: None
    """Returns a fingerprint of the system's gamma table, if a calibration depends on that table."""
    reveal_attempt: Callable[[Attempt], None] = lambda attempt: None
    """Tells a simulated person the next attempt, with its right answers. No real device is told those."""
    attended: bool = True
    """Whether someone is there to press keys."""
    exact_timing: bool = True
    """Whether a dropped frame aborts the trial, in a scene whose timing is exact. A rehearsal only counts it."""
