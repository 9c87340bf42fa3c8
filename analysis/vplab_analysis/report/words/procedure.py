"""The procedure of any design, from what is stored with the sessions: what was really shown, and really done."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vplab_core.errors import counted, listed
from vplab_core.storage.files import natural_key
from vplab_course.forms.design import TRAINING
from vplab_course.procedures.staircase import Staircase
from vplab_course.stages import Stage
from vplab_stimuli.stimulus import Stimulus

from vplab_analysis.report.words.phrases import capital, percent, series
from vplab_analysis.report.words.task import ASPECTS, Shown, either
from vplab_analysis.scores.person import Setup

ShownContrast = Callable[[dict[str, Any], Stimulus], float]
"""Given a stored rig, returns the contrast that its screen gave a stimulus."""


def _words(words: Iterable[str]) -> str:
    return series(dict.fromkeys(words), "or")


def _by_groups(sentences: dict[str, str]) -> str:
    """Join the sentences of groups, naming the groups only where they differ."""
    groups: dict[str, list[str]] = {}
    for group, sentence in sentences.items():
        groups.setdefault(sentence, []).append(group)
    if len(groups) == 1:
        return next(iter(groups))
    uncapitalised = {s: s if s.startswith("QUEST") else s[0].lower() + s[1:] for s in groups if s}
    return " ".join(f"In {series(groups[sentence])}, {text}" for sentence, text in uncapitalised.items())


def _taken(setup: Setup) -> list[Stage]:
    return [stage for stage in setup.plan.course.taken if stage.name in setup.sessions]


def _shown(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> Shown:
    shown = Shown(tasks=[], rates=set(), contrasts=set(), drawn=set())
    for setup in setups:
        rigs = {json.dumps(sitting.rig): sitting.rig for sitting in setup.sittings}.values()
        shown.rates.update(sitting.refresh_hz for sitting in setup.sittings)
        for task in (task for task in setup.plan.course.tasks if task.name == name):
            shown.tasks.append(task)
            shown.contrasts.update(shown_contrast(rig, v) if rig else v.contrast for v in task.variants for rig in rigs)
            shown.drawn.add(task.stimulus.values().get("orientation_deg") == setup.reference_deg)
    return shown


class _Said(NamedTuple):
    """One aspect of one task."""

    by_group: dict[str, str]
    by_row: dict[tuple[str, str], str]
    """By group and row of the counterbalancing."""


def _describe(name: str, setups: Sequence[Setup], shown_contrast: ShownContrast) -> list[_Said]:
    groups: dict[str, list[Setup]] = {}
    rows: dict[tuple[str, str], list[Setup]] = {}
    for setup in (setup for setup in setups if any(name in stage.tasks for stage in _taken(setup))):
        groups.setdefault(str(setup.group), []).append(setup)
        rows.setdefault((str(setup.group), setup.counterbalance), []).append(setup)
    by_group = {key: _shown(name, own, shown_contrast) for key, own in groups.items()}
    by_row = {key: _shown(name, own, shown_contrast) for key, own in rows.items()}
    return [
        _Said({key: aspect(shown) for key, shown in by_group.items()}, {key: aspect(s) for key, s in by_row.items()})
        for aspect in ASPECTS
    ]


def _differences(said: Sequence[_Said], first: Sequence[_Said], first_title: str) -> Iterator[str]:
    for own, other, otherwise in zip(said, first, ASPECTS.values(), strict=True):
        if own.by_row.items() <= other.by_row.items() or len({*own.by_row.values(), *other.by_row.values()}) == 1:
            continue
        yield _by_groups(own.by_group) or otherwise
        if own.by_group.items() <= other.by_group.items():
            yield f"For each person, this differed from {first_title}."


def task_paragraphs(setups: Sequence[Setup], shown_contrast: ShownContrast) -> Iterator[str]:
    """Describe the first task in full, and each other by how it differs."""
    names = list(dict.fromkeys(name for setup in setups for stage in _taken(setup) for name in stage.tasks))
    titles = ["the trained task" if name == TRAINING else f"the task “{name}”" for name in names]
    first = _describe(names[0], setups, shown_contrast)
    opening = f"{capital(titles[0])} was as follows. " if len(names) > 1 else ""
    yield opening + " ".join(filter(None, (_by_groups(said.by_group) for said in first)))
    for name, title in zip(names[1:], titles[1:], strict=True):
        differences = " ".join(filter(None, _differences(_describe(name, setups, shown_contrast), first, titles[0])))
        opening = f"{capital(title)} was like {titles[0]}"
        yield f"{opening}, but for this. {differences}" if differences else f"{opening}."


def _stage(stage: Stage, setups: Sequence[Setup]) -> str:
    counts = sorted({setup.sessions[stage.name] for setup in setups})
    sessions = counted(counts[0], "session") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} sessions"
    courses = [(setup.plan.course, setup.plan.course.stage(stage.name)) for setup in setups]
    trials = either(course.main_trials(own) for course, own in courses)
    tasks = courses[0][0].tasks_of(courses[0][1])
    most = "up to " if any(isinstance(t.procedure, Staircase) and t.procedure.reversals for t in tasks) else ""
    text = f"the stage “{stage.name}” had {sessions} of {most}{trials} trials"
    if stage.tasks != (stage.name,):
        names = _words(series(own.tasks) for _, own in courses)
        each = " of each condition" if any(task.condition for task in tasks) else " each" if stage.tasks[1:] else ""
        mix = f", {stage.mix}" if len(tasks) * stage.tracks > 1 else ""
        text += f" on {names} ({counted(stage.tracks, 'track')}{each}{mix})"
    if stage.blocks > 1:
        text += f", in {stage.blocks} blocks" + (
            " a track" if stage.mix == "blocked" and len(tasks) * stage.tracks > 1 else ""
        )
    marks = _words("a tone" if task.trial.feedback == "tone" else "a tick or a cross" for task in tasks)
    text += f", with {marks} as feedback" if stage.feedback else ", without feedback"
    if criterion := stage.criterion:
        text += (
            f". It went on until accuracy had risen by {percent(criterion.min_li)} of its first value and was "
            "stable, for "
            f"at most {criterion.max_sessions} sessions"
        )
    if stage.after_days:
        text += f". It was planned for {counted(stage.after_days, 'day')} after the session before"
    return capital(text) + "."


def course_paragraph(setups: Sequence[Setup]) -> str:
    """Describe the stages that anyone took, and the counterbalancing."""
    sentences = []
    for name in dict.fromkeys(stage.name for setup in setups for stage in setup.plan.course.stages):
        takers = [setup for setup in setups if name in setup.sessions]
        groups = {str(setup.group): [other for other in takers if other.group == setup.group] for setup in takers}
        stages = {group: own[0].plan.course.stage(name) for group, own in groups.items()}
        if len(set(stages.values())) == 1:
            sentences.append(_stage(stages[str(takers[0].group)], takers))
        elif stages:
            sentences.append(_by_groups({group: _stage(stages[group], own) for group, own in groups.items()}))
        skipping = {str(s.group): None for s in setups if name not in (stage.name for stage in s.plan.course.taken)}
        if stages and skipping:
            sentences.append(f"The group {series(skipping)} skipped it.")
    if (rows := len({setup.counterbalance for setup in setups})) > 1:
        sentences.append(f"People were counterbalanced over {rows} assignments.")
    return " ".join(sentences)


def _apparatus(rig: dict[str, Any], *, tracked: bool) -> str:
    screen, luminance = rig["screen"], rig["luminance"]
    light = "Its luminance was not calibrated, so contrasts are nominal."
    if luminance["grey"]:
        light = (
            f"Its luminance was linearised with a photometer, and the background was {luminance['background']:g} cd/m²."
        )
    tracker = f" An EyeLink sampled gaze at {rig['tracker']['rate_hz']} Hz." if tracked else ""
    return (
        f"Stimuli were shown with PsychoPy on a screen {screen['width_cm']:g} cm wide ({screen['width_px']} × "
        f"{screen['height_px']} px, {screen['refresh_hz']:g} Hz), viewed from {screen['distance_cm']:g} cm. "
        f"{light}{tracker}"
    )


def apparatus_sentences(setups: Sequence[Setup]) -> Iterator[str]:
    """Describe each screen and tracker that was used, and what timed the keys."""
    sittings = [sitting for setup in setups for sitting in setup.sittings]
    real = [sitting for sitting in sittings if sitting.rig and sitting.observer is None]
    yield from dict.fromkeys(_apparatus(s.rig, tracked=s.gaze == "eyelink") for s in real if s.rig)
    if not real:
        yield f"The sessions ran on a virtual screen at {either((s.refresh_hz for s in sittings), ' Hz')}."
    clocks = {"key-queue": "by the operating system", "window": "to the nearest frame"}
    if used := [words for clock, words in clocks.items() if any(clock in setup.clocks for setup in setups)]:
        yield f"Key presses were timed {series(used, 'or')}."
    if clipped := max(setup.clipped for setup in setups):
        yield f"Up to {percent(clipped)} of a stimulus’s pixels lay beyond the screen’s range, and were clipped."


def _design_of(setup: Setup) -> str:
    """Identify a person's course, but for its words and for the orientation that was drawn for them."""
    return json.dumps(setup.plan.course.without_instructions().plain()).replace(f'_deg": {setup.reference_deg},', "")


def mixed_settings(setups: Sequence[Setup]) -> str:
    """Return a caution if people who should have had the same settings did not."""
    versions: dict[object, dict[str, list[str]]] = {}
    for setup in setups:
        if short := setup.plan.short:  # all but its group is shared by everyone
            shared = short.model_copy(update={"design": short.design.model_copy(update={"groups": (), "tests": ()})})
            versions.setdefault(None, {}).setdefault(shared.model_dump_json(), []).append(setup.participant)
        design = short.design.groups[0].model_dump_json(exclude={"name"}) if short else _design_of(setup)
        versions.setdefault((setup.group, setup.counterbalance), {}).setdefault(design, []).append(setup.participant)
    odd = {name for alike in versions.values() for people in sorted(alike.values(), key=len)[:-1] for name in people}
    if not odd:
        return ""
    return (
        f"{listed(sorted(odd, key=natural_key))} had other settings than the rest, "
        "and all are analysed together. Check "
        "that this is what you want, and correct the text below."
    )
