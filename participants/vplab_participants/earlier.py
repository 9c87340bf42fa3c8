"""Looking up a person's earlier thresholds, for the tasks that set a value from one."""

import math

from vplab_core.errors import UserError
from vplab_course.earlier import NoThreshold, ThresholdValue
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course, Stage
from vplab_course.task import Task

from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import track_thresholds


def _advice_to_remeasure(person: Person, earlier: ThresholdValue) -> str:
    return f"Measure it again with `vplab run STUDY {person.id} --stage {earlier.stage} --reason TEXT`"


def _threshold(person: Person, course: Course, task: Task, earlier: ThresholdValue) -> float:
    """Return a threshold, pooled over the tracks of all sessions of a test, or of the last session of a training."""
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
            f"and '{person.id}' has none ({why}). {_advice_to_remeasure(person, earlier)}."
        )
    return threshold


def own_thresholds(person: Person, course: Course, stage: Stage) -> dict[str, list[float]]:
    """Return the thresholds that a stage's tasks need, by the task's label.

    Once a session has used a threshold, all later sessions use the same value.
    """
    thresholds = {}
    for task in (task for task in course.tasks_of(stage) if task.earlier):
        headers = (session.header for session in person.kept_sessions)
        used = (header.thresholds.get(task.label) for header in headers if isinstance(header, RunHeader))
        own = next(filter(None, used), None) or [_threshold(person, course, task, earlier) for earlier in task.earlier]
        thresholds[task.label] = list(own)
    return thresholds


def own_tasks(person: Person, course: Course, stage: Stage) -> list[Task]:
    """Return a stage's tasks with the person's own thresholds filled in, or refuse if that is not possible."""
    thresholds = own_thresholds(person, course, stage)
    tasks = []
    for task in course.tasks_of(stage):
        try:
            tasks.append(task.with_earlier(thresholds[task.label]).checked() if task.earlier else task)
        except UserError as error:
            raise NoThreshold(
                f"tasks.{task.name} cannot be shown with the threshold of '{person.id}': {error} "
                f"{_advice_to_remeasure(person, task.earlier[0])} after excluding that session, or exclude the person."
            ) from None
    return tasks
