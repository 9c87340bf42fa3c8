"""One person's trials, divided by task and condition, with how each is to be measured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_core.storage.files import natural_key
from vplab_course.procedures.procedure import Adaptive
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase
from vplab_course.task import Measure, Task
from vplab_course.trial import Outcome
from vplab_participants.journals.entries import Reported
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import SessionScore, counted_scores

from vplab_analysis.measures import staircases
from vplab_analysis.measures.staircases import Run


class Method(StrEnum):
    """Where a threshold comes from."""

    REVERSALS = "reversals"
    POSTERIOR = "posterior"
    PROCEDURE = "procedure"
    """The own rule of a procedure that is neither a staircase nor QUEST+."""
    FIT = "fit"
    REPORTED = "reported"


class Key(NamedTuple):
    """What a row of measures is of."""

    task: str
    condition: str


@dataclass(frozen=True)
class Cell:
    """One session, task and condition."""

    key: Key
    score: SessionScore
    among: NDArray[np.bool_]
    """Which of the session's answered trials it has."""
    task: Task | None
    """An import has none."""
    reported: list[float]
    counted: bool
    """Whether the session counts towards its stage, and so enters the changes."""

    @property
    def with_level(self) -> NDArray[np.bool_]:
        """Its trials at a known level above 0, outliers too."""
        return self.among & (self.score.level > 0)

    def tracks(self) -> list[Run]:
        """Return the trials of each track, as they are marked."""
        numbers = np.array([row.track or 1 for row in self.score.rows])
        masks = (self.with_level & (numbers == number) for number in np.unique(numbers[self.with_level]))
        return [Run(self.score.level[mask], self.score.correct[mask]) for mask in masks]

    def staircases(self) -> list[Run]:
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
            signs = np.array([1 if header.schedule.slots[row.trial - 1].more else -1 for row in rows])
            said_more = np.array([row.response == self.task.answers[0] for row in rows], dtype=bool)
            return signs * score.level[used] + 0.0, said_more  # adding 0 turns −0 into 0
        level = np.array([row.level for row in rows], dtype=float)
        return level, (level > 0) == np.array([row.outcome is Outcome.CORRECT for row in rows], dtype=bool)


def _cells(score: SessionScore, *, counted: bool) -> Iterator[Cell]:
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
        yield Cell(Key(*key), score, among=coded == codes[key], task=task, reported=thresholds, counted=counted)


def cells_of(person: Person, scores: Sequence[SessionScore]) -> list[Cell]:
    """Divide a person's sessions."""
    counted = {score.session.number for stage in counted_scores(person, scores).values() for score in stage}
    return [cell for score in scores for cell in _cells(score, counted=score.session.number in counted)]


class Measuring(NamedTuple):
    """How one person's task is measured."""

    measure: Measure
    method: Method


def _levels_adapt(cells: Sequence[Cell]) -> bool:
    """Tell whether levels follow the answers, or shift between a condition's first session and its last."""
    if staircases.follow_the_answers([run for cell in cells for run in cell.tracks()]):
        return True
    for key in {cell.key for cell in cells}:
        first, *later = (cell.score.level[cell.with_level] for cell in cells if cell.key == key)
        if later and staircases.levels_shift(first, later[-1]):
            return True
    return False


def _recognise(cells: Sequence[Cell]) -> Measuring:
    """Go by the threshold wherever the levels were not held fixed."""
    if all(cell.reported for cell in cells):
        return Measuring("threshold", Method.REPORTED)
    if staircases.follow_a_rule([run for cell in cells for run in cell.staircases()]):
        return Measuring("threshold", Method.REVERSALS)
    if _levels_adapt(cells) or any(cell.reported for cell in cells):
        return Measuring("threshold", Method.FIT)
    return Measuring("accuracy", Method.FIT)


def _method_of(task: Task) -> Method:
    if isinstance(task.procedure, Staircase):
        return Method.REVERSALS
    if isinstance(task.procedure, QuestPlus):
        return Method.POSTERIOR
    return Method.PROCEDURE if isinstance(task.procedure, Adaptive) else Method.FIT


def measuring(person: Person, cells: Sequence[Cell]) -> dict[Key, Measuring]:
    """Say how each task and condition is measured: by the design, or for an import by what its levels do."""
    chosen = next((header.measure for header in reversed(person.imports) if header.measure), None)
    found: dict[Key, Measuring] = {}
    for name in dict.fromkeys(cell.key.task for cell in cells if cell.task is None):
        own = [cell for cell in cells if cell.key.task == name]
        recognised = _recognise(own)
        if chosen and recognised.method is not Method.REPORTED:
            recognised = recognised._replace(measure=chosen)
        found |= {cell.key: recognised for cell in own}
    for cell in cells:
        if cell.task:
            found[cell.key] = Measuring(cell.task.measure, _method_of(cell.task))
    return found
