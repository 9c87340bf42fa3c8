"""Ways through a table that give its names as text, where pandas promises only something hashable."""

from typing import Any

import pandas as pd


def split(table: pd.DataFrame, column: str, *, sort: bool = True) -> list[tuple[str, pd.DataFrame]]:
    """Return each name in a column, with its rows."""
    return [(str(name), rows) for name, rows in table.groupby(column, sort=sort)]


def split_by(table: pd.DataFrame, columns: list[str], *, sort: bool = True) -> list[tuple[list[str], pd.DataFrame]]:
    """Return each combination of names in some columns, with its rows."""
    return [([str(name) for name in names], rows) for names, rows in table.groupby(columns, sort=sort)]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row's values, by the names of the columns."""
    return [{str(name): value for name, value in row.items()} for row in table.to_dict("records")]
