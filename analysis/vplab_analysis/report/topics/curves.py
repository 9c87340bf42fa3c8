"""Learning curves, fitted trial by trial."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_core.errors import counted
from vplab_course.stages import TRAINING

from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import records, split, split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import (
    capital,
    joined,
    level_axis,
    number,
    p_value,
    series,
    task_called,
    task_title,
)
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.common import MOST_PANELS, sample_size
from vplab_analysis.report.topics.learning.words import score_format
from vplab_analysis.statistics.curves import threshold_at
from vplab_analysis.statistics.estimates import of_mean

_MOST_UNFOLDED_CURVES = 8
_FIT_COLUMNS = ["start", "asymptote", "half_time_trials", "early", "late", "p_change", "half_time_is_weak", "at_bound"]


class _Panel(NamedTuple):
    """A panel of one task's learning curves. `curves` has its rows of the table of learning curves."""

    title: str
    y_label: str
    curves: pd.DataFrame


def _fitted_lines(curves: pd.DataFrame) -> Array:
    """Return the fitted curves as one line with gaps between them, with the shape (2, points): trials, thresholds."""
    points: list[tuple[float, float]] = []
    for curve in records(curves):
        trials = 1 + (curve["n_trials"] - 1) * np.linspace(0, 1, 40) ** 2  # densest where the curve is steep
        thresholds = threshold_at(trials, curve["start"], curve["asymptote"], curve["half_time_trials"])
        points += [*zip(trials, thresholds, strict=True), plots.GAP]
    return np.array(points).T


def _draw_curves(ax: Axes, panel: _Panel, colours: Colours) -> None:
    curves = panel.curves
    if len(curves) <= 6 and len(colours) == 1:  # few enough for each to have its own colour
        for place, (names, rows) in enumerate(split_by(curves, ["participant", "condition"], sort=False)):
            ax.plot(*_fitted_lines(rows), color=plots.look(place)["color"], lw=1.4, label=joined(*names, by=", "))
    else:
        for group, rows in split(curves, "group", sort=False):
            label = colours.title(group) if len(colours) > 1 else None
            ax.plot(*_fitted_lines(rows), color=plots.look(colours[group])["color"], lw=0.8, label=label)
    ax.set(title=panel.title, xlabel="Trial", ylabel=panel.y_label)
    low, high = ax.yaxis.get_data_interval()
    # A fitted start can lie anywhere, so the early and the late thresholds limit the axis.
    settled = curves[["early", "late"]].to_numpy(float)
    plots.log_axis(ax, "y", limits=(max(low, settled.min() / 2), min(high, settled.max() * 3)))


def _figure(panels: Sequence[_Panel], colours: Colours) -> Figure:
    """Draw each person's fitted threshold against the trial."""
    figure, axes = plots.panels(len(panels), columns=3)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_curves(ax, panel, colours)
    plots.legend(figure, columns=4 if len(panels) > 1 else 2)
    return figure


def _group_clause(task: str, group: str, curves: pd.DataFrame, sample: Sample) -> str:
    """Give a group's threshold in the first and the last fifth of the trials, and test its trend.

    Each person counts by the mean of their conditions.
    """
    show = score_format(sample, task, "threshold")
    early, late = np.exp(curves[["early", "late"]].map(math.log).groupby(curves["participant"]).mean().mean())
    trend = of_mean(curves.groupby("participant")["trend"].mean().to_numpy(float))
    facts = [f"n = {curves['participant'].nunique()}"]
    if not (math.isnan(trend.p) or sample.selected):
        direction = "fall" if trend.t > 0 else "rise"
        facts.insert(0, f"test of a {direction}, t({trend.df:g}) = {number(abs(trend.t))}, {p_value(trend.p)}")
    elif len(curves) == 1 and not math.isnan(curves["p_change"].iloc[0]):
        facts.insert(0, f"against a steady threshold, {p_value(curves['p_change'].iloc[0])}")
    where = sample.grouping.within(group)
    return f"from {show(early)} to {show(late)}{where} ({'; '.join(facts)})"


def _paragraph(task: str, curves: pd.DataFrame, sample: Sample) -> str:
    on_task = "" if task == TRAINING else f" on {task_called(sample, task)}"
    groups = series(_group_clause(task, group, rows, sample) for group, rows in split(curves, "group", sort=False))
    text = (
        f"Fitted trial by trial, between the first fifth of the trials and the last, the "
        f"{curves['percent_correct'].iloc[0]:.3g}% threshold{on_task} went {groups}."
    )
    if at_bound := curves["at_bound"].sum():
        text += f" The start or the asymptote lies at its bound in {at_bound} of {counted(len(curves), 'curve')}."
    if curves["group"].nunique() > 1:
        return text
    half_time = f"half-time was {curves['half_time_trials'].median():.0f} trials"
    if weak := curves["half_time_is_weak"].sum():
        half_time += ", but the data hardly fix it" + (f" in {weak} of {len(curves)} curves" if len(curves) > 1 else "")
    return f"{text} The {'median ' if len(curves) > 1 else ''}{half_time}."


def add_curves(section: Section, sample: Sample) -> list[str]:
    """Add each trained task's curves, and return their paragraphs."""
    tasks = split(sample.rows_in(sample.people.learning_curves, recruited=True), "task", sort=False)[:MOST_PANELS]
    if not tasks:
        return []
    section.add("heading", "Learning, trial by trial")
    section.citations.add(Citation.COCHRANE)
    panels = [
        _Panel(capital(task_title(sample, task)), level_axis(sample, task, "Threshold"), curves)
        for task, curves in tasks
    ]
    rows = pd.concat([curves for _, curves in tasks])
    caption = f"The fitted threshold, in {counted(len(rows), 'curve')}: one for each person and condition."
    draw = partial(_figure, panels, sample.grouping.colours)
    section.figure("trial_curves", draw, joined(caption, sample_size(sample, set(rows["participant"]))))
    paragraphs = [_paragraph(task, curves, sample) for task, curves in tasks]
    for text in paragraphs:
        section.paragraph(text)
    table = rows[["participant", "task", "condition", "n_trials", *_FIT_COLUMNS]]
    section.table(table, "Each person’s curve", folded=len(table) > _MOST_UNFOLDED_CURVES)
    return paragraphs
