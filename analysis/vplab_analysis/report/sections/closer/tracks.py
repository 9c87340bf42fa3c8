"""The levels that an adaptive procedure showed to the first few people."""

from functools import partial

from vplab_analysis.report.figures import trials
from vplab_analysis.report.page import Section
from vplab_analysis.report.words.phrases import (
    level_axis,
    task_title,
)
from vplab_analysis.sample import Sample

_MOST_PEOPLE = 3


def add(section: Section, sample: Sample) -> None:
    """Add them where anyone had a track."""
    tracked = [each for each in sample.each if each.tracks]
    if not tracked:
        return
    task = tracked[0].tracks[0].key.task
    shown = [each for each in tracked if each.tracks[0].key.task == task][:_MOST_PEOPLE]
    people = {f"{each.who['participant']}: {task_title(*each.tracks[0].key)}": each.tracks for each in shown}
    section.add("heading", "Tracks")
    caption = f"The levels that were shown, with each session’s threshold dashed. n = {len(shown)} of {len(tracked)}."
    section.figure("tracks", partial(trials.tracks_figure, people, level_axis(sample, task, "Level")), caption)
