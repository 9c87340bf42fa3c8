"""Reading one file's trials."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, choose
from vplab_core.sheets import Sheet, read_sheet
from vplab_course.forms.design import TRAINING, Design
from vplab_course.forms.form import Form
from vplab_course.groups import Group

from vplab_participants.importing.roles import ImportOptions, comparable, find_roles, rename_values, select_rows, whole

_OUTCOMES = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "correct", "wahr", "vrai", "ja"), "correct"),
    **dict.fromkeys(
        ("0", "false", "f", "no", "n", "incorrect", "wrong", "error", "falsch", "faux", "nein"), "incorrect"
    ),
    "unscored": "unscored",
}
_SURELY_SECONDS, _SURELY_MILLISECONDS = 15, 60


def read_trials(
    path: Path, options: ImportOptions, design: Form[Group], *, alone: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Return a file's trials with a column for each role, and sentences on what was understood."""
    everything = read_sheet(path, options.expected_names(), decimal=options.decimal, worksheet=options.worksheet)
    sheet = select_rows(everything, options.where)
    if sheet.cells.empty:
        raise UserError(f"{path}: no row passes --where. Check its values.")
    roles = find_roles(sheet, options.columns)
    sheet = rename_values(sheet, roles, options.renames)
    notes = ["Columns: " + ", ".join(f"{role} = {name}" for role, name in roles.items()) + "."]
    # An unanswered trial still has a level or a right answer. Instruction screens have neither.
    telling = [roles[role] for role in ("correct", "response", "answer", "level", "response_time") if role in roles]
    is_trial = ~pd.concat([sheet.blank(name) for name in telling], axis=1).all(axis=1)
    sheet = dataclasses.replace(sheet, cells=sheet.cells[is_trial])
    if sheet.cells.empty:
        raise UserError(f"{path} has no trials: {', '.join(telling)} are empty. Check --column.")
    if left_out := len(everything.cells) - len(sheet.cells):
        notes.append(f"{path.name}: {left_out} rows left out, {(~is_trial).sum()} of them for holding no trial.")
    trials = pd.DataFrame({"outcome": _outcomes(sheet, roles), "file": str(path), "line": sheet.cells.index})
    trials["participant"] = (
        _labels(sheet, roles, "participant") if "participant" in roles else _named(path, options, alone)
    )
    if options.participant and "participant" in roles:
        raise UserError(
            f"{path} has the column '{roles['participant']}'. Drop --participant, or add --column participant="
        )
    trials["session"] = _labels(sheet, roles, "session") if "session" in roles else ""
    trials["group"] = _groups(sheet, roles, design) if "group" in roles else ""
    trials["stage"] = _stages(sheet, roles["stage"], design) if "stage" in roles else TRAINING
    trials["response"] = (
        sheet.text(roles["response"]).mask(sheet.blank(roles["response"]), "") if "response" in roles else ""
    )
    trials["level"] = _levels(sheet, roles, options, notes)
    trials["response_time"] = _times(sheet, roles, options.time_unit, notes)
    zero = (trials["level"] == 0) & (trials["outcome"] != "no_response")
    if zero.any():
        trials.loc[zero, "outcome"] = "unscored"
        notes.append("Trials at level 0 have no right answer and are unscored. To score them, add --column level=")
    return trials, notes


def _outcomes(sheet: Sheet, roles: Mapping[str, str]) -> pd.Series:
    unanswered = sheet.blank(roles["response"]) if "response" in roles else False
    if name := roles.get("correct"):
        outcome, unanswered = comparable(sheet.text(name)).map(_OUTCOMES), unanswered | sheet.blank(name)
        remedy = "Use --map correct:VALUE=1 or =0, or map it to nothing for no answer."
        sheet.refuse(name, outcome.isna() & ~unanswered, f"is neither right (1) nor wrong (0). {remedy}")
    else:
        response, answer = (comparable(sheet.text(roles[role])) for role in ("response", "answer"))
        sheet.refuse(roles["answer"], sheet.blank(roles["answer"]), "gives no right answer. Leave it out with --where.")
        known = ", ".join(sorted(set(answer))[:10])
        remedy = "Rename it with --map OLD=NEW, or map it to nothing for no answer."
        sheet.refuse(
            roles["response"], ~response.isin(answer) & ~unanswered, f"is none of the answers ({known}). {remedy}"
        )
        outcome = (response == answer).map({True: "correct", False: "incorrect"})
    return outcome.astype(object).mask(unanswered, "no_response")


