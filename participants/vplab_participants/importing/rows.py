"""Reading one file into rows: each a trial or a threshold, with its person, session, stage and task."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from vplab_core.errors import UserError, listed
from vplab_core.spreadsheets.names import plain_name, same_number
from vplab_core.spreadsheets.reading import read_sheet
from vplab_core.spreadsheets.sheets import Sheet
from vplab_course.design import Design
from vplab_course.stages import TRAINING

from vplab_participants.importing import layouts
from vplab_participants.importing import roles as naming
from vplab_participants.importing.options import ImportOptions, rename_values, select_rows, whole
from vplab_participants.importing.stages import Stages
from vplab_participants.importing.values import FileReader, require_scale, threshold_values, trial_values

_OF_A_TRIAL = ("correct", "response", "answer", "level", "response_time")
_LONGEST_LABEL = 200
_LIST_CELL = r"""^\[\s*(?:u?'([^']*)'|u?"([^"]*)"|(?:np\.\w+\()?([^,\])]+)\)?)\s*(,.*)?\]$"""
"""A list as Python prints it. The groups are its first item in single, double or no quotes, and the further items."""


class FileRows(NamedTuple):
    """What one file holds."""

    rows: pd.DataFrame
    """Each has its `file`, `line` and `stage`, its labels by role, and the values of a trial or a threshold."""
    notes: list[str]
    cautions: list[str]
    conditions_are_noise: bool
    level_column: str | None


def _holds_thresholds(sheet: Sheet, roles: Mapping[str, str], given: Mapping[str, str]) -> bool:
    """Tell a table of thresholds, which may have a mean accuracy too, from trials that carry a running threshold."""
    if "threshold" not in roles:
        return False
    if "threshold" in given or not naming.scores_trials(roles):
        return True
    return "correct" in roles and not sheet.numbers_or_nan(roles["correct"]).dropna().isin([0, 1]).all()


def _with_roles(sheet: Sheet, options: ImportOptions) -> tuple[Sheet, dict[str, str]]:
    """Find the roles, and make a wide table long."""
    given = dict(options.columns)
    pattern = None
    if given.get("threshold") and not sheet.matches(given["threshold"]):  # it stands for several columns
        pattern = given.pop("threshold")
    roles = naming.find_roles(sheet, given, person_is_named=bool(options.participant))
    has_results = naming.scores_trials(roles) or "threshold" in roles
    if pattern or options.wide or not has_results:
        roles.pop("threshold", None)
        if not (columns := layouts.wide_columns(sheet, roles, options, pattern)):
            raise UserError(
                f"{sheet.path}: no column says whether a trial was right. Name it with --column correct=NAME, or give "
                "--column response=NAME and --column answer=NAME. For thresholds, give --column threshold=NAME, or "
                f"--wide ROLE if they fill several columns. The columns are: {listed(sheet.cells.columns, most=60)}."
                + "".join(f" {sentence}" for sentence in sheet.left_out.values())
            )
        require_scale(sheet, columns, options)
        sheet, roles = layouts.to_long(sheet, roles, columns, options.wide)
    elif _holds_thresholds(sheet, roles, given):
        require_scale(sheet, [roles["threshold"]], options)
    else:
        return sheet, {role: name for role, name in roles.items() if role != "threshold"}
    return sheet, {role: name for role, name in roles.items() if role not in (*_OF_A_TRIAL, "onset", "trial")}


def _unlist(reading: FileReader) -> None:
    """Take the first item of cells such as ['f'] and [0.52, 0.8], which PsychoPy writes when it keeps all keys."""
    cells = reading.sheet.cells.copy()
    for name in (reading.roles[role] for role in _OF_A_TRIAL if role in reading.roles):
        groups = cells[name].str.extract(_LIST_CELL)
        single_quoted, double_quoted, bare, further = (groups[column] for column in groups.columns)
        cells[name] = single_quoted.fillna(double_quoted).fillna(bare).fillna(cells[name]).astype(object)
        if several := int(further.notna().sum()):
            reading.notes.append(f"In {several} rows '{name}' lists several values. The first is used.")
    reading.sheet = dataclasses.replace(reading.sheet, cells=cells)


def _keep(reading: FileReader, rows: pd.Series) -> None:
    reading.sheet = dataclasses.replace(reading.sheet, cells=reading.sheet.cells[rows])


def _keep_trials(reading: FileReader, n_rows_in_file: int) -> None:
    """An unanswered trial still has a level or a right answer. A screen of instructions has neither."""
    sheet = reading.sheet
    telling = [reading.roles[role] for role in _OF_A_TRIAL if role in reading.roles]
    is_trial = ~pd.concat([sheet.blank(name) for name in telling], axis=1).all(axis=1)
    if not is_trial.any():
        raise UserError(f"{sheet.path} has no trials: {', '.join(telling)} are empty. Check --column.")
    _keep(reading, is_trial)
    if left_out := n_rows_in_file - is_trial.sum():
        reading.notes.append(
            f"{sheet.path.name}: {left_out} rows left out, {(~is_trial).sum()} of them for holding no trial."
        )


def _keep_placed(reading: FileReader) -> None:
    """Leave out the few rows that lack their participant or their session."""
    for role in ("participant", "session"):
        if name := reading.roles.get(role):
            empty = reading.sheet.text(name) == ""
            reading.odd(
                role,
                empty,
                problem=f"is empty, and each row needs its {role}",
                remedy="Fill it in, or use --where.",
                fate="are left out",
            )
            _keep(reading, ~empty)


