"""A closer look: psychometric functions, staircase tracks, and the stimuli."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_course.task import Task
from vplab_stimuli.stimulus import Grid

from vplab_analysis.psychometric import Function
from vplab_analysis.report.figures import plots
from vplab_analysis.report.figures.plots import Colours
from vplab_analysis.scores.details import Tracks

_PICTURE_PX = 160
_TRAIL_FRAMES = 4
_SESSION_COLOURS = {"first session": "#999999", "last session": "#000000"}


class Functions(NamedTuple):
    """A panel of psychometric functions."""

    title: str
    level_axis: str
    share_axis: str
    signed: bool
    functions: list[Function]


def _draw_functions(ax: Axes, panel: Functions, colours: Colours) -> None:
    has_last = {each.group for each in panel.functions if each.when == "last"}
    for each in panel.functions:
        look = plots.look(colours[each.group])
        is_before = each.when == "first" and each.group in has_last
        sizes = 4 + 26 * each.trials / each.trials.max()
        fill = "white" if is_before else look["color"]
        ax.scatter(each.level, each.share, sizes, marker=look["marker"], fc=fill, ec=look["color"], lw=0.7)
        label = None if is_before or len(colours) == 1 else each.group
        line = "--" if is_before else "-"
        ax.plot(each.curve_level, each.curve_share, color=look["color"], ls=line, lw=1.2, label=label)
    ax.axhline(0.5, color="grey", lw=0.6, ls=":")
    ax.set(title=plots.wrap(panel.title, 36), xlabel=panel.level_axis, ylabel=panel.share_axis)
    ax.set_ylim(-0.03 if panel.signed else 0.3, 1.03)
    plots.percent_axis(ax)
    if panel.signed:
        ax.axvline(0, color="grey", lw=0.6, ls=":")
    else:
        plots.log_axis(ax, "x")


def psychometric_figure(panels: Sequence[Functions], colours: Colours) -> Figure:
    """Draw the functions with their data. A point's area shows its number of trials."""
    unsigned = [panel for panel in panels if not panel.signed]
    figure, axes = plots.panels(len(panels), columns=max(len(unsigned), 2), height_in=2.5)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_functions(ax, panel, colours)
    plots.legend(figure)
    return figure


def tracks_figure(people: Mapping[str, Sequence[Tracks]], axis: str) -> Figure:
    """Draw, for each title, a person's tracks in their first and last session, with the thresholds."""
    figure, axes = plots.panels(len(people), columns=3, height_in=2.5)
    for ax, (title, sessions) in zip(axes, people.items(), strict=True):
        for tracks, (label, colour) in zip(sessions, _SESSION_COLOURS.items(), strict=False):
            steps: list[tuple[float, float]] = []
            for run in tracks.runs:
                steps += [*enumerate(run.level, 1), plots.GAP]
            ax.plot(*np.array(steps).T, color=colour, lw=0.7, label=label)
            ax.axhline(tracks.threshold, color=colour, lw=1.4, ls="--")
        ax.set(title=title, xlabel="Trial of the track", ylabel=axis)
        plots.log_axis(ax, "y")
    plots.legend(figure)
    return figure


def _both_answers(task: Task) -> Array:
    """Return two pictures side by side: of a trial's two intervals, or else of its two answers."""
    level = task.procedure.easy_level
    stimuli = list(task.pair(0, level, more=True))
    if task.trial.intervals != 2:
        stimuli = [stimuli[0], task.pair(0, level, more=False)[0]]
    reach_deg = stimuli[0].reach_deg
    grid = Grid.square(reach_deg, _PICTURE_PX / 2 / reach_deg, frames=_TRAIL_FRAMES, refresh_hz=60)
    return np.hstack([np.max(list(each.frames(grid, np.random.default_rng(0))), axis=0) for each in stimuli])


def stimuli_figure(tasks: Mapping[str, Task]) -> Figure:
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
