"""Panels that show how people changed: session by session, and before against after. Several topics draw them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.task import Measure

from vplab_analysis.findings import Finding
from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.scales import improvement_of
from vplab_analysis.report import plots
from vplab_analysis.report.frames import split
from vplab_analysis.statistics.estimates import Estimate
from vplab_analysis.summaries import Quantity, Summary

LINES_CAPTION = "Faint lines are individuals, and bold ones the groups’ means (geometric, for thresholds)."
ESTIMATES_CAPTION = (
    "Large marks are the groups’ estimates with their 95% intervals. Small ones are individuals’ improvements, of "
    "which one that is off the scale is a triangle at its edge."
)


class Panel(NamedTuple):
    """A panel of each person's score at several time points, such as sessions."""

    title: str
    y_label: str
    logarithmic: bool
    time_points: list[str]
    """The label of each time point."""
    scores: dict[str, Array]
    """Each group's scores, with the shape (people, time points). A missing score is NaN."""
    in_percent: bool = True
    """Whether a linear axis shows the scores in percent."""
    x_label: str = ""
    scale: str = ""
    """Panels that have the same name here share the range of their vertical axis."""

    @property
    def counts(self) -> dict[str, NDArray[np.int64]]:
        """Each group's n at each time point."""
        return {name: np.isfinite(scores).sum(axis=0) for name, scores in self.scores.items()}

    @property
    def n_varies(self) -> bool:
        """Whether any group has fewer people at some time points than at others."""
        return any(len(set(count[count > 0])) > 1 for count in self.counts.values())


class EstimatePanel(NamedTuple):
    """A panel of each group's estimate of one quantity: the improvement, or an index."""

    title: str
    finding: Finding
    quantity: Quantity


def session_panel(rows: pd.DataFrame, column: str, stages: Mapping[str, bool], *, title: str, y_label: str) -> Panel:
    """Return a panel of one task's scores, session by session.

    `column` names the score in `rows`, which come from the table of measures. `stages` says of each stage, in the order
    of the course, whether it trains. Training sessions are numbered, and the others are named after their stage.
    """
    last_days = rows.groupby("stage")["day"].max()
    time_points = [(stage, day) for stage in stages if stage in last_days for day in range(last_days[stage] + 1)]
    labels = []
    training_sessions = 0
    for stage, day in time_points:
        if stages[stage]:
            training_sessions += 1
            labels.append(str(training_sessions))
        else:
            labels.append(f"{stage} {day + 1}" if last_days[stage] else stage)
    sessions = zip(rows["stage"], rows["day"], strict=True)
    rows = rows.assign(time_point=[time_points.index(session) for session in sessions])
    scores = {}
    for group, of_group in split(rows, "group"):
        person, people = pd.factorize(of_group["participant"])
        scores[group] = np.full((len(people), len(time_points)), np.nan)
        scores[group][person, of_group["time_point"]] = of_group[column]
    return Panel(
        title=title,
        y_label=y_label,
        logarithmic=column not in ("accuracy", "d_prime", "criterion"),
        in_percent=column not in ("d_prime", "criterion"),
        time_points=labels,
        scores=scores,
        x_label="Training session" if training_sessions else "",
        scale=f"{rows['task'].iloc[0]} {column}" if "task" in rows else "",
    )


def means_by(table: pd.DataFrame, by: pd.Series, *, geometric: bool) -> pd.DataFrame:
    """Average each column over the rows that have the same value of `by`."""
    values = table.astype(float)
    if geometric:
        logarithms = pd.DataFrame(np.log(values))
        return pd.DataFrame(np.exp(logarithms.groupby(by).mean()))
    return values.groupby(by).mean()


