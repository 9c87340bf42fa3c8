"""The table of trials."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from vplab_course.trial import Outcome
from vplab_participants.columns import answers_by_column, column_of
from vplab_participants.journals.records import Person
from vplab_participants.scoring import score_sessions

_TRIAL_COLUMNS = (
    *("participant", "source", "group", "session", "stage", "block", "trial", "task", "condition", "track", "level"),
    *("response", "correct", "response_time", "outlier", "included"),
)


def _trials(person: Person, outlier_threshold: float) -> Iterator[dict[str, Any]]:
    who = {"participant": person.id, "group": person.group, "included": person.exit is None}
    scores, _ = score_sessions(person, outlier_threshold)
    for score in scores:
        for row, level, outlier in zip(score.rows, score.level.tolist(), score.outlier.tolist(), strict=True):
            yield {
                **{column_of(name): value for name, value in row.stimulus.items()},
                **answers_by_column(row),
                **who,
                "source": score.session.header.source,
                "session": score.session.number,
                "stage": score.session.stage,
                "block": row.block,
                "trial": row.trial,
                "task": row.task,
                "condition": row.condition,
                "track": row.track,
                "level": level,
                "response": row.response,
                "correct": None if row.outcome is Outcome.UNSCORED else row.outcome is Outcome.CORRECT,
                "response_time": math.nan if row.response_time is None else row.response_time,
                "outlier": outlier,
            }


def trials_of(person: Person, outlier_threshold: float) -> pd.DataFrame:
    """Return a row for each answered main trial of the sessions that were not excluded, in the order of the answers."""
    return pd.DataFrame(list(_trials(person, outlier_threshold)))


def trial_table(people: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join people's tables of trials into one."""
    each = [trials for trials in people if len(trials)]
    table = pd.concat(each, ignore_index=True) if each else pd.DataFrame(columns=_TRIAL_COLUMNS)
    columns = list(dict.fromkeys([*_TRIAL_COLUMNS, *table.columns]))
    return table[columns].astype({"correct": "boolean"})
