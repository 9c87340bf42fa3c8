"""The options of `vplab import`, and the code for the two that select or change cells: `--where` and `--map`."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import pandas as pd
from pydantic import field_validator
from vplab_core.errors import UserError
from vplab_core.settings import Settings, Texts
from vplab_core.spreadsheets.sheets import Sheet
from vplab_course.task import Measure


class ImportOptions(Settings):
    """What the user has said about their files."""

    columns: dict[str, str] = {}
    """Say which column plays a role, as ROLE=NAME, or write ROLE= if none does. The roles are participant, session,
    group, stage, task, condition, threshold, level, correct, response, answer, response_time, onset, track and
    trial."""
    where: Texts = ()
    """Keep only the rows in which a column has a value, as NAME=VALUE. NAME!=VALUE drops those rows instead. NAME=*
    keeps the rows in which the column is filled, and NAME= those in which it is empty."""
    map: Texts = ()
    """Rename a value among the responses and the right answers, as OLD=NEW. ROLE:OLD=NEW renames it in the column of
    one role only."""
    participant: str | None = None
    """The participant's ID, for files that have no column for it. Within it, {file} stands for each file's name."""
    time_unit: str | None = None
    """The unit of the response times: s or ms. By default it is inferred from the column."""
    decimal: str | None = None
    """The decimal mark, if the file leaves it ambiguous: point or comma."""
    sheet: str | None = None
    """The worksheet of an xlsx file, or the variable of a .mat file, that holds the table."""
    join_files: bool = False
    """Let one session be spread over several files."""
    trained: Texts = ()
    """The name of the task that was trained, which the indices of transfer need."""
    level_scale: str | None = None
    """The scale on which the file gives its levels or thresholds: linear, log10 or db. They are converted, so results
    are always linear."""
    higher_is_harder: bool = False
    """Say that higher levels are harder, and so higher thresholds are better. Their reciprocals are then stored and
    reported."""
    choices: Texts = ()
    """The number of answers to choose from, which sets the chance level, as N or TASK=N. By default it is counted from
    the answers."""
    yes_no: bool = False
    """Say that the task asked whether a signal was there, if the answers do not show that."""
    measure: Measure | None = None
    """The measure of performance to analyse. By default it is the threshold if the levels follow the answers, as in a
    staircase."""
    wide: Literal["session", "participant", "task", "condition"] | None = None
    """For a table with several columns of thresholds, what each of those columns stands for."""
    replace: bool = False
    """Correct sessions that were imported before. Their old versions are kept, but no longer count."""

    @field_validator("choices", mode="before")
    @classmethod
    def _take_a_number(cls, value: object) -> object:
        return (str(value),) if isinstance(value, int) else value


def split_pair(text: str, option: str) -> tuple[str, str]:
    """Split `LEFT=RIGHT`."""
    left, equals, right = text.partition("=")
    if not equals or not left.strip():
        raise UserError(f"{option} '{text}' needs the form NAME=VALUE.")
    return left.strip(), right.strip()


def _without_exponent(text: str) -> str:
    """Write out in decimals a number such as 1.000e+00, which is how NumPy's savetxt writes it."""
    return f"{float(text):.12f}" if re.fullmatch(r"-?[0-9](\.[0-9]+)?[eE][+-]0[0-9]", text) else text


def whole(text: str) -> str:
    """Drop the decimals that Matlab and spreadsheets add to a whole number. Leading zeros stay."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", _without_exponent(text))


def comparable(text: str) -> str:
    """Bring a cell to the form in which values are compared, so that `1,50` equals `1.5` and `Left` equals `left`."""
    trimmed = re.sub(r"^(-?\d+)[.,](\d*?)0*$", r"\1.\2", _without_exponent(text))
    return trimmed.removesuffix(".").casefold()


def comparable_cells(cells: pd.Series) -> pd.Series:
    """Apply `comparable` to a column."""
    return cells.map({cell: comparable(cell) for cell in cells.unique()})


def _has_value(sheet: Sheet, column: str, value: str) -> pd.Series:
    """Tell which rows have the value of a `--where` rule."""
    if value == "*":
        return ~sheet.blank(column)
    if not value:
        return sheet.blank(column)
    return comparable_cells(sheet.text(column)) == comparable(value)


def _refuse_practice(sheet: Sheet) -> None:
    """Refuse a table that seems to hold practice trials, as PsychoPy or vplab marks them."""
    for column in sheet.cells.columns:
        if re.search(r"prac.*\.thisN$", column, re.IGNORECASE) and not sheet.blank(column).all():
            raise UserError(
                f"{sheet.path} seems to hold practice trials. Leave them out with --where {column}= "
                f"(nothing after the sign), or import only them with --where '{column}=*'."
            )
    for column in sheet.matches("kind"):
        is_practice = comparable_cells(sheet.text(column)).isin(["practice", "warmup"])
        sheet.refuse(column, is_practice, f"is no main trial. Add --where {column}=main.")


def select_rows(sheet: Sheet, where: Sequence[str]) -> Sheet:
    """Keep the rows that pass `--where`. Values given for one column are alternatives."""
    if not where:
        _refuse_practice(sheet)
        return sheet
    keep = pd.Series(True, sheet.cells.index)
    wanted: dict[str, pd.Series] = {}
    for rule in where:
        name, value = split_pair(rule, "--where")
        column = sheet.column(name.removesuffix("!").strip())
        has_value = _has_value(sheet, column, value)
        if name.endswith("!"):
            keep &= ~has_value
        elif column in wanted:
            wanted[column] = wanted[column] | has_value
        else:
            wanted[column] = has_value
    for has_any in wanted.values():
        keep &= has_any
    return dataclasses.replace(sheet, cells=sheet.cells[keep])


def rename_values(sheet: Sheet, roles: Mapping[str, str], renames: Sequence[str], known: Collection[str]) -> Sheet:
    """Apply `--map`. All renamings happen at once, so two values can be swapped. `known` lists every possible role."""
    by_role: dict[str, dict[str, str]] = {role: {} for role in known}
    for rule in renames:
        old, new = split_pair(rule, "--map")
        role, _, value = old.partition(":")
        if value and role in by_role:
            by_role[role][comparable(value)] = new
        else:
            by_role["response"][comparable(old)] = new
            by_role["answer"][comparable(old)] = new
    cells = sheet.cells.copy()
    for role, name in roles.items():
        if by_role[role]:
            cells[name] = comparable_cells(cells[name]).map(by_role[role]).fillna(cells[name]).astype(object)
    return dataclasses.replace(sheet, cells=cells)
