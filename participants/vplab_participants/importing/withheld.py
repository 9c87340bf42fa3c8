"""Go/no-go tasks, which have one key. Pressing none is their other answer."""

import pandas as pd
from vplab_core.errors import UserError
from vplab_course.trial import Outcome

from vplab_participants.answer_format import WITHHELD
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.sessions import place_of
from vplab_participants.importing.values import FEW

_TELLING_TRIALS = 20  # in so many, a second key would have been pressed


def _has_one_key(rows: pd.DataFrame) -> bool:
    """Tell whether each session of a task has one key, but for a few slips."""
    pressed = rows[rows["response"] != ""]
    counts = pressed.groupby(["participant", "file", "session", "stage"], sort=False)["response"]
    commonest = counts.agg(lambda keys: keys.str.casefold().value_counts().max())
    return len(pressed) > 0 and bool(commonest.sum() >= (1 - FEW) * len(pressed))


def as_answers(rows: pd.DataFrame, options: ImportOptions, notes: list[str]) -> pd.DataFrame:
    """Return the rows with a response and an outcome for the trials of go/no-go tasks on which no key was pressed."""
    if "if_withheld" not in rows:
        return rows
    rows = rows.copy()
    for task, own in rows.dropna(subset="outcome").groupby("task", sort=False):
        silent = own.dropna(subset="if_withheld")
        if silent.empty or len(own) < _TELLING_TRIALS:
            continue
        subject = f"{place_of(silent)}: the task '{task}'"
        if not _has_one_key(own):
            if (own["if_withheld"] == Outcome.CORRECT).mean() > FEW and not options.choices:
                raise UserError(
                    f"{subject} has several keys, and trials on which it was right to press none. If the keys mean "
                    "the same, rename them to one with --map OLD=NEW. Otherwise add --choices with their number, and "
                    "those trials count as unanswered."
                )
            continue
        if (own["if_withheld"] == Outcome.NO_RESPONSE).mean() > FEW:
            raise UserError(
                f"{subject} has one key, so pressing none is an answer, but such trials are not marked. "
                "Mark each as right or wrong in the file."
            )
        marked = silent[silent["if_withheld"] != Outcome.NO_RESPONSE]
        rows.loc[marked.index, "outcome"] = marked["if_withheld"]
        rows.loc[marked.index, "response"] = WITHHELD
        rows.loc[marked.index, "response_time"] = float("nan")
        notes.append(f"'{task}' has one key, so pressing none is an answer. It is stored as '{WITHHELD}'.")
    return rows
