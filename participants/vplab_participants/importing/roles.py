"""Finding which column of a user's table plays which role, such as participant, level or response."""

import re
from collections.abc import Mapping

import pandas as pd
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.names import ID_NAMES, plain_name
from vplab_core.spreadsheets.sheets import Sheet

from vplab_participants.answer_format import CODES
from vplab_participants.importing.options import comparable_cells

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
"""The usual names of each role's column, as `plain_name` spells them. Two such columns for one role are refused."""
_FURTHER_NAMES = {
    "participant": " ".join(ID_NAMES),
    "session": "daynumber daynum trainingday visit timepoint",
    "level": "allintensities ratio contrast contrastdb logcontrast stimlevel",
    "correct": "allresponses",
    "answer": "signal present signalpresent targetpresent stimpresent stimuluspresent",
    "condition": "noise noisesd noiselevel externalnoise",
    "track": "track staircase stair stairs whichstair staircaseid stairid stairnum",
    "trial": "trial trialnum trialnumber trialnr trialno",
}
"""Names that suggest a role less surely. The first column that fits takes the role, if no other has it yet."""
_PSYCHOPY_SUFFIXES = {"correct": ".corr", "response": ".keys", "response_time": ".rt"}
_PSYCHOPY_STAIRCASE = {"level": "intensity", "correct": "response", "track": "label"}
ROLES = tuple(_USUAL_NAMES)
_NAMES_PEOPLE = re.compile(
    r"(?<![a-z])(subj|sub$|partic|obs|prob|teilneh|sujet|volunt|user|worker|animal|monkey|initials|who$|pp$|name$|code$)"
)
_NAMES_CONDITIONS = re.compile(r"cond|task|noise|train|phase")
_NAMES_PARTS = re.compile(r"block|run|trial|stim|loop|this|date|time|file")
_FEW_VALUES = 12
_MOSTLY_FILLED = 0.9


def expected_names(given: Mapping[str, str]) -> list[str]:
    """Return the column names by which the header row can be recognised."""
    for role in given:
        choose("role", role, ROLES)
    names = []
    for spellings in [*_USUAL_NAMES.values(), *_FURTHER_NAMES.values()]:
        names += spellings.split()
    return names + [name for name in given.values() if name]


def free_columns(sheet: Sheet, roles: Mapping[str, str]) -> list[str]:
    """Return the names of the columns that have no role."""
    return [name for name in sheet.cells.columns if name not in roles.values()]


def _named_for(role: str, free: list[str], roles: Mapping[str, str]) -> list[str]:
    """Return the free columns that have the role's own name, or else a usual name for it, or else PsychoPy's."""
    if found := [name for name in free if plain_name(name) == plain_name(role)]:
        return found
    if found := [name for name in free if plain_name(name) in _USUAL_NAMES[role].split()]:
        return found
    if role not in _PSYCHOPY_SUFFIXES:
        return []
    found = [name for name in free if name.casefold().endswith(_PSYCHOPY_SUFFIXES[role])]
    components = {name.rpartition(".")[0] for name in roles.values()}  # `key.rt` belongs with `key.corr`
    return [name for name in found if name.rpartition(".")[0] in components] or found


def _candidates(sheet: Sheet, role: str, roles: Mapping[str, str]) -> list[str]:
    """Return the free columns that are named for a role, and are not empty."""
    found = _named_for(role, free_columns(sheet, roles), roles)
    on_trials = pd.Series(True, sheet.cells.index)
    if role in ("response", "response_time") and "correct" in roles:  # ignore keys pressed on instruction screens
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
            f"{sheet.path} has several staircase loops ({listed(loops)}). "
            f"Pick one with --where '{loops[0]}.intensity=*'."
        )
    if not loops:
        return {}
    names = {role: f"{loops[0]}.{ending}" for role, ending in _PSYCHOPY_STAIRCASE.items()}
    return {role: columns[name] for role, name in names.items() if name in columns}


def _fits(sheet: Sheet, role: str, name: str, roles: Mapping[str, str]) -> bool:
    """Tell whether a column's values suit the role that one of the `_FURTHER_NAMES` suggests."""
    cells = sheet.text(name)
    if role == "participant" and plain_name(name) == "id":  # "id" may just number the rows
        return "correct" not in roles or bool(cells.duplicated().any())
    values = set(cells[~sheet.blank(name)])
    if role == "level" and len(values) == 1:  # the trials without a signal may have none
        scoring = [roles[each] for each in ("correct", "response") if each in roles]
        return any((sheet.blank(name) & ~sheet.blank(column)).any() for column in scoring)
    if role == "answer":
        return len(values) > 1 and {value.casefold() for value in values} <= CODES
    if role in ("level", "condition"):
        return len(values) > 1
    return not sheet.blank(name).all()


def _usual_column(sheet: Sheet, role: str, roles: Mapping[str, str]) -> str | None:
    """Return the one column that is named for a role. Several are refused, unless the role is not needed."""
    found = _candidates(sheet, role, roles)
    if len(found) == 1:
        return found[0]
    is_dispensable = role in ("response", "answer", "threshold") and "correct" in roles
    if found and not is_dispensable:
        raise UserError(f"{sheet.path}: {' or '.join(found)} could be the {role}. Choose with --column {role}=NAME.")
    return None


