"""A picture of each answer, for the instructions.

Each answer has a column, in which time runs downward to its key. Side by side, two intervals would read as left and
right.
"""

from typing import NamedTuple

import numpy as np
from vplab_course.attempts import example_attempt
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task
from vplab_course.template import LESS, MORE, TemplateTask
from vplab_course.trial import Question

from vplab_experiment.instructions import key_name
from vplab_experiment.screen.pictures import Painter, Picture

_OBVIOUS = {"orientation_deg": 15, "motion_deg": 15, "contrast": 0.4, "coherence": 0.6}
"""Differences and values that anyone sees at once."""
_FILM_S = 1  # a moving example repeats after this time
_TOP = 0.25
"""The columns begin at most this share of the screen's height above the centre, under the heading."""
_HEIGHT = 0.7
"""The largest share of the screen's height that a column may take."""
_WIDEST = 0.25
"""The largest share of the screen's width that a picture may take."""
_GAP_DEG = 1.2  # under each picture, for an arrow
_APART_DEG = 6  # between two columns
_MOST_WHOLE = 4
"""Up to this many choices are shown as whole scenes. More have room only for the stimulus in which they differ."""
_ANSWER_DEG = 1.2  # the height of the answer under a column


class AnswerColumn(NamedTuple):
    """The pictures that call for one answer, placed on the screen."""

    choice: int
    pictures: list[Picture]
    labels: list[str]
    """What stands beside each picture."""
    side_px: int
    """The side of the outline around each picture, which shows an empty interval too."""
    arrows_px: list[tuple[int, int]]
    """The centre of the arrow under each picture."""
    answer: str
    """The name of the key or of the choice. It is empty for an answer by gaze, whose target is drawn instead."""
    answer_px: tuple[int, int]


def _made_obvious(task: TemplateTask, refresh_hz: float) -> tuple[TemplateTask, float]:
    """Return a version of the task, and a level, at which the answer is obvious."""
    level = task.easy_level
    if task.adapt in ("contrast", "coherence"):
        level = max(level, _OBVIOUS[task.adapt])
    level = task.shown(level, refresh_hz)
    difference = max(task.difference_at(level), min(_OBVIOUS.get(task.judge, 0), task.room(task.judge)))
    return task.changed_to(difference=difference), level


def _template_pictures(task: TemplateTask, painter: Painter, choice: int) -> list[Picture]:
    """Draw the reference, if there is one, and the stimuli of an easy trial with this answer."""
    task, level = _made_obvious(task, painter.refresh_hz)
    trial_values = example_attempt(task, painter.refresh_hz).trial_values._replace(level=level, choice=choice)
    scenes = [] if task.trial.reference == "none" else [task.reference_scene(trial_values)]
    scenes += [scene for scene in task.scenes_of(trial_values) if scene.is_stimulus]
    return [
        painter.picture(scene.elements[0].stimulus, _FILM_S, np.random.default_rng(number))
        for number, scene in enumerate(scenes)
    ]


def _scripted_pictures(task: ScriptedTask, painter: Painter, question: Question) -> list[list[Picture]]:
    """Draw the scenes that reveal each answer. All are cut to the same outline, so that a change of place shows."""
    by_choice = task.example_scenes(question.name, painter.refresh_hz)
    if len(by_choice) > _MOST_WHOLE and (name := task.pictured(question.name)):
        by_choice = [
            [scene._replace(elements=tuple(each for each in scene.elements if each.name == name))]
            for *_, scene in by_choice
        ]
    outline = painter.outline([scene for scenes in by_choice for scene in scenes])
    return [
        [painter.pictures(scene._replace(duration_s=_FILM_S), whole=False, outline=outline)[0] for scene in scenes]
        for scenes in by_choice
    ]


def _answer_label(task: Task, question: Question, choice: int) -> str:
    if question.device != "keys":
        return question.choices[choice] if question.device == "click" else ""
    return key_name(question.keys[choice]) if isinstance(task, TemplateTask) else question.legend[choice]


def examples(
    task: Task, question: Question, painter: Painter, size_px: tuple[int, int], *, reference_label: str
) -> list[AnswerColumn]:
    """Lay out a question's answers on a screen. Pictures keep their size, unless they would not fit."""
    width, height = size_px
    px_per_deg = painter.screen.pixels_per_degree()
    if isinstance(task, TemplateTask):
        drawn = [_template_pictures(task, painter, choice) for choice in (MORE, LESS)]
    else:
        assert isinstance(task, ScriptedTask)
        drawn = _scripted_pictures(task, painter, question)
    labels = [] if task.trial.reference == "none" else [reference_label]
    shown = len(drawn[0]) - len(labels)
    labels += [f"{number + 1}." if shown > 1 else "" for number in range(shown)]
    gap = round(_GAP_DEG * px_per_deg)
    widest = min(_WIDEST, 0.75 / len(drawn)) * width
    room = int(min((_HEIGHT * height - _ANSWER_DEG * px_per_deg) / len(labels) - gap, widest))
    largest = max(max(picture.frames[0].shape) for pictures in drawn for picture in pictures)
    # Pictures shrink alike, so that a difference in size remains.
    scale = min(room / largest, 1)
    side = round(largest * scale)
    top = min(_TOP * height, (len(labels) * (side + gap) + _ANSWER_DEG * px_per_deg) / 2)
    centres_y = [round(top - side / 2) - row * (side + gap) for row in range(len(labels))]
    answer_y = centres_y[-1] - side // 2 - gap - round(_ANSWER_DEG * px_per_deg / 2)
    pitch = min(side + _APART_DEG * px_per_deg, 0.85 * width / len(drawn))
    columns = []
    for choice, pictures in enumerate(drawn):
        x = round((choice - (len(drawn) - 1) / 2) * pitch)
        columns.append(
            AnswerColumn(
                choice=choice,
                pictures=[picture.moved((x, y), scale) for picture, y in zip(pictures, centres_y, strict=True)],
                labels=labels if choice in (0, len(drawn) - 1) else [""] * len(labels),
                side_px=side,
                arrows_px=[(x, y - (side + gap) // 2) for y in centres_y],
                answer=_answer_label(task, question, choice),
                answer_px=(x, answer_y),
            )
        )
    return columns
