"""Each group's psychometric functions, and its bias. The functions only describe the data: no test rests on them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_course.psychometric import weibull

from vplab_analysis.measures.cells import MeasureKey
from vplab_analysis.measures.details import LevelCounts, count_by_level
from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import NO_GROUP, Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import (
    capital,
    joined,
    level_axis,
    level_unit,
    p_number,
    task_title,
    three_digits,
    with_interval,
)
from vplab_analysis.report.topics.common import sample_size
from vplab_analysis.statistics.bias import fit_bias, p_more
from vplab_analysis.statistics.estimates import of_mean
from vplab_analysis.statistics.weibull import fit_weibull

_MOST_FUNCTIONS = 4
_MOST_POINTS = 12
_CURVE_POINTS = 40


class GroupFunction(NamedTuple):
    """One group's pooled data, with the curve that was fitted to them. The curve is NaN if nothing can be fitted."""

    key: MeasureKey
    group: str
    when: str
    """The session, "first" or "last". Signed levels are pooled over "all" sessions."""
    level: Array
    share: Array
    """The proportion of right answers at each level or, for signed levels, of the answer "more"."""
    trials: Array
    curve_level: Array
    curve_share: Array
    chance: float


def _pooled_points(level: Array, hits: Array, trials: Array, *, most: int) -> tuple[Array, Array, Array]:
    """Pool neighbouring levels into at `most` so many points of about equal weight.

    Return each point's mean level, its proportion of hits and its number of trials.
    """
    if len(level) <= most:
        return level, hits / trials, trials
    place = most * (trials.cumsum() - trials / 2) / trials.sum()
    _, point = np.unique(place.astype(int), return_inverse=True)
    totals = np.bincount(point, trials).astype(float)
    return np.bincount(point, level * trials) / totals, np.bincount(point, hits) / totals, totals


def _fit_function(rows: list[LevelCounts], *, key: MeasureKey, group: str, when: str, lapse: float) -> GroupFunction:
    """Pool some people's counts, and fit a Weibull function or, to signed levels, a cumulative Gaussian."""
    counts = np.hstack([(row.level, row.hits, row.trials) for row in rows])
    level, hits, trials = count_by_level(*counts)
    signed, chance = when == "all", rows[0].chance
    point_level, share, point_trials = _pooled_points(
        level, hits, trials, most=2 * _MOST_POINTS if signed else _MOST_POINTS
    )
    if signed:
        bias = fit_bias(level, n_more=hits, n_total=trials, lapse=lapse)
        curve_level = np.linspace(point_level[0], point_level[-1], 2 * _CURVE_POINTS)
        curve_share = p_more(curve_level, bias, lapse)
    else:
        fit = fit_weibull(level, n_correct=hits, n_total=trials, lapse=lapse, chance=chance)
        curve_level = np.geomspace(point_level[0], point_level[-1], _CURVE_POINTS)
        curve_share = weibull(curve_level, fit.alpha, slope=fit.beta, chance=chance, lapse=lapse)
    return GroupFunction(
        key=key,
        group=group,
        when=when,
        level=point_level,
        share=share,
        trials=point_trials,
        curve_level=curve_level,
        curve_share=curve_share,
        chance=chance,
    )


def _group_functions(sample: Sample, keys: list[MeasureKey], lapse: float) -> Iterator[GroupFunction]:
    """Yield each group's functions in the tasks and conditions `keys`, wherever several levels were shown."""
    pooled: dict[tuple[MeasureKey, str, str], list[LevelCounts]] = {}
    for person in sample.included_people:
        for row in person.psychometric:
            key = sample.key_of(person.participant, row.key)
            if key in keys and len(row.level):
                pooled.setdefault((key, person.group or NO_GROUP, row.when), []).append(row)
    for (key, group, when), rows in pooled.items():
        if len(np.unique(np.abs(np.concatenate([row.level for row in rows])))) > 1:
            yield _fit_function(rows, key=key, group=group, when=when, lapse=lapse)


class FunctionPanel(NamedTuple):
    """A panel of psychometric functions."""

    title: str
    level_axis: str
    share_axis: str
    signed: bool
    functions: list[GroupFunction]


