"""Bringing other layouts to a row for each trial or threshold: PsychoPy's staircase logs, and wide tables."""

import dataclasses
import fnmatch
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.names import SUMMARY_WORDS, plain_name
from vplab_core.spreadsheets.sheets import Sheet
from vplab_core.storage.files import read_text

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.stages import STAGE_WORD

ROW_NUMBER = "(the row's number)"
"""The column that is added where nothing else tells the rows of a wide table apart."""
_SESSION = re.compile(
    rf"(?<![a-z])(?:{STAGE_WORD}|(?:day|session|sess|ses|training|train|tag|d|s|t)[ _.-]?[0-9]+)(?![a-z0-9])|^[0-9]+$"
)
_THRESHOLD = re.compile(r"(?<![a-z])(?:thresholds?|thresh|thr|jnd)(?![a-z])|\(.*\)")
_NAMES_A_SCALE = re.compile(r"log|(?<![a-z])db(?![a-z])")


def staircase_log(path: Path) -> Sheet | None:
    """Read what `StairHandler.saveAsText` wrote, which has a line of levels and one of answers. Else return None."""
    limits.check_file(path, limits.TABLE_BYTES)
    with path.open("rb") as file:
        if b"reversalIntensities=" not in file.read(100).replace(b"\0", b""):
            return None
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", read_text(path, limits.TABLE_BYTES))  # as NumPy 2 prints a number
    lines = (re.findall(rf"^{name}=(.*)$", text, re.MULTILINE) for name in ("intensities", "responses"))
    rows = [
        (str(track), level, correct)
        for track, pair in enumerate(zip(*lines, strict=False), 1)
        # The last level may have had no answer.
        for level, correct in zip(*(re.findall(r'[^\s,;"]+', line) for line in pair), strict=False)
    ]
    if not rows:
        raise UserError(f"{path} is a staircase's log with no intensities and responses. Check the file.")
    cells = pd.DataFrame(rows, columns=["track", "intensity", "correct"], index=range(1, len(rows) + 1), dtype=object)
    return Sheet(path, cells, decimal=".", semicolons=False)


def names_a_scale(column: str) -> bool:
    """Tell whether a column's name says that it holds logarithms."""
    return bool(_NAMES_A_SCALE.search(column.casefold()))


def wide_columns(sheet: Sheet, roles: Mapping[str, str], options: ImportOptions, pattern: str | None) -> list[str]:
    """Return the columns of thresholds: those that `pattern` lists or matches, or else those named like sessions."""
    free = [name for name in sheet.cells.columns if name not in roles.values()]
    if pattern:
        parts = [part.strip().casefold() for part in pattern.split(",")]
        by_part = [[name for name in free if fnmatch.fnmatchcase(name.casefold(), part)] for part in parts]
        if not all(by_part):
            sheet.column(parts[by_part.index([])])  # refuses, with the nearest name
        return list(dict.fromkeys(name for names in by_part for name in names))
    if options.wide:
        return [name for name in free if plain_name(name) not in SUMMARY_WORDS | {"sd", "se"}]
    found = [name for name in free if _SESSION.search(name.casefold())]
    if len(found) < 2 or "session" in roles:
        return []
    values = pd.concat([sheet.numbers_or_nan(name) for name in found], axis=1)
    if any(set(column.dropna()) == {0, 1} for _, column in values.items()):
        return []  # a matrix of trials
    low, high, means = values.min(axis=None), values.max(axis=None), values.mean()
    if ((low >= 0.4 and high <= 1) or (low >= 40 and high <= 100)) and means.iloc[-1] > means.iloc[0]:
        raise UserError(
            f"{sheet.path}: {listed(found)} could be accuracies, which need their trials. If they are thresholds, add "
            f"--column 'threshold={','.join(found)}'."
        )
    return found


def _names(column: str, role: str | None) -> dict[str, str]:
    """Return the roles that a column's name plays, such as the task and the session in `trained_pre`."""
    if role == "participant":
        return {role: column}
    name, session = column.casefold(), None if role else _SESSION.search(column.casefold())
    rest = name[: session.start()] + " " + name[session.end() :] if session else name
    rest = " ".join(_THRESHOLD.sub(" ", rest).split()).strip(" _.-")
    return {"session": session[0], "task": rest} if session else {role or "task": rest}


def to_long(
    sheet: Sheet, roles: Mapping[str, str], columns: list[str], role: str | None
) -> tuple[Sheet, dict[str, str]]:
    """Give each threshold of a wide table its own row, which keeps its line. Return the new roles too."""
    role = role and choose("role for --wide", role, ("session", "participant", "task", "condition"))
    named = pd.DataFrame([_names(column, role) for column in columns]).fillna("")
    if "task" in named and named["task"].nunique() == 1:
        named = named.drop(columns="task")
    if clash := [each for each in named if each in roles]:
        raise UserError(
            f"{sheet.path}: both '{roles[clash[0]]}' and the columns {listed(columns)} would give the {clash[0]}. "
            "Say what those columns stand for: --wide session, participant, task or condition."
        )
    added = {each: f"(the columns' names, as {each})" for each in named}
    parts = [
        sheet.cells.drop(columns=columns).assign(
            **{added[each]: value for each, value in names.items()},
            **{
                "(their values)": sheet.numbers(column).map(repr).str.replace(".", "," if sheet.decimal == "," else ".")
            },
        )
        for column, names in zip(columns, named.to_dict("records"), strict=True)
    ]
    cells = pd.concat(parts).astype(object)
    missing = "session" if role == "participant" else "participant"
    if missing not in roles and missing not in added and len(sheet.cells) > 1 and "session" not in roles:
        added[missing] = ROW_NUMBER
        cells[added[missing]] = [str(number) for number in range(1, len(sheet.cells) + 1)] * len(columns)
    return dataclasses.replace(sheet, cells=cells), {**roles, **added, "threshold": "(their values)"}
