"""What training did to the two-stream network's layers."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_participants import runs

from vplab_analysis.measures.groups import Colours, Grouping
from vplab_analysis.measures.sample import by_group
from vplab_analysis.report import plots, significance
from vplab_analysis.report.frames import split
from vplab_analysis.report.page import Section
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.networks.variant import Variant
from vplab_analysis.statistics.effects import regression_band

_MEASURES = {"sf_channels": "frequency-sensitive channels", "sioi": "SIOI", "invariance": "adjusted invariance"}
_PUBLISHED_FIGURES = {"sf_channels": 4, "sioi": 5}
_CAUTION = (
    "By its definition, nearly every channel that responds counts as frequency-sensitive. "
    "The correlations pool two groups, so they mostly restate the difference between them."
)


def _draw_changes(ax: Axes, changes: pd.DataFrame, measure: str, colours: Colours) -> None:
    width = 0.85 / len(colours)
    for layer in sorted(set(changes["layer"])):
        groups = by_group(changes[changes["layer"] == layer], measure, colours)
        for place, (name, values) in enumerate(groups.items()):
            x = layer + (place - (len(colours) - 1) / 2) * width
            plots.bar(ax, x, values, index=colours[name], width=width, label=colours.title(name))
    ax.axhline(0, color="black", lw=0.6)


def _draw_effect_sizes(ax: Axes, effects: list[dict[str, Any]], colours: Colours) -> None:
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


def _draw_against_si(ax: Axes, rows: pd.DataFrame, *, measure: str, si: str, grouping: Grouping) -> None:
    for name, index in grouping.colours.items():
        of_group = rows[rows["group"] == name]
        ax.plot(of_group[measure], of_group[si], ls="", ms=3, mew=0, **plots.look(index))
    for pair in grouping.fixed_and_varied():
        both = rows[rows["group"].isin(pair)].dropna(subset=[measure, si])
        if len(both) > 2 and both[measure].nunique() > 1:
            x, fitted, margin = regression_band(both[measure].to_numpy(float), both[si].to_numpy(float))
            ax.plot(x, fitted, color="black", lw=0.7)
            ax.plot(x, fitted - margin, x, fitted + margin, color="black", lw=0.7, ls=":")
    ax.locator_params(nbins=3)
    ax.ticklabel_format(axis="x", scilimits=(-2, 3))


def _measure_figure(
    changes: pd.DataFrame,
    measure: str,
    *,
    noun: str,
    test: str | None,
    effects: list[dict[str, Any]],
    grouping: Grouping,
) -> Figure:
    """Draw a measure's change in each layer, the `effects` of variability on it, and its relation to a `test`'s SI."""
    layers = sorted(set(changes["layer"]))
    heights = [3, 2] if test else [3]
    figure = Figure(figsize=(plots.WIDTH_IN, 4.1 if test else 2.6), layout="constrained")
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    above = grid[0].subgridspec(1, 2, width_ratios=[3, 2])
    bars_ax, effects_ax = figure.add_subplot(above[0]), figure.add_subplot(above[1])
    _draw_changes(bars_ax, changes, measure, grouping.colours)
    bars_ax.set(title=f"Change in {noun}", xlabel="Layer", xticks=layers)
    _draw_effect_sizes(effects_ax, effects, grouping.colours)
    effects_ax.set(xticks=layers)
    if test:
        below = grid[1].subgridspec(1, len(layers))
        for place, layer in enumerate(layers):
            ax = figure.add_subplot(below[place])
            _draw_against_si(
                ax, changes[changes["layer"] == layer], measure=measure, si=f"si_{test}", grouping=grouping
            )
            ax.set(title=f"Layer {layer}", xlabel="Change", ylabel=f"SI ({test})" if place == 0 else "")
    plots.legend(figure)
    return figure


def _weights_figure(layers: pd.DataFrame, colours: Colours) -> Figure:
    """Draw how far each layer's weights have moved at each checkpoint."""
    figure, axes = plots.panels(layers["layer"].nunique(), columns=5, height_in=1.8, sharey=True)
    for ax, (layer, rows) in zip(axes, layers.groupby("layer"), strict=True):
        plots.mean_lines(ax, rows, x="step", y="weight_change", colours=colours)
        ax.set(title=f"Layer {layer}", xlabel="Step")
        ax.ticklabel_format(axis="y", scilimits=(-2, 3))
    axes[0].set_ylabel("Relative change of the weights")
    plots.legend(figure)
    return figure


