"""People and models, side by side."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vplab_analysis.report.figures import plots
from vplab_analysis.statistics.estimates import Estimate

_LOOKS = ("black", "o"), ("#D55E00", "s"), ("#56B4E9", "^"), ("#999933", "D"), ("#882255", "v"), ("#777777", "P")


class SourcesPanel(NamedTuple):
    """One measure, in people and in each model."""

    title: str
    is_share: bool
    estimates: Mapping[str, Mapping[str, Estimate]]
    """By source, and then by group."""


def _draw_panel(ax: Axes, panel: SourcesPanel, sources: Mapping[str, int], groups: Sequence[str]) -> None:
    shown = [group for group in groups if any(group in own for own in panel.estimates.values())]
    for place, (source, index) in enumerate(sources.items()):
        colour, marker = _LOOKS[index % len(_LOOKS)]
        shift = 0.6 * ((place + 0.5) / len(sources) - 0.5)
        for group, estimate in panel.estimates.get(source, {}).items():
            x = shown.index(group) + shift
            ax.plot([x, x], [estimate.low, estimate.high], color=colour, lw=1.5)
            ax.plot(x, estimate.value, marker, color=colour, ms=6, label=source)
    plots.transfer_lines(ax, is_index=not panel.is_share)
    plots.label_ticks(ax, [plots.wrap(group, 16) if len(groups) > 1 else "" for group in shown])
    ax.set(title=plots.wrap(panel.title, 40), xlim=(-0.55, len(shown) - 0.45))
    if panel.is_share:
        plots.percent_axis(ax)


def comparison_figure(panels: Sequence[SourcesPanel], sources: Mapping[str, int], groups: Sequence[str]) -> Figure:
    """Draw each source's estimate and interval within each group. `sources` gives each its look."""
    columns = 2 if len(groups) > 2 or len(panels) == 4 else 3
    figure, axes = plots.panels(len(panels), columns=columns, height_in=2.7)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_panel(ax, panel, sources, groups)
    plots.legend(figure)
    return figure
