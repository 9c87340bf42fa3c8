"""Reasons to distrust a result that can be computed all the same, each as a sentence."""

import math

import numpy as np
import pandas as pd
from scipy import special
from vplab_core.arrays import Array
from vplab_core.errors import listed
from vplab_core.spreadsheets.names import ID_NAMES, MISSING_WORDS, SUMMARY_WORDS, plain_name

from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.values import varies

_ALPHA = 0.05
_SPREAD_RATIO = 2.5


def label_cautions(labels: pd.Series) -> list[str]:
    """Name the levels of a factor that look like missing values."""
    return [
        f"'{level}' was taken as a level of '{labels.name}', in {count} rows. If it marks a missing value, remove them."
        for level, count in labels.value_counts(sort=False).items()
        if level.casefold() in MISSING_WORDS - {"none"}
    ]


def summary_cautions(data: pd.DataFrame) -> list[str]:
    """Name the rows that seem to sum up the others."""
    cautions = []
    for name, column in data.select_dtypes(exclude="number").items():
        marked = column[[isinstance(cell, str) and plain_name(cell) in SUMMARY_WORDS for cell in column]]
        if 0 < len(marked) < column.nunique():
            cautions.append(
                f"Rows that have {listed(marked.unique())} in '{name}' were taken as data. If they sum up the others, "
                "remove them."
            )
    return cautions


def row_cautions(data: pd.DataFrame, remedy: str) -> list[str]:
    """Check a table for a test that takes each row as another person. `{id}` in the remedy is the column of IDs."""
    cautions = summary_cautions(data)
    for name, column in data.items():
        if plain_name(str(name)) in ID_NAMES and column.dropna().duplicated().any():
            cautions.append(
                f"Each of the {len(data)} rows was taken as another person, but '{name}' has {column.nunique()} "
                f"values. Unless the IDs restart in each group, {remedy.format(id=name)}."
            )
    return cautions


def _skewness(design: Factorial, y: Array) -> float:
    residuals = design.residuals(y)
    return float((residuals**3).mean() / residuals.std() ** 3) if varies(residuals + np.abs(y).max()) else 0


def _unequal_spreads(design: Factorial, y: Array) -> bool:
    spreads = [cell.std(ddof=1) for cell in design.cells(y) if len(cell) > 1]
    return len(spreads) > 1 and bool(max(spreads) > _SPREAD_RATIO * min(spreads))


def art_cautions(design: Factorial, y: Array) -> list[str]:
    """Say where aligning lets one factor's effect pass for another's."""
    if len(design.terms) == 1:
        return []
    sizes, skewness, causes = [len(cell) for cell in design.cells(y)], _skewness(design, y), []
    if min(sizes) < max(sizes):
        causes.append(f"the cells are unequal ({min(sizes)} to {max(sizes)} values)")
    if abs(skewness) > max(0.8, 2 * math.sqrt(6 / len(y))):  # twice its standard error in normal data
        causes.append(f"the data are skewed (skewness {skewness:.1f})")
    if not causes:
        return []
    return [
        f"ART finds effects that are not there when {' or '.join(causes)}, as here. "
        "Trust no effect that ART alone finds."
    ]


def anova_cautions(design: Factorial, y: Array) -> list[str]:
    """Say where the plain ANOVA's p may be too small."""
    cautions, sizes = [], [len(cell) for cell in design.cells(y)]
    if max(sizes) > 1.5 * min(sizes) and _unequal_spreads(design, y):
        cautions.append(
            "The cells differ in both size and spread, so the plain ANOVA's p may be too small or too large."
        )
    for name in design.terms:
        row, epsilon = design.test(name, y), design.sphericity(name, y)
        corrected = special.fdtrc(epsilon * row["df"], epsilon * row["df_res"], row["F"])
        if row["p"] <= _ALPHA < corrected:
            cautions.append(
                f"The effect of {name} rests on sphericity. With Greenhouse and Geisser's correction (epsilon = "
                f"{epsilon:.2f}), p = {corrected:.3f}."
            )
    return cautions
