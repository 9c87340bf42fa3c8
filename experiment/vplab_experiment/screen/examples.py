"""A picture of each answer, for the instructions: a row with what is seen, in its order, and then the answer."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from vplab_course.attempts import example_attempt
from vplab_course.task import Task
from vplab_stimuli.stimulus import TURNS_DEG, Stimulus

from vplab_experiment.screen.pictures import Painter, Picture

_PLAIN_TURN_DEG = 15  # a tilt that anyone sees at once
_FILM_S = 1
_ROW_SHARE = 0.32
"""The most that a row takes of the screen's height."""
_BELOW_CENTRE = 0.13
"""The two rows are lowered by this share of the screen's height, to make room for the heading."""
_ROW_GAP_PX = 4


class AnswerRow(NamedTuple):
    """The pictures that call for one answer, placed on the screen."""

    more: bool
    pictures: list[Picture]
    answer_px: tuple[int, int]
    """Where the key or the target goes."""


def _seen(task: Task, refresh_hz: float, *, more: bool) -> list[Stimulus]:
    """Return the reference, if there is one, and the stimuli of an easy trial with this answer."""
    level = task.shown(task.practice_level or task.procedure.easy_level, refresh_hz)
    if task.judge in TURNS_DEG:
        turn = max(task.difference_at(level), min(_PLAIN_TURN_DEG, task.room(task.judge)))
        task = task.model_copy(update={"difference": turn})
    attempt = example_attempt(task, refresh_hz)
    attempt = attempt._replace(level=level, slot=attempt.slot._replace(more=more))
    if task.trial.reference == "none":
        return attempt.stimuli()
    return [attempt.reference(), *attempt.stimuli()]


def _within(picture: Picture, side_px: int) -> Picture:
    if len(picture.frames[0]) <= side_px:
        return picture
    frames = [np.array(Image.fromarray(frame).resize((side_px, side_px))) for frame in picture.frames]
    return picture._replace(frames=frames)


def _row(task: Task, painter: Painter, size_px: tuple[int, int], *, more: bool) -> AnswerRow:
    width, height = size_px
    margin = math.ceil(painter.screen.pixels_per_degree())
    seen = _seen(task, painter.refresh_hz, more=more)
    columns = len(seen) + 1  # the last is the answer's
    room = int(min(_ROW_SHARE * height, width / columns - margin))
    even_room = room - room % 2
    pictures = [_within(painter.picture(each, _FILM_S, np.random.default_rng(0)), even_room) for each in seen]
    column_px = max(3 * margin, *(len(picture.frames[0]) + margin for picture in pictures))
    row_px = min(column_px, _ROW_SHARE * height + _ROW_GAP_PX)
    upward = 0.5 if more else -0.5
    y = round(-_BELOW_CENTRE * height + upward * row_px)
    *pictures_x, answer_x = (round((column - len(seen) / 2) * column_px) for column in range(columns))
    placed = [picture._replace(centre_px=(x, y)) for picture, x in zip(pictures, pictures_x, strict=True)]
    return AnswerRow(more=more, pictures=placed, answer_px=(answer_x, y))


def examples(task: Task, painter: Painter, size_px: tuple[int, int]) -> list[AnswerRow]:
    """Lay out both answers on a screen. Pictures keep their size, unless they would not fit."""
    return [_row(task, painter, size_px, more=more) for more in (True, False)]
