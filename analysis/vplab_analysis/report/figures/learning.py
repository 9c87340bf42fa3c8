"""How people changed: session by session, before against after, and trial by trial."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from vplab_core.arrays import Array

from vplab_analysis.findings import CurveFinding, Finding, Quantity, improvement_of
from vplab_analysis.report.figures import plots
from vplab_analysis.report.figures.plots import Colours
from vplab_analysis.statistics.curves import threshold_at


class Panel(NamedTuple):
    """People's scores at some moments."""

    title: str
    axis: str
    logarithmic: bool
    moments: list[str]
    """Their labels."""
    scores: dict[str, Array]
    """By group, as (people, moments)."""
    along: str = ""
    """What the moments are."""
    scale: str = ""
    """Panels that name the same one share their vertical axis."""

    @property
    def counts(self) -> dict[str, NDArray[np.int64]]:
        """Each group's n at each moment."""
        return {name: np.isfinite(scores).sum(axis=0) for name, scores in self.scores.items()}

    @property
    def shrinks(self) -> bool:
        """Whether a group's n changes."""
        return any(len(set(count[count > 0])) > 1 for count in self.counts.values())


def session_panel(rows: pd.DataFrame, column: str, stages: Mapping[str, bool], title: str, axis: str) -> Panel:
    """Arrange one task's measures by the sessions of the stages that have it."""
    days = rows.groupby("stage")["day"].max()
    moments = [(stage, day) for stage in stages if stage in days for day in range(days[stage] + 1)]
    labels, trained = [], 0
    for stage, day in moments:
        trained += stages[stage]
        labels.append(str(trained) if stages[stage] else f"{stage} {day + 1}" if days[stage] else stage)
    rows = rows.assign(moment=[moments.index(moment) for moment in zip(rows["stage"], rows["day"], strict=True)])
    scores = {}
    for group, own in rows.groupby("group"):
        person = pd.factorize(own["participant"])[0]
        scores[group] = np.full((person.max() + 1, len(moments)), np.nan)
        scores[group][person, own["moment"]] = own[column]
    scale = f"{rows['task'].iloc[0]} {column}" if "task" in rows else ""
    return Panel(title, axis, column != "accuracy", labels, scores, "Training session" if trained else "", scale)


def change_panel(finding: Finding, title: str, axis: str) -> Panel:
    """Arrange a task's scores before and after, or without a pre-test, set it beside the trained task."""
    columns = {"before": "before", "after": finding.stage}
    if not finding.everyone.improvement.n:
        columns = {"trained_before": "trained, first", "trained_after": "trained, last", "after": "this task"}
    logarithmic, scores = finding.measure == "threshold", {}
    for group, rows in finding.rows.groupby("group"):
        values = rows[list(columns)].astype(float)
        means = (np.log(values) if logarithmic else values).groupby(rows["participant"]).mean().to_numpy()
        scores[group] = np.exp(means) if logarithmic else means
    return Panel(title, axis, logarithmic, list(columns.values()), scores)


def _draw_panel(ax: Axes, panel: Panel, colours: Colours) -> None:
    """Draw each person faintly and each group's mean boldly. Where the sample shrinks, each moment has its n."""
    x, groups = np.arange(len(panel.moments)), [name for name in colours if name in panel.scores]
    counts = {name: panel.counts[name] for name in groups}
    for name in groups:
        scores, look, count = panel.scores[name], plots.look(colours[name]), counts[name]
        sums = np.nansum(np.log(scores) if panel.logarithmic else scores, axis=0)
        means = np.divide(sums, count, out=np.full(len(x), np.nan), where=count > 0)
        means, whole = np.exp(means) if panel.logarithmic else means, count == count.max()
        plots.faint_lines(ax, [np.column_stack([x, row])[np.isfinite(row)] for row in scores], look["color"])
        if not whole[count > 0].all():
            ax.plot(x[count > 0], means[count > 0], ls=":", lw=1.3, ms=4.5, mfc="white", zorder=3, **look)
        ax.plot(x[whole], means[whole], lw=1.8, ms=4.5, label=name, zorder=4, **look)
    labels = panel.moments
    if panel.shrinks:
        sizes = list(counts.values()) if len(groups) <= 4 and len(x) <= 6 else [np.sum(list(counts.values()), axis=0)]
        labels = [f"{label}\n{'/'.join(str(count[i]) for count in sizes)}" for i, label in enumerate(labels)]
        panel = panel._replace(along=f"{panel.along}, and n" if panel.along else "n")
    plots.label_ticks(ax, labels)
    ax.set(title=plots.wrap(panel.title, 36), ylabel=panel.axis, xlabel=panel.along, xlim=(-0.4, len(x) - 0.6))


