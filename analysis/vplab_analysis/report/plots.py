"""The style, axes and marks that the figures share.

The colours are Okabe and Ito's, and a marker's shape repeats what its colour says. Names that end in `_in` are lengths
in inches.
"""

import functools
import itertools
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from vplab_core.arrays import Array
from vplab_core.storage.files import replacing

from vplab_analysis.measures.groups import Colours
from vplab_analysis.report.frames import split

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#555555")
_MARKERS = "os^vDPX"
COLUMN_IN, WIDTH_IN = 89 / 25.4, 183 / 25.4
"""The widths of one column and of two columns in a journal."""
POINTS_PER_INCH = 72
GAP = (math.nan, math.nan)
"""A point that breaks a line, so that many lines can be drawn as one."""
_LATIN_FONT = "VplabSans"
_LABEL_PT = 6
_TITLE_LETTER_IN = 0.06
_LEAST_LOG_RANGE = 1.7
"""The least ratio of a logarithmic axis's ends, so that a change of a few percent does not fill it."""
_STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "xtick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.size": 2.5,
    "ytick.major.width": 0.6,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 6.5,
    "legend.handlelength": 3,  # long enough to show dashes beside a marker
    "text.parse_math": False,  # names from users' files stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "vplab",
    "pdf.fonttype": 42,
}


