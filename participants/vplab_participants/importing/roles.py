"""Which column plays which role."""

import re
from collections.abc import Mapping

import pandas as pd
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.names import ID_NAMES, plain_name
from vplab_core.spreadsheets.sheets import Sheet

from vplab_participants.importing.options import comparable

_USUAL_NAMES = {
    "participant": " ".join(ID_NAMES[: ID_NAMES.index("subid")]),
    "session": "session sessionid sessionnumber sessionnr sessionnum sess ses day datenum",
    "group": "group traininggroup",
    "stage": "stage",
    "level": "level offset offsetdeg tilt gabortilt soa coherence difficulty intensity",
    "correct": "correct corr iscorrect respcorrect responsecorrect acc accuracy outcome",
    "response": "response resp choice",
    "answer": "answer correctanswer correctresponse corrans correctkey",
    "response_time": "responsetime rt reactiontime rtms rts responsetimems responsetimes reactiontimems reactiontimes",
    "onset": "",
    "task": "task taskname",
    "condition": "condition cond conditions",
    "threshold": "threshold thresholds thresh thr jnd thresholddeg thresholdms thresholddb logthreshold",
    "track": "",
    "trial": "",
}
_FURTHER_NAMES = {
    "participant": " ".join(ID_NAMES),
    "session": "daynumber daynum trainingday visit timepoint",
    "level": "allintensities ratio contrast contrastdb logcontrast stimlevel",
    "correct": "allresponses",
    "condition": "noise noisesd noiselevel externalnoise",
    "track": "track staircase stair stairs whichstair staircaseid stairid stairnum",
    "trial": "trial trialnum trialnumber trialnr trialno",
}
"""Less sure. One of them takes a role that is still free, and two are no reason to refuse."""
_PSYCHOPY_SUFFIXES = {"correct": ".corr", "response": ".keys", "response_time": ".rt"}
_PSYCHOPY_STAIRCASE = {"level": "intensity", "correct": "response", "track": "label"}
ROLES = tuple(_USUAL_NAMES)
_NAMES_PEOPLE = re.compile(
    r"(?<![a-z])(subj|sub$|partic|obs|prob|teilneh|sujet|volunt|user|worker|animal|monkey|initials|who$|pp$|name$|code$)"
)
_NAMES_CONDITIONS = re.compile(r"cond|task|noise|train|phase")
_NAMES_PARTS = re.compile(r"block|run|trial|stim|loop|this|date|time|file")
_FEW_VALUES = 12


def expected_names(given: Mapping[str, str]) -> list[str]:
    """Return the names by which a header row is known."""
    for role in given:
        choose("role", role, ROLES)
    return [*" ".join([*_USUAL_NAMES.values(), *_FURTHER_NAMES.values()]).split(), *filter(None, given.values())]


def _candidates(sheet: Sheet, role: str, roles: Mapping[str, str]) -> list[str]:
    free = [name for name in sheet.cells.columns if name not in roles.values()]
    found = [name for name in free if plain_name(name) == plain_name(role)]
    found = found or [name for name in free if plain_name(name) in _USUAL_NAMES[role].split()]
    if not found and (suffix := _PSYCHOPY_SUFFIXES.get(role)):
        found = [name for name in free if name.casefold().endswith(suffix)]
        components = {name.rpartition(".")[0] for name in roles.values()}
        found = [name for name in found if name.rpartition(".")[0] in components] or found
    on_trials = pd.Series(True, sheet.cells.index)
    if role in ("response", "response_time") and "correct" in roles:  # and not only on a screen of instructions
        on_trials = ~sheet.blank(roles["correct"])
    return [name for name in found if (sheet.text(name)[on_trials] != "").any()]


def _staircase_roles(sheet: Sheet) -> dict[str, str]:
    """Find the columns of a staircase loop of PsychoPy's, whose `response` says whether the answer was right."""
    columns = {name.casefold(): name for name in sheet.cells.columns}
    loops = [name.removesuffix(".intensity") for name in columns if name.endswith(".intensity")]
    loops = [loop for loop in loops if f"{loop}.response" in columns]
    loops = [loop for loop in loops if not sheet.blank(columns[f"{loop}.response"]).all()]
    if len(loops) > 1:
        raise UserError(
            f"{sheet.path} has several staircase loops ({listed(loops)}). Pick one with --where "
            f"'{loops[0]}.intensity=*'."
        )
    names = {role: f"{loop}.{end}" for loop in loops for role, end in _PSYCHOPY_STAIRCASE.items()}
    return {role: columns[name] for role, name in names.items() if name in columns}


