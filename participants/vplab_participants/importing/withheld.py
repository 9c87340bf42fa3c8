"""Recognising go/no-go tasks. They have one response key, and withholding the response is their other answer."""

import pandas as pd
from vplab_core.errors import UserError
from vplab_course.trial import Outcome

from vplab_participants.answer_format import WITHHELD
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import SESSION_COLUMNS
from vplab_participants.importing.sessions import place_of
from vplab_participants.importing.values import TOLERATED_SHARE

_ENOUGH_TRIALS = 20  # in this many trials, a second key would have been pressed if there were one


def _has_one_key(rows: pd.DataFrame) -> bool:
    """Tell whether each session of a task uses a single key, apart from a few slips."""
    pressed = rows[rows["response"] != ""]
    counts = pressed.groupby(SESSION_COLUMNS, sort=False)["response"]
    commonest = counts.agg(lambda keys: keys.str.casefold().value_counts().max())
    return len(pressed) > 0 and bool(commonest.sum() >= (1 - TOLERATED_SHARE) * len(pressed))


def as_answers(rows: pd.DataFrame, options: ImportOptions, notes: list[str]) -> pd.DataFrame:
    """Return the rows with the no-go trials of go/no-go tasks scored, and given the response "withheld"."""
    if "if_withheld" not in rows:
        return rows
    rows = rows.copy()
    for task, own in rows.dropna(subset="outcome").groupby("task", sort=False):
        no_key = own.dropna(subset="if_withheld")
        if no_key.empty or len(own) < _ENOUGH_TRIALS:
            continue
        subject = f"{place_of(no_key)}: the task '{task}'"
        if not _has_one_key(own):
            if (own["if_withheld"] == Outcome.CORRECT).mean() > TOLERATED_SHARE and not options.choices:
                raise UserError(
                    f"{subject} has several keys, and trials on which it was right to press none. If the keys mean "
                    "the same, rename them to one with --map OLD=NEW. Otherwise add --choices with their number, and "
                    "those trials count as unanswered."
                )
            continue
        if (own["if_withheld"] == Outcome.NO_RESPONSE).mean() > TOLERATED_SHARE:
            raise UserError(
                f"{subject} has one key, so pressing none is an answer, but such trials are not marked. "
                "Mark each as right or wrong in the file."
            )
        marked = no_key[no_key["if_withheld"] != Outcome.NO_RESPONSE]
        rows.loc[marked.index, "outcome"] = marked["if_withheld"]
        rows.loc[marked.index, "response"] = WITHHELD
        rows.loc[marked.index, "response_time"] = float("nan")
        notes.append(f"'{task}' has one key, so pressing none is an answer. It is stored as '{WITHHELD}'.")
    return rows
