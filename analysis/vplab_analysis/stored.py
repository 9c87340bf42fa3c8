"""The design that people were really run with, and where study.toml has changed since."""

from collections.abc import Iterator, Sequence
from typing import Any

from vplab_core.errors import UserError
from vplab_course.forms.form import Form, Plan
from vplab_course.groups import Group, Groups

from vplab_analysis.scores.person import Setup


def stored_design(setups: Sequence[Setup], today: Groups[Group]) -> Groups[Group]:
    """Return the short form's design with its groups and tests as they were run.

    A group's factors, and whether it is a control, only arrange the analysis. They are today's, while it is there.
    """
    designs = {str(setup.group): setup.plan.short.design for setup in reversed(setups) if setup.plan.short}
    if not designs:
        return today
    groups = []
    for group in today.groups:
        if group.name in designs:
            labels = {"name": group.name, "factors": group.factors, "control": group.control}
            group = designs[group.name].groups[0].model_copy(update=labels)
        groups.append(group)
    for name in sorted(designs.keys() - {group.name for group in groups}):
        gone = designs[name].groups[0]
        fits = gone.factors.keys() == today.main_groups[0].factors.keys()
        groups.append(gone.model_copy(update={"name": name, "control": not fits}))
    tests = {test.name: test for design in designs.values() for test in design.tests}
    return next(iter(designs.values())).model_copy(update={"groups": tuple(groups), "tests": tuple(tests.values())})


def _settings(plan: Plan) -> dict[str, Any]:
    """Return a person's settings, nested by the names that study.toml has for them."""
    if plan.short is None:
        data = plan.course.without_instructions().plain()
        tasks = {": ".join(filter(None, [task["name"], task["condition"]])): task for task in data["tasks"]}
        return data | {"tasks": tasks, "stages": {stage["name"]: stage for stage in data["stages"]}}
    data = plan.short.plain()
    design: dict[str, Any] = data.pop("design")
    group = {key: value for key, value in design["groups"][0].items() if key != "name"}
    return data | design | {"groups": group, "tests": {test["name"]: test for test in design["tests"]}}


def _differences(old: Any, new: Any, key: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield key


def changed_keys(setup: Setup, today: Form[Group]) -> tuple[str, ...]:
    """Return the keys in which study.toml now differs from what a person was run with."""
    try:
        current = today.plan(str(setup.group), setup.row, setup.reference_deg)
    except UserError:
        return (f"the group {setup.group}",)
    if (current.short is None) != (setup.plan.short is None):
        return ("its form",)
    return tuple(_differences(_settings(setup.plan), _settings(current), ""))
