"""Reasons to distrust a result that can be computed all the same, each as a sentence."""

import math

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import listed
from vplab_core.spreadsheets.names import ID_NAMES, MISSING_WORDS, SUMMARY_WORDS, plain_name

from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.values import varies

_SPREAD_RATIO = 2.5
_SIZE_RATIO = 1.5
_LEAST_SKEWNESS = 0.8
_SUMMARY_ROWS = "Rows that have {words} in '{column}' were taken as data. If they sum up the others, remove them."
_ART_MISLEADS = "ART finds effects that are not there when {causes}, as here. Trust no effect that ART alone finds."
_UNEQUAL_CELLS = "The cells differ in both size and spread, so the plain ANOVA's p may be too small or too large."


def label_cautions(labels: pd.Series) -> list[str]:
    """Warn of the levels of a factor that look like missing values."""
    return [
        f"'{level}' was taken as a level of '{labels.name}', in {count} rows. If it marks a missing value, remove them."
        for level, count in labels.value_counts(sort=False).items()
        if str(level).casefold() in MISSING_WORDS - {"none"}
    ]


def summary_cautions(data: pd.DataFrame) -> list[str]:
    """Warn of rows that seem to summarise the others, such as a mean or a total."""
    cautions = []
    for name, column in data.select_dtypes(exclude="number").items():
        marked = column[[isinstance(cell, str) and plain_name(cell) in SUMMARY_WORDS for cell in column]]
        if 0 < len(marked) < column.nunique():
            cautions.append(_SUMMARY_ROWS.format(words=listed(marked.unique()), column=name))
    return cautions


def row_cautions(data: pd.DataFrame, remedy: str) -> list[str]:
    """Warn if a test that takes each row as a different person is given rows that are not.

    `{id}` in the `remedy` is replaced by the name of the column of IDs.
    """
    cautions = summary_cautions(data)
    for name, column in data.items():
        if plain_name(str(name)) in ID_NAMES and column.dropna().duplicated().any():
            cautions.append(
                f"Each of the {len(data)} rows was taken as another person, "
                f"but '{name}' has {column.nunique()} values. "
                f"Unless the IDs restart in each group, {remedy.format(id=name)}."
            )
    return cautions


def _skewness(design: Factorial, y: Array) -> float:
    residuals = design.residuals(y)
    return float((residuals**3).mean() / residuals.std() ** 3) if varies(residuals + np.abs(y).max()) else 0


def _unequal_spreads(design: Factorial, y: Array) -> bool:
    spreads = [cell.std(ddof=1) for cell in design.cells(y) if len(cell) > 1]
    return len(spreads) > 1 and bool(max(spreads) > _SPREAD_RATIO * min(spreads))


def art_cautions(design: Factorial, y: Array) -> list[str]:
    """Warn of unequal cells and skewed data, with which ART lets one factor's effect pass for another's."""
    if len(design.terms) == 1:
        return []
    causes = []
    sizes = [len(cell) for cell in design.cells(y)]
    if min(sizes) < max(sizes):
        causes.append(f"the cells are unequal ({min(sizes)} to {max(sizes)} values)")
    skewness = _skewness(design, y)
    if abs(skewness) > max(_LEAST_SKEWNESS, 2 * math.sqrt(6 / len(y))):  # twice its standard error in normal data
        causes.append(f"the data are skewed (skewness {skewness:.1f})")
    return [_ART_MISLEADS.format(causes=" or ".join(causes))] if causes else []


def anova_cautions(design: Factorial, y: Array) -> list[str]:
    """Warn if the cells differ in both size and spread, which distorts the plain ANOVA's p."""
    sizes = [len(cell) for cell in design.cells(y)]
    return [_UNEQUAL_CELLS] if max(sizes) > _SIZE_RATIO * min(sizes) and _unequal_spreads(design, y) else []
