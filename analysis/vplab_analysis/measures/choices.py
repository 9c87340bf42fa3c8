"""What one person chose, in tasks that write their own questions: their confusions and their ratings."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_course.trial import Question

from vplab_analysis.measures.cells import Cell, MeasureKey


class Confusions(NamedTuple):
    """The main question's answers in one session, task and condition."""

    key: MeasureKey
    choices: tuple[str, ...]
    counts: Array
    """(right choices, choices that were made)."""


class Ratings(NamedTuple):
    """One rating question's answers in one session, task and condition."""

    key: MeasureKey
    question: str
    choices: tuple[str, ...]
    right: Array
    """The right answers to the main question, for each rating."""
    trials: Array


def _scored(cell: Cell) -> list[int]:
    return list(np.flatnonzero(cell.among & cell.score.scored).tolist())


def _rated(cell: Cell, question: Question) -> list[int]:
    """Return each scored trial's rating, from 0."""
    responses = (cell.score.rows[place].questions[question.name].response for place in _scored(cell))
    return [question.choices.index(str(response)) for response in responses]


def _rating_questions(cell: Cell) -> list[Question]:
    """Return those that were answered. A model gives no ratings."""
    questions = [asked.question for asked in cell.task.asked if asked.role == "rating"] if cell.task else []
    rows = [cell.score.rows[place] for place in _scored(cell)]
    return [each for each in questions if all(row.questions[each.name].response is not None for row in rows)]


def mean_rating(cell: Cell) -> float:
    """Return the mean of the first rating, whose choices count from 1."""
    for question in _rating_questions(cell):
        if rated := _rated(cell, question):
            return 1 + sum(rated) / len(rated)
    return math.nan


def ratings(cells: Sequence[Cell]) -> Iterator[Ratings]:
    """Yield those of the sessions that count."""
    for cell in (cell for cell in cells if cell.counted):
        for question in _rating_questions(cell):
            rated, count = np.array(_rated(cell, question), dtype=int), len(question.choices)
            right = np.bincount(rated, cell.score.correct[_scored(cell)], minlength=count).astype(float)
            trials = np.bincount(rated, minlength=count).astype(float)
            yield Ratings(cell.key, question.name, question.choices, right=right, trials=trials)


def confusions(cells: Sequence[Cell]) -> Iterator[Confusions]:
    """Yield those of the sessions that count, where there are more than two choices."""
    for cell in cells:
        if cell.counted and cell.task and len(choices := cell.task.answers) > 2:
            counts = np.zeros((len(choices), len(choices)))
            for row in (cell.score.rows[place] for place in _scored(cell)):
                counts[choices.index(str(row.answer)), choices.index(str(row.response))] += 1
            yield Confusions(cell.key, choices, counts)
