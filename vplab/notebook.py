"""Data for a researcher's notebook: a session's gaze samples, and a task's stimulus as an array."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from vplab_core import limits
from vplab_core.errors import UserError, choose, listed
from vplab_core.settings import Settings, validate
from vplab_core.system.own_code import importing_from
from vplab_course.scripted import ScriptedTask
from vplab_course.stages import Course
from vplab_course.task import Task, TrialValues
from vplab_course.template import TemplateTask
from vplab_course.trial import Element, to_frames
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter, generator_of
from vplab_model.replications.manenti.images import Canvas, Stimuli, to_levels
from vplab_participants.gaze import SAMPLE_FIELDS, read_samples
from vplab_participants.journals.entries import AttemptRow
from vplab_stimuli.compose import Patch, added
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import Grid, Stimulus

from vplab.workspace import Workspace

_ATTEMPT_COLUMNS = ("sitting", "trial", "attempt", "outcome")
_ONLY_GABORS = "The two-stream networks are shown only Gabors without noise. Draw it for the booth instead."


def _samples(folder: Path, row: AttemptRow) -> pd.DataFrame:
    """Return one attempt's gaze samples, each labelled with the attempt and with the phase that it falls in."""
    samples = read_samples(folder, row)
    begun = np.searchsorted(list(row.onsets.values()), samples["time_s"], side="right")
    phases = np.array([None, *map(str, row.onsets)])[begun]
    return samples.assign(
        sitting=row.sitting, trial=row.trial, attempt=row.attempt, outcome=str(row.outcome), phase=phases
    )


def gaze(space: Workspace, participant: str, number: int) -> pd.DataFrame:
    """Return every gaze sample of a session."""
    sessions = {session.number: session for session in space.register.person(participant).sessions}
    if number not in sessions:
        raise UserError(f"'{participant}' has no session {number}. Their sessions: {listed(sessions) or 'none'}.")
    rows = [row for row in sessions[number].events(AttemptRow) if row.gaze_file]
    if not rows:
        why = "They are kept where `vplab run` tracks fixation."
        raise UserError(f"Session {number} of '{participant}' has no gaze samples. {why}")
    table = pd.concat([_samples(sessions[number].folder, row) for row in rows], ignore_index=True)
    return table[[*_ATTEMPT_COLUMNS, "phase", *SAMPLE_FIELDS]]


class StimulusOptions(Settings):
    """The options that say which picture of a task is drawn."""

    level: float | None = None
    """The size of the difference to be judged, in the task's own unit. By default it is the easiest level, and 0 gives
    the stimulus without any difference."""
    more: bool = True
    """Whether the right answer is "more", which means counterclockwise or the first interval."""
    choice: str | None = None
    """The right answer by its name. If it is given, `more` is ignored."""
    scene: str | None = None
    """The scene to draw, in a task with its own scenes. By default it is the last one that shows the answer."""
    group: str | None = None
    """The group whose version of the task is drawn. By default it is the first group that has the task."""
    pixels_per_degree: float | None = Field(None, gt=0)
    """The resolution of the picture. By default it is that of the booth's screen."""
    seed: int = 0
    """The seed for all that is random in the stimulus, such as its phase, its noise or its dots."""
    shown_by: Literal["booth", "network"] | None = None
    """Return whole grey levels in place of contrast: the booth's patch, or the two-stream network's whole canvas."""


