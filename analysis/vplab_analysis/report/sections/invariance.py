"""The results of the CNN invariance study: the counterparts of the figures of Biscione and Bowers (2022)."""

import base64
import io
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from vplab_core import runs
from vplab_stimuli.transformations import TRANSFORMATIONS

from vplab_analysis.report.figures import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.words.references import Work

_SETS = {"novel": "Novel classes", "trained": "Trained classes, other objects", "photos": "Photographs"}
_WITH, _WITHOUT, _UNTRAINED, _PIXELS = "trained with it", "trained without", "untrained weights", "raw pixels"
_LINES = {_WITH: "-", _WITHOUT: "--", _UNTRAINED: ":", _PIXELS: "-."}
_MAPPED = {"translation": ("Shift right", "Shift up"), "viewpoint": ("Azimuth (°)", "Inclination (°)")}
_CURVES = {
    "cosine_adjusted": ("Adjusted invariance, by cosine", "Figures 5 and B.8"),
    "cosine_same": ("I: similarity of the same object", "Figures B.9 to B.12"),
    "cosine_different": ("U: similarity of different objects", "Figures B.9 to B.12"),
    "euclidean_adjusted": ("Adjusted invariance, by Euclidean distance", "Figure C.13"),
}


def _with_roles(table: pd.DataFrame, main_size: int | None) -> pd.DataFrame:
    """Name each row's part in the comparison, and drop those trained on another transformation or number of objects."""
    trained = table["trained_on"]
    conditions = [
        table["network"] == "pixels",
        trained == "untrained",
        trained == "none",
        trained == table["tested_on"],
    ]
    table = table.assign(role=np.select(conditions, [_PIXELS, _UNTRAINED, _WITHOUT, _WITH], ""))
    return table[(table["role"] != "") & (table["objects_per_class"].isin([0, main_size]) | (main_size is None))]


def _present(table: pd.DataFrame, column: str, order: Sequence[str]) -> list[str]:
    return [name for name in order if name in set(table[column])]


def _networks(table: pd.DataFrame) -> list[str]:
    return sorted(set(table["network"]) - {"pixels"})


def _percent_table(table: pd.DataFrame) -> pd.DataFrame:
    def summary(accuracy: pd.Series) -> str:
        return f"{100 * accuracy.mean():.1f}" + f" ± {100 * accuracy.std():.1f}" * (len(accuracy) > 1)

    keys = ["test_set", "network", "role"]
    wide = table.groupby([*keys, "tested_on"])["accuracy"].agg(summary).unstack().reset_index()
    order = {name: place for place, name in enumerate([*_SETS, *_networks(table), "pixels", *_LINES])}
    return wide.sort_values(keys, key=lambda column: column.map(order))[
        [*keys, *_present(table, "tested_on", TRANSFORMATIONS)]
    ]


def _pictures(pictures: dict[str, str]) -> Figure:
    figure, axes = plots.panels(len(pictures), 3, 2.9 if len(pictures) > 2 else 4)
    for ax, (name, picture) in zip(axes, pictures.items(), strict=True):
        image = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))
        ax.imshow(
            image,
            cmap="gray",
            vmin=0,
            vmax=255,
            interpolation="none",
            extent=(-0.5, 6.5, 0, 7 * len(image) / image.shape[1]),
        )
        ax.set_xticks(range(7), ["base view", *TRANSFORMATIONS], rotation=45, ha="right", rotation_mode="anchor")
        ax.set(title=_SETS[name], yticks=[])
    return figure


def _choice(table: pd.DataFrame) -> Figure:
    sets, networks = _present(table, "test_set", list(_SETS)), _networks(table)
    figure, axes = plots.panels(len(sets), 1, 2.2, sharex=True)
    figure.set_figwidth(plots.WIDTH_IN)
    width = min(0.85 / max(len(networks), 1), 0.5)
    for ax, test_set in zip(axes, sets, strict=True):
        for (network, role, name), rows in table[table["test_set"] == test_set].groupby(
            ["network", "role", "tested_on"]
        ):
            x, values = float(TRANSFORMATIONS.index(name)), rows["accuracy"].to_numpy(float)
            if role == _PIXELS:
                ax.plot([x - 0.45, x + 0.45], [values.mean()] * 2, color="black", lw=1, label=role)
                continue
            index = networks.index(network)
            x += (index - (len(networks) - 1) / 2) * width
            if role == _WITH:
                plots.bar(ax, x, values, index, width, f"{network}, {role}")
            else:
                ax.plot(x, values.mean(), "ok" if role == _WITHOUT else "xk", ms=4.5, label=role)
        ax.axhline(0.2, color="grey", lw=0.6, ls=":")
        ax.set(title=_SETS[test_set], ylabel="5AFC accuracy", ylim=(0, 1.03))
        ax.set_xticks(range(len(TRANSFORMATIONS)), TRANSFORMATIONS)
    plots.legend(figure)
    return figure


