"""The table of changes: one observer's improvement and transfer, from their measures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from vplab_course.criterion import Tally
from vplab_course.indices import learning_index, specificity_index, transfer_index
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course, Stage
from vplab_course.task import Measure
from vplab_participants.journals.entries import ImportHeader

from vplab_analysis.scores.cells import Key
from vplab_analysis.scores.measures import Measured

Index = Literal["transfer_index", "si"]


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
    index_kind: Index | None = None
    """Which index the design gives it. A person with no gain has none, and still counts in the group's."""
    trained_before: float = math.nan
    trained_after: float = math.nan


class Role(NamedTuple):
    """The part that a task and condition plays for one observer."""

    trained: bool
    against: Key | None = None
    """The trained task that an index compares with."""
    as_difficult: bool = True


def roles_in(course: Course) -> dict[Key, Role]:
    """Return the roles in a course."""
    roles = {}
    for task in course.tasks:
        role = Role(task.name in course.trained)
        if other := course.counterpart(task):
            role = Role(False, Key(other.name, other.condition), task.difficulty == other.difficulty)
        roles[Key(task.name, task.condition)] = role
    return roles


def imported_roles(headers: Sequence[ImportHeader], measures: Sequence[Measured]) -> dict[Key, Role]:
    """Return the roles in an import. A task is trained if it is named so, or if the stages leave no doubt."""
    places = {header.stage: header.place for header in headers}
    in_training = {row.task for row in measures if places[row.stage] == "training"}
    before_tests = in_training or {row.task for row in measures if places[row.stage] == "pretest"}
    trained = {name for header in headers for name in header.trained}
    if not trained and (len(before_tests) == 1 or (in_training and len(set(places.values())) > 1)):
        trained = before_tests
    keys, roles = dict.fromkeys(row.key for row in measures), {}
    for key in keys:
        alike = [other for other in keys if other.task in trained and other.condition in (key.condition, "")]
        roles[key] = Role(True) if key.task in trained else Role(False, alike[0] if len(alike) == 1 else None)
    return roles


def _value(sessions: Sequence[Measured]) -> float:
    if sessions[0].measure == "threshold":
        return pooled(row.usable_threshold for row in sessions)
    return Tally(sum(row.n_correct for row in sessions), sum(row.n_scored for row in sessions)).accuracy


class _Step(NamedTuple):
    change: Change
    has_baseline: bool


def _steps(stages: Sequence[Stage], rows: Sequence[Measured], role: Role, late_from: float) -> Iterator[_Step]:
    """Compare each stage of one task with its baseline: the last pre-test, or else the first training session.

    A session from number `late_from` on is no baseline, even in a training stage.
    """
    first_training = next((index for index, stage in enumerate(stages) if stage.trains), None)
    before: float | None = None
    for index, stage in enumerate(stages):
        if not (sessions := [row for row in rows if row.stage == stage.name]):
            continue
        is_pretest = before is None if first_training is None else index < first_training
        if is_pretest:
            before = _value(sessions)
            continue
        if before is None and stage.trains and sessions[0].session < late_from:
            before = _value([sessions.pop(0)])
        if sessions:
            last, start = sessions[-1], math.nan if before is None else before
            after = _value([last] if stage.trains else sessions)
            improvement = learning_index(start, after, thresholds=last.measure == "threshold")
            change = Change(
                last.task, last.condition, stage.name, role.trained, last.measure, start, after, improvement
            )
            yield _Step(change, has_baseline=before is not None)


def _with_index(step: _Step, role: Role, anchor: Change | None) -> Change:
    """Add an untrained task's index. `anchor` is the trained task's change by the same stage."""
    if role.against is None:
        return step.change._replace(note="no trained task to compare with")
    change = step.change._replace(compared_with=role.against.task)
    if anchor is None or math.isnan(anchor.improvement):
        return change._replace(note="the trained task's change is not measured")
    if anchor.measure != change.measure:
        return change._replace(note="the trained task has another measure")
    change = change._replace(trained_before=anchor.before, trained_after=anchor.after)
    if step.has_baseline:
        value = transfer_index(change.improvement, anchor.improvement)
        change = change._replace(index_kind="transfer_index", transfer_index=value)
    elif role.as_difficult:
        value = specificity_index(anchor.before, anchor.after, change.after, thresholds=change.measure == "threshold")
        change = change._replace(index_kind="si", si=value)
    else:
        return change._replace(note="not as difficult as the trained task, so compare the groups on it")
    if not math.isnan(value):
        return change
    missing = math.isnan(change.improvement if step.has_baseline else change.after)
    return change._replace(note="a threshold is missing" if missing else "no gain on the trained task")


def changes_of(stages: Sequence[Stage], roles: Mapping[Key, Role], measures: Sequence[Measured]) -> list[Change]:
    """Return one observer's changes. `stages` has those that they skip too."""
    order = [stage.name for stage in stages]
    counted = {key: [row for row in measures if row.counted and row.key == key] for key in roles}
    steps = {}
    for key, role in roles.items():
        trained = counted[role.against] if role.against else []
        late_from = trained[-1].session if len(trained) > 1 else math.inf
        steps[key] = list(_steps(stages, counted[key], role, late_from))
    changes = []
    for key, role in roles.items():
        for step in steps[key]:
            anchors = [other.change for other in steps[role.against]] if role.against else []
            so_far = [other for other in anchors if order.index(other.stage) <= order.index(step.change.stage)]
            changes.append(step.change if role.trained else _with_index(step, role, so_far[-1] if so_far else None))
    return changes
