"""Telling whether a group in study.toml is a person's own group under a new name, or a different group."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.stages import Course

from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person


def _settings(course: Course) -> dict[str, Any]:
    plain = course.without_instructions()
    return {
        "stages": {stage.name: stage.plain() for stage in plain.stages},
        "tasks": {task.label: task.plain() for task in plain.tasks},
    }


def _count_changes(stored: Any, current: Any) -> int:
    if isinstance(stored, dict) and isinstance(current, dict):
        return sum(_count_changes(stored.get(key), current.get(key)) for key in stored.keys() | current.keys())
    return int(stored != current)


def _distance(person: Person, course: Course, design: Design, group: str) -> float:
    """Count the settings in which a group of the current design differs from a person's course.

    Stages and tasks that were added since do not count.
    """
    _, reference_deg = person.seed_and_reference
    try:
        current = _settings(design.course(group, design.row_in_turn(1) | person.counterbalance, reference_deg))
    except UserError:  # their row of the counterbalancing no longer fits
        return math.inf
    return sum(
        _count_changes(stored, current[part].get(name))
        for part, by_name in _settings(course).items()
        for name, stored in by_name.items()
    )


def _contemporaries(person: Person, people: Sequence[Person]) -> set[str | None]:
    """Return the groups that existed at the same time as the person's own, and so cannot be its new name.

    These are the groups that someone joined while study.toml still had the person's group.
    """
    joined = [(each.enrolment.group, datetime.fromisoformat(at)) for each in people if (at := each.enrolment.at)]
    seen = [time for group, time in joined if group == person.group]
    if person.kept_sessions:  # a first session is planned from study.toml, so the group was still there
        seen.append(datetime.fromisoformat(person.kept_sessions[0].header.at))
    return {group for group, time in joined if seen and time < max(seen)} - set(person.group_names)


def names_today(person: Person, design: Design, people: Sequence[Person]) -> list[str]:
    """Return the groups of study.toml that may be a person's own under another name.

    They are the groups that have the person's course. If none has, and the old name is gone from the file, they are the
    new groups whose course comes nearest to it.
    """
    names = [group.name for group in design.groups]
    headers = [session.header for session in person.kept_sessions or person.readable_sessions]
    distances = dict.fromkeys(names, math.inf)
    if headers and isinstance(last := headers[-1], RunHeader):
        distances = {name: _distance(person, last.course, design, name) for name in names}
    alike = [name for name in names if not distances[name]]
    if alike or person.group in names:
        return alike
    others = _contemporaries(person, [each for each in people if each.source != "imported"])
    new = {name: distance for name, distance in distances.items() if name not in others}
    return [name for name, distance in new.items() if distance == min(new.values())]
