"""What a model is: to a lab that writes its own, and to the code that plays it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_core.system.own_code import import_class
from vplab_course.trial import Feedback
from vplab_participants.journals.entries import ModelName

from vplab_model.observers.viewing import CannotSee, Movie, View

Choices = NDArray[np.intp]
"""An answer of each observer, as an index into the question's choices."""
RIGHT, WRONG, UNTOLD = 1, -1, 0
"""Feedback, in an array."""
_FEEDBACK: dict[int, Feedback | None] = {RIGHT: "right", WRONG: "wrong", UNTOLD: None}
_FIRST_EXAMPLES = 10


class Decision(NamedTuple):
    """One trial that an `Observer` has answered."""

    movie: Movie
    evidence: Array
    """For each choice, less its running mean and times the gain. The noise, of SD 1, came on top."""
    gain: float
    choice: int
    feedback: Feedback | None
    """What it was told, which may be false."""


class Observer:
    """A model of one person. A lab's own defines `instruct` and `evidence`, and `learn` if it learns.

    vplab makes the decision: it subtracts each choice's running mean from its evidence, multiplies by a gain that gives
    the stated first threshold, adds noise of SD 1, and takes the largest. An untrained twin is a deep copy.

    Parameters
    ----------
    seed
        For all that is random in it.
    """

    pixels_per_degree: float = 24.0
    """How finely it sees. This is raised for a stimulus that needs more."""
    averaging_rate: float = 0.05
    """The newest trial's share in the running mean of the evidence."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def instruct(self, view: View) -> None:
        """Prepare for a task. To leave it out, raise `vplab.CannotSee` with the reason.

        `view` has the task's `name`, its `choices`, the kind of `judgement`, the attended `place_deg`, the frames'
        `pixels_per_degree`, and whether the stimulus `moves`. `view.examples()` yields 80 examples. Each has `movies`,
        one for each choice, and a `strength` from 1 down to 1/16 of the practice level.
        """
        raise NotImplementedError("the class defines no instruct(self, view)")

    def evidence(self, view: View, movie: Movie) -> ArrayLike:
        """Return a number for each of `view.choices`, the higher the likelier. It must not learn from this.

        `movie.frames` is contrast around the attended place, shaped (frames, rows, columns). They have `onsets_s` and
        `durations_s`, and the screen is blank between them. `movie.stills` is the first frame of each judged interval.
        """
        raise NotImplementedError("the class defines no evidence(self, view, movie)")

    def learn(self, view: View, decision: Decision) -> None:
        """Learn from a trial.

        `decision` has the `movie`, the number of the `choice`, and the `feedback`: "right", "wrong" or None. Its
        `evidence` is what the noise was added to, after the running mean and the `gain`.
        """


class Readout(Protocol):
    """How some observers, who play in step, answer one question."""

    gain: float
    """What the response to the stimulus is multiplied by, before any internal noise."""
    encode: Callable[[Movie], NDArray[np.float32]] | None
    """If the first stage never learns: its response to a trial, which may be kept. `answer` then takes those."""

    def untrained_evidence(self, movies: Sequence[Movie]) -> Callable[[float], Array]:
        """Return what gives, for a gain, each trial's evidence for each choice in SDs of the internal noise."""

    def answer(self, inputs: Any, rng: np.random.Generator) -> Choices:
        """Answer a trial of each observer."""

    def learn(self, feedback: NDArray[np.int_], took_part: NDArray[np.bool_]) -> None:
        """Let those who took part learn from their last answers."""


class Observers(Protocol):
    """Observers of one model, who play in step."""

    def instruct(self, view: View) -> Readout:
        """Take a question's instructions."""


class Model(Protocol):
    """A kind of observer, with its settings."""

    @property
    def source(self) -> ModelName:
        """Its name in the tables."""

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""

    @property
    def most_together(self) -> int:
        """How many of its observers can play in step."""

    @property
    def gains(self) -> Mapping[str, float]:
        """Those that are given, by the kind of judgement. The others follow from the stated first thresholds."""

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> Observers:
        """Return untrained observers for these questions."""

    def keep(self, observers: Observers, folder: Path) -> None:
        """Store what they have learnt, if that is wanted."""


@dataclass(frozen=True)
class SingleObserver:
    """One `Observer`, who plays by itself."""

    observer: Observer

    def instruct(self, view: View) -> "Decider":
        """Take a question's instructions."""
        self.observer.instruct(view)
        return Decider(self.observer, view)


class Decider:
    """Turns an `Observer`'s evidence into answers."""

    encode: Callable[[Movie], NDArray[np.float32]] | None = None

    def __init__(self, observer: Observer, view: View) -> None:
        self.gain = 1.0
        self._observer = observer
        self._view = view
        movies = [movie for example in islice(view.examples(), _FIRST_EXAMPLES) for movie in example.movies]
        self._mean = np.mean([self._evidence(movie) for movie in movies], axis=0)
        self._last: Decision | None = None

    def _evidence(self, movie: Movie) -> Array:
        evidence = np.asarray(self._observer.evidence(self._view, movie), dtype=float)
        if evidence.shape != (len(self._view.choices),) or not math.isfinite(evidence.sum()):
            raise UserError(
                f"{type(self._observer).__name__}.evidence gave {evidence} in the task '{self._view.name}'. It must "
                f"give a finite number for each of {len(self._view.choices)} choices. If it diverged, lower its "
                "learning rate."
            )
        return evidence

    def untrained_evidence(self, movies: Sequence[Movie]) -> Callable[[float], Array]:
        """Return what gives the centred evidence at a gain."""
        evidence = np.array([self._evidence(movie) for movie in movies])
        if not np.ptp(evidence, axis=0).any():
            raise CannotSee("its evidence is the same on every trial")
        return lambda gain: gain * (evidence - evidence.mean(axis=0))

    def answer(self, inputs: Sequence[Movie], rng: np.random.Generator) -> Choices:
        """Answer its one trial."""
        (movie,) = inputs
        departure = self._evidence(movie) - self._mean
        self._mean += self._observer.averaging_rate * departure
        evidence = self.gain * departure
        choice = int(np.argmax(evidence + rng.standard_normal(len(evidence))))
        self._last = Decision(movie, evidence, gain=self.gain, choice=choice, feedback=None)
        return np.array([choice])

    def learn(self, feedback: NDArray[np.int_], took_part: NDArray[np.bool_]) -> None:
        """Hand it the last trial."""
        if self._last and took_part.item():
            self._observer.learn(self._view, self._last._replace(feedback=_FEEDBACK[feedback.item()]))


@dataclass(frozen=True)
class OwnModel:
    """A lab's own `Observer`, by its import path."""

    path: str
    source: ModelName = "own-model"
    most_together: int = 1
    gains: Mapping[str, float] = field(default_factory=dict)

    @property
    def own_class(self) -> type[Observer]:
        """It is imported only now, in the process that plays it."""
        found = import_class(self.path, "--observer")
        if not issubclass(found, Observer):
            raise UserError(f"--observer {self.path} is no observer. Derive the class from vplab.Observer.")
        return found

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""
        return self.own_class.pixels_per_degree

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> SingleObserver:
        """Return an untrained observer."""
        return SingleObserver(self.own_class(seed))

    def keep(self, observers: Observers, folder: Path) -> None:
        """Nothing is kept."""