def _add_measure(section: Section, variant: Variant, changes: pd.DataFrame, measure: str) -> None:
    """Test a measure's change in each layer: against 0, between fixed and varied training, and against SI."""
    noun = _MEASURES[measure]
    grouping = variant.grouping
    first_test = variant.tests[0] if variant.tests else None
    against_zero, between, correlations = [], [], []
    for layer, rows in changes.groupby("layer"):
        what = f"Change in {noun}, layer {layer}"
        values = by_group(rows, measure, grouping.names)
        for name in values:
            against_zero.append(
                significance.mean_test(what, {name: values[name]}, parametric=True, greater=measure == "sioi")
            )
        for fixed, varied in grouping.fixed_and_varied():
            test = significance.mean_test(what, {fixed: values[fixed], varied: values[varied]}, parametric=True)
            between.append(test._replace(row=test.row | {"layer": layer, "varied": varied}))
            if first_test:
                both = rows[rows["group"].isin([fixed, varied])]
                name = f"{what}, against SI, in {fixed} and {varied}"
                correlations.append(significance.correlation_test(name, both[measure], both[f"si_{first_test}"]))
    effects = [test.row for test in between]
    draw = partial(_measure_figure, changes, measure, noun=noun, test=first_test, effects=effects, grouping=grouping)
    origin = "."
    if measure not in _PUBLISHED_FIGURES:
        origin = f". The measure is that of {Citation.BISCIONE}, across frequency, with orientations as the objects."
    elif Citation.MANENTI in section.citations:
        origin = f", as in Figure {_PUBLISHED_FIGURES[measure]} of {Citation.MANENTI}."
    caption = (
        f"The change in {noun} since step 0, the effect of variability on it, and its relation to SI{origin} "
        f"Dotted lines bound the 95% confidence band. n = {len(variant.results)} runs."
    )
    section.figure(measure, draw, caption)
    adjusted = [
        *significance.holm_adjusted(against_zero),
        *significance.holm_adjusted(between),
        *significance.holm_adjusted(correlations),
    ]
    section.show_tests(adjusted, f"Tests of {noun}", folded=True)


def _means_table(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    means = before.add_suffix(" before").join(after.add_suffix(" after")).groupby(["group", "layer"], sort=False).mean()
    for column in ("sioi before", "sioi after"):  # SIOI changes only in its later digits
        means[column] = means[column].map("{:.6f}".format, na_action="ignore")
    return means[[f"{measure} {when}" for measure in _MEASURES for when in ("before", "after")]].reset_index()


def _add_weight_change(section: Section, variant: Variant) -> None:
    measured = [result for result in variant.results if "weight_change" in result.tables["layers"]]
    if not measured:
        section.add("missing", "The change of the weights: these runs were stored without it.")
        return
    draw = partial(_weights_figure, runs.gather(measured, "layers"), variant.grouping.colours)
    caption = "The length of the change in each layer’s weights since step 0, as a share of the weights’ length"
    section.figure("weights", draw, f"{caption}: means and standard errors. n = {len(measured)} runs.")


def add_layers(section: Section, variant: Variant, wanted_step: int) -> None:
    """Add the layers' measures, at the checkpoint nearest to `wanted_step`, to a variant's section."""
    step = min(variant.checkpoints, key=lambda measured: abs(measured - wanted_step))
    layers = runs.gather(variant.results, "layers").set_index(["group", "run", "layer"])
    before, after = (layers.loc[layers["step"] == at, list(_MEASURES)].astype(float) for at in (0, step))
    changes = (after - before).reset_index().merge(variant.table[variant.table["step"] == step], on=["group", "run"])
    _add_weight_change(section, variant)
    section.add("heading", f"Layers at step {step}")
    section.add("caution", _CAUTION)
    section.table(_means_table(before, after), "Means before and after training", folded=True)
    for measure in _MEASURES:
        _add_measure(section, variant, changes, measure)
