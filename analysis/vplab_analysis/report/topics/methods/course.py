"""The procedure of any design, from what is stored with the sessions: what was really shown, and really done."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vplab_core.errors import counted
from vplab_course.procedures.staircase import Staircase
from vplab_course.stages import TRAINING, Stage
from vplab_course.task import Task
from vplab_course.template import TemplateTask
from vplab_stimuli.stimulus import Stimulus

from vplab_analysis.measures.person import Setup
from vplab_analysis.report.phrases import capital, joined, percent, series
from vplab_analysis.report.topics.methods import scripted, template
from vplab_analysis.report.topics.methods.common import Aspects, Shown
from vplab_analysis.report.topics.methods.stimuli import either

ShownContrast = Callable[[dict[str, Any], float | None, Stimulus], float]
"""Given a stored rig and a task's own background, returns the contrast that the screen gave a stimulus."""
_FEEDBACK = {
    "screen": "a tick or a cross",
    "tone": "a tone",
    "colour": "the fixation point’s colour",
    "block": "each block’s score",
}


def _any_of(words: Iterable[str]) -> str:
    return series(dict.fromkeys(words), "or")


def _uncapitalised(sentence: str) -> str:
    return sentence if sentence.startswith("QUEST") else sentence[0].lower() + sentence[1:]


def _by_groups(sentences: dict[str, str]) -> str:
    """Join the sentences of groups, naming the groups only where they differ."""
    groups: dict[str, list[str]] = {}
    for group, sentence in sentences.items():
        groups.setdefault(sentence, []).append(group)
    if len(groups) == 1:
        return next(iter(groups))
    return " ".join(f"In {series(names)}, {_uncapitalised(sentence)}" for sentence, names in groups.items() if sentence)


def _taken(setup: Setup) -> list[Stage]:
    return [stage for stage in setup.course.taken if stage.name in setup.sessions]


def _shown(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> Shown[Any]:
    shown: Shown[Any] = Shown(tasks=[], rates=set(), contrasts=set(), drawn=set())
    for setup in setups:
        rigs = {json.dumps(sitting.rig): sitting.rig for sitting in setup.sittings}.values()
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


def _differences(
    said: Sequence[_Said], first: Sequence[_Said], first_title: str, aspects: Aspects[Any]
) -> Iterator[str]:
    """Yield the sentences in which a task differs from the first."""
    for own, other, otherwise in zip(said, first, aspects.values(), strict=True):
        same_in_each_row = own.by_row.items() <= other.by_row.items()
        same_for_everyone = len({*own.by_row.values(), *other.by_row.values()}) == 1
        if same_in_each_row or same_for_everyone:
            continue
        yield _by_groups(own.by_group) or otherwise
        if own.by_group.items() <= other.by_group.items():  # only the counterbalancing tells the tasks apart
            yield f"For each person, this differed from {first_title}."


def task_paragraphs(setups: Sequence[Setup], shown_contrast: ShownContrast) -> Iterator[str]:
    """Describe the first task in full, and each other by how it differs."""
    names = list(dict.fromkeys(name for setup in setups for stage in _taken(setup) for name in stage.tasks))
    titles = ["the trained task" if name == TRAINING else f"the task “{name}”" for name in names]
    first = _describe(names[0], setups, shown_contrast)
    opening = f"{capital(titles[0])} was as follows. " if len(names) > 1 else ""
    yield opening + joined(*(_by_groups(said.by_group) for said in first))
    for name, title in zip(names[1:], titles[1:], strict=True):
        said, aspects = _describe(name, setups, shown_contrast), _aspects(name, setups)
        if aspects is not _aspects(names[0], setups):
            yield f"{capital(title)} was as follows. " + joined(*(_by_groups(each.by_group) for each in said))
            continue
        differences = joined(*_differences(said, first, titles[0], aspects))
        opening = f"{capital(title)} was like {titles[0]}"
        yield f"{opening}, but for this. {differences}" if differences else f"{opening}."


def _tracks(stage: Stage, tasks: Sequence[Task]) -> str:
    text = counted(stage.tracks, "track")
    if any(task.condition for task in tasks):
        text += " of each condition"
    elif len(stage.tasks) > 1:
        text += " each"
    return f"{text}, {stage.mix}" if len(tasks) * stage.tracks > 1 else text


def _feedback(stage: Stage, tasks: Sequence[Task]) -> str:
    scored = [asked for task in tasks for asked in task.asked if asked.role != "rating"]
    told = [asked for asked in scored if asked.feedback != "none"]
    if not (stage.feedback and told):
        return "without feedback"
    names = dict.fromkeys(f"“{asked.question.name}”" for asked in told)
    only = f" on {series(names)} only" if len(told) < len(scored) and any(len(task.asked) > 1 for task in tasks) else ""
    return f"with {_any_of(_FEEDBACK[asked.feedback] for asked in told)} as feedback{only}"


def _stage(stage: Stage, setups: Sequence[Setup]) -> str:
    counts = sorted({setup.sessions[stage.name] for setup in setups})
    sessions = counted(counts[0], "session") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} sessions"
    courses = [setup.course for setup in setups]
    tasks = courses[0].tasks_of(courses[0].stage(stage.name))
    trials = either(course.main_trials(course.stage(stage.name)) for course in courses)
    if any(isinstance(task.procedure, Staircase) and task.procedure.reversals for task in tasks):
        trials = f"up to {trials}"
    text = f"The stage “{stage.name}” had {sessions} of {trials} trials"
    if stage.tasks != (stage.name,):
        names = _any_of(series(course.stage(stage.name).tasks) for course in courses)
        text += f" on {names} ({_tracks(stage, tasks)})"
    if stage.blocks > 1:
        text += f", in {stage.blocks} blocks"
        if stage.mix == "blocked" and len(tasks) * stage.tracks > 1:
            text += " a track"
    text += f", {_feedback(stage, tasks)}."
    if stage.criterion:
        text += (
            f" It went on until accuracy had risen by {percent(stage.criterion.min_li)} of its first value and was "
            f"stable, for at most {stage.criterion.max_sessions} sessions."
        )
    if stage.after_days:
        text += f" It was planned for {counted(stage.after_days, 'day')} after the session before."
    return text


