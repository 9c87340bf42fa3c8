"""A paragraph on each task, written from what is stored with the sessions, so that it says what was really shown."""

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
"""A function that takes a stored rig, a task's own background and a stimulus, and returns the contrast that the screen
really gave that stimulus."""


def _stages_taken(setup: Setup) -> list[Stage]:
    return [stage for stage in setup.course.taken if stage.name in setup.sessions]


def _task_as_shown(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> TaskAsShown[Any]:
    """Gather a task from each person's setup, with the refresh rates and the contrasts of their screens."""
    shown: TaskAsShown[Any] = TaskAsShown(tasks=[], refresh_rates_hz=set(), contrasts=set(), orientation_drawn=set())
    for setup in setups:
        # A browser's screen has no measured luminance, so its contrasts stay nominal.
        measured = (None if sitting.browser else sitting.rig for sitting in setup.sittings)
        rigs = {json.dumps(rig): rig for rig in measured}.values()
        shown.refresh_rates_hz.update(sitting.refresh_hz for sitting in setup.sittings)
        for task in (task for task in setup.tasks if task.name == name):
            shown.tasks.append(task)
            if not isinstance(task, TemplateTask):
                continue
            for rig, variant in itertools.product(rigs, task.variants):
                shown.contrasts.add(shown_contrast(rig, task.trial.background, variant) if rig else variant.contrast)
            shown.orientation_drawn.add(task.stimulus.values().get("orientation_deg") == setup.reference_deg)
    return shown


def _aspects(name: str, setups: Sequence[Setup]) -> Aspects[Any]:
    task = next(task for setup in setups for task in setup.tasks if task.name == name)
    return template.ASPECTS if isinstance(task, TemplateTask) else scripted.ASPECTS


class _AspectText(NamedTuple):
    """The sentences on one aspect of one task."""

    by_group: dict[str, str]
    by_row: dict[tuple[str, str], str]
    """The same for each group and row of the counterbalancing."""


def _describe(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> list[_AspectText]:
    """Return the sentences on each aspect of the task with this name."""
    groups: dict[str, list[Setup]] = {}
    rows: dict[tuple[str, str], list[Setup]] = {}
    for setup in setups:
        if any(name in stage.tasks for stage in _stages_taken(setup)):
            groups.setdefault(str(setup.group), []).append(setup)
            rows.setdefault((str(setup.group), setup.counterbalance), []).append(setup)
    by_group = {key: _task_as_shown(name, members, shown_contrast) for key, members in groups.items()}
    by_row = {key: _task_as_shown(name, members, shown_contrast) for key, members in rows.items()}
    return [
        _AspectText(
            by_group={key: aspect(shown) for key, shown in by_group.items()},
            by_row={key: aspect(shown) for key, shown in by_row.items()},
        )
        for aspect in _aspects(name, setups)
    ]


def _differing(aspect: _AspectText, first: _AspectText) -> dict[str, str]:
    """Return, by group, the sentences of an aspect that are not also true of the first task."""
    first_texts = set(first.by_row.values())
    differing: dict[str, str] = {}
    for group, text in aspect.by_group.items():
        first_lines = first.by_group.get(group, next(iter(first_texts)) if len(first_texts) == 1 else "").splitlines()
        # A value that the counterbalancing swaps between the tasks differs within each row, but not over the group.
        swapped = {
            place
            for key, in_row in aspect.by_row.items()
            for place, (ours, theirs) in enumerate(
                zip(in_row.splitlines(), first.by_row.get(key, "").splitlines(), strict=False)
            )
            if key[0] == group and ours != theirs
        }
        lines = []
        for place, line in enumerate(text.splitlines()):
            if line not in first_lines:
                lines.append(line)
            elif place in swapped:
                lines.append(f"{line.removesuffix('.')}, which for each person differed between the two tasks.")
        differing[group] = " ".join(lines)
    return differing


def _differences(
    sample: Sample, texts: Sequence[_AspectText], first: Sequence[_AspectText], aspects: Aspects[Any]
) -> Iterator[str]:
    """Yield the sentences in which a task differs from the first."""
    for aspect, first_aspect, otherwise in zip(texts, first, aspects.values(), strict=True):
        if any(aspect.by_group.values()):
            yield by_groups(sample, _differing(aspect, first_aspect))
        elif any(first_aspect.by_group.values()):
            yield otherwise


def _in_full(sample: Sample, texts: Sequence[_AspectText]) -> str:
    return joined(*(by_groups(sample, each.by_group) for each in texts)).replace("\n", " ")


def task_paragraphs(sample: Sample, setups: Sequence[Setup], shown_contrast: ShownContrast) -> Iterator[str]:
    """Describe the first task in full, and each other by how it differs."""
    names = list(dict.fromkeys(name for setup in setups for stage in _stages_taken(setup) for name in stage.tasks))
    titles = [task_called(sample, name) for name in names]
    titles = [f"the task {title}" if title.startswith("“") else title for title in titles]
    first = _describe(names[0], setups, shown_contrast)
    opening = f"There were {len(names)} tasks, of which this paragraph describes {titles[0]}." if len(names) > 1 else ""
    yield joined(opening, _in_full(sample, first))
    for name, title in zip(names[1:], titles[1:], strict=True):
        texts, aspects = _describe(name, setups, shown_contrast), _aspects(name, setups)
        if aspects is not _aspects(names[0], setups):
            yield f"{capital(title)} was as follows. {_in_full(sample, texts)}"
        elif differences := joined(*_differences(sample, texts, first, aspects)):
            yield f"{capital(title)} differed from {titles[0]} only as follows. {differences}"
        else:
            yield f"{capital(title)} was the same as {titles[0]}."