def _further_column(sheet: Sheet, role: str, roles: Mapping[str, str]) -> str | None:
    """Return the first free column that has one of the role's `_FURTHER_NAMES`, and values that suit the role."""
    free = {plain_name(name): name for name in free_columns(sheet, roles)}
    named = [free[name] for name in _FURTHER_NAMES[role].split() if name in free]
    fitting = [name for name in named if _fits(sheet, role, name, roles)]
    return fitting[0] if fitting else None


def find_roles(sheet: Sheet, given: Mapping[str, str], *, person_is_named: bool) -> dict[str, str]:
    """Return the column of each role that has one: as the user has `given` it, or else by its name."""
    roles = {role: sheet.column(name) for role, name in given.items() if name}
    if "correct" not in given or "level" not in given:
        roles |= {role: name for role, name in _staircase_roles(sheet).items() if role not in given}
    settled = {*given, *roles}
    if "response" in given and "answer" in given:
        settled.add("correct")
    for role in ROLES:
        if role not in settled and (column := _usual_column(sheet, role, roles)):
            roles[role] = column
    settled = {*given, *roles}
    if person_is_named:
        settled.add("participant")
    for role in _FURTHER_NAMES:
        column = _further_column(sheet, role, roles)
        if column and role not in settled:
            roles[role] = column
    if "onset" in roles and "response_time" not in roles:
        raise UserError("The onset is subtracted from the response's time. Name that with --column response_time=NAME.")
    return roles


def scores_trials(roles: Mapping[str, str]) -> bool:
    """Tell whether the columns with these roles are enough to score each row as right or wrong."""
    return "correct" in roles or {"response", "answer"} <= roles.keys()


def _come_in_runs(cells: pd.Series) -> bool:
    """Tell whether equal values all stand together."""
    n_runs = int((cells != cells.shift()).sum())
    return n_runs == cells.nunique()


def _grouping_columns(sheet: Sheet, roles: Mapping[str, str]) -> dict[str, pd.Series]:
    """Return the columns that have no role, are filled in most rows, and have repeated values that group the rows."""
    free = {str(name): cells for name, cells in sheet.cells.items() if name not in roles.values()}
    filled = {name: cells for name, cells in free.items() if (cells != "").mean() > _MOSTLY_FILLED}
    return {name: cells for name, cells in filled.items() if 1 < cells.nunique() <= len(cells) / 2}


def _seems_to_name_people(name: str, cells: pd.Series, sessions: pd.Series | None) -> bool:
    """Guess whether a column holds participants' IDs, by its name or else by how its values divide the rows."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    if _NAMES_PARTS.search(words) or _NAMES_CONDITIONS.search(words):
        return False
    if _NAMES_PEOPLE.search(words):
        return True
    in_runs = _come_in_runs(cells)
    in_words = not comparable_cells(cells).str.fullmatch(r"-?[0-9.]+").all()
    if sessions is None or sessions.nunique() <= 1:
        return in_runs and in_words
    in_runs_of_each_session = _come_in_runs(cells + "\n" + sessions)
    sessions_start_again = not _come_in_runs(sessions)
    return (in_runs or in_runs_of_each_session) and (in_words or sessions_start_again)


def _unnamed_people(sheet: Sheet, name: str, cells: pd.Series) -> str:
    examples = listed(cells.unique(), most=3)
    return f"{sheet.path} has no column that is known to name the participant, but '{name}' has {examples}."


def refuse_unnamed_people(sheet: Sheet, roles: Mapping[str, str]) -> None:
    """Refuse to take all rows for one person's, if a column with no role seems to tell people apart."""
    sessions = sheet.text(roles["session"]) if "session" in roles else None
    for name, cells in _grouping_columns(sheet, roles).items():
        if _seems_to_name_people(name, cells, sessions):
            raise UserError(
                f"{_unnamed_people(sheet, name, cells)} If those are people, add --column 'participant={name}'. "
                "If all rows are one person's, add --participant ID."
            )


def refuse_unused_ids(sheet: Sheet, roles: Mapping[str, str]) -> None:
    """Refuse to number the people of a wide table if a column with no role seems to hold their IDs."""
    for name, cells in _grouping_columns(sheet, roles).items():
        differs_on_each_line = cells.nunique() == cells.index.nunique()
        if differs_on_each_line and cells.str.contains(r"[^\W\d_]").all():
            raise UserError(
                f"{_unnamed_people(sheet, name, cells)} "
                f"Add --column 'participant={name}', or --column participant= to number the rows."
            )


def pooled_columns(sheet: Sheet, roles: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the columns with no role that have a few values: those that are named like a condition, and the others."""
    like_conditions = []
    others = []
    for name, cells in _grouping_columns(sheet, roles).items():
        if cells.nunique() > _FEW_VALUES:
            continue
        if _NAMES_CONDITIONS.search(name.casefold()) and not _NAMES_PARTS.search(name.casefold()):
            like_conditions.append(name)
        else:
            others.append(name)
    return like_conditions, others
