"""Whether the effect of variability on transfer holds under each variant's settings."""

import textwrap
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from vplab_core.arrays import Array

from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.topics.networks.variant import Variant


def _figure(table: pd.DataFrame, variants: Sequence[str]) -> Figure:
    """Draw the effect of variability in each variant."""
    place = {name: row for row, name in enumerate(variants)}
    figure, axes = plots.panels(table["test"].nunique(), columns=3, height_in=0.7 + 0.25 * len(variants), sharey=True)
    figure.set_figwidth(plots.WIDTH_IN)
    for ax, (test, rows) in zip(axes, table.groupby("test", sort=False), strict=True):
        for index, (name, pair) in enumerate(rows.groupby("groups", sort=False)):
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
        ax.set_yticks(range(len(place)), [textwrap.fill(name, 40) for name in place], fontsize=6)
    plots.legend(figure, columns=1)
    return figure


def _difference(first: Array, second: Array) -> tuple[float, float]:
    """Return the difference between two groups' means and its unpooled standard error, or NaN with too few runs."""
    fewest = min(len(first), len(second))
    difference = first.mean() - second.mean() if fewest > 0 else np.nan
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second)) if fewest > 1 else np.nan
    return difference, error


def _short_title(variant: Variant) -> str:
    """Return the part of a variant's title that names its own settings."""
    return variant.title.partition(" with ")[2] or variant.title


def _variability_effects(variant: Variant) -> list[dict[str, object]]:
    """Return a row for each test and pair of groups: SI after fixed training minus SI after varied training."""
    li = variant.values("li")
    rows: list[dict[str, object]] = []
    for test in variant.tests:
        si = variant.values(f"si_{test}")
        for fixed, varied in variant.grouping.fixed_and_varied():
            difference, error = _difference(si[fixed], si[varied])
            rows.append(
                {
                    "variant": _short_title(variant),
                    "test": test,
                    "groups": f"{fixed} minus {varied}",
                    "SI difference": difference,
                    "SE": error,
                    "LI fixed": li[fixed].mean(),
                    "LI varied": li[varied].mean(),
                }
            )
    return rows


def robustness_section(variants: Sequence[Variant]) -> Section:
    """Return the section that compares the effect of variability across the variants."""
    section = Section("robustness", "Networks: the effect of variability in each variant")
    table = pd.DataFrame([row for variant in variants for row in _variability_effects(variant)])
    if table.empty:
        section.add("missing", "No variant has both a fixed and a varied group, and a transfer test.")
        return section
    draw = partial(_figure, table, list(map(_short_title, variants)))
    caption = "Right of zero, varied training transferred better. Bars are standard errors"
    section.figure("effects", draw, f"{caption}; no mark means that SI is undefined.")
    section.add("caution", "Where LI is near 0 the networks hardly learnt, and SI is a ratio of noise.")
    section.table(table, "The effect, and how much was learnt", folded=True)
    return section
