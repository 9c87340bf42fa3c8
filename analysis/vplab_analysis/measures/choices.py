"""What one person chose, in tasks that write their own questions: their confusions and their ratings."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_course.trial import Question

from vplab_analysis.measures.cells import Cell, MeasureKey


class Confusions(NamedTuple):
    """The confusion matrix of the main question in one session, task and condition."""

    key: MeasureKey
    choices: tuple[str, ...]
    counts: Array
    """The number of trials, with a row for each right answer and a column for each answer that was given."""


class Ratings(NamedTuple):
    """One rating question's answers in one session, task and condition."""

    key: MeasureKey
    question: str
    choices: tuple[str, ...]
    right: Array
    """For each rating, the number of right answers to the main question."""
    trials: Array
    """For each rating, the number of trials."""


def _scored_trials(cell: Cell) -> list[int]:
    return list(np.flatnonzero(cell.among & cell.score.scored).tolist())


def _rating_indices(cell: Cell, question: Question) -> list[int]:
    """Return each scored trial's rating, counted from 0."""
    responses = (cell.score.rows[place].questions[question.name].response for place in _scored_trials(cell))
    return [question.choices.index(str(response)) for response in responses]


def _rating_questions(cell: Cell) -> list[Question]:
    """Return the rating questions that were answered on every scored trial. A model gives no ratings."""
    questions = [each.question for each in cell.task.task_questions if each.role == "rating"] if cell.task else []
    rows = [cell.score.rows[place] for place in _scored_trials(cell)]
    return [each for each in questions if all(row.questions[each.name].response is not None for row in rows)]


def mean_rating(cell: Cell) -> float:
    """Return the mean of the first rating, whose choices count from 1."""
    for question in _rating_questions(cell):
        if rated := _rating_indices(cell, question):
            return 1 + sum(rated) / len(rated)
    return math.nan


def ratings(cells: Sequence[Cell]) -> Iterator[Ratings]:
    """Yield the answers to each rating question, in the sessions that count."""
    for cell in (cell for cell in cells if cell.counted):
        for question in _rating_questions(cell):
            rated, count = np.array(_rating_indices(cell, question), dtype=int), len(question.choices)
            right = np.bincount(rated, cell.score.correct[_scored_trials(cell)], minlength=count).astype(float)
            trials = np.bincount(rated, minlength=count).astype(float)
            yield Ratings(cell.key, question.name, question.choices, right=right, trials=trials)


def confusions(cells: Sequence[Cell]) -> Iterator[Confusions]:
    """Yield the confusion matrices of the tasks with more than two choices, in the sessions that count."""
    for cell in cells:
        if cell.counted and cell.task and len(choices := cell.task.answers) > 2:
            counts = np.zeros((len(choices), len(choices)))
            for row in (cell.score.rows[place] for place in _scored_trials(cell)):
                counts[choices.index(str(row.answer)), choices.index(str(row.response))] += 1
            yield Confusions(cell.key, choices, counts)