def _draw_estimates(ax: Axes, finding: Finding, quantity: Quantity, title: str, colours: Colours) -> None:
    """Draw each group's estimate with its interval, beside each person's own value."""
    summaries = [each for each in finding.groups if each.estimate(quantity).n]
    limits, points = [0.0], []
    for x, each in enumerate(summaries):
        estimate, look = each.estimate(quantity), plots.look(colours[each.group])
        rows = finding.rows[finding.rows["group"] == each.group]
        own = rows.groupby("participant")[quantity.value].mean().dropna().to_numpy(float)
        if quantity is Quantity.IMPROVEMENT:  # over the conditions, as the group's estimate has it
            own = np.array([improvement_of(change, finding.measure) for change in estimate.values])
        ax.plot(x - 0.15 + 0.2 * plots.spread(len(own)), own, ls="", ms=3, mew=0, alpha=0.5, **look)
        ax.plot([x + 0.15] * 2, [estimate.low, estimate.high], color=look["color"], lw=1.6)
        ax.plot(x + 0.15, estimate.value, ms=6, **look)
        limits += [estimate.value, estimate.low, estimate.high]
        points += list(own)
    is_index = quantity is not Quantity.IMPROVEMENT
    for y in (0, 1) if is_index else (0,):
        ax.axhline(y, color="grey", lw=0.6, ls=":" if y else "-")
    low, high = np.nanmin([*limits, -1]) - 0.5, np.nanmax([*limits, 2]) + 0.5
    if beyond := sum(not low < point < high for point in points):  # a person's index can be anything
        ax.set(ylim=(max(low, min(points) - 0.1), min(high, max(*points, 1) + 0.1)), xlabel=f"{beyond} off the scale")
    plots.group_ticks(ax, {each.group if len(colours) > 1 else "": each.estimate(quantity).n for each in summaries})
    ax.set_title(plots.wrap(title, 36))
    if not is_index:
        plots.percent_axis(ax)


class Estimates(NamedTuple):
    """A panel of one quantity of a finding."""

    title: str
    finding: Finding
    quantity: Quantity


def panels_figure(panels: Sequence[Panel | Estimates], colours: Colours, columns: int = 3) -> Figure:
    """Draw scores and estimates, in their order."""
    columns = 2 if len(panels) == 4 else 4 if len(panels) > 6 and columns > 2 else columns
    figure, axes = plots.panels(len(panels), columns, 3.1 if len(panels) <= 4 else 2.5)
    scored = [(ax, panel) for ax, panel in zip(axes, panels, strict=True) if isinstance(panel, Panel)]
    for ax, panel in scored:
        _draw_panel(ax, panel, colours)
        alike = [other for _, other in scored if other is panel or (panel.scale and other.scale == panel.scale)]
        values = np.concatenate([scores[np.isfinite(scores)] for other in alike for scores in other.scores.values()])
        ax.update_datalim([(0, value) for value in (values.min(), values.max())] if len(values) else [])
        if not panel.logarithmic:
            plots.percent_axis(ax)
        elif len(values):
            plots.log_axis(ax, "y")
    for ax, each in zip(axes, panels, strict=True):
        if isinstance(each, Estimates):
            _draw_estimates(ax, each.finding, each.quantity, each.title, colours)
    if len(colours) > 1:
        plots.legend(figure)
    return figure


def noise_figure(findings: Sequence[tuple[str, str, pd.DataFrame]], colours: Colours) -> Figure:
    """Draw each (title, axis, changes with `noise_sd` and `criterion`) as thresholds against the noise."""
    figure, axes = plots.panels(len(findings), 3)
    for ax, (title, axis, rows) in zip(axes, findings, strict=True):
        noises = sorted(set(rows["noise_sd"]))
        criteria = sorted(set(rows["criterion"]))
        for (name, criterion), own in rows.groupby(["group", "criterion"], sort=False):
            means = np.exp(np.log(own[["before", "after"]].astype(float)).groupby(own["noise_sd"]).mean())
            look = plots.look(colours[name]) | {"marker": plots.look(criteria.index(criterion))["marker"]}
            for when, line, fill in (("before", "--", "white"), ("after", "-", look["color"])):
                label = ", ".join(filter(None, [name if len(colours) > 1 else "", criterion, when]))
                if means[when].notna().any():
                    ax.plot(means.index, means[when], ms=5, label=label, ls=line, mfc=fill, **look)
        ax.set_xscale("symlog", linthresh=min(filter(None, noises)), linscale=0.4)
        ax.set_xticks(noises, [f"{noise:g}" for noise in noises])
        ax.set_xticks([], minor=True)
        ax.set(title=title, xlabel="External noise (SD)", ylabel=axis)
        plots.log_axis(ax, "y")
    plots.legend(figure, 2)
    return figure


def curves_figure(findings: Sequence[tuple[str, str, CurveFinding]], colours: Colours) -> Figure:
    """Draw each (title, axis, finding) as each person's fitted threshold against the trial."""
    figure, axes = plots.panels(len(findings), 3)
    for ax, (title, axis, finding) in zip(axes, findings, strict=True):
        few = len(finding.rows) <= 6 and len(colours) == 1
        for place, (name, rows) in enumerate(
            finding.rows.groupby(["participant", "condition"] if few else "group", sort=False)
        ):
            lines = []
            for row in rows.itertuples():
                trials = 1 + (row.n_trials - 1) * np.linspace(0, 1, 40) ** 2
                lines += [
                    *zip(trials, threshold_at(trials, row.start, row.asymptote, row.half_time_trials), strict=True),
                    (np.nan,) * 2,
                ]
            label = ", ".join(filter(None, name)) if few else name
            colour = plots.look(place if few else colours[name])["color"]
            ax.plot(
                *np.array(lines).T,
                color=colour,
                lw=1.4 if few else 0.8,
                label=label if few or len(colours) > 1 else None,
            )
        ax.set(title=title, xlabel="Trial", ylabel=axis)
        (low, high), settled = ax.yaxis.get_data_interval(), finding.rows[["early", "late"]].to_numpy(float)
        plots.log_axis(ax, "y", (max(low, settled.min() / 2), min(high, settled.max() * 3)))  # a start can be anywhere
    plots.legend(figure, 4 if len(findings) > 1 else 2)
    return figure
