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

SESSION_COLUMNS = ["participant", "file", "session", "stage"]
"""The columns of `FileRows.rows` that together identify a session."""
_TRIAL_ROLES = ("correct", "response", "answer", "level", "response_time")
_LONGEST_LABEL = 200
_LIST_CELL = r"""^\[\s*(?:u?'([^']*)'|u?"([^"]*)"|(?:np\.\w+\()?([^,\])]+)\)?)\s*(,.*)?\]$"""
"""Matches a list as Python prints it. The groups are its first item in single, double or no quotes, and the rest."""


class FileRows(NamedTuple):
    """What one file holds."""

    rows: pd.DataFrame
    """A row for each trial or threshold, with its `file`, `line` and `stage`, its labels by role, and its values."""
    notes: list[str]
    cautions: list[str]
    conditions_are_noise: bool
    level_column: str | None


def _holds_thresholds(sheet: Sheet, roles: Mapping[str, str], given: Mapping[str, str]) -> bool:
    """Tell whether each row is a threshold, and not a trial.

    A table of thresholds may have a column of mean accuracies, and a table of trials may have a running estimate of the
    threshold.
    """
    if "threshold" not in roles:
        return False
    if "threshold" in given or not naming.scores_trials(roles):
        return True
    return "correct" in roles and not sheet.numbers_or_nan(roles["correct"]).dropna().isin([0, 1]).all()


def _with_roles(sheet: Sheet, options: ImportOptions) -> tuple[Sheet, dict[str, str]]:
    """Find each role's column, and return the table with its roles. A wide table is first made long."""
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
    return sheet, {role: name for role, name in roles.items() if role not in (*_TRIAL_ROLES, "onset", "trial")}


def _unlist(reader: FileReader) -> None:
    """Take the first item of cells such as ['f'] and [0.52, 0.8], which PsychoPy writes when it keeps all keys."""
    cells = reader.sheet.cells.copy()
    for name in (reader.roles[role] for role in _TRIAL_ROLES if role in reader.roles):
        groups = cells[name].str.extract(_LIST_CELL)
        single_quoted, double_quoted, bare, further = (groups[column] for column in groups.columns)
        cells[name] = single_quoted.fillna(double_quoted).fillna(bare).fillna(cells[name]).astype(object)
        if several := int(further.notna().sum()):
            reader.notes.append(f"In {several} rows '{name}' lists several values. The first is used.")
    reader.sheet = dataclasses.replace(reader.sheet, cells=cells)


def _keep_rows(reader: FileReader, rows: pd.Series) -> None:
    reader.sheet = dataclasses.replace(reader.sheet, cells=reader.sheet.cells[rows])


def _keep_trials(reader: FileReader, n_rows_in_file: int) -> None:
    """Leave out the rows that are not trials.

    An unanswered trial still has a level or a right answer, whereas a screen of instructions has neither.
    """
    sheet = reader.sheet
    trial_columns = [reader.roles[role] for role in _TRIAL_ROLES if role in reader.roles]
    is_trial = ~pd.concat([sheet.blank(name) for name in trial_columns], axis=1).all(axis=1)
    if not is_trial.any():
        raise UserError(f"{sheet.path} has no trials: {', '.join(trial_columns)} are empty. Check --column.")
    _keep_rows(reader, is_trial)
    if left_out := n_rows_in_file - is_trial.sum():
        reader.notes.append(
            f"{sheet.path.name}: {left_out} rows left out, {(~is_trial).sum()} of them for holding no trial."
        )


def _drop_unlabelled(reader: FileReader) -> None:
    """Leave out the few rows that lack their participant or their session."""
    for role in ("participant", "session"):
        if name := reader.roles.get(role):
            empty = reader.sheet.text(name) == ""
            reader.check_cells(
                role,
                empty,
                problem=f"is empty, and each row needs its {role}",
                remedy="Fill it in, or use --where.",
                consequence="are left out",
            )
            _keep_rows(reader, ~empty)


def _labels(reader: FileReader, role: str) -> pd.Series:
    """Return each row's label in a role, which is empty if no column plays it."""
    sheet = reader.sheet
    name = reader.roles.get(role)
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


