"""The tables that users bring: CSV, TSV, xlsx and .mat, as people and their programs really save them."""

import csv
import io
import itertools
import statistics
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from vplab_core import limits
from vplab_core.errors import UserError, choose, suggest
from vplab_core.spreadsheets.matlab import matlab_table
from vplab_core.spreadsheets.names import MISSING_WORDS, SUMMARY_WORDS, plain_name, same_number
from vplab_core.storage.files import read_text

_SUMMARY_ROWS = 8
_TOP_ROWS = 60  # the header is among them
_DECIMAL_MARKS = {"point": ".", "comma": ","}


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare by their first field, and then by their second."""

    known_names: int
    filled_cells: int


@dataclass(frozen=True)
class Sheet:
    """A table as text. The index of `cells` holds each row's line in the file."""

    path: Path
    cells: pd.DataFrame
    decimal: str | None
    semicolons: bool
    number_cells: Set[tuple[int, str]] = frozenset()
    """The line and the text of each fraction that was stored as a number. No decimal mark concerns these."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """What the file holds beside the table, by name, with a sentence that says why it is no column."""

    def matches(self, name: str) -> list[str]:
        """Return the columns called `name`: the exact one, or else those that differ in case or punctuation."""
        columns = [str(column) for column in self.cells.columns]
        exact = [column for column in columns if column == name]
        return exact or [column for column in columns if plain_name(column) == plain_name(name)]

    def column(self, name: str) -> str:
        """Return the one column called `name`."""
        found = self.matches(name)
        if not found and name in self.left_out:
            raise UserError(f"{self.path}: {self.left_out[name]} Correct the file, or do without that column.")
        if not found:
            raise UserError(f"{self.path} has no column '{name}'. {suggest(name, self.cells.columns)}")
        if len(found) > 1:
            raise UserError(f"{self.path} has {len(found)} columns called '{name}'. Rename all but one.")
        return found[0]

    def text(self, name: str) -> pd.Series:
        """Return a column's cells."""
        return self.cells[self.column(name)]

    def blank(self, name: str) -> pd.Series:
        """Tell which cells are empty or spell a missing value."""
        return self.text(name).str.casefold().isin(MISSING_WORDS)

    def refuse(self, name: str, faulty: pd.Series, problem: str) -> None:
        """Refuse the table at the first cell of column `name` for which `faulty` holds."""
        if faulty.any():
            line, cell = next(self.text(name)[faulty].items())
            raise UserError(f"{self.path}, line {line}, column '{name}': '{cell[:60]}' {problem}")

    def categories(self, name: str) -> pd.Series:
        """Return a column of labels. Those that differ only in case are one, spelt as they first appear."""
        cells = self.text(name)
        self.refuse(name, cells.str.casefold().isin(["", "n/a"]), "is missing. Fill it in or remove the row.")
        if twins := same_number(cells.unique()):
            self.refuse(name, cells == twins[1], f"is also written '{twins[0]}'. Spell them alike, or rename one.")
        return cells.groupby(cells.str.casefold()).transform("first")

    def numbers(self, name: str, *, required: bool = False) -> pd.Series:
        """Return a column as floats, with NaN for a missing value. Any other text is refused."""
        values, blank = self.numbers_or_nan(name), self.blank(name)
        self.refuse(name, ~blank & values.isna(), "is not a finite number. Correct it or leave it empty.")
        if required:
            self.refuse(name, blank, "is missing. Fill it in or remove the row.")
        return values

    def numbers_or_nan(self, name: str) -> pd.Series:
        """Return a column as floats, with NaN for all that is no finite number."""
        cells = self.text(name)
        is_number = np.array([cell in self.number_cells for cell in cells.items()], dtype=bool)
        text = cells.str.replace("\u2212", "-").mask(self.blank(name) | is_number, "nan")
        # Spaces and apostrophes can only group thousands. A point or a comma does if the other is the decimal mark.
        text = text.str.replace(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?:\D|$))", "", regex=True)
        decimal = self.decimal or self._decimal_mark(name, text)
        thousands = "," if decimal == "." else "."
        grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:\{thousands}\d{{3}})+(?:\{decimal}\d*)?")
        text = text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")
        text = text.mask(is_number, cells)
        valid = text.str.fullmatch(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
        values = pd.Series([float(cell) for cell in text.where(valid, "nan")], index=text.index, dtype=float)
        return values.where(values.abs() < 1e100)

    def _decimal_mark(self, name: str, text: pd.Series) -> str:
        """Tell the decimal mark from a column's cells. Refuse one such as 1,234 if the others do not settle it."""
        doubtful = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        marks = set(text[~doubtful].str.extract(r"([.,])\d*(?:[eE][+-]?\d+)?$")[0].dropna())
        remedy = "Say which is the decimal mark: --decimal comma or --decimal point."
        # 1.204 beside 987 is probably in thousands. A spreadsheet that misread 1.200 will have cut it to 1.2.
        beside_hundreds = bool(text.str.fullmatch(r"\d{3}").any())
        if beside_hundreds and text.str.fullmatch(r"nan|\d{2,3}|[1-9]\d?\.\d{1,3}|[1-9]").all():
            self.refuse(name, doubtful, f"stands beside hundreds, and could be a decimal or thousands. {remedy}")
        if len(marks) == 1:
            return str(marks.pop())
        comma = text.str.contains(",")
        if marks:
            self.refuse(name, comma, f"has a comma, and other cells have a point. {remedy}")
        if (comma.any() and not self.semicolons) or (self.semicolons and beside_hundreds):
            self.refuse(name, doubtful, f"could be a decimal or thousands. {remedy}")
        return "," if comma.any() else "."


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
        frame = _frame(path, _workbook_rows(path, worksheet, numbers), names)
        return Sheet(path, frame, decimal=mark, semicolons=False, number_cells=numbers)
    text = read_text(path, limits.TABLE_BYTES)
    limits.check_count(f"{path}, lines", text.count("\n"), limits.TABLE_ROWS, "Split the file.")
    delimiter = _delimiter(text[:500_000], names)
    limits.check_count(f"{path}, cells", text.count(delimiter), limits.TABLE_CELLS, "Split the file.")
    frame = _frame(path, _text_rows(path, text, delimiter), names)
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
    """Yield a worksheet's rows as text, and add to `numbers` the cells that hold fractions."""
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


def _frame(path: Path, raw: Iterable[_Row], names: set[str]) -> pd.DataFrame:
    """Find the header, and return the rows below it."""
    rows = _filled_rows(raw)
    top = list(itertools.islice(rows, _TOP_ROWS))
    if not top:
        raise UserError(f"{path} is empty. It needs a header row and data.")
    scores = [_header_score(row.cells, names) for row in top]
    first = scores.index(max(scores))
    return _body(path, top[first], itertools.chain(top[first + 1 :], rows))


def _body(path: Path, top: _Row, rows: Iterable[_Row]) -> pd.DataFrame:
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
