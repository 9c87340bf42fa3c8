"""Response times, session by session."""

from functools import partial

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import panels_figure, session_panel
from vplab_analysis.report.phrases import joined
from vplab_analysis.report.topics.common import sample_size


def add(section: Section, sample: Sample) -> None:
    """Add the figure of response times, if any answers were timed."""
    timed = sample.measures.dropna(subset="response_time")
    if timed.empty:
        return
    rows = timed.groupby(["participant", "group", "stage", "day"], sort=False)["response_time"].mean().reset_index()
    panel = session_panel(rows, "response_time", sample.stages, title="", y_label="Median response time (s)")
    section.add("heading", "Response times")
    caption = "Each session, averaged over its tasks. Slower answers can buy accuracy without any learning."
    draw = partial(panels_figure, [panel], sample.grouping.colours)
    section.figure("response_times", draw, joined(caption, sample_size(sample, set(rows["participant"]))))
