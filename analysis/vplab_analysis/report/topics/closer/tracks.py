"""The levels that an adaptive procedure showed to the first few people."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from vplab_analysis.measures.details import Tracks
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import level_axis, task_title

_MOST_PEOPLE = 3


_SESSION_COLOURS = {"first session": "#999999", "last session": "#000000"}


def _figure(people: Mapping[str, Sequence[Tracks]], axis: str) -> Figure:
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


def add(section: Section, sample: Sample) -> None:
    """Add them where anyone had a track."""
    tracked = [each for each in sample.each if each.tracks]
    if not tracked:
        return
    tasks = [sample.name_of(each.participant, each.tracks[0].key.task) for each in tracked]
    task = tasks[0]
    shown = [each for each, own in zip(tracked, tasks, strict=True) if own == task][:_MOST_PEOPLE]
    people = {f"{each.participant}: {task_title(*each.tracks[0].key)}": each.tracks for each in shown}
    section.add("heading", "Tracks")
    caption = f"The levels that were shown, with each session’s threshold dashed. n = {len(shown)} of {len(tracked)}."
    section.figure("tracks", partial(_figure, people, level_axis(sample, task, "Level")), caption)