def change_panel(finding: Finding, changes: pd.DataFrame, *, title: str, y_label: str) -> Panel:
    """Return a panel of a task's scores before and after training.

    A task with no pre-test is set beside the first and the last score of the trained task.
    """
    columns = {"before": "before", "after": finding.stage}
    if not finding.has_baseline:
        columns = {"trained_before": "trained, first", "trained_after": "trained, last", "after": "this task"}
    logarithmic = finding.measure == "threshold"
    scores = {
        group: means_by(rows[list(columns)], by=rows["participant"], geometric=logarithmic).to_numpy()
        for group, rows in split(changes, "group")
    }
    return Panel(
        title=title,
        y_label=y_label,
        logarithmic=logarithmic,
        time_points=list(columns.values()),
        scores=scores,
        in_percent=finding.measure == "accuracy",
    )


def _draw_group(ax: Axes, panel: Panel, name: str, *, index: int, title: str) -> None:
    """Draw each person faintly, and the group's mean boldly. A mean that lacks some of the people has an open mark."""
    x = np.arange(len(panel.time_points))
    scores = panel.scores[name]
    count = panel.counts[name]
    look = plots.look(index)
    measured = count > 0
    complete = count == count.max()
    sums = np.nansum(np.log(scores) if panel.logarithmic else scores, axis=0)
    means = np.divide(sums, count, out=np.full(len(x), np.nan), where=measured)
    if panel.logarithmic:
        means = np.exp(means)
    plots.faint_lines(ax, [np.column_stack([x, row])[np.isfinite(row)] for row in scores], look["color"])
    if not complete[measured].all():
        ax.plot(x[measured], means[measured], ls=":", lw=1.1, ms=3.5, mfc="white", zorder=3, **look)
    ax.plot(x[complete], means[complete], lw=1.5, ms=3.5, label=title, zorder=4, **look)


def draw_panel(ax: Axes, panel: Panel, colours: Colours, *, among: Sequence[Panel]) -> None:
    """Draw a panel that stands `among` others. If n changes between time points, it is written under each."""
    groups = [name for name in colours if name in panel.scores]
    for name in groups:
        _draw_group(ax, panel, name, index=colours[name], title=colours.title(name))
    labels = panel.time_points
    x_label = panel.x_label
    if panel.n_varies:
        counts = np.array([panel.counts[name] for name in groups])
        if len(groups) > 4 or len(labels) > 6:  # there is room only for the total n
            counts = counts.sum(axis=0, keepdims=True)
        labels = [f"{label}\n{'/'.join(map(str, sizes))}" for label, sizes in zip(labels, counts.T, strict=True)]
        x_label = f"{x_label}, and n" if x_label else "n"
    plots.label_ticks(ax, labels)
    plots.set_title(ax, panel.title)
    ax.set(ylabel=panel.y_label, xlabel=x_label, xlim=(-0.4, len(labels) - 0.6))
    _scale_panel(ax, panel, among)


def _scale_panel(ax: Axes, panel: Panel, among: Sequence[Panel]) -> None:
    """Fit the vertical axis to the scores of all panels that have this one's `scale`."""
    alike = [other for other in among if other.scale == panel.scale] if panel.scale else [panel]
    values = np.concatenate([scores[np.isfinite(scores)] for other in alike for scores in other.scores.values()])
    if len(values):
        ax.update_datalim([(0, values.min()), (0, values.max())])
    if not panel.logarithmic and panel.in_percent:
        plots.percent_axis(ax)
    elif panel.logarithmic and len(values):
        plots.log_axis(ax, "y")


class PlottedEstimate(NamedTuple):
    """An estimate at a place on the horizontal axis, with the individuals behind it."""

    x: float
    estimate: Estimate
    individuals: Array
    look: dict[str, Any]


