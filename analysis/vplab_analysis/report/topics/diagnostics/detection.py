"""Sensitivity (d′) and criterion in tasks of yes or no, session by session."""

from functools import partial

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.frames import split
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import panels_figure, session_panel
from vplab_analysis.report.phrases import capital, joined, task_title
from vplab_analysis.report.topics.common import MOST_PANELS, panels_left_out, sample_size

_AXES = {"d_prime": "d′", "criterion": "Criterion c"}
_CAPTION = (
    "Each session, averaged over its conditions. c is above 0 for people who are slow to report the signal. With "
    "several levels, d′ is that at their geometric mean, which under a staircase falls with the threshold."
)


def add(section: Section, sample: Sample) -> None:
    """Add the figure of d′ and the criterion, if any task asked for yes or no."""
    rows = sample.measures.dropna(subset="criterion")
    panels = []
    for task, task_rows in split(rows, "task"):
        sessions = task_rows.groupby(["participant", "group", "task", "stage", "day"], sort=False)
        means = sessions[list(_AXES)].mean().reset_index()
        title = capital(task_title(sample, task))
        panels += [
            session_panel(means, column, sample.stages, title=title, y_label=y_label)
            for column, y_label in _AXES.items()
        ]
    if panels:
        section.add("heading", "Sensitivity and criterion")
        caption = joined(_CAPTION, panels_left_out(len(panels)), sample_size(sample, set(rows["participant"])))
        section.figure("detection", partial(panels_figure, panels[:MOST_PANELS], sample.grouping.colours), caption)
