"""Checking the values and the columns that a statistic is given."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from vplab_core.arrays import Array
from vplab_core.errors import UserError, choose
from vplab_core.spreadsheets.names import same_number


def finite(values: ArrayLike, name: str = "the values", *, gaps: bool = False) -> Array:
    """Return numbers as an array. Without `gaps` a missing one is refused, for dropping it is the user's decision."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"Not all of {name} are numbers ({error}). Correct them.") from None
    refused = np.isinf(array) if gaps else ~np.isfinite(array)
    if array.ndim != 1 or refused.any():
        raise UserError(f"Some of {name} are missing or infinite. Remove those rows first.")
    return array


def column(data: pd.DataFrame, name: str) -> pd.Series:
    """Return a column. An unknown name is refused, with the nearest one as a hint."""
    return data[choose("column", name, map(str, data.columns))]


def numbers(data: pd.DataFrame, name: str, *, gaps: bool = False) -> Array:
    """Return a column of finite numbers, with NaN too if `gaps` are allowed."""
    cells = column(data, name)
    return finite(cells.astype(object).where(cells.notna(), np.nan), f"the values of '{name}'", gaps=gaps)


def labels(data: pd.DataFrame, name: str) -> NDArray[np.str_]:
    """Return a column of labels. Two that spell the same number, such as 7 and 007, are refused."""
    if column(data, name).isna().any():
        raise UserError(f"Some rows have no '{name}'. Fill it in, or remove those rows.")
    names = [str(value) for value in data[name]]
    if spellings := same_number(names):
        raise UserError(
            f"'{name}' has both {spellings[0]} and {spellings[1]}. Spell them alike, or rename one of them."
        )
    return np.array(names, dtype=str)


def varies(*groups: Array, tolerance: float = 1e-12) -> bool:
    """Tell whether any sample has a spread beyond rounding error."""
    return any(len(group) > 1 and np.ptp(group) > tolerance * np.abs(group).max() for group in groups)
