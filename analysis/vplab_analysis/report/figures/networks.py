"""The two-stream networks: their course, their robustness, and their likeness to people."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.arrays import Array

from vplab_analysis.report.figures import plots
from vplab_analysis.report.figures.plots import Colours
from vplab_analysis.statistics.rsa import distances_between


def _draw_distances(ax: Axes, distances: pd.DataFrame, colours: Colours) -> None:
    plots.mean_lines(ax, distances, x="distance_deg", y="si", colours=colours)
    ax.set(title="The trained stimuli, moved", xlabel="Distance (°)", ylabel="Specificity Index", xscale="log")
    steps = sorted(set(distances["distance_deg"]))
    ax.set_xticks(steps, [f"{step:g}" for step in steps])
    ax.set_xticks([], minor=True)


def courses_figure(
    *, batches: pd.DataFrame, checkpoints: pd.DataFrame, distances: pd.DataFrame, tests: Sequence[str], colours: Colours
) -> Figure:
    """Draw training, the first transfer test and the moved stimuli."""
    count = 1
    if tests:
        count += 1
    if len(distances):
        count += 1
    figure, axes = plots.panels(count, columns=3)
    plots.mean_lines(axes[0], batches, x="step", y="accuracy", colours=colours, points=False)
    axes[0].set(title="Training", xlabel="Step", ylabel="Accuracy")
    if tests:
        plots.mean_lines(axes[1], checkpoints, x="step", y=f"accuracy_{tests[0]}", colours=colours)
        axes[1].set(title=f"Transfer: {tests[0]}", xlabel="Step", ylabel="Accuracy")
    if len(distances):
        _draw_distances(axes[-1], distances, colours)
    plots.legend(figure)
    return figure


def robustness_figure(table: pd.DataFrame, variants: Sequence[str]) -> Figure:
    """Draw the effect of variability in each variant."""
    place = {name: row for row, name in enumerate(variants)}
    figure, axes = plots.panels(table["test"].nunique(), columns=3, height_in=0.9 + 0.33 * len(variants), sharey=True)
    figure.set_figwidth(plots.WIDTH_IN)
    for ax, (test, own) in zip(axes, table.groupby("test", sort=False), strict=True):
        for index, (name, pair) in enumerate(own.groupby("groups", sort=False)):
            y = pair["variant"].map(place) + 0.2 * index - 0.1
            ax.errorbar(
                pair["SI difference"], y, xerr=pair["SE"].fillna(0), ls="", ms=5, label=name, **plots.look(index)
            )
        ax.axvline(0, color="black", lw=0.6)
        ax.set(
            title=f"Transfer: {test}",
            xlabel="SI after fixed minus after varied training",
            ylim=(len(place) - 0.5, -0.5),
        )
        ax.set_yticks(range(len(place)), list(place), fontsize=8)
    plots.legend(figure, columns=1)
    return figure


def rsa_figure(
    table: pd.DataFrame, *, test: str, step: int, networks: Array, people: Array, colours: Colours
) -> Figure:
    """Draw r at each checkpoint, and at one `step` the groups' means and both matrices of their distances."""
    figure, (by_step, means, *matrices) = plots.panels(4, columns=2)
    by_step.plot(range(len(table)), table["r"], color="black", marker="o", ms=4, label="r, distinct pairs")
    by_step.plot(
        range(len(table)), table["r_all_cells"], color="grey", marker="x", ls="--", label="r, all cells (inflated)"
    )
    by_step.set_xticks(range(len(table)), [str(step) for step in table["step"]])
    by_step.set(title=f"Transfer: {test}", xlabel="Step", ylabel="r between the groups’ distances", ylim=(-1.05, 1.05))
    numbers = [str(number) for number in range(1, len(colours) + 1)]
    for index, (name, colour) in enumerate(colours.items()):
        means.plot(networks[index], people[index], ls="", label=f"{numbers[index]}: {name}", **plots.look(colour))
    means.set(title=f"Group means at step {step}", xlabel="Networks’ SI", ylabel="People’s SI")
    for ax, (who, values) in zip(matrices, {"People": people, "Networks": networks}.items(), strict=True):
        distances = distances_between(values)
        plots.numbered_cells(ax, distances, low=0, high=distances.max(), digits=2)
        ax.set_xticks(range(len(numbers)), numbers)
        ax.set_yticks(range(len(numbers)), numbers)
        ax.set(title=f"{who}: differences in SI", xlabel="Group", ylabel="Group")
    plots.legend(figure)
    return figure
