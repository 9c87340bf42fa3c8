"""A person's own thresholds, for the values that a task takes from them."""

import math

from vplab_core.errors import UserError
from vplab_course.earlier import NoThreshold, ThresholdValue
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course, Stage
from vplab_course.task import Task

from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import track_thresholds


def _again(person: Person, earlier: ThresholdValue) -> str:
    return f"Measure it again with `vplab run STUDY {person.id} --stage {earlier.stage} --reason TEXT`"


def _measured(person: Person, course: Course, task: Task, earlier: ThresholdValue) -> float:
    """Pool the tracks of a test's sessions, or those of a training's last."""
    sessions = [session for session in person.kept_sessions if session.stage == earlier.stage and session.finished]
    if course.stage(earlier.stage).trains:
        sessions = sessions[-1:]
    key = earlier.threshold, earlier.condition
    tracks = [track for session in sessions for track in track_thresholds(session).get(key, [])]
    threshold = pooled(track.level for track in tracks)
    if math.isnan(threshold):
        why = ", ".join(dict.fromkeys(track.note for track in tracks)) or "no finished session"
        raise NoThreshold(
            f"tasks.{task.name}.{earlier.key} needs the threshold of '{earlier.threshold}' in stage '{earlier.stage}', "
            f"and '{person.id}' has none ({why}). {_again(person, earlier)}."
        )
    return threshold


def own_thresholds(person: Person, course: Course, stage: Stage) -> dict[str, list[float]]:
    """Return the thresholds that a stage's tasks need, by label. Those that a session has used hold from then on."""
    thresholds = {}
    for task in (task for task in course.tasks_of(stage) if task.earlier):
        headers = (session.header for session in person.kept_sessions)
        used = (header.thresholds.get(task.label) for header in headers if isinstance(header, RunHeader))
        own = next(filter(None, used), None) or [_measured(person, course, task, earlier) for earlier in task.earlier]
        thresholds[task.label] = list(own)
    return thresholds


def own_tasks(person: Person, course: Course, stage: Stage) -> list[Task]:
    """Return a stage's tasks with a person's own values, or refuse with the reason."""
    thresholds = own_thresholds(person, course, stage)
    tasks = []
    for task in course.tasks_of(stage):
        try:
            tasks.append(task.with_earlier(thresholds[task.label]).checked() if task.earlier else task)
        except UserError as error:
            raise NoThreshold(
                f"tasks.{task.name} cannot be shown with the threshold of '{person.id}': {error} "
                f"{_again(person, task.earlier[0])} after excluding that session, or exclude the person."
            ) from None
    return tasks