def _fits(sheet: Sheet, role: str, name: str, roles: Mapping[str, str]) -> bool:
    """Tell whether the values of a column with a less sure name suit the role."""
    cells = sheet.text(name)
    if role == "participant" and plain_name(name) == "id":  # it may number the rows
        return "correct" not in roles or bool(cells.duplicated().any())
    if role in ("level", "condition"):
        return bool(cells[~sheet.blank(name)].nunique() > 1)
    return not sheet.blank(name).all()


def find_roles(sheet: Sheet, given: Mapping[str, str], *, person_is_named: bool) -> dict[str, str]:
    """Return the column of each role that has one."""
    roles = {role: sheet.column(name) for role, name in given.items() if name}
    if not {"correct", "level"} <= given.keys():
        roles |= {role: name for role, name in _staircase_roles(sheet).items() if role not in given}
    for role in ROLES:
        if role in given or role in roles or (role == "correct" and {"response", "answer"} <= given.keys()):
            continue
        found = _candidates(sheet, role, roles)
        if len(found) == 1:
            roles[role] = found[0]
        elif found and not (role in ("response", "answer", "threshold") and "correct" in roles):
            raise UserError(
                f"{sheet.path}: {' or '.join(found)} could be the {role}. Choose with --column {role}=NAME."
            )
    for role, names in _FURTHER_NAMES.items():
        free = {plain_name(name): name for name in sheet.cells.columns if name not in roles.values()}
        found = [free[name] for name in names.split() if name in free and _fits(sheet, role, free[name], roles)]
        if found and role not in {*given, *roles} and not (role == "participant" and person_is_named):
            roles[role] = found[0]
    if "onset" in roles and "response_time" not in roles:
        raise UserError("The onset is subtracted from the response's time. Name that with --column response_time=NAME.")
    return roles


def scores_trials(roles: Mapping[str, str]) -> bool:
    """Tell whether the roles say of each row whether it was answered rightly."""
    return "correct" in roles or {"response", "answer"} <= roles.keys()


def _runs(cells: pd.Series) -> int:
    return int((cells != cells.shift()).sum())


def _unused(sheet: Sheet, roles: Mapping[str, str]) -> dict[str, pd.Series]:
    """Return the columns that have no role, are filled in most rows, and divide them."""
    free = {str(name): cells for name, cells in sheet.cells.items() if name not in roles.values()}
    filled = {name: cells for name, cells in free.items() if (cells != "").mean() > 0.9}
    return {name: cells for name, cells in filled.items() if 1 < cells.nunique() <= len(cells) / 2}


def refuse_unnamed_people(sheet: Sheet, roles: Mapping[str, str]) -> None:
    """Refuse to take all rows for one person's, if a column with no role seems to tell people apart."""
    sessions = sheet.text(roles["session"]) if "session" in roles else None
    for name, cells in _unused(sheet, roles).items():
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
        is_named = bool(_NAMES_PEOPLE.search(spaced))
        in_runs = _runs(cells) == cells.nunique()
        in_words = not comparable(cells).str.fullmatch(r"-?[0-9.]+").all()
        if sessions is not None and sessions.nunique() > 1:  # each has several sessions, and each session several
            in_runs = in_runs or _runs(cells + "\n" + sessions) == (cells + "\n" + sessions).nunique()
            in_words = in_words or _runs(sessions) > sessions.nunique()
        is_other = bool(_NAMES_PARTS.search(spaced) or _NAMES_CONDITIONS.search(spaced))
        if not is_other and (is_named or (in_runs and in_words)):
            raise UserError(
                f"{sheet.path} has no column that is known to name the participant, but '{name}' has "
                f"{listed(cells.unique(), most=3)}. If those are people, add --column 'participant={name}'. If all "
                "rows are one person's, add --participant ID."
            )


def refuse_unused_ids(sheet: Sheet, roles: Mapping[str, str]) -> None:
    """Refuse to number the people of a wide table, if a column with no role has a word for each."""
    for name, cells in _unused(sheet, roles).items():
        if cells.nunique() == cells.index.nunique() and cells.str.contains(r"[^\W\d_]").all():
            raise UserError(
                f"{sheet.path} has no column that is known to name the participant, but '{name}' has "
                f"{listed(cells.unique(), most=3)}. Add --column 'participant={name}', or --column participant= to "
                "number the rows."
            )


def pooled_columns(sheet: Sheet, roles: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the columns with no role that have a few values: those that are named like a condition, and the others."""
    few = [name for name, cells in _unused(sheet, roles).items() if cells.nunique() <= _FEW_VALUES]
    likely = [n for n in few if _NAMES_CONDITIONS.search(n.casefold()) and not _NAMES_PARTS.search(n.casefold())]
    return likely, [name for name in few if name not in likely]