def _stage_sentences(name: str, setups: Sequence[Setup]) -> Iterator[str]:
    """Describe a stage, if anyone took it: for each group where they differ, and with those that skip it."""
    takers = [setup for setup in setups if name in setup.sessions]
    if not takers:
        return
    groups: dict[str, list[Setup]] = {}
    for setup in takers:
        groups.setdefault(str(setup.group), []).append(setup)
    stages = {group: own[0].course.stage(name) for group, own in groups.items()}
    feedback = {_feedback(stages[group], own[0].course.tasks_of(stages[group])) for group, own in groups.items()}
    if len(set(stages.values())) == 1 and len(feedback) == 1:
        yield _stage(stages[str(takers[0].group)], takers)
    else:
        yield _by_groups({group: _stage(stages[group], own) for group, own in groups.items()})
    skipping = [setup for setup in setups if all(stage.name != name for stage in setup.course.taken)]
    if skipping:
        yield f"The group {series(dict.fromkeys(str(setup.group) for setup in skipping))} skipped it."


def course_paragraph(setups: Sequence[Setup]) -> str:
    """Describe the stages that anyone took, and the counterbalancing."""
    sentences: list[str] = []
    for name in dict.fromkeys(stage.name for setup in setups for stage in setup.course.stages):
        sentences += _stage_sentences(name, setups)
    assignments = len({setup.counterbalance for setup in setups})
    if assignments > 1:
        sentences.append(f"People were counterbalanced over {assignments} assignments.")
    return " ".join(sentences)


def _apparatus(rig: dict[str, Any], *, tracked: bool, own_background: bool) -> str:
    screen, luminance = rig["screen"], rig["luminance"]
    calibration = "was not calibrated, so contrasts are nominal"
    if luminance["grey"]:
        calibration = "was linearised with a photometer"
        if not own_background:
            calibration += f", and the background was {luminance['background']:g} cd/m²"
    tracker = f" An EyeLink sampled gaze at {rig['tracker']['rate_hz']} Hz." if tracked else ""
    return (
        f"Stimuli were shown with PsychoPy on a screen {screen['width_cm']:g} cm wide ({screen['width_px']} × "
        f"{screen['height_px']} px, {screen['refresh_hz']:g} Hz), viewed from {screen['distance_cm']:g} cm. "
        f"Its luminance {calibration}.{tracker}"
    )


def apparatus_sentences(setups: Sequence[Setup]) -> Iterator[str]:
    """Describe each screen and tracker that was used, and what timed the keys."""
    sittings = [sitting for setup in setups for sitting in setup.sittings]
    real = [sitting for sitting in sittings if sitting.rig and sitting.observer is None]
    own = all(task.trial.background is not None for setup in setups for task in setup.tasks)
    yield from dict.fromkeys(
        _apparatus(each.rig or {}, tracked=each.gaze == "eyelink", own_background=own) for each in real
    )
    if not real:
        yield f"The sessions ran on a virtual screen at {either((sitting.refresh_hz for sitting in sittings), ' Hz')}."
    clocks = {"key-queue": "by the operating system", "window": "to the nearest frame"}
    if used := [words for clock, words in clocks.items() if any(clock in setup.clocks for setup in setups)]:
        yield f"Key presses were timed {series(used, 'or')}."
    if clipped := max(setup.clipped for setup in setups):
        yield f"Up to {percent(clipped)} of a stimulus’s pixels lay beyond the screen’s range, and were clipped."