@functools.cache
def _font_families() -> list[str]:
    """Register a copy of Matplotlib's font that has only the Latin letters, and return the font families to use.

    Embedding letters from the whole font would take half of a figure's time.
    """
    path = Path(matplotlib.get_cachedir(), f"vplab-sans-{matplotlib.__version__}.ttf")
    if not path.exists():
        from fontTools import subset
        from fontTools.ttLib import TTFont

        font = TTFont(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
        subsetter = subset.Subsetter(
            subset.Options(drop_tables=["GPOS", "GSUB", "GDEF", "MATH", "FFTM"], hinting=False)
        )
        subsetter.populate(text=bytes(range(32, 256)).decode("cp1252", "ignore") + "−")
        subsetter.subset(font)
        renamed = {1: _LATIN_FONT, 2: "Regular", 4: _LATIN_FONT, 6: _LATIN_FONT}  # family, style and two full names
        for name in font["name"].names:
            name.string = renamed.get(name.nameID, name.string)
        with replacing(path) as scratch:
            font.save(scratch)
    font_manager.fontManager.addfont(path)
    return [_LATIN_FONT, "DejaVu Sans", "sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE, {"font.family": _font_families()}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def look(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def wrap(name: str, width: int = 11) -> str:
    """Break a name into short lines."""
    return textwrap.fill(re.sub(r"[_-]+(?=[A-Za-z])", " ", name)[:80], width, break_long_words=width > 10)


def panels(count: int, *, columns: int, height_in: float = 2.2, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes, at most `columns` in a row."""
    columns = max(min(count, columns), 1)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH_IN if columns > 1 else COLUMN_IN, height_in * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(figure: Figure, columns: int = 4) -> None:
    """Put one legend below the figure, with each distinct label of its panels once."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        entry_in = max(map(_width_in, entries)) * 1.1 + 0.5
        columns = min(columns, max(int(figure.get_figwidth() / entry_in), 1))
        columns = math.ceil(len(entries) / math.ceil(len(entries) / columns))  # so that the rows are about equally full
        figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def spread(count: int) -> Array:
    """Return offsets from −0.5 to 0.5 that keep points apart, by steps of the golden ratio."""
    return np.asarray((np.arange(count) * 0.618 + 0.5) % 1 - 0.5)


def faint_lines(ax: Axes, lines: Sequence[Array], colour: str) -> None:
    """Draw many thin lines, each given with the shape (points, 2). A line with a single point is drawn as a dot."""
    ax.add_collection(LineCollection([line for line in lines if len(line) > 1], color=colour, lw=0.6, alpha=0.3))
    if dots := [line[0] for line in lines if len(line) == 1]:
        ax.plot(*np.array(dots).T, ".", color=colour, ms=4, alpha=0.4)


@functools.lru_cache(maxsize=4096)
def _width_in(text: str) -> float:
    """Measure the width of a tick's label, with a little room beside it."""
    font = font_manager.FontProperties(size=_LABEL_PT)
    widths = [text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n")]
    return float(max(widths)) / POINTS_PER_INCH + 0.03


def _room_in(ax: Axes, count: int) -> float:
    """Estimate the width that each label has when `count` labels share a panel's horizontal axis."""
    figure = ax.figure
    spec = ax.get_subplotspec()
    assert isinstance(figure, Figure)
    assert spec is not None
    return float(figure.get_figwidth() / spec.get_gridspec().ncols - 0.6) / max(count, 1)


def set_title(ax: Axes, title: str) -> None:
    """Give a panel a title, on lines that fit its width."""
    ax.set_title(wrap(title, min(int(_room_in(ax, 1) / _TITLE_LETTER_IN) + 4, 44)))


def label_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Label the ticks at 0, 1, 2 and so on. Where labels would touch, numbers are thinned out and words are turned."""
    room_in = _room_in(ax, len(labels))
    numbered = [place for place, label in enumerate(labels) if label.split("\n")[0].isdecimal()]
    step = math.ceil(max((_width_in(labels[place]) for place in numbered), default=room_in) / room_in)
    shown = {place: label for place, label in enumerate(labels) if place not in numbered or place in numbered[::step]}
    pairs = itertools.pairwise(shown)
    if all((_width_in(shown[a]) + _width_in(shown[b])) / 2 <= (b - a) * room_in for a, b in pairs):
        ax.set_xticks(list(shown), list(shown.values()), fontsize=_LABEL_PT)
        return
    lines = [label.replace("\n", ", ") for label in shown.values()]
    if room_in > 0.19:
        ax.set_xticks(list(shown), lines, fontsize=_LABEL_PT, rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(list(shown), lines, fontsize=min(_LABEL_PT, 60 * room_in), rotation=90)


def group_ticks(ax: Axes, sizes: Mapping[str, int | None]) -> None:
    """Label the ticks with the groups' names, on as few lines as fit, and with each n that is not None."""
    counts = {name: "" if size is None else f"\nn = {size}" for name, size in sizes.items()}
    for width in (30, 16, 11, 7):
        labels = [(wrap(name, width) + count).strip() for name, count in counts.items()]
        if all(_width_in(label) <= _room_in(ax, len(labels)) for label in labels):
            break
    else:
        labels = [(name[:32] + count).strip() for name, count in counts.items()]
    label_ticks(ax, labels)
    ax.set_xlim(-0.55, max(len(labels), 1) - 0.45)


def log_axis(ax: Axes, which: Literal["x", "y"], limits: tuple[float, float] | None = None) -> None:
    """Make an axis logarithmic, with a few plain numbers. Call it after drawing."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    ax.set(**{f"{which}scale": "log"})
    low, high = (limits or axis.get_data_interval()) * np.array([1 / 1.08, 1.08])
    widening = math.sqrt(max(_LEAST_LOG_RANGE * low / high, 1))
    ax.set(**{f"{which}lim": (low / widening, high * widening)})
    # Take the finest division of a decade that does not crowd the axis with ticks.
    most_ticks = 7 if which == "y" else int(_room_in(ax, 1) / 0.34)
    for subs in ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        if len(subs) * math.log10(high / low * widening**2) <= most_ticks:
            break
    axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=9 if len(subs) > 1 else most_ticks))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())


def percent_axis(ax: Axes) -> None:
    """Show the proportions on the vertical axis in percent."""
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(ticker.FuncFormatter(_percent))


def _percent(share: float, position: int) -> str:
    return f"{100 * share:g}%".replace("-", "−")


def bar(ax: Axes, x: float, values: Array, *, index: int, width: float = 0.7, label: str | None = None) -> None:
    """Draw a mean with its standard error, and each value as a point."""
    if not len(values):
        return
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None
    ax.bar(x, values.mean(), width, yerr=error, color=(look(index)["color"], 0.35), error_kw={"lw": 1.2, "zorder": 4})
    ax.plot(x + 0.7 * width * spread(len(values)), values, ls="", ms=3.5, mew=0, label=label, **look(index))


def transfer_lines(ax: Axes, *, is_index: bool) -> None:
    """Draw a horizontal line at 0 and, for an index of transfer or specificity, a dotted one at 1."""
    ax.axhline(0, color="grey", lw=0.6)
    if is_index:
        ax.axhline(1, color="grey", lw=0.6, ls=":")


def numbered_cells(ax: Axes, matrix: Array, *, low: float, high: float, digits: int) -> None:
    """Draw a matrix as shades from `low` to `high`, with each cell's value in it."""
    ax.imshow(matrix, cmap="cividis", vmin=low, vmax=high, aspect="auto", interpolation="none")
    for (row, column), value in np.ndenumerate(matrix):
        colour = "black" if value > low + 0.55 * (high - low) else "white"
        ax.text(column, row, f"{value:.{digits}f}", ha="center", va="center", fontsize=_LABEL_PT, color=colour)


def _group_bars(ax: Axes, samples: Mapping[str, Array], colours: Colours, published: Mapping[str, float]) -> None:
    """Draw a bar for each group, with its n, and the published mean where there is one."""
    for x, (name, values) in enumerate(samples.items()):
        bar(ax, x, values, index=colours[name])
        if name in published:
            ax.plot(x + 0.42, published[name], "<", color="black", ms=4, label="the published mean")
    group_ticks(ax, {colours.title(name): len(values) for name, values in samples.items()})
    ax.axhline(0, color="black", lw=0.6)


def index_figure(
    samples: Mapping[str, Mapping[str, Array]],
    colours: Colours,
    published: Mapping[str, Mapping[str, float]] | None = None,
) -> Figure:
    """Return a panel for each measure, with a bar for each group. `samples` is keyed by measure and then by group."""
    figure, axes = panels(len(samples), columns=2 if len(colours) > 4 else 3, height_in=2.4)
    for ax, (title, groups) in zip(axes, samples.items(), strict=True):
        _group_bars(ax, groups, colours, (published or {}).get(title, {}))
        ax.set_title(title)
    legend(figure)
    return figure


def mean_lines(ax: Axes, table: pd.DataFrame, *, x: str, y: str, colours: Colours, points: bool = True) -> None:
    """Draw the mean of `y` against `x` for each group, with a band of one standard error."""
    for name, index in colours.items():
        summary = table[table["group"] == name].groupby(x)[y].agg(["mean", "sem"]).astype(float).dropna(subset="mean")
        mean, error = summary["mean"], summary["sem"].fillna(0)
        style = look(index)
        ax.plot(mean.index, mean, ms=4 if points else 0, lw=1.3, label=colours.title(name), **style)
        ax.fill_between(mean.index.astype(float), mean - error, mean + error, color=style["color"], alpha=0.2, lw=0)


def power_figure(power: pd.DataFrame, alpha: float, origin: str) -> Figure:
    """Return a panel for each measure, with each test's power and its interval against the group size."""
    parts = power["test"].str.partition(": ")
    measures = split(power.assign(measure=parts[0], test=parts[2]), "measure", sort=False)
    figure, axes = panels(len(measures), columns=2, height_in=3.2, sharey=True)
    for ax, (measure, rows) in zip(axes, measures, strict=True):
        for index, (name, line) in enumerate(split(rows, "test", sort=False)):
            errors = np.abs([line["power"] - line["low"], line["high"] - line["power"]])
            ax.errorbar(line["per_group"], line["power"], errors, ms=4, lw=1.2, label=name, **look(index))
        ax.axhline(alpha, color="grey", lw=0.6, ls=":")
        ax.set(
            title=measure,
            xlabel="People in each group",
            ylabel="Power",
            ylim=(0, 1.03),
            xticks=rows["per_group"].unique(),
        )
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), fontsize=5.5)
    figure.suptitle(f"Simulated people: the effects are planted, {origin}")
    return figure
