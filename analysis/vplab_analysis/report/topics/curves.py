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

from vplab_analysis.findings import improvement_of
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import records, split, split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import (
    capital,
    joined,
    level_axis,
    p_value,
    task_title,
)
from vplab_analysis.report.plots import Colours
from vplab_analysis.report.references import Work
from vplab_analysis.report.topics.common import MOST_PANELS, sizes
from vplab_analysis.report.topics.learning.words import improvement_clause, score_format
from vplab_analysis.tests.curves import PERCENT_CORRECT, threshold_at
from vplab_analysis.tests.estimates import of_mean

_MOST_UNFOLDED_CURVES = 8
_FIT_COLUMNS = ["start", "asymptote", "half_time_trials", "early", "late", "p_change", "half_time_is_weak", "at_bound"]


class _Panel(NamedTuple):
    """One task's rows of the table of learning curves."""

    title: str
    axis: str
    curves: pd.DataFrame


def _fitted_lines(curves: pd.DataFrame) -> Array:
    """Return rows of the table of learning curves as one broken line, as (2, points): trials and thresholds."""
    points: list[tuple[float, float]] = []
    for curve in records(curves):
        trials = 1 + (curve["n_trials"] - 1) * np.linspace(0, 1, 40) ** 2  # closer where the curve is steep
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
            label = group if len(colours) > 1 else None
            ax.plot(*_fitted_lines(rows), color=plots.look(colours[group])["color"], lw=0.8, label=label)
    ax.set(title=panel.title, xlabel="Trial", ylabel=panel.axis)
    low, high = ax.yaxis.get_data_interval()
    settled = curves[["early", "late"]].to_numpy(float)  # these bound the axis, for a start can be anywhere
    plots.log_axis(ax, "y", limits=(max(low, settled.min() / 2), min(high, settled.max() * 3)))


def _figure(panels: Sequence[_Panel], colours: Colours) -> Figure:
    """Draw each person's fitted threshold against the trial."""
    figure, axes = plots.panels(len(panels), columns=3)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_curves(ax, panel, colours)
    plots.legend(figure, columns=4 if len(panels) > 1 else 2)
    return figure


def _paragraph(task: str, curves: pd.DataFrame, sample: Sample) -> str:
    """Compare the first fifth of the trials with the last. A person counts by the mean of their conditions."""
    show = score_format(sample, task, "threshold")
    early, late = curves[["early", "late"]].map(math.log).groupby(curves["participant"]).mean().to_numpy().T
    improvement = of_mean(early - late).through(lambda change: improvement_of(change, "threshold"))
    on_task = "" if task == TRAINING else f" on “{task}”"
    text = (
        f"Fitted trial by trial, the {PERCENT_CORRECT}% threshold{on_task} went from {show(math.exp(early.mean()))} in "
        f"the first fifth of the trials to {show(math.exp(late.mean()))} in the last, "
        f"{improvement_clause(improvement, 'threshold')}."
    )
    half_time = f"half-time was {curves['half_time_trials'].median():.0f} trials"
    if weak := curves["half_time_is_weak"].sum():
        half_time += ", but the data hardly fix it" + (f" in {weak} of {len(curves)} curves" if len(curves) > 1 else "")
    if len(curves) == 1:
        return f"{text} Against a constant threshold, {p_value(curves['p_change'].iloc[0])}. The {half_time}."
    return f"{text} The median {half_time}."


def add_curves(section: Section, sample: Sample) -> list[str]:
    """Add each trained task's curves, and return their paragraphs."""
    tasks = split(sample.own(sample.people.learning_curves), "task", sort=False)[:MOST_PANELS]
    if not tasks:
        return []
    section.add("heading", "Learning, trial by trial")
    section.works.add(Work.COCHRANE)
    panels = [_Panel(capital(task_title(task)), level_axis(sample, task, "Threshold"), own) for task, own in tasks]
    rows = pd.concat([own for _, own in tasks])
    caption = f"The fitted threshold, in {counted(len(rows), 'curve')}: one for each person and condition."
    draw = partial(_figure, panels, sample.grouping.colours)
    section.figure("trial_curves", draw, joined(caption, sizes(sample, set(rows["participant"]))))
    paragraphs = [_paragraph(task, own, sample) for task, own in tasks]
    for text in paragraphs:
        section.paragraph(text)
    table = rows[["participant", "task", "condition", "n_trials", *_FIT_COLUMNS]]
    section.table(table, "Each person’s curve", folded=len(table) > _MOST_UNFOLDED_CURVES)
    return paragraphs
