"""Reshaping PsychoPy's staircase logs and wide tables, so that they have a row for each trial or threshold."""

import dataclasses
import fnmatch
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, listed
from vplab_core.spreadsheets.names import SUMMARY_WORDS, plain_name
from vplab_core.spreadsheets.sheets import Sheet
from vplab_core.storage.text import read_text

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.roles import free_columns
from vplab_participants.importing.stages import STAGE_WORD

ROW_NUMBER = "(the row's number)"
"""The name of the column that is added if nothing else tells the rows of a wide table apart."""
_THRESHOLD_COLUMN = "(their values)"
_SESSION = re.compile(
    rf"(?<![a-z])(?:{STAGE_WORD}|(?:day|session|sess|ses|training|train|tag|d|s|t)[ _.-]?[0-9]+)(?![a-z0-9])|^[0-9]+$"
)
_THRESHOLD = re.compile(r"(?<![a-z])(?:thresholds?|thresh|thr|jnd)(?![a-z])|\(.*\)")
_LOG_VALUE = re.compile(r'[^\s,;"]+')


def staircase_log(path: Path) -> Sheet | None:
    """Read a file that PsychoPy's `StairHandler.saveAsText` wrote, or return None for any other file.

    Such a file has a line of levels and a line of answers for each staircase.
    """
    limits.check_file(path, limits.TABLE_BYTES)
    with path.open("rb") as file:
        if b"reversalIntensities=" not in file.read(100).replace(b"\0", b""):
            return None
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", read_text(path, limits.TABLE_BYTES))  # as NumPy 2 prints a number
    level_lines = re.findall(r"^intensities=(.*)$", text, re.MULTILINE)
    answer_lines = re.findall(r"^responses=(.*)$", text, re.MULTILINE)
    rows = []
    for track, (level_line, answer_line) in enumerate(zip(level_lines, answer_lines, strict=False), 1):
        levels = _LOG_VALUE.findall(level_line)
        answers = _LOG_VALUE.findall(answer_line)
        for level, correct in zip(levels, answers, strict=False):  # the last level may have had no answer
            rows.append((str(track), level, correct))
    if not rows:
        raise UserError(f"{path} is a staircase's log with no intensities and responses. Check the file.")
    cells = pd.DataFrame(rows, columns=["track", "intensity", "correct"], index=range(1, len(rows) + 1), dtype=object)
    return Sheet(path, cells, decimal=".", semicolons=False)


def _matching_columns(sheet: Sheet, free: list[str], pattern: str) -> list[str]:
    """Return the columns with no role that match a list of names with wildcards, such as `pre,day*`."""
    parts = [part.strip().casefold() for part in pattern.split(",")]
    by_part = {part: [name for name in free if fnmatch.fnmatchcase(name.casefold(), part)] for part in parts}
    if unmatched := [part for part in parts if not by_part[part]]:
        sheet.column(unmatched[0])  # refuses, with the nearest name
    return list(dict.fromkeys(name for names in by_part.values() for name in names))


def _could_be_accuracies(values: pd.DataFrame) -> bool:
    """Tell whether the sessions' values look like accuracies.

    They do if they are proportions or percentages from about chance upward, and the last session's mean is above the
    first's.
    """
    low = values.min().min()
    high = values.max().max()
    means = values.mean()
    in_range = (low >= 0.4 and high <= 1) or (low >= 40 and high <= 100)
    return bool(in_range and means.iloc[-1] > means.iloc[0])


def wide_columns(sheet: Sheet, roles: Mapping[str, str], options: ImportOptions, pattern: str | None) -> list[str]:
    """Return the columns of thresholds: those that `pattern` lists or matches, or else those named like sessions."""
    free = free_columns(sheet, roles)
    if pattern:
        return _matching_columns(sheet, free, pattern)
    if options.wide:
        return [name for name in free if plain_name(name) not in SUMMARY_WORDS | {"sd", "se"}]
    found = [name for name in free if _SESSION.search(name.casefold())]
    if len(found) < 2 or "session" in roles:
        return []
    values = pd.concat([sheet.numbers_or_nan(name) for name in found], axis=1)
    if any(set(column.dropna()) == {0, 1} for _, column in values.items()):
        return []  # columns of 0 and 1 hold single trials, not thresholds
    if _could_be_accuracies(values):
        raise UserError(
            f"{sheet.path}: {listed(found)} could be accuracies, which need their trials. "
            f"If they are thresholds, add --column 'threshold={','.join(found)}'."
        )
    return found


def _without_threshold_words(name: str) -> str:
    return " ".join(_THRESHOLD.sub(" ", name).split()).strip(" _.-")


def _labels_in(column: str, role: str | None) -> dict[str, str]:
    """Return the labels in a column's name, by role. For example, `trained_pre` gives a task and a session."""
    if role == "participant":
        return {role: column}
    name = column.casefold()
    if role:
        return {role: _without_threshold_words(name)}
    if session := _SESSION.search(name):
        rest = f"{name[: session.start()]} {name[session.end() :]}"
        return {"session": session[0], "task": _without_threshold_words(rest)}
    return {"task": _without_threshold_words(name)}


def _column_labels(columns: list[str], role: str | None) -> pd.DataFrame:
    """Return a row for each wide column, and a column for each role that their names play."""
    labels = pd.DataFrame([_labels_in(column, role) for column in columns]).fillna("")
    if "task" in labels and labels["task"].nunique() == 1:
        return labels.drop(columns="task")
    return labels


def to_long(
    sheet: Sheet, roles: Mapping[str, str], columns: list[str], role: str | None
) -> tuple[Sheet, dict[str, str]]:
    """Give each threshold of a wide table its own row, and return the long table with its roles.

    Each row keeps its line number in the file. `role` is what the columns stand for, if the user has said so.
    """
    labels = _column_labels(columns, role)
    if clashes := [each for each in labels.columns if each in roles]:
        raise UserError(
            f"{sheet.path}: both '{roles[clashes[0]]}' and the columns {listed(columns)} would give the {clashes[0]}. "
            "Say what those columns stand for: --wide session, participant, task or condition."
        )
    added = {each: f"(the columns' names, as {each})" for each in labels.columns}
    parts = []
    for column, its_labels in zip(columns, labels.to_dict("records"), strict=True):
        label_cells = {name: its_labels[each] for each, name in added.items()}
        thresholds = sheet.numbers(column).map(repr)
        parts.append(sheet.cells.drop(columns=columns).assign(**label_cells, **{_THRESHOLD_COLUMN: thresholds}))
    cells = pd.concat(parts).astype(object)
    role_of_rows = "session" if role == "participant" else "participant"
    rows_are_named = role_of_rows in roles or role_of_rows in added or "session" in roles
    if not rows_are_named and len(sheet.cells) > 1:
        added[role_of_rows] = ROW_NUMBER
        row_numbers = [str(number) for number in range(1, len(sheet.cells) + 1)]
        cells[ROW_NUMBER] = row_numbers * len(columns)
    numbers = sheet.number_cells | set(zip(cells.index, cells[_THRESHOLD_COLUMN], strict=True))
    return dataclasses.replace(sheet, cells=cells, number_cells=numbers), {
        **roles,
        **added,
        "threshold": _THRESHOLD_COLUMN,
    }