def draw_marks(ax: Axes, marks: Sequence[PlottedEstimate], *, width: float = 0.5) -> None:
    """Draw each estimate and its interval, beside a dot for each individual.

    An individual who lies far outside both the intervals and the range from −1 to 2 is a triangle at the edge.
    """
    bounds = [value for mark in marks for value in (mark.estimate.value, mark.estimate.low, mark.estimate.high)]
    low, high = np.nanmin([*bounds, -1]) - 0.5, np.nanmax([*bounds, 2]) + 0.5
    for x, estimate, dots, look in marks:
        dots_x = x + width * (0.4 * plots.spread(len(dots)) - 0.3)
        within = (dots >= low) & (dots <= high)
        for which, marker in ((within, "o"), (dots < low, "v"), (dots > high, "^")):
            if which.any():
                dots_y = dots[which].clip(low, high)
                ax.plot(dots_x[which], dots_y, marker, color=look["color"], ms=2.5, mew=0, alpha=0.6)
        estimate_x = x + 0.3 * width if len(dots) else x
        ax.plot([estimate_x] * 2, [estimate.low, estimate.high], color=look["color"], lw=1.3)
        ax.plot(estimate_x, estimate.value, ms=4.5, ls="", **look)


def raw_improvement(summary: Summary, measure: Measure) -> Estimate:
    """Return a group's improvement before that of any controls is subtracted."""
    return summary.change.estimate().through(partial(improvement_of, measure=measure))


def _draw_improvements(ax: Axes, finding: Finding, colours: Colours) -> None:
    """Draw each group's raw improvement and the controls'. If just one group has controls, add its net improvement."""
    summaries = [summary for summary in (*finding.groups, *finding.controls) if summary.improvement.n]
    marks: list[PlottedEstimate] = []
    sizes: dict[str, int | None] = {}
    for summary in summaries:
        look = plots.look(colours[summary.group])
        marks.append(
            PlottedEstimate(len(marks), raw_improvement(summary, finding.measure), summary.own_improvements, look)
        )
        sizes[colours.title(summary.group) if len(colours) > 1 else ""] = len(summary.own_improvements)
    if len(net := [summary for summary in summaries if summary.control]) == 1:
        marks.append(PlottedEstimate(len(marks), net[0].improvement, np.zeros(0), {"color": "black", "marker": "D"}))
        sizes["net of controls"] = None
    draw_marks(ax, marks)
    plots.group_ticks(ax, sizes)
    if finding.measure != "d_prime":
        plots.percent_axis(ax)


def _draw_estimates(ax: Axes, panel: EstimatePanel, colours: Colours) -> None:
    """Draw improvements, or indices. A pooled index is not a mean of individuals' indices, so it has no dots."""
    title, finding, quantity = panel
    plots.transfer_lines(ax, is_index=quantity is not Quantity.IMPROVEMENT)
    if quantity is Quantity.IMPROVEMENT:
        _draw_improvements(ax, finding, colours)
    else:
        summaries = [summary for summary in finding.groups if summary.estimate(quantity).n]
        looks = [plots.look(colours[summary.group]) for summary in summaries]
        draw_marks(
            ax, [PlottedEstimate(x, each.estimate(quantity), np.zeros(0), looks[x]) for x, each in enumerate(summaries)]
        )
        plots.group_ticks(ax, {colours.title(each.group) if len(colours) > 1 else "": None for each in summaries})
        title += ", net of controls" if any(summary.control for summary in summaries) else ""
    plots.set_title(ax, title)


def panels_figure(panels: Sequence[Panel | EstimatePanel], colours: Colours, *, columns: int = 3) -> Figure:
    """Return a figure that has these panels of scores and of estimates, in their order."""
    if len(panels) == 4:
        columns = 2
    elif len(panels) > 6 and columns > 2:
        columns = 4
    figure, axes = plots.panels(len(panels), columns=columns, height_in=2.3 if len(panels) <= 4 else 1.9)
    score_panels = [panel for panel in panels if isinstance(panel, Panel)]
    for ax, panel in zip(axes, panels, strict=True):
        if isinstance(panel, Panel):
            draw_panel(ax, panel, colours, among=score_panels)
        else:
            _draw_estimates(ax, panel, colours)
    if len(colours) > 1:
        plots.legend(figure)
    return figure
