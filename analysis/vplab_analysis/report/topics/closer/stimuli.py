"""A picture of each task's stimulus."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_course.task import Task
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Grid

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import capital, joined, task_title
from vplab_analysis.report.topics.common import MOST_PANELS, left_out

_CAPTION = "One person’s stimuli at an easy level, each enlarged to fill its picture. Moving dots show as trails."


_PICTURE_PX = 160
_TRAIL_FRAMES = 4


def _both_answers(task: Task) -> Array:
    """Return two pictures side by side: of a trial's two intervals, or else of its two answers."""
    level = task.procedure.easy_level
    stimuli = list(task.pair(0, level, more=True))
    if task.trial.intervals != 2:
        stimuli = [stimuli[0], task.pair(0, level, more=False)[0]]
    reach_deg = stimuli[0].reach_deg
    grid = Grid.square(reach_deg, _PICTURE_PX / 2 / reach_deg, frames=_TRAIL_FRAMES, refresh_hz=60)
    return np.hstack([np.max(list(each.frames(grid, np.random.default_rng(0))), axis=0) for each in stimuli])


def _figure(tasks: Mapping[str, Task]) -> Figure:
    """Draw, for each title, a task's stimulus at an easy level for each of its two answers."""
    figure, axes = plots.panels(len(tasks), columns=4, height_in=1.7)
    figure.set_figwidth(2.5 * min(len(tasks), 4))
    for ax, (title, task) in zip(axes, tasks.items(), strict=True):
        ax.imshow(_both_answers(task), cmap="gray", vmin=-1, vmax=1, extent=(-0.5, 1.5, 0, 1), interpolation="none")
        ax.set_xticks([0, 1], ("target", "standard") if task.trial.intervals == 2 else task.answers, fontsize=8)
        ax.set(title=plots.wrap(title, 26), yticks=[])
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    return figure


def add(section: Section, sample: Sample) -> None:
    """Add them where the tasks are known, which they are not for imported people."""
    tasks: dict[str, Task] = {}
    for setup in reversed(sample.setups):  # so that the first person's stay
        tasks |= {
            capital(task_title(sample.name_of(setup.participant, task.name), task.condition)): task
            for task in setup.course.tasks
        }
    built_in = [(title, task) for title, task in tasks.items() if not isinstance(task.stimulus, OwnStimulus)]
    if tasks:
        section.add("heading", "Stimuli")
    if built_in:
        draw = partial(_figure, dict(built_in[:MOST_PANELS]))
        section.figure("stimuli", draw, joined(_CAPTION, left_out(len(built_in))))
    if len(built_in) < len(tasks):
        section.add("text", "The report runs none of your own code. `vplab preview` draws your own stimuli.")
