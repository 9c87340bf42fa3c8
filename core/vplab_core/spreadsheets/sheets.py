"""A user's table as text, and its columns as numbers or as labels."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from vplab_core.errors import UserError, suggest
from vplab_core.spreadsheets.names import MISSING_WORDS, plain_name, same_number


@dataclass(frozen=True)
class Sheet:
    """A table as text. The index of `cells` holds each row's line in the file."""

    path: Path
    cells: pd.DataFrame
    decimal: str | None
    """The decimal mark, or None if it is to be inferred from each column."""
    semicolons: bool
    """Whether semicolons separate the cells, which suggests that a comma is the decimal mark."""
    number_cells: Set[tuple[int, str]] = frozenset()
    """The line and text of each cell that the file stored as a float. In these, the decimal mark is always a point."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """For each variable of the file that could not become a column, by name, a sentence that says why."""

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
        """Return a column of labels. Labels that differ only in case count as one, and keep their first spelling."""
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
        """Return a column as floats, with NaN for every cell that is not a finite number."""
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
        """Infer a column's decimal mark. An ambiguous cell such as 1,234 is refused unless the others settle it."""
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
