"""Typed ways to loop over a table. They give names as `str`, where pandas promises only something hashable."""

from typing import Any

import pandas as pd


def split(table: pd.DataFrame, column: str, *, sort: bool = True) -> list[tuple[str, pd.DataFrame]]:
    """Return each distinct value of a column, with the rows that have it."""
    return [(str(name), rows) for name, rows in table.groupby(column, sort=sort)]


def split_by(table: pd.DataFrame, columns: list[str], *, sort: bool = True) -> list[tuple[list[str], pd.DataFrame]]:
    """Return each distinct combination of values in some columns, with the rows that have it."""
    return [([str(name) for name in names], rows) for names, rows in table.groupby(columns, sort=sort)]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dictionary, keyed by the names of the columns."""
    return [{str(name): value for name, value in row.items()} for row in table.to_dict("records")]
