"""A picture of each task's stimulus."""

from functools import partial

from vplab_course.task import Task
from vplab_stimuli.own import OwnStimulus

from vplab_analysis.report.figures import trials
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import MOST_PANELS, left_out
from vplab_analysis.report.words.phrases import (
    capital,
    joined,
    task_title,
)
from vplab_analysis.sample import Sample

_CAPTION = "One person’s stimuli at an easy level, each enlarged to fill its picture. Moving dots show as trails."


def add(section: Section, sample: Sample) -> None:
    """Add them where the tasks are known, which they are not for imported people."""
    tasks: dict[str, Task] = {}
    for setup in reversed(sample.setups):  # so that the first person's stay
        tasks |= {capital(task_title(task.name, task.condition)): task for task in setup.plan.course.tasks}
    built_in = [(title, task) for title, task in tasks.items() if not isinstance(task.stimulus, OwnStimulus)]
    if tasks:
        section.add("heading", "Stimuli")
    if built_in:
        draw = partial(trials.stimuli_figure, dict(built_in[:MOST_PANELS]))
        section.figure("stimuli", draw, joined(_CAPTION, left_out(len(built_in))))
    if len(built_in) < len(tasks):
        section.add("text", "The report runs none of your own code. `vplab preview` draws your own stimuli.")
