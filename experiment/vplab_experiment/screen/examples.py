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
"""The most that a row takes of the screen's height. The heading is above the two."""


class Example(NamedTuple):
    """One answer's row."""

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


def examples(task: Task, painter: Painter, size_px: tuple[int, int]) -> list[Example]:
    """Lay out both answers on a screen. Pictures keep their size, unless they would not fit."""
    (width, height), rows = size_px, []
    margin = math.ceil(painter.screen.pixels_per_degree())
    for more in (True, False):
        seen = _seen(task, painter.refresh_hz, more=more)
        room = 2 * (int(min(_ROW_SHARE * height, width / (len(seen) + 1) - margin)) // 2)
        pictures = [_within(painter.picture(each, _FILM_S, np.random.default_rng(0)), room) for each in seen]
        pitch = max(3 * margin, *(len(picture.frames[0]) + margin for picture in pictures))
        *columns, last = (round((column - len(seen) / 2) * pitch) for column in range(len(seen) + 1))
        y = round(-0.13 * height + (0.5 if more else -0.5) * min(pitch, _ROW_SHARE * height + 4))
        placed = [picture._replace(centre_px=(x, y)) for picture, x in zip(pictures, columns, strict=True)]
        rows.append(Example(more, placed, (last, y)))
    return rows
