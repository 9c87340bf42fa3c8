"""A table in a .mat file of any version, as rows of text."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from vplab_core import limits
from vplab_core.errors import UserError, choose, listed

_Rows = list[list[str]]
_SAVE_IT = "In Matlab, save it with writetable, or convert it with table2struct."


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list):
        if np.size(value) == 0:
            return "[]"
        return _text(np.ravel(value)[0]) if np.size(value) == 1 else str(list(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def _matrix_rows(matrix: np.ndarray[Any, Any]) -> _Rows:
    """Take the header from a cell array's first row. A matrix's columns are called 1, 2 and so on."""
    rows = [[_text(value) for value in row] for row in matrix]
    if all(isinstance(value, str) for value in matrix[0]):
        return rows
    return [[str(number) for number in range(1, matrix.shape[1] + 1)], *rows]


def _struct_rows(fields: dict[str, Any]) -> _Rows:
    """Take the longest vectors as columns, and repeat each single value, such as the ID, on every row."""
    vectors = {name: value for name, value in fields.items() if _is_vector(value)}
    length = max(map(len, vectors.values()))
    columns = {name: value for name, value in vectors.items() if len(value) == length}
    columns |= {name: [value] * length for name, value in fields.items() if isinstance(value, str | int | float)}
    names = sorted(columns)  # version 7.3 keeps no order
    rows = [[_text(columns[name][row]) for name in names] for row in range(length)]
    return [names, *rows]


def _array(value: Any) -> np.ndarray[Any, Any]:
    return value if isinstance(value, np.ndarray) else np.array(value, dtype=object)


def _is_vector(value: Any) -> bool:
    return _array(value).ndim == 1 and len(value) > 1


def _tables(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Find all that could be a table, by its name: each matrix, and each struct with two vectors of one length."""
    found: dict[str, Any] = {}
    lengths = [len(value) for value in fields.values() if _is_vector(value)]
    if lengths.count(max(lengths, default=0)) > 1:
        found[name or "workspace"] = fields
    for key, value in fields.items():
        inner = f"{name}.{key}" if name else key
        if isinstance(value, dict):
            found |= _tables(value, inner)
        elif _array(value).ndim == 2 and _array(value).size and name not in found:
            found[inner] = _array(value)
    return found


def matlab_rows(path: Path, variable: str | None) -> _Rows:
    """Return the header and the rows of the file's one table, or of the one called `variable`."""
    import pymatreader

    try:
        with warnings.catch_warnings(action="ignore"):  # about classes, which the last refusal below explains
            cells = sum(math.prod(shape) for _, shape, _ in pymatreader.whosmat(path))
            limits.check_count(f"{path}, cells", cells, limits.TABLE_CELLS, "Save the table by itself.")
            variables = {name: value for name, value in pymatreader.read_mat(path).items() if name[0] not in "_#"}
        tables = _tables(variables, "")
    except UserError:
        raise
    except Exception as error:  # SciPy and h5py raise many kinds
        raise UserError(f"{path} cannot be read as a .mat file ({error}). {_SAVE_IT}") from error
    if not tables:
        raise UserError(
            f"{path} holds no matrix, and no struct of vectors. Matlab's tables and strings cannot be read. {_SAVE_IT}"
        )
    if variable is None and len(tables) > 1:
        raise UserError(f"{path} has several tables ({listed(sorted(tables))}). Pick one with --sheet NAME.")
    table = tables[choose(f"table in {path} called", variable or next(iter(tables)), sorted(tables))]
    return _struct_rows(table) if isinstance(table, dict) else _matrix_rows(table)
