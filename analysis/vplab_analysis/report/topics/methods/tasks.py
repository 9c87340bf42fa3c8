"""Each task, from what is stored with the sessions: what was really shown."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from vplab_course.stages import Stage
from vplab_course.template import TemplateTask
from vplab_stimuli.stimulus import Stimulus

from vplab_analysis.measures.person import Setup
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import capital, joined, task_called
from vplab_analysis.report.topics.methods import scripted, template
from vplab_analysis.report.topics.methods.common import Aspects, TaskAsShown, by_groups

ShownContrast = Callable[[dict[str, Any], float | None, Stimulus], float]
"""Given a stored rig and a task's own background, returns the contrast that the screen gave a stimulus."""


def _taken(setup: Setup) -> list[Stage]:
    return [stage for stage in setup.course.taken if stage.name in setup.sessions]


def _shown(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> TaskAsShown[Any]:
    shown: TaskAsShown[Any] = TaskAsShown(tasks=[], rates=set(), contrasts=set(), drawn=set())
    for setup in setups:
        measured = (None if sitting.browser else sitting.rig for sitting in setup.sittings)  # else it is nominal
        rigs = {json.dumps(rig): rig for rig in measured}.values()
        shown.rates.update(sitting.refresh_hz for sitting in setup.sittings)
        for task in (task for task in setup.tasks if task.name == name):
            shown.tasks.append(task)
            if not isinstance(task, TemplateTask):
                continue
            for rig, variant in itertools.product(rigs, task.variants):
                shown.contrasts.add(shown_contrast(rig, task.trial.background, variant) if rig else variant.contrast)
            shown.drawn.add(task.stimulus.values().get("orientation_deg") == setup.reference_deg)
    return shown


def _aspects(name: str, setups: Sequence[Setup]) -> Aspects[Any]:
    task = next(task for setup in setups for task in setup.tasks if task.name == name)
    return template.ASPECTS if isinstance(task, TemplateTask) else scripted.ASPECTS


class _Said(NamedTuple):
    """One aspect of one task."""

    by_group: dict[str, str]
    by_row: dict[tuple[str, str], str]
    """By group and row of the counterbalancing."""


def _describe(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> list[_Said]:
    groups: dict[str, list[Setup]] = {}
    rows: dict[tuple[str, str], list[Setup]] = {}
    for setup in setups:
        if any(name in stage.tasks for stage in _taken(setup)):
            groups.setdefault(str(setup.group), []).append(setup)
            rows.setdefault((str(setup.group), setup.counterbalance), []).append(setup)
    by_group = {key: _shown(name, own, shown_contrast) for key, own in groups.items()}
    by_row = {key: _shown(name, own, shown_contrast) for key, own in rows.items()}
    return [
        _Said(
            by_group={key: aspect(shown) for key, shown in by_group.items()},
            by_row={key: aspect(shown) for key, shown in by_row.items()},
        )
        for aspect in _aspects(name, setups)
    ]


def _differing(own: _Said, first: _Said) -> dict[str, str]:
    """Return, by group, the sentences of an aspect that are not also true of the first task."""
    everyones = set(first.by_row.values())
    differing: dict[str, str] = {}
    for group, text in own.by_group.items():
        alike = first.by_group.get(group, next(iter(everyones)) if len(everyones) == 1 else "").splitlines()
        # What the counterbalancing swaps between the tasks differs in each row, and is alike over all rows.
        swapped = {
            place
            for key, in_row in own.by_row.items()
            for place, (ours, theirs) in enumerate(
                zip(in_row.splitlines(), first.by_row.get(key, "").splitlines(), strict=False)
            )
            if key[0] == group and ours != theirs
        }
        lines = []
        for place, line in enumerate(text.splitlines()):
            if line not in alike:
                lines.append(line)
            elif place in swapped:
                lines.append(f"{line.removesuffix('.')}, which for each person differed between the two tasks.")
        differing[group] = " ".join(lines)
    return differing


def _differences(sample: Sample, said: Sequence[_Said], first: Sequence[_Said], aspects: Aspects[Any]) -> Iterator[str]:
    """Yield the sentences in which a task differs from the first."""
    for own, other, otherwise in zip(said, first, aspects.values(), strict=True):
        if any(own.by_group.values()):
            yield by_groups(sample, _differing(own, other))
        elif any(other.by_group.values()):
            yield otherwise


def _in_full(sample: Sample, said: Sequence[_Said]) -> str:
    return joined(*(by_groups(sample, each.by_group) for each in said)).replace("\n", " ")


def task_paragraphs(sample: Sample, setups: Sequence[Setup], shown_contrast: ShownContrast) -> Iterator[str]:
    """Describe the first task in full, and each other by how it differs."""
    names = list(dict.fromkeys(name for setup in setups for stage in _taken(setup) for name in stage.tasks))
    titles = [task_called(sample, name) for name in names]
    titles = [f"the task {title}" if title.startswith("“") else title for title in titles]
    first = _describe(names[0], setups, shown_contrast)
    opening = f"There were {len(names)} tasks, of which this paragraph describes {titles[0]}." if len(names) > 1 else ""
    yield joined(opening, _in_full(sample, first))
    for name, title in zip(names[1:], titles[1:], strict=True):
        said, aspects = _describe(name, setups, shown_contrast), _aspects(name, setups)
        if aspects is not _aspects(names[0], setups):
            yield f"{capital(title)} was as follows. {_in_full(sample, said)}"
        elif differences := joined(*_differences(sample, said, first, aspects)):
            yield f"{capital(title)} differed from {titles[0]} only as follows. {differences}"
        else:
            yield f"{capital(title)} was the same as {titles[0]}."
