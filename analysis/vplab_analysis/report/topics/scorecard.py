"""The figure of `vplab scorecard`: which of the field's findings a model shows."""

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from vplab_analysis.report import plots
from vplab_analysis.report.frames import records, split
from vplab_analysis.scorecard import NO, UNCLEAR, UNSEEN, YES

_LOOKS = {YES: ("#009E73", "o"), NO: ("#D55E00", "X"), UNCLEAR: ("#555555", "s"), UNSEEN: ("#555555", "")}
_LIMITS = (-0.6, 1)


def scorecard_figure(table: pd.DataFrame, title: str) -> Figure:
    """Draw each contrast with its interval, under its finding and that finding's verdict."""
    lines = len(table) + table["finding"].nunique()
    figure = Figure(figsize=(plots.WIDTH_IN, 0.16 * lines + 1.1), layout="constrained")
    ax = figure.subplots()
    labels: list[str] = []
    headings = []
    for finding, rows in split(table, "finding", sort=False):
        first = rows.iloc[0]
        headings.append(len(labels))
        ax.axhline(len(labels) - 0.5, color="lightgrey", lw=0.5)
        verdict = first["verdict"] + ("*" if first["chosen"] else "")
        position = {"xy": (1.01, len(labels)), "xycoords": ("axes fraction", "data")}
        ax.annotate(verdict, **position, va="center", color=_LOOKS[first["verdict"]][0])  # type: ignore[arg-type]
        labels.append(finding)
        for row in records(rows):
            colour, marker = _LOOKS[row["shown"]]
            y = len(labels)
            ax.plot([row["bound"]] * 2, [y - 0.5, y + 0.5], color="black", lw=0.8)
            ax.plot([row["low"], row["high"]], [y, y], color=colour, lw=1.5)
            ax.plot(row["effect"], y, marker=marker, color=colour, ms=4)
            labels.append(row["contrast"])
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(axis="y", length=0)
    for place, label in enumerate(ax.get_yticklabels()):
        label.set(color="black" if place in headings else "#555555", fontsize=7 if place in headings else 6)
    low, high = ax.get_xlim()
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(max(low, _LIMITS[0]), min(high, _LIMITS[1])))
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    ax.set_xlabel("Lower threshold, with its 95% interval. People lie to the right of each black line.")
    figure.suptitle(title)
    figure.supxlabel(
        "* A mechanism or a value was chosen for this finding, which is therefore no prediction.", fontsize=6
    )
    return figure
