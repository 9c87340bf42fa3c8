"""Thresholds as a function of external noise, before and after training."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import means_by
from vplab_analysis.report.phrases import capital, joined, task_title
from vplab_analysis.report.topics.common import sample_size, score_axis


class _Panel(NamedTuple):
    """One task's thresholds against the external noise."""

    title: str
    y_label: str
    changes: pd.DataFrame
    """The task's rows of the table of changes, with `noise_sd` added, and the percent correct as `criterion`."""


def _draw_panel(ax: Axes, panel: _Panel, colours: Colours) -> None:
    noises = sorted(set(panel.changes["noise_sd"]))
    criteria = sorted(set(panel.changes["criterion"]))
    for (group, criterion), rows in split_by(panel.changes, ["group", "criterion"], sort=False):
        means = means_by(rows[["before", "after"]], by=rows["noise_sd"], geometric=True)
        colour = plots.look(colours[group])["color"]
        marker = plots.look(criteria.index(criterion))["marker"]
        for when, line, fill in (("before", "--", "white"), ("after", "-", colour)):
            label = joined(colours.title(group) if len(colours) > 1 else "", criterion, when, by=", ")
            if means[when].notna().any():
                ax.plot(means.index, means[when], ms=5, label=label, ls=line, mfc=fill, color=colour, marker=marker)
    ax.set_xscale("symlog", linthresh=min(noise for noise in noises if noise), linscale=0.4)
    ax.set_xticks(noises, [f"{noise:g}" for noise in noises])
    ax.set_xticks([], minor=True)
    ax.set(title=panel.title, xlabel="External noise (SD)", ylabel=panel.y_label)
    plots.log_axis(ax, "y")


def _figure(panels: Sequence[_Panel], colours: Colours) -> Figure:
    """Draw thresholds against the noise, before and after training."""
    figure, axes = plots.panels(len(panels), columns=3)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_panel(ax, panel, colours)
    plots.legend(figure, columns=2)
    return figure


def add_noise(section: Section, sample: Sample) -> None:
    """Add the figure of thresholds against external noise, where that varies."""
    noises = sample.measures.drop_duplicates(["task", "condition"]).dropna(subset="noise_sd")
    several_criteria = bool(sample.tasks) and noises["percent_correct"].nunique() > 1
    criterion = noises["percent_correct"].map("{:.0f}% correct".format) if several_criteria else ""
    noises = noises[["task", "condition", "noise_sd"]].assign(criterion=criterion)
    panels = []
    for finding in sample.findings:
        if not finding.main or finding.measure != "threshold":
            continue
        changes = sample.changes_in(finding).merge(noises)
        if changes["noise_sd"].nunique() > 1:
            y_label = score_axis(sample, finding.task, "threshold")
            panels.append(_Panel(title=capital(task_title(sample, finding.task)), y_label=y_label, changes=changes))
    if panels:
        section.add("heading", "External noise")
        caption = "Geometric mean thresholds at each level of noise. “Each condition” has the figures."
        people = {name for panel in panels for name in panel.changes["participant"]}
        draw = partial(_figure, panels, sample.grouping.colours)
        section.figure("noise", draw, joined(caption, sample_size(sample, people)))
