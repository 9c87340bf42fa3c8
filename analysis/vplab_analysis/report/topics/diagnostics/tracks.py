"""The levels that an adaptive procedure showed to the first few people."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from vplab_analysis.measures.details import SessionTracks
from vplab_analysis.measures.sample import NO_GROUP, Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import level_axis, task_title
from vplab_analysis.report.topics.common import MOST_PANELS

_FEWEST_PEOPLE = 3
_SESSION_COLOURS = {"first session": "#999999", "last session": "#000000"}


def _figure(people: Mapping[str, Sequence[SessionTracks]], y_label: str) -> Figure:
    """Draw, for each title, a person's tracks in their first and last session, with the thresholds."""
    figure, axes = plots.panels(len(people), columns=2 if len(people) == 4 else 3, height_in=1.9)
    for ax, (title, sessions) in zip(axes, people.items(), strict=True):
        for tracks, (label, colour) in zip(sessions, _SESSION_COLOURS.items(), strict=False):
            steps: list[tuple[float, float]] = []
            for run in tracks.runs:
                steps += [*enumerate(run.level, 1), plots.GAP]
            ax.plot(*np.array(steps).T, color=colour, lw=0.7, label=label)
            ax.axhline(tracks.threshold, color=colour, lw=1.4, ls="--")
        plots.set_title(ax, title)
        ax.set(xlabel="Trial of the track", ylabel=y_label)
        plots.log_axis(ax, "y")
    plots.legend(figure)
    return figure


def add(section: Section, sample: Sample) -> None:
    """Add the tracks of a few people, taken from each group in turn, if anyone had an adaptive task."""
    tracked = [person for person in sample.included_people if person.tracks]
    if not tracked:
        return
    tasks = [sample.name_of(person.participant, person.tracks[0].key.task) for person in tracked]
    task = tasks[0]
    on_task = [person for person, their_task in zip(tracked, tasks, strict=True) if their_task == task]
    by_group = ([person for person in on_task if (person.group or NO_GROUP) == name] for name in sample.grouping.names)
    in_turn = (person for row in itertools.zip_longest(*by_group) for person in row if person)
    shown = list(in_turn)[: min(max(_FEWEST_PEOPLE, len(sample.grouping.names)), MOST_PANELS)]
    people = {}
    for person in shown:
        who = person.participant + sample.grouping.within(person.group or NO_GROUP)
        people[f"{who}: {task_title(sample, *person.tracks[0].key)}"] = person.tracks
    section.add("heading", "Tracks")
    caption = f"The levels that were shown, with each session’s threshold dashed. n = {len(shown)} of {len(tracked)}."
    section.figure("tracks", partial(_figure, people, level_axis(sample, task, "Level")), caption)