def _labels(reading: FileReader, role: str) -> pd.Series:
    """Return each row's label in a role, which is empty if no column plays it."""
    sheet = reading.sheet
    name = reading.roles.get(role)
    if name is None:
        return pd.Series("", sheet.cells.index, dtype=object)
    cells = sheet.text(name)
    sheet.refuse(name, cells.str.len() > _LONGEST_LABEL, f"is too long for a {role}. Check --column {role}=NAME.")
    cells = cells.map({cell: whole(cell) for cell in cells.unique()})
    if role in ("participant", "session"):
        return cells
    cells = cells.mask(cells.str.casefold() == "n/a", "")
    if twins := same_number(cells.unique()):
        sheet.refuse(name, cells == twins[1], f"is also written '{twins[0]}'. Rename one with --map {role}:OLD=NEW.")
    return cells


def _people(reading: FileReader, *, alone: bool) -> pd.Series | str:
    """Take each row's person from its column, or else from `--participant` or the file's name."""
    path = reading.sheet.path
    options = reading.options
    name = reading.roles.get("participant")
    given = options.participant.replace("{file}", path.stem) if options.participant else None
    if name == layouts.ROW_NUMBER:
        if "participant" not in options.columns:
            naming.refuse_unused_ids(reading.sheet, reading.roles)
        prefix = f"{given}-" if given else ""
        return prefix + _labels(reading, "participant")
    if name and given:
        raise UserError(f"{path} has the column '{name}'. Drop --participant, or add --column participant=")
    if given:
        return given
    if name:
        return _labels(reading, "participant")
    if bids := re.match(r"sub-([A-Za-z0-9]+)", path.name):
        return bids[1]
    if not alone:
        raise UserError(
            f"{path} has no column for the participant. Name it with --column participant=NAME, or give "
            "--participant ID if the files are one person's, or --participant '{file}' if each is another's."
        )
    if "participant" not in options.columns:
        naming.refuse_unnamed_people(reading.sheet, reading.roles)
    reading.notes.append(f"No column names the participant, so all rows are one person's: '{path.stem}'.")
    return path.stem


def _stages(reading: FileReader, sessions: pd.Series, stages: Stages) -> pd.Series:
    """Take each row's stage from its column, or else from a word such as `pre` in its session or its file's name."""
    sheet = reading.sheet
    if name := reading.roles.get("stage"):
        cells = sheet.text(name)
        found = cells.map(pd.Series({cell: stages.by_name(cell) for cell in cells.unique()}, dtype=object))
        remedy = "Use --map stage:OLD=NEW, or add the test to study.toml."
        sheet.refuse(name, found.isna(), f"is none of the stages (pre, post, {listed(stages.known)}). {remedy}")
        return found
    otherwise = stages.known[TRAINING] if "session" in reading.roles else stages.by_file(sheet.path.stem)
    return sessions.map(pd.Series({label: stages.by_word(label) or otherwise for label in sessions.unique()}))


def _name_pooled(reading: FileReader) -> None:
    likely, others = naming.pooled_columns(reading.sheet, reading.roles)
    for name in likely:
        reading.cautions.append(
            f"The values of '{name}' are pooled. To keep them apart, import with --column 'condition={name}' or "
            f"--column 'task={name}', and --replace."
        )
    if others:
        reading.notes.append(f"Rows are pooled over the columns with no role: {listed(others)}.")


def read_rows(path: Path, options: ImportOptions, design: Design, *, alone: bool) -> FileRows:
    """Read a file. `alone` says that it is the only one, and so may stand for a person."""
    names = naming.expected_names(options.columns)
    everything = layouts.staircase_log(path) or read_sheet(
        path, names, decimal=options.decimal, worksheet=options.sheet
    )
    sheet = select_rows(everything, options.where)
    if sheet.cells.empty:
        raise UserError(f"{path}: no row passes --where. Check its values.")
    sheet, roles = _with_roles(sheet, options)
    reading = FileReader(sheet, roles, options)
    reading.notes.append("Columns: " + ", ".join(f"{role} = {name}" for role, name in roles.items()) + ".")
    for name, sentence in sheet.left_out.items():
        could_have_a_role = plain_name(name) in names
        (reading.cautions if could_have_a_role else reading.notes).append(f"{path.name}: {sentence}")
    _unlist(reading)
    reading.sheet = rename_values(reading.sheet, roles, options.map, naming.ROLES)
    if "threshold" not in roles:
        _keep_trials(reading, len(everything.cells))
    _keep_placed(reading)
    rows = threshold_values(reading) if "threshold" in roles else trial_values(reading)
    rows = rows.assign(file=str(path), line=rows.index, participant=_people(reading, alone=alone))
    rows = rows.assign(**{role: _labels(reading, role) for role in ("session", "group", "task", "condition", "track")})
    rows["stage"] = _stages(reading, rows["session"], Stages(design))
    rows["trial"] = reading.sheet.numbers_or_nan(roles["trial"]) if "trial" in roles else float("nan")
    _name_pooled(reading)
    is_noise = "noise" in roles.get("condition", "").casefold()
    return FileRows(
        rows.reset_index(drop=True),
        notes=reading.notes,
        cautions=reading.cautions,
        conditions_are_noise=is_noise,
        level_column=roles.get("level"),
    )
