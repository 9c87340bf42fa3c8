"""Reading the tables that users bring: CSV, TSV, xlsx and .mat, as people and their programs really save them."""

import csv
import io
import itertools
import statistics
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from vplab_core import limits
from vplab_core.errors import UserError, choose
from vplab_core.spreadsheets.matlab import matlab_table
from vplab_core.spreadsheets.names import SUMMARY_WORDS, plain_name
from vplab_core.spreadsheets.sheets import Sheet
from vplab_core.storage.text import read_text

_SUMMARY_ROWS = 8  # a row such as "Mean" is looked for in this many rows at the end
_TOP_ROWS = 60  # the header is looked for in this many rows at the top
_DECIMAL_MARKS = {"point": ".", "comma": ","}


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare by their first field, and then by their second."""

    known_names: int
    filled_cells: int


def read_sheet(
    path: Path, expected: Collection[str], *, decimal: str | None = None, worksheet: str | None = None
) -> Sheet:
    """Read a table. Its header is the row that has most of the `expected` names; titles above it are passed over."""
    limits.check_file(path, limits.TABLE_BYTES)
    mark = _DECIMAL_MARKS[choose("decimal mark", decimal, _DECIMAL_MARKS)] if decimal else None
    names = {plain_name(name) for name in expected}
    if path.suffix.lower() == ".mat":
        (header, *body), left_out = matlab_table(path, worksheet, names)
        rows = (_Row(line, cells) for line, cells in enumerate(body, 1))
        return Sheet(path, _body(path, _Row(0, header), rows), decimal=".", semicolons=False, left_out=left_out)
    if zipfile.is_zipfile(path):
        numbers: set[tuple[int, str]] = set()
        frame = _table_under_header(path, _workbook_rows(path, worksheet, numbers), names)
        return Sheet(path, frame, decimal=mark, semicolons=False, number_cells=numbers)
    text = read_text(path, limits.TABLE_BYTES)
    limits.check_count(f"{path}, lines", text.count("\n"), limits.TABLE_ROWS, "Split the file.")
    delimiter = _delimiter(text[:500_000], names)
    limits.check_count(f"{path}, cells", text.count(delimiter), limits.TABLE_CELLS, "Split the file.")
    frame = _table_under_header(path, _text_rows(path, text, delimiter), names)
    return Sheet(path, frame, decimal=mark, semicolons=delimiter == ";")


def _header_score(cells: list[str], names: set[str]) -> _HeaderScore:
    return _HeaderScore(
        known_names=sum(plain_name(cell) in names for cell in cells),
        filled_cells=sum(cell != "" for cell in cells),
    )


def _delimiter(start: str, names: set[str]) -> str:
    """Return the delimiter that brings out most of the known names, or else the one that divides most lines."""
    lines = [line for line in start.split("\n") if line.strip()][:_TOP_ROWS] or [""]

    def known_names(delimiter: str) -> int:
        divided = [line.split(delimiter) for line in lines if delimiter in line]
        return max((_header_score(cells, names).known_names for cells in divided), default=0)

    def score(delimiter: str) -> tuple[int, int, float]:
        counts = [line.count(delimiter) for line in lines]
        return known_names(delimiter), sum(count > 0 for count in counts), statistics.median(counts)

    best = max("\t;,|", key=score)
    if known_names(best) == 0:
        if any(plain_name(line) in names for line in lines):
            return "\t"  # one column, whose commas are decimal marks
        if known_names(" ") > 1:
            return " "
    return best


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            # A quote that is never closed would swallow the rest of the file into one cell.
            spans_lines = reader.line_num > line + 1
            if spans_lines and any("\n" in cell and cell.count(delimiter) >= len(cells) for cell in cells):
                raise csv.Error("a quotation mark is not closed")
            yield _Row(line + 1, cells)
            line = reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line + 1}: {error}. Correct that line.") from None


def _workbook_rows(path: Path, worksheet: str | None, numbers: set[tuple[int, str]]) -> Iterator[_Row]:
    """Yield a worksheet's rows as text, and add to `numbers` the line and text of each cell that holds a float."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_count(f"{path}, unpacked size in bytes", size, limits.TABLE_BYTES, "Save it as CSV.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # warnings are about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            filled = []
            for candidate in book.worksheets:
                if any(any(values) for values in candidate.iter_rows(max_row=_TOP_ROWS, values_only=True)):
                    filled.append(candidate.title)
            if worksheet is None and len(filled) > 1:
                raise UserError(f"{path} has several worksheets ({', '.join(filled)}). Pick one with --sheet NAME.")
            sheet = book[choose(f"worksheet in {path} called", worksheet, filled) if worksheet else filled[0]]
            sheet.reset_dimensions()  # programs often store a wrong extent, which would cut rows off
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                limits.check_count(f"{path}, rows", line, limits.TABLE_ROWS, "Split the file.")
                numbers.update((line, str(value)) for value in values if isinstance(value, float))
                yield _Row(line, ["" if value is None else str(value) for value in values])
    except UserError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a broken file
        raise UserError(f"{path} cannot be read as an xlsx workbook with data ({error}). Save it as CSV.") from error


