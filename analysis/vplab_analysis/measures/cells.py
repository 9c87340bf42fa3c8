"""One person's trials, divided by task and condition, with how each is to be measured."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_core.sorting import natural_key
from vplab_course.procedures.procedure import Adaptive
from vplab_course.task import Measure, Task
from vplab_course.template import MORE
from vplab_course.trial import Outcome
from vplab_participants.answer_format import AnswerFormat, answering
from vplab_participants.journals.entries import Reported
from vplab_participants.journals.headers import ImportHeader, RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import SessionScore, counted_scores

from vplab_analysis.measures import staircases
from vplab_analysis.measures.staircases import TrialSequence
from vplab_analysis.statistics.detection import Detection, detection

RECIPROCAL = "1/level"


class MeasureKey(NamedTuple):
    """What a row of measures is of."""

    task: str
    condition: str


@dataclass(frozen=True)
class Cell:
    """One session, task and condition."""

    key: MeasureKey
    score: SessionScore
    among: NDArray[np.bool_]
    """Which of the session's answered trials it has."""
    task: Task | None
    """An import has none."""
    reported: list[float]
    counted: bool
    """Whether the session counts towards its stage, and so enters the changes."""
    answering: AnswerFormat

    @property
    def chance(self) -> float:
        """The share of right answers that guessing gives."""
        return 1 / self.answering.choices

    @property
    def unit(self) -> str:
        """The field that has the level. An import's is unknown, unless its levels were turned over."""
        header = self.score.session.header
        if isinstance(header, ImportHeader):
            return RECIPROCAL if self.key.task in header.reciprocal else ""
        return self.task.level_field if self.task else ""

    @functools.cached_property
    def absent(self) -> NDArray[np.bool_]:
        """Which of the session's trials had no signal, if the question was yes or no. An import's have the level 0."""
        if self.task is None or self.task.main.signal is None:
            return np.asarray(self.score.level == 0)
        signal = self.task.answers[self.task.main.signal]
        return np.array([row.answer != signal for row in self.score.rows], dtype=bool)

    def detection(self) -> Detection:
        """Return d′ and the criterion, if the question was yes or no. All levels share the trials without a signal."""
        if not self.answering.yes_no:
            return Detection()
        absent = self.absent
        return detection(present=self.score.tally(self.among & ~absent), absent=self.score.tally(self.among & absent))

    @property
    def with_level(self) -> NDArray[np.bool_]:
        """Its trials at a known level above 0, outliers too."""
        return self.among & (self.score.level > 0)

    def tracks(self) -> list[TrialSequence]:
        """Return the trials of each track, as they are marked."""
        numbers = np.array([row.track or 1 for row in self.score.rows])
        masks = (self.with_level & (numbers == number) for number in np.unique(numbers[self.with_level]))
        return [TrialSequence(self.score.level[mask], self.score.correct[mask]) for mask in masks]

    def staircases(self) -> list[TrialSequence]:
        """Return the tracks, with an imported one divided where it starts anew."""
        if self.task:
            return self.tracks()
        return [part for run in self.tracks() for part in staircases.split_at_restarts(run)]

    def signed(self) -> tuple[Array, NDArray[np.bool_]]:
        """Return the level with its sign, and whether the answer was "more", for the trials that show both."""
        score = self.score
        header = score.session.header
        used = self.among & ~score.outlier if self.task else self.with_level & score.scored
        rows = [score.rows[place] for place in np.flatnonzero(used).tolist()]
        if self.task and isinstance(header, RunHeader):
            signs = np.array([1 if header.schedule.trials[row.trial - 1].choice == MORE else -1 for row in rows])
            said_more = np.array([row.response == self.task.answers[0] for row in rows], dtype=bool)
            return signs * score.level[used] + 0.0, said_more  # adding 0 turns −0 into 0
        level = np.array([row.level for row in rows], dtype=float)
        return level, (level > 0) == np.array([row.outcome is Outcome.CORRECT for row in rows], dtype=bool)


