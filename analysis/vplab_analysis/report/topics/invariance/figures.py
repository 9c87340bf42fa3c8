"""The counterparts of the figures of Biscione and Bowers (2022).

The tables here have a column `role`, which holds one of `ROLES`. It says whether a row's network was trained with the
tested transformation or without any, or is one of the two baselines.
"""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from vplab_stimuli.transformations import TRANSFORMATIONS

from vplab_analysis.report import plots
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.topics.invariance import published

TEST_SETS = {"novel": "Novel classes", "trained": "Trained classes, other objects", "photos": "Photographs"}
WITH, WITHOUT, UNTRAINED, PIXELS = "trained with it", "trained without", "untrained weights", "raw pixels"
ROLES = (WITH, WITHOUT, UNTRAINED, PIXELS)
MAP_AXES = {"translation": ("Shift right", "Shift up"), "viewpoint": ("Azimuth (°)", "Inclination (°)")}
CURVE_TITLES = {
    "cosine_adjusted": "Adjusted invariance, by cosine",
    "cosine_same": "I: similarity of the same object",
    "cosine_different": "U: similarity of different objects",
    "euclidean_adjusted": "Adjusted invariance, by Euclidean distance",
}
_LINES = {WITH: "-", WITHOUT: "--", UNTRAINED: ":", PIXELS: "-."}
_CHANCE = 0.2
_PUBLISHED_COLOUR = "firebrick"
_PLACES: dict[str, int] = {name: place for place, name in enumerate(TRANSFORMATIONS)}


def present(table: pd.DataFrame, column: str, order: Sequence[str]) -> list[str]:
    """Return the names in `order` that occur in a column."""
    return [name for name in order if name in set(table[column])]


def networks_in(table: pd.DataFrame) -> list[str]:
    """Return a table's networks, without raw pixels."""
    return sorted(set(table["network"]) - {"pixels"})


def pictures_figure(pictures: dict[str, str]) -> Figure:
    """Show example objects of each test set, from PNGs in base 64."""
    figure, axes = plots.panels(len(pictures), columns=3, height_in=2.2 if len(pictures) > 2 else 3)
    names = ["base view", *TRANSFORMATIONS]
    for ax, (test_set, picture) in zip(axes, pictures.items(), strict=True):
        image = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))
        extent = (-0.5, len(names) - 0.5, 0, len(names) * image.shape[0] / image.shape[1])
        ax.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="none", extent=extent)
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set(title=TEST_SETS[test_set], yticks=[])
    return figure


def _bar_place(transformation: str, network: str, networks: list[str]) -> tuple[float, float]:
    """Return the middle and the width of a network's bar."""
    width = min(0.85 / len(networks), 0.5)
    offset = networks.index(network) - (len(networks) - 1) / 2
    return _PLACES[transformation] + offset * width, width


