"""The table of changes: one observer's improvement and transfer, from their measures."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vplab_course.criterion import Tally
from vplab_course.forms.design import TRAINING
from vplab_course.indices import learning_index, specificity_index, transfer_index
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course, Stage
from vplab_course.task import Measure

from vplab_analysis.measures import Measured

Key = tuple[str, str]
"""A task's name and its condition."""


class Change(NamedTuple):
    """One task and condition, in a stage after its baseline."""

    task: str
    condition: str
    stage: str
    trained: bool
    measure: Measure
    before: float
    after: float
    improvement: float
    transfer_index: float = math.nan
    si: float = math.nan
    compared_with: str | None = None
    note: str = ""
    """Why an untrained task has no index."""


class _Role(NamedTuple):
    trained: bool
    against: Key | None = None
    """The trained task that an index compares with."""
    as_difficult: bool = True


def _roles(course: Course | None, measures: Sequence[Measured]) -> dict[Key, _Role]:
    if course is None:  # imported sessions have one task each, which has the name of their stage
        return {(row.task, ""): _Role(row.task == TRAINING, (TRAINING, "")) for row in measures}
    roles = {}
    for task in course.tasks:
        role = _Role(task.name in course.trained)
        if other := course.counterpart(task):
            role = _Role(False, (other.name, other.condition), task.difficulty == other.difficulty)
        roles[task.name, task.condition] = role
    return roles


def _value(sessions: Sequence[Measured]) -> float:
    if sessions[0].measure == "threshold":
        return pooled(row.threshold for row in sessions)
    return Tally(sum(row.n_correct for row in sessions), sum(row.n_scored for row in sessions)).accuracy


def _steps(stages: Sequence[Stage], rows: Sequence[Measured], *, trained: bool) -> Iterator[Change]:
    """Compare each stage of one task with its baseline: the last pre-test, or else the first training session."""
    first_training = next((index for index, stage in enumerate(stages) if stage.trains), None)
    before: float | None = None
    for index, stage in enumerate(stages):
        if not (sessions := [row for row in rows if row.stage == stage.name]):
            continue
        is_pretest = before is None if first_training is None else index < first_training
        if is_pretest:
            before = _value(sessions)
            continue
        if before is None and stage.trains:
            before = _value([sessions.pop(0)])
        if sessions:
            last, start = sessions[-1], math.nan if before is None else before
            after = _value([last] if stage.trains else sessions)
            improvement = learning_index(start, after, thresholds=last.measure == "threshold")
            yield Change(last.task, last.condition, stage.name, trained, last.measure, start, after, improvement)


def _with_index(change: Change, role: _Role, anchor: Change | None, *, pretested: bool) -> Change:
    """Add an untrained task's index. `anchor` is the trained task's change by the same stage."""
    if role.against is None:
        return change._replace(note="no trained task to compare with")
    change = change._replace(compared_with=role.against[0])
    if anchor is None or math.isnan(anchor.improvement):
        return change._replace(note="the trained task's change is not measured")
    if anchor.measure != change.measure:
        return change._replace(note="the trained task has another measure")
    if pretested:
        index = transfer_index(change.improvement, anchor.improvement)
        change = change._replace(transfer_index=index)
    elif role.as_difficult:
        index = specificity_index(anchor.before, anchor.after, change.after, thresholds=change.measure == "threshold")
        change = change._replace(si=index)
    else:
        return change._replace(note="not as difficult as the trained task, so compare the groups on it")
    if not math.isnan(index):
        return change
    missing = math.isnan(change.improvement if pretested else change.after)
    return change._replace(note="a threshold is missing" if missing else "no gain on the trained task")


def changes_of(stages: Sequence[Stage], course: Course | None, measures: Sequence[Measured]) -> list[Change]:
    """Return one observer's changes. `stages` has those that they skip too, and an import has no `course`."""
    roles, order = _roles(course, measures), [stage.name for stage in stages]
    counted = {key: [row for row in measures if row.counted and (row.task, row.condition) == key] for key in roles}
    steps = {key: list(_steps(stages, counted[key], trained=role.trained)) for key, role in roles.items()}
    changes = []
    for key, role in roles.items():
        pretested = any(row.stage not in {change.stage for change in steps[key]} for row in counted[key])
        for change in steps[key]:
            if role.trained:
                changes.append(change)
                continue
            anchors = steps.get(role.against, []) if role.against else []
            so_far = [other for other in anchors if order.index(other.stage) <= order.index(change.stage)]
            changes.append(_with_index(change, role, so_far[-1] if so_far else None, pretested=pretested))
    return changes
