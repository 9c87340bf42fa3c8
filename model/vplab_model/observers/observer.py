"""What a model must provide. `Observer` is the class for a lab's own model, and the protocols are vplab's side."""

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
"""One answer for each observer, as an index into the question's choices."""
RIGHT, WRONG, UNTOLD = 1, -1, 0
"""The numbers that stand for feedback in an array. `UNTOLD` means that none was given."""
FEEDBACK_CODES: dict[Feedback | None, int] = {"right": RIGHT, "wrong": WRONG, None: UNTOLD}
_FEEDBACK = {code: feedback for feedback, code in FEEDBACK_CODES.items()}
_FIRST_EXAMPLES = 10  # how many examples give the running mean of the evidence its first value


class Decision(NamedTuple):
    """One trial that an `Observer` has answered."""

    movie: Movie
    evidence: Array
    """Each choice's evidence, minus its running mean and times the gain, before noise with an SD of 1 was added."""
    gain: float
    choice: int
    feedback: Feedback | None
    """What the observer was told, which may be false feedback."""


class Observer:
    """A model of one person. Derive your own from it, and define `instruct`, `evidence` and, if it learns, `learn`.

    vplab makes the decision. It subtracts each choice's running mean from its evidence, multiplies by a gain that gives
    the stated first threshold, adds noise with an SD of 1, and takes the largest. An untrained twin is a deep copy.

    Parameters
    ----------
    seed
        The seed of `self.rng`, which the model should use for all its random numbers.
    """

    pixels_per_degree: float = 24.0
    """The resolution at which the model's movies are drawn. It is raised for a stimulus that needs a finer one."""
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
        """Return a number for each of `view.choices`, which is higher for a likelier one. It must not learn here.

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
    """The part of a model that answers one question, for a batch of observers who take their trials in step."""

    gain: float
    """What the response to the stimulus is multiplied by, before any internal noise."""
    encode: Callable[[Movie], NDArray[np.float32]] | None
    """The model's first stage, if that never learns, and otherwise None. Its response to a movie can be cached, and
    `answer` then takes such responses in place of movies."""

    def untrained_evidence(self, movies: Sequence[Movie]) -> Callable[[float], Array]:
        """Return a function from a gain to each movie's evidence for each choice, in SDs of the internal noise."""

    def answer(self, inputs: Any, rng: np.random.Generator) -> Choices:
        """Answer one trial for each observer."""

    def learn(self, feedback: NDArray[np.int_], took_part: NDArray[np.bool_]) -> None:
        """Let those who took part learn from their last answers."""


class Observers(Protocol):
    """A batch of observers of one model, who take their trials in step."""

    def instruct(self, view: View) -> Readout:
        """Give the observers a question's instructions, and return the read-out that will answer it."""


class Model(Protocol):
    """A kind of observer, with its settings."""

    @property
    def source(self) -> ModelName:
        """The model's name in the tables' column `source`."""

    @property
    def pixels_per_degree(self) -> float:
        """The resolution at which its movies are drawn, unless a stimulus needs a finer one."""

    @property
    def most_together(self) -> int:
        """The largest number of its observers that can be played in one batch."""

    @property
    def gains(self) -> Mapping[str, float]:
        """The gains that its settings fix, by kind of judgement. Others follow from the stated first thresholds."""

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> Observers:
        """Return untrained observers for these questions."""

    def keep(self, observers: Observers, folder: Path) -> None:
        """Store what the observers have learnt in a run's folder, if the user asked for that."""


@dataclass(frozen=True)
class SingleObserver:
    """Wraps one `Observer` as a batch of `Observers` that has one member."""

    observer: Observer

    def instruct(self, view: View) -> "Decider":
        """Give the observer a question's instructions, and return the read-out that will answer it."""
        self.observer.instruct(view)
        return Decider(self.observer, view)


class Decider:
    """The `Readout` of an `Observer`, which turns its evidence into answers by the rule that `Observer` describes."""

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
        """Return a function from a gain to the movies' evidence, with its mean subtracted."""
        evidence = np.array([self._evidence(movie) for movie in movies])
        if not np.ptp(evidence, axis=0).any():
            raise CannotSee("its evidence is the same on every trial")
        return lambda gain: gain * (evidence - evidence.mean(axis=0))

    def answer(self, inputs: Sequence[Movie], rng: np.random.Generator) -> Choices:
        """Answer the one observer's trial."""
        (movie,) = inputs
        departure = self._evidence(movie) - self._mean
        self._mean += self._observer.averaging_rate * departure
        evidence = self.gain * departure
        choice = int(np.argmax(evidence + rng.standard_normal(len(evidence))))
        self._last = Decision(movie, evidence, gain=self.gain, choice=choice, feedback=None)
        return np.array([choice])

    def learn(self, feedback: NDArray[np.int_], took_part: NDArray[np.bool_]) -> None:
        """Pass the last trial and its feedback to the observer."""
        if self._last and took_part.item():
            self._observer.learn(self._view, self._last._replace(feedback=_FEEDBACK[feedback.item()]))


@dataclass(frozen=True)
class OwnModel:
    """The `Model` for a lab's own `Observer`, which is named by its import path."""

    path: str
    source: ModelName = "own-model"
    most_together: int = 1
    gains: Mapping[str, float] = field(default_factory=dict)

    @property
    def own_class(self) -> type[Observer]:
        """The lab's class. It is imported on demand, so that a worker process can import it for itself."""
        found = import_class(self.path, "--observer")
        if not issubclass(found, Observer):
            raise UserError(f"--observer {self.path} is no observer. Derive the class from vplab.Observer.")
        return found

    @property
    def pixels_per_degree(self) -> float:
        """The resolution that the lab's class asks for."""
        return self.own_class.pixels_per_degree

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> SingleObserver:
        """Return an untrained observer."""
        return SingleObserver(self.own_class(seed))

    def keep(self, observers: Observers, folder: Path) -> None:
        """Store nothing, because vplab does not know what a lab's model learns."""