def photo_differences(choice: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracy on photographs minus that on novel classes, after Biscione and Bowers (2022).

    Parameters
    ----------
    choice
        The 5AFC `accuracy`, as a share, by `role`, `network`, `tested_on`, `seed` and `test_set`.

    Returns
    -------
    pandas.DataFrame
        The `difference` for each `network`, `tested_on` and `seed` that was trained with the tested transformation
        and has both test sets.
    """
    trained = choice[choice["role"] == WITH]
    wide = trained.pivot_table("accuracy", index=["network", "tested_on", "seed"], columns="test_set")
    return (wide["photos"] - wide["novel"]).dropna().rename("difference").reset_index()


def _draw_choices(ax: Axes, choice: pd.DataFrame, networks: list[str]) -> None:
    for (network, role, name), rows in split_by(choice, ["network", "role", "tested_on"]):
        values = rows["accuracy"].to_numpy(float)
        if role == PIXELS:
            middle = _PLACES[name]
            ax.plot([middle - 0.45, middle + 0.45], [values.mean()] * 2, color="black", lw=1, label=role)
            continue
        x, width = _bar_place(name, network, networks)
        if role == WITH:
            plots.bar(ax, x, values, index=networks.index(network), width=width, label=f"{network}, {role}")
        else:
            ax.plot(x, values.mean(), "ok" if role == WITHOUT else "xk", ms=4.5, label=role)
    ax.axhline(_CHANCE, color="grey", lw=0.6, ls=":")


def _draw_published(ax: Axes, values: Mapping[str, float]) -> None:
    for name, value in values.items():
        ends = _PLACES[name] + np.array([-0.45, 0.45])
        ax.plot(ends, [value] * 2, color=_PUBLISHED_COLOUR, lw=1.2, ls="--", label=published.LABEL, zorder=5)


def _draw_photo_differences(ax: Axes, choice: pd.DataFrame, networks: list[str]) -> None:
    for (network, name), rows in split_by(photo_differences(choice), ["network", "tested_on"]):
        x, width = _bar_place(name, network, networks)
        plots.bar(ax, x, rows["difference"].to_numpy(float), index=networks.index(network), width=width)
    ax.axhline(0, color="black", lw=0.6)
    mean, sd = published.PHOTO_CHANGE, published.PHOTO_CHANGE_SD
    ax.axhline(mean, color=_PUBLISHED_COLOUR, lw=1.2, ls="--")
    ax.axhspan(mean - sd, mean + sd, color=_PUBLISHED_COLOUR, alpha=0.08, lw=0, label=f"{published.LABEL} SD")
    ax.set(title="Photographs minus novel classes, seed by seed", ylabel="Difference in accuracy")


def choice_figure(choice: pd.DataFrame) -> Figure:
    """Draw the 5AFC accuracy on each test set, and how much of it is lost on photographs."""
    test_sets = present(choice, "test_set", list(TEST_SETS))
    networks = networks_in(choice)
    has_photos = "photos" in test_sets
    count = len(test_sets) + 1 if has_photos else len(test_sets)
    figure, axes = plots.panels(count, columns=1, height_in=1.7, sharex=True)
    figure.set_figwidth(plots.WIDTH_IN)
    for ax, test_set in zip(axes, test_sets, strict=False):
        _draw_choices(ax, choice[choice["test_set"] == test_set], networks)
        _draw_published(ax, published.CHOICE.get(test_set, {}))
        ax.set(title=TEST_SETS[test_set], ylabel="5AFC accuracy", ylim=(0, 1.03))
    if has_photos:
        _draw_photo_differences(axes[-1], choice, networks)
    axes[-1].set_xticks(range(len(TRANSFORMATIONS)), TRANSFORMATIONS)
    plots.legend(figure)
    return figure


def _label_cross(ax: Axes, title: str, rows: Sequence[str]) -> None:
    ax.set_xticks(range(len(TRANSFORMATIONS)), TRANSFORMATIONS, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(rows)), rows)
    ax.set(title=title, xlabel="Tested on", ylabel="Trained on")


def _draw_published_cross(ax: Axes) -> None:
    helps = [[(trained, tested) in published.HELPS for tested in TRANSFORMATIONS] for trained in TRANSFORMATIONS]
    ax.imshow(helps, cmap="Reds", vmin=0, vmax=3, aspect="auto", interpolation="none")
    for trained, tested in sorted(published.HELPS):
        text = f"{100 * published.CHOICE['novel'][tested]:.0f}" if trained == tested else "+"
        ax.text(_PLACES[tested], _PLACES[trained], text, ha="center", va="center", fontsize=6)
    _label_cross(ax, f"{published.LABEL}, about", TRANSFORMATIONS)


def cross_figure(choice: pd.DataFrame) -> Figure:
    """Draw the accuracy for each pair of trained and tested transformation: as published, and in each network."""
    networks = networks_in(choice)
    figure, (first, *axes) = plots.panels(1 + len(networks), columns=3, height_in=2.5)
    _draw_published_cross(first)
    for ax, network in zip(axes, networks, strict=True):
        cells = choice[choice["network"].isin([network, "pixels"])]
        cells = cells.assign(trained_on=cells["trained_on"].mask(cells["network"] == "pixels", PIXELS))
        rows = present(cells, "trained_on", [*TRANSFORMATIONS, "none", "untrained", PIXELS])
        means = cells.pivot_table("accuracy", index="trained_on", columns="tested_on")
        matrix = means.loc[rows, list(TRANSFORMATIONS)].to_numpy(float)
        plots.numbered_cells(ax, 100 * matrix, low=100 * _CHANCE, high=100, digits=0)
        _label_cross(ax, network, rows)
    return figure


def curves_figure(curves: pd.DataFrame, rows: Sequence[tuple[str, str]]) -> Figure:
    """Draw a row of curves for each pair of test set and measure."""
    names = [name for name in TRANSFORMATIONS if name not in MAP_AXES]
    networks = networks_in(curves)
    figure, axes = plots.panels(len(rows) * len(names), columns=len(names), height_in=1.6, sharex="col", sharey="row")
    for place, ax in enumerate(axes):
        row, column = divmod(place, len(names))
        test_set, measure = rows[row]
        name = names[column]
        of_panel = curves[(curves["test_set"] == test_set) & (curves["tested_on"] == name)]
        for (network, role), curve in split_by(of_panel, ["network", "role"]):
            summary = curve.groupby("x")[measure].agg(["mean", "std"]).astype(float)
            mean, sd = summary["mean"], summary["std"].fillna(0)
            colour = "black" if role == PIXELS else plots.look(networks.index(network))["color"]
            label = role if role == PIXELS else f"{network}, {role}"
            ax.plot(mean, color=colour, ls=_LINES[role], lw=1.2, label=label)
            if role == WITH:
                ax.fill_between(summary.index, mean - sd, mean + sd, color=colour, alpha=0.2, lw=0)
        if row == 0:
            ax.set_title(name)
        if row == len(rows) - 1:
            ax.set_xlabel("Degrees" if name == "rotation" else "Factor")
        if column == 0:
            ax.set_ylabel(plots.wrap(f"{CURVE_TITLES[measure]} ({test_set})", width=26), fontsize=6)
    plots.legend(figure)
    return figure


def maps_figure(curves: pd.DataFrame, name: str, rows: Sequence[tuple[str, str]]) -> Figure:
    """Draw a row of heat maps of the transformation `name` for each pair of network and measure."""
    figure, axes = plots.panels(len(rows) * len(ROLES), columns=len(ROLES), height_in=1.4, sharex=True, sharey=True)
    curves = curves[curves["tested_on"] == name]
    image = None
    for place, ax in enumerate(axes):
        row, column = divmod(place, len(ROLES))
        network, measure = rows[row]
        role = ROLES[column]
        of_panel = curves[(curves["role"] == role) & curves["network"].isin([network, "pixels"])]
        grid = of_panel.pivot_table(measure, index="y", columns="x")
        if len(grid):
            values = grid.to_numpy(float)
            image = ax.pcolormesh(grid.columns, grid.index, values, cmap="cividis", vmin=0, vmax=1, rasterized=True)
        if row == 0:
            ax.set_title(role)
        if row == len(rows) - 1:
            ax.set_xlabel(MAP_AXES[name][0])
        if column == 0:
            ax.set_ylabel(plots.wrap(f"{network}: {CURVE_TITLES[measure]}", width=24), fontsize=6)
    figure.supylabel(MAP_AXES[name][1], fontsize=7)
    if image:
        figure.colorbar(image, ax=axes, shrink=0.4)
    return figure


def sweep_figure(choice: pd.DataFrame) -> Figure:
    """Draw accuracy against the number of objects trained on."""
    figure, axes = plots.panels(len(TRANSFORMATIONS), columns=3, height_in=1.7, sharey=True)
    networks = networks_in(choice)
    sizes = sorted(set(choice["objects_per_class"]) - {0})
    for ax, name in zip(axes, TRANSFORMATIONS, strict=True):
        for (network, role), rows in split_by(choice[choice["tested_on"] == name], ["network", "role"]):
            style = {"color": "black"} if role == PIXELS else plots.look(networks.index(network))
            means = rows.groupby("objects_per_class")["accuracy"].mean()
            if role in (PIXELS, UNTRAINED):  # these baselines are the same at every size
                means = pd.Series(means.iloc[0], index=sizes)
            places = [sizes.index(size) for size in means.index]
            ax.plot(
                places, means, ls=_LINES[role], ms=3, label=role if role == PIXELS else f"{network}, {role}", **style
            )
        published_mean = published.CHOICE["novel"][name]
        ax.axhline(published_mean, color=_PUBLISHED_COLOUR, lw=1.2, ls="--", label=f"{published.LABEL}, {WITH}")
        ax.set(title=name, xlabel="Objects per class", ylabel="5AFC accuracy")
        ax.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    plots.legend(figure)
    return figure