def _on_canvas(space: Workspace, course: Course, drawn: Stimulus, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw a Gabor on the two-stream network's canvas, in whole grey levels."""
    if not isinstance(drawn, Gabor) or drawn.noise_sd:
        raise UserError(_ONLY_GABORS)
    trained = next(task for task in (*course.trained_tasks, *course.tasks) if isinstance(task, TemplateTask))
    network = space.settings.network
    with importing_from(space.folder, [network.backbone]):
        side_px = network.side_px
    canvas = Canvas(trained, network.model_copy(update={"canvas_px": side_px}))
    if fault := canvas.fault(Stimuli(targets=[drawn], references=[], offsets_deg=[])):
        raise UserError(f"The stimulus cannot be drawn: {fault}.")
    phase_deg = rng.uniform(0, 360) if drawn.phase_deg == "random" else drawn.phase_deg
    return to_levels(canvas.draw(((0, side_px), (0, side_px)), drawn, offsets_deg=[0], phases_deg=phase_deg))


def stimulus(space: Workspace, name: str | None, options: StimulusOptions, changes: Mapping[str, Any]) -> NDArray[Any]:
    """Draw the stimulus of a task's first condition, with changed settings."""
    settings = space.settings
    group = settings.group(options.group).name if options.group else None
    found: dict[str, tuple[Course, Task]] = {}
    for example in (example for example in settings.examples if group in (None, example.group)):
        course = example.course
        if options.shown_by == "network":
            course = settings.course(example.group, example.row, settings.network.reference_deg)
        for each in course.tasks:
            found.setdefault(each.name, (course, each))
    course, task = found[choose("task", name or next(iter(found)), found)]
    if options.shown_by and options.pixels_per_degree:
        raise UserError(f"The {options.shown_by} has its own pixels_per_degree. Leave that out.")
    level = task.procedure.easy_level if options.level is None else options.level
    choice = (
        task.answers.index(choose("choice", options.choice, task.answers)) if options.choice else int(not options.more)
    )
    trial_values = TrialValues(level, choice=choice, refresh_hz=space.rig.screen.refresh_hz, seed=options.seed)
    with space.importing([task]):
        if isinstance(task, ScriptedTask):
            return _scene(space, task, trial_values, options, changes)
        assert isinstance(task, TemplateTask)
        return _target(space, course, task, trial_values, options, changes)


def _check_pixels(stimulus: Stimulus, pixels_per_degree: float, frames: int) -> None:
    """Refuse a stimulus that is too fine for this resolution, or that would need too many pixels."""
    if fault := stimulus.too_fine(pixels_per_degree):
        raise UserError(f"{fault}, or raise pixels_per_degree.")
    work = int(stimulus.work(pixels_per_degree, frames))
    limits.check_count("Pixels of the stimulus", work, limits.TRIAL_PIXELS, "Lower pixels_per_degree.")


def _scene(
    space: Workspace,
    task: ScriptedTask,
    trial_values: TrialValues,
    options: StimulusOptions,
    changes: Mapping[str, Any],
) -> NDArray[Any]:
    """Draw all that one scene of a scripted task shows. The keys of `changes` have the form NAME.FIELD."""
    if options.shown_by == "network":
        raise UserError(_ONLY_GABORS)
    scenes = {scene.name: scene for scene in task.scenes_of(trial_values) if scene.elements}
    showing_answer = [name for name, scene in scenes.items() if scene.is_stimulus] or list(scenes)
    scene = scenes[choose("scene with a stimulus", options.scene or showing_answer[-1], scenes)]
    stimuli = {element.name: element.stimulus for element in scene.elements}
    for path, value in changes.items():
        paths = [f"{name}.{key}" for name, own in stimuli.items() for key in own.fields()]
        name, field = choose("setting", path, paths).split(".", 1)
        stimuli[name] = stimuli[name].with_fields({field: value})
    checked = {name: validate(type(own), own.values(), "The stimulus", table=name) for name, own in stimuli.items()}
    scene = scene._replace(elements=tuple(Element(name, own, trial_values.seed) for name, own in checked.items()))
    screen = space.rig.screen
    if options.pixels_per_degree:
        screen = screen.model_copy(
            update={"width_px": screen.width_px * options.pixels_per_degree / screen.pixels_per_degree()}
        )
    frames = to_frames(scene.duration_s, screen.refresh_hz)
    for own in checked.values():
        _check_pixels(own, screen.pixels_per_degree(own.eccentricity_deg), frames)
    painter = Painter(screen, Palette(space.rig.luminance, task.trial.background), screen.refresh_hz)
    outline = painter.outline([scene])
    limits.check_count("Pixels of the scene", math.prod(outline.shape), limits.PHOTO_PIXELS, "Lower pixels_per_degree.")
    if options.shown_by == "booth":
        return np.array(painter.pictures(scene, whole=False, outline=outline)[0].frames)
    films = []
    for element in scene.elements:
        grid, box = Patch.of(element.stimulus, screen, frames=frames, refresh_hz=screen.refresh_hz)
        films.append((box, element.stimulus.frames(grid, generator_of(element))))
    return np.array(list(added(films, outline)), dtype=np.float32)


def _target(
    space: Workspace,
    course: Course,
    task: TemplateTask,
    trial_values: TrialValues,
    options: StimulusOptions,
    changes: Mapping[str, Any],
) -> NDArray[Any]:
    """Draw the target of a task with `judge`: the stimulus that differs from the base value by the level."""
    screen = space.rig.screen
    typical = task.variants[0]
    base = validate(type(typical), typical.values() | dict(changes), "The stimulus")
    target, _ = task.changed_to(stimulus=base, vary={}).pair(0, trial_values.level, trial_values.choice)
    drawn = validate(type(target), target.values(), "The stimulus at this level")
    rng = np.random.default_rng(options.seed)
    if options.shown_by == "network":
        return _on_canvas(space, course, drawn, rng)
    pixels_per_degree = options.pixels_per_degree or screen.pixels_per_degree(drawn.eccentricity_deg)
    duration_s = task.stimulus_s(trial_values.level)
    frames = to_frames(duration_s, screen.refresh_hz)
    _check_pixels(drawn, pixels_per_degree, frames)
    if options.shown_by == "booth":
        painter = Painter(screen, Palette(space.rig.luminance, task.trial.background), screen.refresh_hz)
        return np.array(painter.picture(drawn, duration_s, rng).frames)
    grid = Grid.square(drawn.reach_deg, pixels_per_degree, frames=frames, refresh_hz=screen.refresh_hz)
    return np.array(list(drawn.frames(grid, rng)), dtype=np.float32)
