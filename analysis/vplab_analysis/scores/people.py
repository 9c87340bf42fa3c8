"""The tables of everyone."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups
from vplab_participants.register import SetAside

from vplab_analysis.scores.cells import Key
from vplab_analysis.scores.changes import Change, changes_of
from vplab_analysis.scores.measures import Measured
from vplab_analysis.scores.person import DETAILS, QUARTERS, Scored
from vplab_analysis.scores.wide import TEST_COLUMNS, Row
from vplab_analysis.statistics.bias import Bias
from vplab_analysis.statistics.curves import Curve

_WHO = ("participant", "source", "group")
_OBSERVER = ("participant", "source", "variant", "group")
_PERSON_COLUMNS = (
    *(*_WHO, "included", "status", "reason", "note", "training_sessions", "sn"),
    *("accuracy_first", "accuracy_second", "accuracy_last", "gain", "li", "li_threshold"),
)
_LAST_COLUMNS = (*DETAILS, "source_id", "has_sessions_left", "in_training", "exclusion_advised")
_SESSION_COLUMNS = (
    *(*_WHO, "session", "stage", "finished", "n_trials", "n_answered", "n_outliers"),
    *("n_scored", "n_correct", "accuracy", "threshold", "threshold_note", *QUARTERS, "n_aborted", "dropped_frames"),
    *("zero_counterclockwise", "gaze_error_deg", "gaze_missing", "validation_error_deg", "sittings", "rig_override"),
    "calibrated",
)


@dataclass(frozen=True)
class People:
    """Everything that the report needs of the participants."""

    each: list[Scored]
    set_aside: list[SetAside]
    participants: pd.DataFrame
    sessions: pd.DataFrame
    measures: pd.DataFrame
    changes: pd.DataFrame
    learning_curves: pd.DataFrame
    bias: pd.DataFrame
    aborts: pd.DataFrame
    """Counts by person and outcome."""
    conditions: pd.DataFrame
    """Accuracy in the first session, by person and varied stimulus, where there were several."""
    tests: list[str]
    """Those that have columns in `participants`."""


def _on_one_measure(people: Sequence[Scored]) -> list[Scored]:
    """Measure an imported task by its threshold in everyone, if a staircase was recognised in at least half."""
    votes = Counter[tuple[str, str]]()
    for each in people:
        if each.measure_is_open:
            votes.update({(row.task, row.measure) for row in each.measures})
    adaptive = {task for task, _ in votes if votes[task, "threshold"] >= votes[task, "accuracy"]}

    settled = []
    for each in people:
        if each.measure_is_open and each.psychometric:  # which shows that they have levels
            rows = [row._replace(measure="threshold") if row.task in adaptive else row for row in each.measures]
            each = replace(each, measures=rows)
        settled.append(each)
    return settled


def gather_people(found: Sequence[Scored | SetAside], design: Groups[Group], variant: str | None = None) -> People:
    """Put everyone's rows into tables. Model observers have a `variant`."""
    people = _on_one_measure([each for each in found if isinstance(each, Scored)])
    set_aside = [each for each in found if isinstance(each, SetAside)]
    designed = design.stages[1:] if isinstance(design, Design) else ()
    tests = list(dict.fromkeys([*designed, *(test for each in people for test in each.tests)]))

    def table(rows: Callable[[Scored], Iterable[Row]], columns: Sequence[str]) -> pd.DataFrame:
        everyone = []
        for each in people:
            who = each.who | {"variant": variant, "included": each.row["included"]}
            everyone += [who | row for row in rows(each)]
        return pd.DataFrame(everyone, columns=list(columns))

    def changes(each: Scored) -> list[Row]:
        return [change._asdict() for change in changes_of(each.stages, each.roles, each.measures)]

    test_columns = [column.format(test) for test in tests for column in TEST_COLUMNS]
    person_columns = [*_PERSON_COLUMNS, *test_columns, *_LAST_COLUMNS]
    participants = [each.who | each.row for each in people] + [each.row | {"included": False} for each in set_aside]
    return People(
        each=people,
        set_aside=set_aside,
        participants=pd.DataFrame(participants, columns=person_columns).astype({"included": bool}),
        sessions=table(lambda each: each.sessions, _SESSION_COLUMNS),
        measures=table(lambda each: map(Measured._asdict, each.measures), [*_OBSERVER, *Measured._fields, "included"]),
        changes=table(changes, [*_OBSERVER, *Change._fields, "included"]),
        learning_curves=table(lambda each: each.curves, [*_OBSERVER, *Key._fields, *Curve._fields, "included"]),
        bias=table(lambda each: each.biases, [*_OBSERVER, *Key._fields, *Bias._fields, "included"]),
        aborts=table(lambda each: each.aborts, [*_WHO, "outcome", "count"]),
        conditions=table(lambda each: each.conditions, [*_WHO, "condition", "accuracy"]),
        tests=tests,
    )
