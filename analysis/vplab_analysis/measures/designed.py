"""People's scores together with the courses that they took, so that a model can be fitted to them."""

import math
import statistics
from typing import NamedTuple

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, listed
from vplab_course.design import Design
from vplab_course.groups import Row
from vplab_course.stages import Course
from vplab_course.task import Task

from vplab_analysis.measures.sample import NO_GROUP, Sample
from vplab_analysis.measures.scales import SCORE_NAMES

_MOST_COURSES = 8  # for each group: so many of its people's courses stand for all
_IMPORTED_REFERENCE_DEG = 20.0


class TakenCourse(NamedTuple):
    """A course that someone took, with their row of the counterbalancing and their reference orientation."""

    course: Course
    row: Row
    reference_deg: float


class DesignedScores(NamedTuple):
    """Each group's scores, and the courses that its people took."""

    scores: dict[str, pd.DataFrame]
    """The `score` by `participant`, `stage`, `day` and the `task`'s label, on the scale on which it is averaged."""
    courses: dict[str, list[TakenCourse]]


def _imported_courses(design: Design, group: str) -> list[TakenCourse]:
    """Return the courses that study.toml gives to imported people."""
    names = [each.name for each in design.groups]
    if group not in names and len(names) > 1:
        has = "have no group" if group == NO_GROUP else f"are in the group '{group}'"
        raise UserError(f"Some imported people {has}, and study.toml has {listed(names)}. Name their group there.")
    name = group if group in names else names[0]
    return [TakenCourse(course, row, _IMPORTED_REFERENCE_DEG) for own, row, course in design.examples if own == name]


def _task_of(course: Course, stage: str, name: str, condition: str, measure: str) -> Task:
    """Find the task of the course that some scores belong to. An imported condition may be only a value of `split`."""
    tasks = [task for task in course.tasks if task.name == name]
    if not tasks:
        raise UserError(
            f"The task '{name}' has no stimulus behind it, and a model must see what people saw. Name it in "
            f"study.toml, as [tasks.{name}] with its stimulus and procedure, and list it in a stage called '{stage}'."
        )
    if not any(each.name == stage and name in each.tasks for each in course.stages):
        raise UserError(
            f"People took '{name}' in a stage called '{stage}'. Give study.toml such a stage, with that task."
        )
    matching = [task for task in tasks if condition in (task.condition, task.condition.partition("=")[2])]
    if not matching:
        raise UserError(f"The task '{name}' has no condition '{condition}' in study.toml. Give it one, with split.")
    if matching[0].measure != measure:
        raise UserError(
            f"People's '{name}' is measured by {SCORE_NAMES[measure]}, and that of study.toml by "
            f"{SCORE_NAMES[matching[0].measure]}. Give it the procedure that they had."
        )
    return matching[0]


def _with_median_sessions(course: Course, scores: pd.DataFrame, *, imported: bool) -> Course:
    """Give each stage as many sessions as the median person had, where the design does not fix that."""
    stages = []
    for stage in course.stages:
        days = scores[scores["stage"] == stage.name].groupby("participant")["day"].max() + 1
        if len(days) and (stage.criterion or imported):
            stage = stage.model_copy(update={"criterion": None, "sessions": statistics.median_high(days.tolist())})
        stages.append(stage)
    return course.model_copy(update={"stages": tuple(stages)})


def designed_scores(sample: Sample) -> DesignedScores:
    """Return a sample's scores and courses. Imported people take those of study.toml, which must name their tasks."""
    if sample.reciprocal_tasks:
        raise UserError(
            f"In {listed(sorted(sample.reciprocal_tasks))}, higher levels were harder, and a model's are easier."
        )
    designed = DesignedScores({}, {})
    imported = sample.source == "imported"
    for group, rows in sample.measures.groupby("group", sort=False):
        taken = [
            TakenCourse(each.course, each.row, each.reference_deg) for each in sample.setups if each.group == group
        ]
        taken = _imported_courses(sample.design, str(group)) if imported else taken
        taken = list({each.course.model_dump_json(): each for each in taken}.values())[:_MOST_COURSES]
        keys = zip(rows["stage"], rows["task"], rows["condition"].fillna(""), rows["measure"], strict=True)
        labels = [_task_of(taken[0].course, *key).label for key in keys]
        values = np.array([row[row["measure"]] for row in rows.to_dict("records")], dtype=float)
        values = np.where(rows["measure"] == "threshold", np.log(np.where(values > 0, values, math.nan)), values)
        scores = rows[["participant", "stage", "day"]].assign(task=labels, score=values).dropna()
        designed.scores[str(group)] = scores
        designed.courses[str(group)] = [
            each._replace(course=_with_median_sessions(each.course, scores, imported=imported)) for each in taken
        ]
    return designed
