"""A picture of each task's stimulus."""

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task, parts_of
from vplab_course.template import LESS, TemplateTask
from vplab_stimuli.compose import Box, Patch, added
from vplab_stimuli.geometry import Screen
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Grid

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import capital, joined, task_title
from vplab_analysis.report.topics.common import MOST_PANELS, panels_left_out

_CAPTION = "One person’s stimuli at an easy level, each enlarged to fill its picture. Moving dots show as trails."
_PICTURE_PX = 160
_TRAIL_FRAMES = 4
_REFRESH_HZ = 60


def _template_pictures(task: TemplateTask) -> list[Array]:
    """Return pictures of a trial's two intervals or, if it has only one, of the stimulus for each answer."""
    level = task.procedure.easy_level
    stimuli = list(task.pair(0, level))
    if task.trial.intervals != 2:
        stimuli = [stimuli[0], task.pair(0, level, LESS)[0]]
    reach_deg = stimuli[0].reach_deg
    grid = Grid.square(reach_deg, _PICTURE_PX / 2 / reach_deg, frames=_TRAIL_FRAMES, refresh_hz=_REFRESH_HZ)
    return [np.max(list(each.frames(grid, np.random.default_rng(0))), axis=0) for each in stimuli]


def _scripted_pictures(task: ScriptedTask) -> list[Array]:
    """Return a picture for each of the first two choices, of the last scene that tells the answer."""
    scenes = [of_choice[-1] for of_choice in task.example_scenes(task.main.question.name, _REFRESH_HZ)[:2]]
    patches = [
        [Patch.of(each.stimulus, Screen(), frames=_TRAIL_FRAMES, refresh_hz=_REFRESH_HZ) for each in scene.elements]
        for scene in scenes
    ]
    outline = Box.around(patch.box for of_choice in patches for patch in of_choice)
    pictures = []
    for scene, of_choice in zip(scenes, patches, strict=True):
        rng = np.random.default_rng(0)
        movies = [
            (box, each.stimulus.frames(grid, rng)) for each, (grid, box) in zip(scene.elements, of_choice, strict=True)
        ]
        pictures.append(np.max(list(added(movies, outline)) or [np.zeros(outline.shape)], axis=0))
    return pictures


def _figure(tasks: Mapping[str, Task]) -> Figure:
    """Draw, for each title, a task's stimulus at an easy level for two of its answers."""
    figure, axes = plots.panels(len(tasks), columns=4, height_in=1.3)
    for ax, (title, task) in zip(axes, tasks.items(), strict=True):
        pictures = (
            _scripted_pictures(task) if isinstance(task, ScriptedTask) else _template_pictures(cast(TemplateTask, task))
        )
        rows, columns = pictures[0].shape
        darkest = 0 if task.trial.background == 0 else -1
        smoothing = "none" if columns <= 2 * _PICTURE_PX else "antialiased"
        for x, picture in enumerate(pictures):
            extent = x - 0.48, x + 0.48, 0, 0.96 * rows / columns
            ax.imshow(picture, cmap="gray", vmin=darkest, vmax=1, extent=extent, interpolation=smoothing)
        ax.set_xticks([0, 1], ("target", "standard") if task.trial.intervals == 2 else task.answers[:2], fontsize=6)
        ax.set(title=plots.wrap(title, 26), yticks=[], xlim=(-0.5, 1.5))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    return figure


def _is_built_in(task: Task) -> bool:
    """Tell whether a task can be drawn without the lab's own code, pictures or fonts."""
    return not any(isinstance(part, OwnStimulus) or part.files for part in parts_of([task]))


def add(section: Section, sample: Sample) -> None:
    """Add a picture of each task's stimulus. Imported data have no tasks on record, and so get none."""
    tasks: dict[str, Task] = {}
    for setup in reversed(sample.setups):  # so that the first person's tasks overwrite the others'
        tasks |= {
            capital(task_title(sample, sample.name_of(setup.participant, task.name), task.condition)): task
            for task in setup.tasks
        }
    built_in = [(title, task) for title, task in tasks.items() if _is_built_in(task)]
    if tasks:
        section.add("heading", "Stimuli")
    if built_in:
        draw = partial(_figure, dict(built_in[:MOST_PANELS]))
        section.figure("stimuli", draw, joined(_CAPTION, panels_left_out(len(built_in))))
    if len(built_in) < len(tasks):
        section.add("text", "The report uses none of your own code and pictures. `vplab preview` draws those stimuli.")
