"""A picture of each answer, for the instructions.

Each answer has a column, in which time runs downward to its key. Side by side, two intervals would read as left and
right.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from vplab_course.attempts import example_attempt
from vplab_course.task import Task
from vplab_stimuli.stimulus import Stimulus

from vplab_experiment.screen.pictures import Painter, Picture

_PLAIN = {"orientation_deg": 15, "motion_deg": 15, "contrast": 0.4, "coherence": 0.6}
"""Differences and values that anyone sees at once."""
_FILM_S = 1
_TOP = 0.25
"""The columns begin at most this share of the screen's height above the centre, under the heading."""
_HEIGHT = 0.7
_WIDEST = 0.25
"""A picture's share of the screen's width."""
_GAP_DEG = 1.2  # for an arrow
_ANSWER_DEG = 1.2


class AnswerColumn(NamedTuple):
    """The pictures that call for one answer, placed on the screen."""

    more: bool
    pictures: list[Picture]
    labels: list[str]
    """What stands beside each picture."""
    side_px: int
    """The side of the outline around each picture, which shows an empty interval too."""
    arrows_px: list[tuple[int, int]]
    """The centre of the arrow under each picture."""
    answer_px: tuple[int, int]
    """Where the key or the target goes."""


def _plain(task: Task, refresh_hz: float) -> tuple[Task, float]:
    """Return the task and the level at which its answer is obvious."""
    level = task.practice_level or task.procedure.easy_level
    if task.adapt in ("contrast", "coherence"):
        level = max(level, _PLAIN[task.adapt])
    level = task.shown(level, refresh_hz)
    difference = max(task.difference_at(level), min(_PLAIN.get(task.judge, 0), task.room(task.judge)))
    return task.model_copy(update={"difference": difference}), level


def _seen(task: Task, refresh_hz: float, *, more: bool) -> list[Stimulus]:
    """Return the reference, if there is one, and the stimuli of an easy trial with this answer."""
    task, level = _plain(task, refresh_hz)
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


def examples(task: Task, painter: Painter, size_px: tuple[int, int], *, reference_label: str) -> list[AnswerColumn]:
    """Lay out both answers on a screen. Pictures keep their size, unless they would not fit."""
    width, height = size_px
    degree = painter.screen.pixels_per_degree()
    labels = [] if task.trial.reference == "none" else [reference_label]
    labels += ["1.", "2."] if task.trial.intervals == 2 else [""]
    drawn = {
        more: [
            painter.picture(stimulus, _FILM_S, np.random.default_rng(number))
            for number, stimulus in enumerate(_seen(task, painter.refresh_hz, more=more))
        ]
        for more in (True, False)
    }
    gap = round(_GAP_DEG * degree)
    room = int(min((_HEIGHT * height - _ANSWER_DEG * degree) / len(labels) - gap, _WIDEST * width))
    largest = max(len(picture.frames[0]) for pictures in drawn.values() for picture in pictures)
    # Pictures shrink alike, so that a difference in size remains.
    scale = min(room / largest, 1)
    side = round(largest * scale)
    top = min(_TOP * height, (len(labels) * (side + gap) + _ANSWER_DEG * degree) / 2)
    centres_y = [round(top - side / 2) - row * (side + gap) for row in range(len(labels))]
    answer_y = centres_y[-1] - side // 2 - gap - round(_ANSWER_DEG * degree / 2)
    columns = []
    for more, pictures in drawn.items():
        x = round((side / 2 + 3 * degree) * (-1 if more else 1))
        fitted = [_within(picture, 2 * max(int(len(picture.frames[0]) * scale / 2), 1)) for picture in pictures]
        columns.append(
            AnswerColumn(
                more=more,
                pictures=[picture._replace(centre_px=(x, y)) for picture, y in zip(fitted, centres_y, strict=True)],
                labels=labels,
                side_px=side,
                arrows_px=[(x, y - (side + gap) // 2) for y in centres_y],
                answer_px=(x, answer_y),
            )
        )
    return columns
