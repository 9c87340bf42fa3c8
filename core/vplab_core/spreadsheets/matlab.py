"""Reading a table from a .mat file of any version, as rows of text."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vplab_core import limits
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.names import plain_name

_Rows = list[list[str]]
_SAVE_IT = "In Matlab, save it with writetable, or convert it with table2struct."
_WORKSPACE = "workspace"
_OBJECT_MARK = 0xDD000000  # Matlab stores an object as an array of uint32 that begins with this number


class MatlabTable(NamedTuple):
    """A table of a .mat file."""

    rows: _Rows
    """The header comes first."""
    left_out: dict[str, str]
    """For each variable that could not become a column, by name, a sentence that says why."""


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list):
        if np.size(value) == 0:
            return "[]"
        return _text(np.ravel(value)[0]) if np.size(value) == 1 else str(list(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def _matrix_rows(matrix: np.ndarray[Any, Any]) -> _Rows:
    """Return a matrix's rows under a header. A first row of text is the header, or else the columns are numbered."""
    rows = [[_text(value) for value in row] for row in matrix]
    if all(isinstance(value, str) for value in matrix[0]):
        return rows
    return [[str(number) for number in range(1, matrix.shape[1] + 1)], *rows]


def _array(value: Any) -> np.ndarray[Any, Any]:
    return value if isinstance(value, np.ndarray) else np.array(value, dtype=object)


def _is_object(value: Any) -> bool:
    """Tell whether a value is the unreadable stub that is loaded for a Matlab table, string, date or other object."""
    if isinstance(value, dict):  # before version 7.3, with the fields that SciPy gives it
        return {"s0", "s1", "s2"} <= value.keys() or "_TypeSystem" in value
    return value is None or (getattr(value, "dtype", None) == np.uint32 and _OBJECT_MARK in value.flat[:1])


def _vector_lengths(fields: dict[str, Any]) -> dict[str, int]:
    readable = {name: value for name, value in fields.items() if not _is_object(value)}
    return {name: len(value) for name, value in readable.items() if _array(value).ndim == 1 and len(value) > 1}


def _n_rows(fields: dict[str, Any], known: Collection[str]) -> int | None:
    """Return the number of rows of the table in a struct, or None if it holds no table.

    That is a length which two or more vectors share: the one with most of the `known` names, or else the longest.
    """
    lengths = _vector_lengths(fields)
    counts = Counter(lengths.values())
    n_known = Counter(length for name, length in lengths.items() if plain_name(name) in known)
    shared = [length for length, count in counts.items() if count > 1 and (n_known[length] or length == max(counts))]
    return max(shared, key=lambda length: (n_known[length], length), default=None)


def _struct_table(fields: dict[str, Any], n_rows: int) -> MatlabTable:
    """Take the vectors of one length as columns, and repeat each single value, such as the ID, on every row."""
    lengths = _vector_lengths(fields)
    columns = {name: fields[name] for name, length in lengths.items() if length == n_rows}
    columns |= {name: [value] * n_rows for name, value in fields.items() if isinstance(value, str | int | float)}
    names = sorted(columns)  # version 7.3 keeps no order
    rows = [[_text(columns[name][row]) for name in names] for row in range(n_rows)]
    left_out = {
        name: f"'{name}' has {length:,} values for {n_rows:,} trials, so it is left out."
        for name, length in sorted(lengths.items())
        if length != n_rows
    }
    return MatlabTable([names, *rows], left_out)


def _contents(fields: dict[str, Any], name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a struct and everything within it, each with its dotted name. A struct comes before its fields."""
    yield name or _WORKSPACE, fields
    for key, value in fields.items():
        inner = f"{name}.{key}" if name else key
        if isinstance(value, dict) and not _is_object(value):
            yield from _contents(value, inner)
        else:
            yield inner, value


def _tables(contents: dict[str, Any], known: Collection[str]) -> list[str]:
    """Name the possible tables: each struct with vectors of one length, and each matrix outside those."""
    found = []
    for name, value in contents.items():
        if _is_object(value):
            continue
        if isinstance(value, dict):
            if _n_rows(value, known):
                found.append(name)
        elif _array(value).ndim == 2 and _array(value).size and name.rpartition(".")[0] not in found:
            found.append(name)
    return sorted(found)


def _read(path: Path) -> dict[str, Any]:
    import pymatreader

    with warnings.catch_warnings(action="ignore"):  # they are about objects, which `left_out` reports
        with suppress(TypeError):  # SciPy cannot list a file that holds an object, although it can read it
            cells = sum(math.prod(shape) for _, shape, _ in pymatreader.whosmat(path))
            limits.check_count(f"{path}, cells", cells, limits.TABLE_CELLS, "Save the table by itself.")
        return {name: value for name, value in pymatreader.read_mat(path).items() if name[0] not in "_#"}


def matlab_table(path: Path, variable: str | None, known: Collection[str]) -> MatlabTable:
    """Return the file's one table, or the one called `variable`. `known` has the plain names of likely columns."""
    try:
        contents = dict(_contents(_read(path)))
        tables = _tables(contents, known)
    except UserError:
        raise
    except Exception as error:  # SciPy and h5py raise many kinds
        raise UserError(f"{path} cannot be read as a .mat file ({error}). {_SAVE_IT}") from error
    if not tables:
        vectors = listed(f"'{name}' has {length:,} values" for name, length in _vector_lengths(contents).items())
        raise UserError(
            f"{path} holds no matrix, and no struct with vectors of one length{f' ({vectors})' if vectors else ''}. "
            f"Matlab's tables and strings cannot be read. {_SAVE_IT}"
        )
    if variable is None and len(tables) > 1:
        raise UserError(f"{path} has several tables ({listed(tables)}). Pick one with --sheet NAME.")
    chosen = contents[choose(f"table in {path} called", variable or tables[0], tables)]
    n_rows = _n_rows(chosen, known) if isinstance(chosen, dict) else None
    n_cells = n_rows * len(chosen) if n_rows else _array(chosen).size
    limits.check_count(f"{path}, cells", n_cells, limits.TABLE_CELLS, "Split the file.")
    table = _struct_table(chosen, n_rows) if n_rows else MatlabTable(_matrix_rows(_array(chosen)), left_out={})
    for name, value in contents.items():
        if _is_object(value):
            which = "One variable" if name == "None" else f"'{name}'"  # SciPy loses a top-level object's name
            sentence = f"{which} is a Matlab table, string or other object, which cannot be read, so it is left out."
            table.left_out[name.rpartition(".")[2]] = sentence
    return table