def _people(reader: FileReader, *, alone: bool) -> pd.Series | str:
    """Take each row's person from its column, or else from `--participant` or the file's name."""
    path = reader.sheet.path
    options = reader.options
    name = reader.roles.get("participant")
    given = options.participant.replace("{file}", path.stem) if options.participant else None
    if name == layouts.ROW_NUMBER:
        if "participant" not in options.columns:
            naming.refuse_unused_ids(reader.sheet, reader.roles)
        prefix = f"{given}-" if given else ""
        return prefix + _labels(reader, "participant")
    if name and given:
        raise UserError(f"{path} has the column '{name}'. Drop --participant, or add --column participant=")
    if given:
        return given
    if name:
        return _labels(reader, "participant")
    if bids := re.match(r"sub-([A-Za-z0-9]+)", path.name):
        return bids[1]
    if not alone:
        raise UserError(
            f"{path} has no column for the participant. Name it with --column participant=NAME, or give "
            "--participant ID if the files are one person's, or --participant '{file}' if each is another's."
        )
    if "participant" not in options.columns:
        naming.refuse_unnamed_people(reader.sheet, reader.roles)
    reader.notes.append(f"No column names the participant, so all rows are one person's: '{path.stem}'.")
    return path.stem


def _stages(reader: FileReader, sessions: pd.Series, stages: Stages) -> pd.Series:
    """Take each row's stage from its column, or else from a word such as `pre` in its session or its file's name."""
    sheet = reader.sheet
    if name := reader.roles.get("stage"):
        cells = sheet.text(name)
        found = cells.map(pd.Series({cell: stages.by_name(cell) for cell in cells.unique()}, dtype=object))
        remedy = "Use --map stage:OLD=NEW, or add the test to study.toml."
        sheet.refuse(name, found.isna(), f"is none of the stages (pre, post, {listed(stages.known)}). {remedy}")
        return found
    otherwise = stages.known[TRAINING] if "session" in reader.roles else stages.by_file(sheet.path.stem)
    return sessions.map(pd.Series({label: stages.by_word(label) or otherwise for label in sessions.unique()}))


def _note_pooled_columns(reader: FileReader) -> None:
    """Tell the user about the columns with no role that may distinguish conditions, whose rows are pooled."""
    likely, others = naming.pooled_columns(reader.sheet, reader.roles)
    for name in likely:
        reader.cautions.append(
            f"The values of '{name}' are pooled. To keep them apart, import with --column 'condition={name}' or "
            f"--column 'task={name}', and --replace."
        )
    if others:
        reader.notes.append(f"Rows are pooled over the columns with no role: {listed(others)}.")


def read_rows(path: Path, options: ImportOptions, design: Design, *, alone: bool) -> FileRows:
    """Read one file. If it is imported `alone`, its name can serve as the participant's ID."""
    names = naming.expected_names(options.columns)
    everything = layouts.staircase_log(path) or read_sheet(
        path, names, decimal=options.decimal, worksheet=options.sheet
    )
    sheet = select_rows(everything, options.where)
    if sheet.cells.empty:
        raise UserError(f"{path}: no row passes --where. Check its values.")
    sheet, roles = _with_roles(sheet, options)
    reader = FileReader(sheet, roles, options)
    reader.notes.append("Columns: " + ", ".join(f"{role} = {name}" for role, name in roles.items()) + ".")
    for name, sentence in sheet.left_out.items():
        could_have_a_role = plain_name(name) in names
        (reader.cautions if could_have_a_role else reader.notes).append(f"{path.name}: {sentence}")
    _unlist(reader)
    reader.sheet = rename_values(reader.sheet, roles, options.map, naming.ROLES)
    if "threshold" not in roles:
        _keep_trials(reader, len(everything.cells))
    _drop_unlabelled(reader)
    rows = threshold_values(reader) if "threshold" in roles else trial_values(reader)
    rows = rows.assign(file=str(path), line=rows.index, participant=_people(reader, alone=alone))
    rows = rows.assign(**{role: _labels(reader, role) for role in ("session", "group", "task", "condition", "track")})
    rows["stage"] = _stages(reader, rows["session"], Stages(design))
    rows["trial"] = reader.sheet.numbers_or_nan(roles["trial"]) if "trial" in roles else float("nan")
    _note_pooled_columns(reader)
    is_noise = "noise" in roles.get("condition", "").casefold()
    return FileRows(
        rows.reset_index(drop=True),
        notes=reader.notes,
        cautions=reader.cautions,
        conditions_are_noise=is_noise,
        level_column=roles.get("level"),
    )