def _labels(sheet: Sheet, roles: Mapping[str, str], role: str) -> pd.Series:
    cells = sheet.text(roles[role])
    sheet.refuse(roles[role], cells == "", f"is empty, and each trial needs its {role}. Fill it in, or use --where.")
    sheet.refuse(roles[role], cells.str.len() > 200, f"is too long for a {role}. Check --column {role}=NAME.")
    return cells.map({cell: whole(cell) for cell in cells.unique()})


def _named(path: Path, options: ImportOptions, alone: bool) -> str:
    if options.participant:
        return options.participant.replace("{file}", path.stem)
    if bids := re.match(r"sub-([A-Za-z0-9]+)", path.name):
        return bids[1]
    if not alone:
        raise UserError(
            f"{path} has no column for the participant. Name it with --column participant=NAME, or give "
            "--participant ID if the files are one person's, or --participant '{file}' if each is another's."
        )
    return path.stem


def _groups(sheet: Sheet, roles: Mapping[str, str], design: Form[Group]) -> pd.Series:
    cells = sheet.text(roles["group"]).mask(sheet.text(roles["group"]).str.casefold() == "n/a", "").map(whole)
    spellings = {cell.casefold(): cell for cell in cells.unique()[::-1]} | {
        g.name.casefold(): g.name for g in design.groups
    }
    return cells.str.casefold().map(spellings)


def _stages(sheet: Sheet, name: str, design: Form[Group]) -> pd.Series:
    known = design.stages if isinstance(design, Design) else [TRAINING]
    stages = sheet.text(name).str.casefold().map({stage.casefold(): stage for stage in known})
    remedy = "Use --map stage:OLD=NEW, or add the test to the [[tests]] of a study.toml in the short form."
    sheet.refuse(name, stages.isna(), f"is none of the stages that can be imported ({', '.join(known)}). {remedy}")
    return stages


def _levels(sheet: Sheet, roles: Mapping[str, str], options: ImportOptions, notes: list[str]) -> pd.Series | float:
    if "level" not in roles:
        notes.append("No column gives the level, so there are no thresholds.")
        return np.nan
    if "level" not in options.columns and not sheet.text(roles["level"]).str.contains(r"\d").any():
        notes.append(f"'{roles['level']}' holds words, so there are no thresholds.")
        return np.nan
    return sheet.numbers(roles["level"])


def _times(sheet: Sheet, roles: Mapping[str, str], unit: str | None, notes: list[str]) -> pd.Series | float:
    if (name := roles.get("response_time")) is None:
        notes.append("No column gives the response time, so no trial is dropped as an outlier.")
        return np.nan
    times = sheet.numbers(name) - (sheet.numbers(roles["onset"]) if "onset" in roles else 0)
    sheet.refuse(name, times < 0, "gives a negative time. If it marks a missing one, add --map response_time:VALUE=")
    median = times.dropna().median() if times.notna().any() else 0
    if unit is None and (re.search(r"(?i)[\W_]ms\W?$", name) or median >= _SURELY_MILLISECONDS):
        unit = "ms"
    elif unit is None and median > _SURELY_SECONDS:
        raise UserError(f"{sheet.path}: the median of '{name}' is {median:g}. Give its unit: --time-unit s or ms.")
    in_ms = choose("time unit", unit or "s", ("s", "ms")) == "ms"
    notes.append(f"Times are in {'milliseconds' if in_ms else 'seconds'}.")
    return times / 1000 if in_ms else times
