"""The tables that vplab writes: UTF-8 TSV, with `n/a` for a missing value."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vplab_core.storage.files import write_atomic

MISSING = "n/a"
_BREAKS = str.maketrans("\t\r\n", "   ")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return float.__repr__(value) if math.isfinite(value) else MISSING
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


@functools.lru_cache(maxsize=1024)  # a table of trials repeats the same few words
def _text(value: str) -> str:
    if not value:
        return MISSING
    text = value if value.isprintable() else value.translate(_BREAKS)
    # A spreadsheet would run such text as a formula.
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write `columns` of each row, atomically. The file is not synced, because every table can be derived again."""
    lines = ["\t".join(map(_cell, columns))]
    for row in rows:  # most cells of a table of trials are empty, and need no call
        lines.append("\t".join([MISSING if value is None else _cell(value) for value in map(row.get, columns)]))
    write_atomic(path, "\n".join(lines) + "\n", sync=False)


def jsonable(value: Any) -> Any:
    """Convert a value to plain data for JSON. A table becomes a list of rows, and NaN or infinity becomes None."""
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
