"""Tables for the terminal."""

import math
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size

if TYPE_CHECKING:
    import pandas as pd


def printable(text: str) -> str:
    """Keep a user's text from steering the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def cell_text(value: Any, digits: int) -> str:
    """Format a value. A number that would round to zero keeps two significant digits."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float) and 0 < abs(value) < 10**-digits:
        return f"{value:.2g}"
    if isinstance(value, float):
        return f"{value:.{digits}f}"
    return printable(str(value))


def table_lines(table: "pd.DataFrame", *, digits: int) -> list[str]:
    """Lay out a table, less its empty columns. Nothing is cut, so a narrow terminal wraps the lines."""
    table = table.replace("", None).dropna(axis=1, how="all")
    if table.empty:
        return []
    rows = [[printable(str(name)) for name in table.columns]]
    rows += [[cell_text(value, digits) for value in row] for row in table.to_dict("split")["data"]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