def _filled_rows(raw: Iterable[_Row]) -> Iterator[_Row]:
    for line, cells in raw:
        stripped = [cell.strip(" \t\n\u00a0\ufeff\u200b") for cell in cells]
        if any(stripped):
            yield _Row(line, stripped)


def _table_under_header(path: Path, raw: Iterable[_Row], names: set[str]) -> pd.DataFrame:
    """Find the header, and return the rows below it."""
    rows = _filled_rows(raw)
    top = list(itertools.islice(rows, _TOP_ROWS))
    if not top:
        raise UserError(f"{path} is empty. It needs a header row and data.")
    scores = [_header_score(row.cells, names) for row in top]
    first = scores.index(max(scores))
    return _body(path, top[first], itertools.chain(top[first + 1 :], rows))


def _body(path: Path, top: _Row, rows: Iterable[_Row]) -> pd.DataFrame:
    """Return the rows as a table of text, with `top` as its header. Columns that have no name are dropped."""
    header = top.cells
    lines: list[int] = []
    body: list[list[str]] = []
    for line, cells in rows:
        if cells == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue  # the header again, where files were joined, or a comment
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: there are more cells than the {len(header)} of the header. "
                "Put quotes around cells that hold the separator."
            )
        lines.append(line)
        body.append(cells[: len(header)] + [""] * (len(header) - len(cells)))
        if len(body) * len(header) > limits.TABLE_CELLS:
            limits.check_count(f"{path}, cells", len(body) * len(header), limits.TABLE_CELLS, "Split the file.")
    if not body:
        raise UserError(f"{path} has no data below its header (line {top.line}). Check the file.")
    frame = pd.DataFrame(np.array(body, dtype=object), index=lines, columns=header, dtype=object)
    _refuse_summaries(path, frame)
    return frame.loc[:, frame.columns != ""]


def _refuse_summaries(path: Path, frame: pd.DataFrame) -> None:
    """Refuse a row such as "Mean" under the data. A word that recurs in its column is a label like any other."""
    for _, column in frame.items():
        tail = column.tail(_SUMMARY_ROWS)
        last = {plain_name(cell): (line, cell) for line, cell in zip(tail.index, tail, strict=True)}
        words = SUMMARY_WORDS | {"m"} if "sd" in last else SUMMARY_WORDS
        for line, cell in sorted(last[word] for word in last.keys() & words):
            if len(frame) > 2 and (column == cell).sum() == 1:
                raise UserError(
                    f"{path}, line {line}: '{cell}' seems to sum up the rows above, and would count as data. "
                    "Remove it and any like it, or rename it."
                )