def _draw_functions(ax: Axes, panel: FunctionPanel, colours: Colours) -> None:
    has_last = {function.group for function in panel.functions if function.when == "last"}
    for function in panel.functions:
        look = plots.look(colours[function.group])
        is_before = function.when == "first" and function.group in has_last
        areas = 4 + 26 * function.trials / function.trials.max()
        fill = "white" if is_before else look["color"]
        ax.scatter(function.level, function.share, areas, marker=look["marker"], fc=fill, ec=look["color"], lw=0.7)
        label = None if is_before or len(colours) == 1 else colours.title(function.group)
        line = "--" if is_before else "-"
        ax.plot(function.curve_level, function.curve_share, color=look["color"], ls=line, lw=1.2, label=label)
    chance = panel.functions[0].chance
    ax.axhline(chance, color="grey", lw=0.6, ls=":")
    plots.set_title(ax, panel.title)
    ax.set(xlabel=panel.level_axis, ylabel=panel.share_axis)
    ax.set_ylim(-0.03 if panel.signed else max(chance - 0.2, -0.03), 1.03)
    plots.percent_axis(ax)
    if panel.signed:
        ax.axvline(0, color="grey", lw=0.6, ls=":")
    else:
        plots.log_axis(ax, "x")


def _figure(panels: Sequence[FunctionPanel], colours: Colours) -> Figure:
    """Draw the functions with their data. A point's area shows its number of trials."""
    unsigned = [panel for panel in panels if not panel.signed]
    figure, axes = plots.panels(len(panels), columns=max(len(unsigned), 2), height_in=1.9)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_functions(ax, panel, colours)
    plots.legend(figure)
    return figure


def _measured_keys(sample: Sample) -> list[MeasureKey]:
    """Return the tasks and conditions that have measures, with the trained ones first."""
    trained_first = sorted(
        (not role.trained, sample.key_of(person.participant, key))
        for person in sample.included_people
        for key, role in person.roles.items()
    )
    measured = set(zip(sample.measures["task"], sample.measures["condition"], strict=True))
    return [key for key in dict.fromkeys(key for _, key in trained_first) if tuple(key) in measured]


def _panels(sample: Sample, keys: list[MeasureKey], lapse: float) -> list[FunctionPanel]:
    """Return the panels of right answers against the level, and then those against the signed level."""
    fitted = list(_group_functions(sample, keys, lapse))
    panels = []
    for signed in (False, True):
        for key in keys:
            of_key = [function for function in fitted if function.key == key and (function.when == "all") == signed]
            if not of_key:
                continue
            more = sample.tasks[key.task].answers[0] if key.task in sample.tasks else "positive"
            panel = FunctionPanel(
                title=capital(task_title(sample, *key)),
                level_axis=level_axis(sample, key.task, "Signed level" if signed else "Level"),
                share_axis=f"Answered “{more}”" if signed else "Right answers",
                signed=signed,
                functions=of_key,
            )
            panels.append(panel)
    return panels


def _bias_table(sample: Sample) -> pd.DataFrame:
    cells = split_by(sample.rows_in(sample.people.bias), ["task", "condition", "group"], sort=False)
    estimates = [(key, of_mean(rows["pse"].to_numpy(float))) for key, rows in cells]
    return pd.DataFrame(
        {
            "task": task_title(sample, task, condition),
            "group": sample.grouping.cell(group),
            "n": estimate.n,
            "point of subjective equality": with_interval(estimate, three_digits),
            "unit": level_unit(sample, task).strip(),
            "p": p_number(estimate.p),
        }
        for (task, condition, group), estimate in estimates
        if estimate.n
    )


def add(section: Section, sample: Sample) -> None:
    """Add the psychometric functions and the table of biases, if any task had several levels."""
    keys = _measured_keys(sample)
    panels = _panels(sample, keys[:_MOST_FUNCTIONS], section.settings.lapse)
    if not panels:
        return
    section.add("heading", "Psychometric functions")
    caption = (
        "The trials of each group, pooled, with Weibull fits. "
        "Where there are two sessions, the first is dashed and the last solid."
    )
    if any(panel.signed for panel in panels):
        caption += " Against the signed level, over all sessions, a bias shifts the cumulative Gaussian from 0."
    if len(keys) > _MOST_FUNCTIONS:
        caption += f" {_MOST_FUNCTIONS} of {len(keys)} tasks and conditions are shown."
    draw = partial(_figure, panels, sample.grouping.colours)
    section.figure("psychometric", draw, joined(caption, sample_size(sample)))
    section.table(_bias_table(sample), "Bias, from each person’s own fit, with 95% intervals", folded=True)
