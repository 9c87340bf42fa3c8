"""What training did to each layer of the two-stream network."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vplab_analysis.groups import Grouping
from vplab_analysis.report.figures import plots
from vplab_analysis.report.figures.plots import Colours
from vplab_analysis.report.frames import split
from vplab_analysis.sample import by_group
from vplab_analysis.statistics.effects import regression_band


def _change_bars(ax: Axes, changes: pd.DataFrame, measure: str, colours: Colours) -> None:
    width = 0.85 / len(colours)
    for layer in sorted(set(changes["layer"])):
        groups = by_group(changes[changes["layer"] == layer], measure, colours)
        for place, (name, values) in enumerate(groups.items()):
            x = layer + (place - (len(colours) - 1) / 2) * width
            plots.bar(ax, x, values, index=colours[name], width=width, label=name)
    ax.axhline(0, color="black", lw=0.6)


def _effect_sizes(ax: Axes, effects: list[dict[str, Any]], colours: Colours) -> None:
    defined = pd.DataFrame([row for row in effects if np.isfinite(row.get("hedges_g", np.nan))])
    if defined.empty:
        ax.text(0.5, 0.7, "undefined", ha="center", transform=ax.transAxes)
    else:
        for place, (varied, rows) in enumerate(split(defined, "varied", sort=False)):
            size = rows["hedges_g"]
            errors = np.abs([size - rows["g_low"], rows["g_high"] - size])
            ax.errorbar(rows["layer"] + 0.12 * place, size, errors, ls="", ms=4, **plots.look(colours[varied]))
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title="Fixed minus varied training", xlabel="Layer", ylabel="Hedges’ g, 95% interval")


def _scatter(ax: Axes, rows: pd.DataFrame, *, measure: str, si: str, grouping: Grouping) -> None:
    for name, index in grouping.colours.items():
        own = rows[rows["group"] == name]
        ax.plot(own[measure], own[si], ls="", ms=3, mew=0, **plots.look(index))
    for pair in grouping.fixed_and_varied():
        both = rows[rows["group"].isin(pair)].dropna(subset=[measure, si])
        if len(both) > 2 and both[measure].nunique() > 1:
            x, fitted, margin = regression_band(both[measure].to_numpy(float), both[si].to_numpy(float))
            ax.plot(x, fitted, color="black", lw=0.7)
            ax.plot(x, fitted - margin, x, fitted + margin, color="black", lw=0.7, ls=":")
    ax.locator_params(nbins=3)
    ax.ticklabel_format(axis="x", scilimits=(-2, 3))


def layers_figure(
    changes: pd.DataFrame,
    measure: str,
    *,
    noun: str,
    test: str | None,
    effects: list[dict[str, Any]],
    grouping: Grouping,
) -> Figure:
    """Draw a measure's change, the `effects` of variability on it, and its relation to the SI of a `test`."""
    layers = sorted(set(changes["layer"]))
    heights = [3, 2] if test else [3]
    figure = Figure(figsize=(plots.WIDTH_IN, 5.4 if test else 3.4), layout="constrained")
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    above = grid[0].subgridspec(1, 2, width_ratios=[3, 2])
    bars, sizes = figure.add_subplot(above[0]), figure.add_subplot(above[1])
    _change_bars(bars, changes, measure, grouping.colours)
    bars.set(title=f"Change in {noun}", xlabel="Layer", xticks=layers)
    _effect_sizes(sizes, effects, grouping.colours)
    sizes.set(xticks=layers)
    if test:
        below = grid[1].subgridspec(1, len(layers))
        for place, layer in enumerate(layers):
            ax = figure.add_subplot(below[place])
            _scatter(ax, changes[changes["layer"] == layer], measure=measure, si=f"si_{test}", grouping=grouping)
            ax.set(title=f"Layer {layer}", xlabel="Change", ylabel=f"SI ({test})" if place == 0 else "")
    plots.legend(figure)
    return figure


def weight_change_figure(layers: pd.DataFrame, colours: Colours) -> Figure:
    """Draw how far each layer's weights have moved at each checkpoint."""
    figure, axes = plots.panels(layers["layer"].nunique(), columns=5, height_in=2.4, sharey=True)
    for ax, (layer, rows) in zip(axes, layers.groupby("layer"), strict=True):
        plots.mean_lines(ax, rows, x="step", y="weight_change", colours=colours)
        ax.set(title=f"Layer {layer}", xlabel="Step")
        ax.ticklabel_format(axis="y", scilimits=(-2, 3))
    axes[0].set_ylabel("Relative change of the weights")
    plots.legend(figure)
    return figure
