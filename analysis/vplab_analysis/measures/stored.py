"""Where study.toml has changed since a person began."""

from collections.abc import Iterator
from typing import Any

from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.stages import Course

from vplab_analysis.measures.person import Setup


def _settings(course: Course) -> dict[str, Any]:
    """Return a person's settings, nested by the names that study.toml has for them."""
    data = course.without_instructions().plain()
    tasks = {": ".join(filter(None, [task["name"], task["condition"]])): task for task in data["tasks"]}
    return data | {"tasks": tasks, "stages": {stage["name"]: stage for stage in data["stages"]}}


def _differences(old: Any, new: Any, key: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield key


def changed_keys(setup: Setup, today: Design) -> tuple[str, ...]:
    """Return the keys in which study.toml now differs from what a person was run with."""
    try:
        current = today.course(str(setup.group), setup.row, setup.reference_deg)
    except UserError:
        return (f"the group {setup.group}",)
    return tuple(_differences(_settings(setup.course), _settings(current), ""))
