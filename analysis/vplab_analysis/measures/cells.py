"""One person's trials, divided into cells by session, task and condition, and how each task is to be measured."""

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
from vplab_participants.answer_format import AnswerFormat, answer_formats
from vplab_participants.journals.entries import Reported
from vplab_participants.journals.headers import ImportHeader, RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import SessionScore, counted_scores

from vplab_analysis.measures import staircases
from vplab_analysis.measures.staircases import TrialSequence
from vplab_analysis.statistics.detection import Detection, detection

RECIPROCAL = "1/level"
"""The unit of an imported task in which higher levels were harder, so that their reciprocals are stored."""


class MeasureKey(NamedTuple):
    """A task and one of its conditions. A task that has no conditions has the condition ""."""

    task: str
    condition: str


@dataclass(frozen=True)
class Cell:
    """The trials of one task and condition in one session."""

    key: MeasureKey
    score: SessionScore
    """The whole session's scored trials. Every mask of a cell runs over these."""
    among: NDArray[np.bool_]
    """Which of the session's answered trials belong to this cell."""
    task: Task | None
    """The task as it was run, or None if the trials were imported."""
    reported: list[float]
    """Any thresholds that were imported as such, without their trials."""
    counted: bool
    """Whether the session counts towards its stage, and so enters the changes."""
    answer_format: AnswerFormat

    @property
    def chance(self) -> float:
        """The share of right answers that guessing gives."""
        return 1 / self.answer_format.choices

    @property
    def unit(self) -> str:
        """The stimulus field that the level sets. An import's is unknown, unless it is `RECIPROCAL`."""
        header = self.score.session.header
        if isinstance(header, ImportHeader):
            return RECIPROCAL if self.key.task in header.reciprocal else ""
        return self.task.level_field if self.task else ""

    @functools.cached_property
    def absent(self) -> NDArray[np.bool_]:
        """Which of the session's trials had no signal, in a task of yes or no. In an import they have the level 0."""
        if self.task is None or self.task.main.signal is None:
            return np.asarray(self.score.level == 0)
        signal = self.task.answers[self.task.main.signal]
        return np.array([row.answer != signal for row in self.score.rows], dtype=bool)

    def detection(self) -> Detection:
        """Return d′ and the criterion, if the question was yes or no. All levels share the trials without a signal."""
        if not self.answer_format.yes_no:
            return Detection()
        absent = self.absent
        return detection(present=self.score.tally(self.among & ~absent), absent=self.score.tally(self.among & absent))

    @property
    def with_level(self) -> NDArray[np.bool_]:
        """Which of the cell's trials have a known level above 0. Outliers are among them."""
        return self.among & (self.score.level > 0)

    def tracks(self) -> list[TrialSequence]:
        """Return the trials of each track, going by the tracks' recorded numbers."""
        numbers = np.array([row.track or 1 for row in self.score.rows])
        masks = (self.with_level & (numbers == number) for number in np.unique(numbers[self.with_level]))
        return [TrialSequence(self.score.level[mask], self.score.correct[mask]) for mask in masks]

    def staircases(self) -> list[TrialSequence]:
        """Return the trials of each track, and split an imported track wherever it starts anew."""
        if self.task:
            return self.tracks()
        return [part for track in self.tracks() for part in staircases.split_at_restarts(track)]

    def signed(self) -> tuple[Array, NDArray[np.bool_]]:
        """Return each usable trial's signed level, and whether the answer was "more"."""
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


def _format_of(task: Task) -> AnswerFormat:
    """Return how a task of the design is answered."""
    return AnswerFormat(choices=len(task.answers), yes_no=task.main.signal is not None)


def _cells(score: SessionScore, formats: dict[str, AnswerFormat], *, counted: bool) -> Iterator[Cell]:
    header = score.session.header
    reported = score.session.events(Reported)
    keys = [(row.task, row.condition) for row in score.rows]
    tasks: dict[tuple[str, str], Task | None]
    if isinstance(header, RunHeader):
        tasks = {(task.name, task.condition): task for task in header.schedule.tasks}
    else:
        present = {*keys, *((entry.task, entry.condition) for entry in reported)}
        tasks = dict.fromkeys(sorted(present, key=lambda key: (natural_key(key[0]), natural_key(key[1]), key)))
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
            answer_format=_format_of(task) if task else formats.get(key[0], AnswerFormat()),
        )


def cells_of(person: Person, scores: Sequence[SessionScore]) -> list[Cell]:
    """Divide a person's sessions into cells."""
    counted = {score.session.number for stage in counted_scores(person, scores).values() for score in stage}
    formats = answer_formats(person)
    return [cell for score in scores for cell in _cells(score, formats, counted=score.session.number in counted)]


class TaskMeasure(NamedTuple):
    """How one person's task is measured."""

    measure: Measure
    has_tracks: bool = False
    """Whether the levels are known to have followed an adaptive procedure."""
    percent_correct: float | None = None
    """The percentage of right answers that the procedure aims at."""


def levels_differ(cells: Sequence[Cell]) -> bool:
    """Tell whether, among the cells that count, any has clearly other levels than the first."""
    levels = [cell.score.level[cell.with_level] for cell in cells if cell.counted]
    return any(staircases.levels_shift(levels[0], later) for later in levels[1:])


def _recognised_measures(cells: Sequence[Cell]) -> dict[MeasureKey, TaskMeasure]:
    """Choose an imported task's measure: the threshold, unless its levels were held fixed."""
    conditions = {key: [cell for cell in cells if cell.key == key] for key in {cell.key for cell in cells}}
    if staircases.follow_a_rule([track for cell in cells for track in cell.staircases()]):
        tracks = {key: [track for cell in own for track in cell.staircases()] for key, own in conditions.items()}
        return {key: TaskMeasure("threshold", True, staircases.percent_correct(own)) for key, own in tracks.items()}
    is_adaptive = staircases.follow_the_answers([track for cell in cells for track in cell.tracks()])
    if is_adaptive or any(cell.reported for cell in cells) or any(map(levels_differ, conditions.values())):
        return dict.fromkeys(conditions, TaskMeasure("threshold"))
    return dict.fromkeys(conditions, TaskMeasure("d_prime" if cells[0].answer_format.yes_no else "accuracy"))


def _designed_measure(task: Task) -> TaskMeasure:
    """Return how a task of the design is measured."""
    if isinstance(task.procedure, Adaptive):
        return TaskMeasure(task.measure, has_tracks=True, percent_correct=task.procedure.percent_correct)
    return TaskMeasure(task.measure)


def task_measures_of(person: Person, cells: Sequence[Cell]) -> dict[MeasureKey, TaskMeasure]:
    """Return how each task and condition is measured: as designed or, for an import, by how its levels move."""
    chosen = next((header.measure for header in reversed(person.imports) if header.measure), None)
    task_measures = {cell.key: _designed_measure(cell.task) for cell in cells if cell.task}
    for name in dict.fromkeys(cell.key.task for cell in cells if cell.task is None):
        own = [cell for cell in cells if cell.key.task == name]
        for key, recognised in _recognised_measures(own).items():
            has_trials = not all(cell.reported for cell in own)
            task_measures[key] = recognised._replace(measure=chosen) if chosen and has_trials else recognised
    return task_measures