def _cross(table: pd.DataFrame) -> Figure:
    networks = _networks(table)
    figure, axes = plots.panels(len(networks), 3, 3.3)
    for ax, network in zip(axes, networks, strict=True):
        own = table[table["network"].isin([network, "pixels"])]
        own = own.assign(trained_on=own["trained_on"].mask(own["network"] == "pixels", _PIXELS))
        rows = _present(own, "trained_on", [*TRANSFORMATIONS, "none", "untrained", _PIXELS])
        matrix = own.pivot_table("accuracy", "trained_on", "tested_on").loc[rows, list(TRANSFORMATIONS)].to_numpy(float)
        ax.imshow(matrix, cmap="cividis", vmin=0.2, vmax=1, aspect="auto", interpolation="none")
        for (row, column), value in np.ndenumerate(matrix):
            ax.text(
                column,
                row,
                f"{100 * value:.0f}",
                ha="center",
                va="center",
                fontsize=8,
                color="black" if value > 0.65 else "white",
            )
        ax.set_xticks(range(len(TRANSFORMATIONS)), TRANSFORMATIONS, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(rows)), rows)
        ax.set(title=network, xlabel="Tested on", ylabel="Trained on")
    return figure


def _lines(table: pd.DataFrame, rows: Sequence[tuple[str, str]]) -> Figure:
    """Draw a row of curves for each pair of test set and measure."""
    names, networks = [name for name in TRANSFORMATIONS if name not in _MAPPED], _networks(table)
    figure, axes = plots.panels(len(rows) * len(names), len(names), 2.1, sharex="col", sharey="row")
    for place, ax in enumerate(axes):
        (test_set, measure), name = rows[place // len(names)], names[place % len(names)]
        own = table[(table["test_set"] == test_set) & (table["tested_on"] == name)]
        for (network, role), curve in own.groupby(["network", "role"]):
            summary = curve.groupby("x")[measure].agg(["mean", "std"]).astype(float)
            colour = "black" if role == _PIXELS else plots.look(networks.index(network))["color"]
            label = role if role == _PIXELS else f"{network}, {role}"
            ax.plot(summary["mean"], color=colour, ls=_LINES[role], lw=1.2, label=label)
            if role == _WITH:
                low, high = (summary["mean"] + sign * summary["std"].fillna(0) for sign in (-1, 1))
                ax.fill_between(summary.index, low, high, color=colour, alpha=0.2, lw=0)
        ax.set(
            title=name * (place < len(names)),
            xlabel=("Degrees" if name == "rotation" else "Factor") * (place >= len(axes) - len(names)),
        )
        if place % len(names) == 0:
            ax.set_ylabel(plots.wrap(f"{_CURVES[measure][0]} ({test_set})", 26), fontsize=8)
    plots.legend(figure)
    return figure


def _maps(table: pd.DataFrame, name: str, rows: Sequence[tuple[str, str]]) -> Figure:
    """Draw a row of heat maps for each pair of network and measure."""
    figure, axes = plots.panels(4 * len(rows), 4, 1.8, sharex=True, sharey=True)
    image = None
    for place, ax in enumerate(axes):
        (network, measure), role = rows[place // 4], list(_LINES)[place % 4]
        own = table[(table["tested_on"] == name) & (table["role"] == role) & table["network"].isin([network, "pixels"])]
        if len(grid := own.pivot_table(measure, "y", "x")):
            image = ax.pcolormesh(
                grid.columns, grid.index, grid.to_numpy(float), cmap="cividis", vmin=0, vmax=1, rasterized=True
            )
        ax.set(title=role * (place < 4), xlabel=_MAPPED[name][0] * (place >= len(axes) - 4))
        if place % 4 == 0:
            ax.set_ylabel(plots.wrap(f"{network}: {_CURVES[measure][0]}", 24), fontsize=8)
    figure.supylabel(_MAPPED[name][1], fontsize=9)
    if image:
        figure.colorbar(image, ax=axes, shrink=0.4)
    return figure


def _sweep(table: pd.DataFrame) -> Figure:
    figure, axes = plots.panels(len(TRANSFORMATIONS), 3, 2.2, sharey=True)
    networks, sizes = _networks(table), sorted(set(table["objects_per_class"]) - {0})
    for ax, name in zip(axes, TRANSFORMATIONS, strict=True):
        for (network, role), rows in table[table["tested_on"] == name].groupby(["network", "role"]):
            style = {"color": "black"} if role == _PIXELS else plots.look(networks.index(network))
            means = rows.groupby("objects_per_class")["accuracy"].mean()
            means = pd.Series(means.iloc[0], sizes) if role in (_PIXELS, _UNTRAINED) else means
            ax.plot(
                [sizes.index(size) for size in means.index],
                means,
                ls=_LINES[role],
                ms=3,
                label=f"{network}, {role}",
                **style,
            )
        ax.set(title=name, xlabel="Objects per class", ylabel="5AFC accuracy")
        ax.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    plots.legend(figure)
    return figure


def _add_curves(section: Section, curves: pd.DataFrame) -> None:
    rows = [("novel", measure) for measure in _CURVES]
    rows += [(test_set, "cosine_adjusted") for test_set in _present(curves, "test_set", ["trained", "photos"])]
    caption = (
        "From the base view to each value of a transformation, as in Figures 5, B.9, B.10 and C.13. Bands are the SD "
        "over seeds."
    )
    section.figure("curves", partial(_lines, curves, rows), caption)
    novel, networks = curves[curves["test_set"] == "novel"], _networks(curves)
    pages = (
        {"": [(n, m) for n in networks for m in _CURVES]}
        if len(networks) == 1
        else {m: [(n, m) for n in networks] for m in _CURVES}
    )
    for name in _MAPPED:
        for measure, page in pages.items():
            origin = _CURVES[measure][1] if measure else "Figures 5, B.8, B.11, B.12 and C.13"
            caption = f"Invariance to {name} on novel classes, as in {origin}. An empty panel was not run."
            section.figure(f"{name}_{measure}".rstrip("_"), partial(_maps, novel, name, page), caption)


def invariance_section(results: Sequence[runs.Result]) -> tuple[Section, str]:
    """Return one variant's section, and its answer in a sentence."""
    name, objects = results[0].labels["variant"], results[0].settings["objects"]
    label = "Built-in procedural objects, not the published ones" * (objects["kind"] == "procedural")
    section, size = Section(name, f"CNN invariance: {name}", label), objects["main_size"]
    choice = runs.gather(results, "choice")
    main = _with_roles(choice, size)
    seeds = choice.loc[choice["network"] != "pixels", "seed"].nunique()
    section.add("text", f"The figures and tables named here are those of {Work.BISCIONE}. Each has n = {seeds} seeds.")
    section.add(
        "text",
        f"Trained on {', '.join(objects['classes'].get('trained', ['other classes']))}, with up to {size} objects of "
        "each.",
    )
    section.add(
        "text", f"Novel classes: {', '.join(objects['classes']['novel'])}. No class or object is on both sides."
    )
    if pictures := next((result.details["pictures"] for result in results if "pictures" in result.details), None):
        section.figure("objects", partial(_pictures, pictures), "Objects under each transformation, as in Figure 2.")
    if not {_WITH, _WITHOUT} <= set(main["role"]):
        section.add("missing", "The comparison needs a network trained with a transformation and one trained without.")
        return section, ""
    section.add("caution", "Chance (20%) is the wrong baseline: raw pixels already solve brightness and contrast.")
    section.figure(
        "choice", partial(_choice, main), "Five-alternative choice, as in Figures 4 and A.7. Points are seeds."
    )
    section.table(
        _percent_table(main),
        "5AFC accuracy in percent, mean ± SD over seeds. Published: about 90, and 70 for viewpoint",
    )
    novel = choice[choice["test_set"] == "novel"]
    section.figure(
        "cross",
        partial(_cross, novel[novel["objects_per_class"].isin([0, size])]),
        "Every pair of trained and tested transformation on novel classes, as in Figure 4.",
    )
    pairs = runs.gather(results, "same_different")
    if len(pairs) and _networks(pairs):
        section.table(
            _percent_table(_with_roles(pairs, size)),
            "Same/different accuracy in percent, as in Table 1. Pixels answer by a cosine threshold",
        )
    else:
        section.add("missing", "Same/different accuracy (Table 1): no same/different network was trained.")
    _add_curves(section, _with_roles(runs.gather(results, "curves"), size))
    if novel["objects_per_class"].nunique() > 2:
        section.figure(
            "sweep", partial(_sweep, _with_roles(novel, None)), "The number of objects trained on, as in Figure 6."
        )
    else:
        section.add("missing", "The sweep over objects per class (Figure 6): only one number was run.")
    trained = main[(main["role"] == _WITH) & (main["test_set"] == "novel")]
    means = (
        main[(main["test_set"] == "novel") & main["tested_on"].isin(trained["tested_on"])]
        .groupby("role")["accuracy"]
        .mean()
    )
    baselines = "".join(f", {means[role]:.0%} with {role}" for role in (_UNTRAINED, _PIXELS) if role in means)
    return section, (
        f"CNNs ({name}{f'; {label}' * bool(label)}) matched objects of novel classes on {means[_WITH]:.0%} of 5AFC "
        "trials after "
        f"training with the tested transformation, against {means[_WITHOUT]:.0%} after training without it{baselines}."
    )
