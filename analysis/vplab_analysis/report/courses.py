"""Methods for courses in the long form. Where people's settings differ, all of their values are given."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from vplab_core.settings import toml_value
from vplab_course.task import Task

from vplab_analysis.people import Setup
from vplab_analysis.report.page import Section

_MOST_VALUES = 8


def _values(values: Iterable[Any]) -> str:
    distinct = {value if isinstance(value, str) else toml_value(value): value for value in values if value is not None}
    if len(distinct) > _MOST_VALUES and all(isinstance(value, int | float) for value in distinct.values()):
        return f"{min(distinct.values()):g} to {max(distinct.values()):g}"
    return " or ".join(f"{value:.4g}" if isinstance(value, float) else text for text, value in distinct.items())


def _sentence(name: str, tasks: Sequence[Task]) -> str:
    adapted = [task for task in tasks if task.adapt]
    level = "the difference in it"
    if adapted:
        level = f"{_values(t.adapt for t in adapted)}, at a difference of {_values(t.difference for t in adapted)}"
    return (
        f"In {name}, people judged the {_values(t.judge for t in tasks)} of a "
        f"{_values(t.stimulus.kind for t in tasks)} stimulus in {_values(t.trial.intervals for t in tasks)} "
        f"interval(s), and answered by {_values(t.trial.answer for t in tasks)}. "
        f"Fixation was {_values(t.trial.fixation for t in tasks)}. "
        f"The level was {level}, and its procedure was {_values(t.procedure.kind for t in tasks)}."
    )


def _settings(tasks: Sequence[Task]) -> dict[str, str]:
    tables = {
        "stimulus": [variant.values() for task in tasks for variant in task.variants],
        "trial": [task.trial.plain() for task in tasks],
        "procedure": [task.procedure.plain() for task in tasks],
    }
    return {
        f"{table}.{key}": _values(row.get(key) for row in rows)
        for table, rows in tables.items()
        for key in dict.fromkeys(key for row in rows for key in row)
    }


def describe_courses(section: Section, setups: Sequence[Setup]) -> None:
    """Add the tasks, the stages and every setting."""
    tasks: dict[str, list[Task]] = {}
    for setup in setups:
        for task in setup.plan.course.tasks:
            tasks.setdefault(task.name, []).append(task)
    section.add("text", " ".join(_sentence(name, own) for name, own in tasks.items()))
    stages = pd.DataFrame(
        {
            "group": setup.group,
            "stage": stage.name,
            "kind": stage.kind,
            "tasks": ", ".join(stage.tasks),
            "tracks": stage.tracks,
            "mix": stage.mix,
            "sessions": f"up to {stage.most_sessions}" if stage.criterion else str(stage.most_sessions),
            "feedback": stage.feedback,
        }
        for setup in sorted(setups, key=lambda setup: str(setup.group))
        for stage in setup.plan.course.taken
    )
    section.table(stages.groupby(list(stages), sort=False).size().rename("people").reset_index(), "The stages")
    settings = pd.DataFrame({name: _settings(own) for name, own in tasks.items()})
    section.table(settings.rename_axis("the setting").reset_index(), "Every setting, as stored", folded=True)
