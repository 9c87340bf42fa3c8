"""The tables of people and their sessions. People are read one at a time, so memory does not grow with trials."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from vplab_course.forms.design import TRAINING, Design
from vplab_course.forms.form import Form, Plan
from vplab_course.groups import Group
from vplab_course.trial import ANSWERED
from vplab_participants.entries import AttemptRow, Began, Calibrated, Overruled, Source
from vplab_participants.progression import next_session
from vplab_participants.records import Person
from vplab_participants.scoring import SessionScore, counted_scores, score_sessions

from vplab_analysis import wide
from vplab_analysis.changes import Change, changes_of
from vplab_analysis.measures import Measured, measure_person
from vplab_analysis.wide import Row

QUARTERS = [f"accuracy_quarter_{n}" for n in range(1, 5)]
_WHO = ("participant", "source", "group")
_OBSERVER = ("participant", "source", "variant", "group")
_PERSON_COLUMNS = (
    *(*_WHO, "included", "status", "reason", "note", "training_sessions", "sn"),
    *("accuracy_first", "accuracy_second", "accuracy_last", "gain", "li", "li_threshold"),
)
_DETAILS = ("age", "sex", "handedness")
_SESSION_COLUMNS = (
    *(*_WHO, "session", "stage", "finished", "n_trials", "n_answered", "n_outliers"),
    *("n_scored", "n_correct", "accuracy", "threshold", "threshold_note", *QUARTERS, "n_aborted", "dropped_frames"),
    *("zero_counterclockwise", "gaze_error_deg", "gaze_missing", "validation_error_deg", "sittings", "rig_override"),
    "calibrated",
)


class Setup(NamedTuple):
    """What one person was really run with."""

    participant: str
    source: Source | None
    group: str | None
    plan: Plan
    sittings: list[Began]


@dataclass(frozen=True)
class People:
    """Everything that the report needs of the participants."""

    participants: pd.DataFrame
    sessions: pd.DataFrame
    measures: pd.DataFrame
    changes: pd.DataFrame
    aborts: pd.DataFrame
    """Counts by person and outcome."""
    conditions: pd.DataFrame
    """Accuracy in the first session, by person and varied stimulus, where there were several."""
    tests: list[str]
    """Those that have columns in `participants`."""
    setups: list[Setup]
    """Of those who are still in the study."""
    long_form: set[str]
    """The people whose results are in `measures` and `changes` alone."""


def _mean(values: Iterable[float | None]) -> float:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else math.nan


def _main_attempts(score: SessionScore) -> list[AttemptRow]:
    return [row for row in score.session.events(AttemptRow) if row.kind == "main"]


def _session_row(score: SessionScore, measures: Sequence[Measured]) -> Row:
    session, answered, attempts, tally = score.session, score.rows, _main_attempts(score), score.tally()
    quarter = 4 * np.arange(len(answered)) // max(len(answered), 1)
    own, sittings = [row for row in measures if row.session == session.number], session.events(Began)
    errors = [entry.error_deg for entry in session.events(Calibrated) if entry.error_deg is not None]
    screens = [sitting.calibrated for sitting in sittings if sitting.calibrated is not None]
    at_zero = [row.response for row in answered if row.level == 0 and session.header.source != "imported"]
    return {
        "session": session.number,
        "stage": session.stage,
        "finished": session.finished,
        "n_trials": len(attempts if session.header.source == "imported" else answered),
        "n_answered": len(answered),
        "n_outliers": int(score.outlier.sum()),
        "n_scored": tally.total,
        "n_correct": tally.correct,
        "accuracy": tally.accuracy,
        "threshold": own[0].threshold if len(own) == 1 else math.nan,
        "threshold_note": own[0].note if len(own) == 1 else "see measures",
        **{name: score.tally(quarter == n).accuracy for n, name in enumerate(QUARTERS)},
        "n_aborted": len(attempts) - len(answered),
        "dropped_frames": sum(row.dropped_frames or 0 for row in attempts),
        "zero_counterclockwise": _mean(r == "counterclockwise" for r in at_zero if r and r.endswith("clockwise")),
        "gaze_error_deg": _mean(
            math.hypot(row.gaze_x_deg, row.gaze_y_deg or 0) for row in answered if row.gaze_x_deg is not None
        ),
        "gaze_missing": _mean(row.gaze_missing for row in attempts),
        "validation_error_deg": max(errors, default=math.nan),
        "sittings": len(sittings),
        "rig_override": "; ".join(sitting.override for sitting in sittings if sitting.override),
        "calibrated": all(screens) if screens else None,
    }


def _unused_sessions(measures: Sequence[Measured]) -> list[str]:
    unused = {row.session: row.finished for row in measures if not row.counted}
    return [f"session {number} is {'not used' if finished else 'unfinished'}" for number, finished in unused.items()]


def _history(person: Person, counted: Mapping[str, list[SessionScore]]) -> Iterator[str]:
    upcoming = next_session(person, None)
    if any(stage.trains and stage.name == upcoming.stage and counted[stage.name] for stage in person.stages):
        yield "still in training"
    if upcoming.exclude:
        yield upcoming.why
    for entry in person.exclusions.values():
        if entry.session:
            yield f"session {entry.session} was excluded ({entry.reason})"
    for overruled in person.events(Overruled):
        yield f"the progression was overruled ({overruled.reason})"


def _in_long_form(person: Person) -> bool:
    return person.plan is not None and person.plan.short is None


def _person_row(
    person: Person, scores: list[SessionScore], sn: float, measures: list[Measured], changes: list[Change]
) -> Row:
    counted = counted_scores(person, scores)
    row, notes = ({}, []) if _in_long_form(person) else wide.paper_indices(person, counted, measures, changes)
    if sn == 0:
        notes.append("Sn is 0, so no trial was dropped as an outlier")
    has_data = any(counted.values())
    return row | {
        "included": person.exit is None and has_data,
        "status": person.status if person.exit or has_data else "no finished session",
        "reason": person.exit.reason if person.exit else None,
        "note": "; ".join([*_unused_sessions(measures), *notes, *_history(person, counted)]),
        "training_sessions": sum(len(counted[stage.name]) for stage in person.stages if stage.trains),
        "sn": sn,
        **person.details.model_dump(include=set(_DETAILS)),
        "source_id": person.enrolment.source_id,
    }


def summarise_people(people: Iterable[Person], design: Form[Group], outlier_threshold: float, lapse: float) -> People:
    """Score everyone."""
    rows: dict[str, list[Row]] = {n: [] for n in ("people", "sessions", "measures", "changes", "aborts", "conditions")}
    tests: dict[str, None] = dict.fromkeys(design.stages[1:] if isinstance(design, Design) else ())
    setups, long_form = [], set()
    for person in people:
        who: dict[str, Any] = {"participant": person.id, "source": person.source, "group": person.group}
        (scores, sn), plan = score_sessions(person, outlier_threshold), person.plan
        measures = measure_person(person, scores, lapse)
        changes = changes_of(plan.course.stages if plan else person.stages, plan.course if plan else None, measures)
        rows["people"].append(who | _person_row(person, scores, sn, measures, changes))
        rows["sessions"] += [who | _session_row(score, measures) for score in scores]
        observer = who | {"variant": None, "included": rows["people"][-1]["included"]}
        rows["measures"] += [observer | row._asdict() for row in measures]
        rows["changes"] += [observer | row._asdict() for row in changes]
        outcomes = Counter(row.outcome for score in scores for row in _main_attempts(score))
        rows["aborts"] += [who | {"outcome": o.value, "count": n} for o, n in outcomes.items() if o not in ANSWERED]
        if _in_long_form(person):
            long_form.add(person.id)
        else:
            tests |= dict.fromkeys(score.session.stage for score in scores if score.session.stage != TRAINING)
            if scores and scores[0].session.finished:
                rows["conditions"] += [who | row for row in wide.by_variant(scores[0])]
        sittings = [sitting for score in scores for sitting in score.session.events(Began)]
        if plan and sittings and person.exit is None:
            setups.append(Setup(person.id, person.source, person.group, plan, sittings))
    columns = [*_PERSON_COLUMNS, *(c.format(test) for test in tests for c in wide.TEST_COLUMNS), *_DETAILS, "source_id"]
    return People(
        participants=pd.DataFrame(rows["people"], columns=columns).astype({"included": bool}),
        sessions=pd.DataFrame(rows["sessions"], columns=_SESSION_COLUMNS),
        measures=pd.DataFrame(rows["measures"], columns=[*_OBSERVER, *Measured._fields, "included"]),
        changes=pd.DataFrame(rows["changes"], columns=[*_OBSERVER, *Change._fields, "included"]),
        aborts=pd.DataFrame(rows["aborts"], columns=[*_WHO, "outcome", "count"]),
        conditions=pd.DataFrame(rows["conditions"], columns=[*_WHO, "condition", "accuracy"]),
        tests=list(tests),
        setups=setups,
        long_form=long_form,
    )