def as_asked(task: Task) -> AnswerFormat:
    """Say how a task of the design is answered."""
    return AnswerFormat(choices=len(task.answers), yes_no=task.main.signal is not None)


def _cells(score: SessionScore, answers: dict[str, AnswerFormat], *, counted: bool) -> Iterator[Cell]:
    header = score.session.header
    reported = score.session.events(Reported)
    keys = [(row.task, row.condition) for row in score.rows]
    tasks: dict[tuple[str, str], Task | None]
    if isinstance(header, RunHeader):
        tasks = {(task.name, task.condition): task for task in header.schedule.tasks}
    else:
        found = {*keys, *((entry.task, entry.condition) for entry in reported)}
        tasks = dict.fromkeys(sorted(found, key=lambda key: (natural_key(key[0]), natural_key(key[1]), key)))
    codes = {key: code for code, key in enumerate(tasks)}
    coded = np.array([codes[key] for key in keys], dtype=int)
    for key, task in tasks.items():
        thresholds = [entry.threshold or math.nan for entry in reported if (entry.task, entry.condition) == key]
        yield Cell(
            key=MeasureKey(*key),
            score=score,
            among=coded == codes[key],
            task=task,
            reported=thresholds,
            counted=counted,
            answering=as_asked(task) if task else answers.get(key[0], AnswerFormat()),
        )


def cells_of(person: Person, scores: Sequence[SessionScore]) -> list[Cell]:
    """Divide a person's sessions."""
    counted = {score.session.number for stage in counted_scores(person, scores).values() for score in stage}
    answers = answering(person)
    return [cell for score in scores for cell in _cells(score, answers, counted=score.session.number in counted)]


class TaskMeasure(NamedTuple):
    """How one person's task is measured."""

    measure: Measure
    has_tracks: bool = False
    """Whether the levels are known to have followed a procedure."""
    percent_correct: float | None = None
    """What that procedure aims at."""


def levels_differ(cells: Sequence[Cell]) -> bool:
    """Tell whether any of some cells that count has other levels than the first."""
    levels = [cell.score.level[cell.with_level] for cell in cells if cell.counted]
    return any(staircases.levels_shift(levels[0], later) for later in levels[1:])


def _recognise(cells: Sequence[Cell]) -> dict[MeasureKey, TaskMeasure]:
    """Go by the threshold wherever an imported task's levels were not held fixed."""
    conditions = {key: [cell for cell in cells if cell.key == key] for key in {cell.key for cell in cells}}
    if staircases.follow_a_rule([run for cell in cells for run in cell.staircases()]):
        runs = {key: [run for cell in own for run in cell.staircases()] for key, own in conditions.items()}
        return {key: TaskMeasure("threshold", True, staircases.percent_correct(own)) for key, own in runs.items()}
    adapt = staircases.follow_the_answers([run for cell in cells for run in cell.tracks()])
    if adapt or any(cell.reported for cell in cells) or any(map(levels_differ, conditions.values())):
        return dict.fromkeys(conditions, TaskMeasure("threshold"))
    return dict.fromkeys(conditions, TaskMeasure("d_prime" if cells[0].answering.yes_no else "accuracy"))


def as_designed(task: Task) -> TaskMeasure:
    """Say how a task of the design is measured."""
    if isinstance(task.procedure, Adaptive):
        return TaskMeasure(task.measure, has_tracks=True, percent_correct=task.procedure.percent_correct)
    return TaskMeasure(task.measure)


def measuring(person: Person, cells: Sequence[Cell]) -> dict[MeasureKey, TaskMeasure]:
    """Say how each task and condition is measured: by the design, or for an import by what its levels do."""
    chosen = next((header.measure for header in reversed(person.imports) if header.measure), None)
    found = {cell.key: as_designed(cell.task) for cell in cells if cell.task}
    for name in dict.fromkeys(cell.key.task for cell in cells if cell.task is None):
        own = [cell for cell in cells if cell.key.task == name]
        for key, how in _recognise(own).items():
            found[key] = how._replace(measure=chosen) if chosen and not all(cell.reported for cell in own) else how
    return found
