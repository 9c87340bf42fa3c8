"""The tables of `vplab status`, which show where each person and each sweep stands."""

from dataclasses import replace
from datetime import date
from typing import Any, get_args

import pandas as pd
from vplab_core.storage.tables import jsonable
from vplab_course.groups import describe_row
from vplab_course.indices import learning_index
from vplab_course.stages import Course
from vplab_experiment.devices import edfs
from vplab_model.sweep.status import run_folders, run_status
from vplab_participants import calendar, runs
from vplab_participants.journals import soundness
from vplab_participants.journals.entries import REAL
from vplab_participants.journals.formats import line_of
from vplab_participants.journals.records import Person
from vplab_participants.progression import next_session
from vplab_participants.register import SetAside
from vplab_participants.scoring import score_sessions, training_accuracies

from vplab.people.blinding import hidden
from vplab.people.status_cache import StatusCache
from vplab.workspace import RUN_FOLDERS, Workspace

_COLUMNS = (
    "participant",
    "source",
    "group",
    "status",
    "sessions",
    "accuracy",
    "li",
    "next",
    "last_seen",
    "due",
    "hours",
    "bonus",
    "adjusted",
    "pay",
    "paid",
    "owed",
    "currency",
    "note",
)
_DUE_COLUMNS = ["participant", "source", "state", "next", "due", "days_late", "last_seen", "note"]
_NOT_IF_BLIND = ("group", "counterbalance")
_NOT_IN_HISTORY = (
    "text",
    "format",
    "event",
    "at",
    "id",
    "seed",
    "tallies",
    "token",
    "order",
    "last_session",
    "digests",
    "sha256",
)


def _likely_course(space: Workspace, person: Person) -> Course | None:
    """Return a course like the one that a person would begin, unless their group is gone from study.toml."""
    examples = [example for example in space.settings.examples if example.group == person.group]
    courses = {describe_row(example.row): example.course for example in examples}
    return courses.get(describe_row(person.counterbalance), next(iter(courses.values()), None))


def _notes(space: Workspace, person: Person, *, why: str, has_next: bool) -> list[str]:
    notes = [] if why == "imported" else [why]
    if has_next and person.source in (None, *REAL) and person.details.unmet:
        notes.append("eligibility or consent not recorded")
    group_is_gone = person.group not in [group.name for group in space.settings.groups]
    if group_is_gone and person.source != "imported" and not person.exit:
        notes.append("study.toml lacks this group: if it was renamed, use `vplab amend --group`")
    if left := sum(len(edfs.pending(session)) for session in person.readable_sessions):
        notes.append(f"{left} EDFs to fetch")
    return notes


def _row(space: Workspace, person: Person) -> dict[str, Any]:
    """Return a person's row of the status table: their progress, their next session and their pay."""
    pay = space.settings.pay
    course = person.course
    upcoming = next_session(person, course or _likely_course(space, person))
    due = calendar.due_on(person, course.stage(upcoming.stage)) if course and upcoming.stage else None
    last_seen = calendar.last_seen(person)
    scores = score_sessions(person, space.settings.outlier_threshold)[0]
    accuracies = training_accuracies(person, scores)
    notes = _notes(space, person, why=upcoming.why, has_next=bool(upcoming.stage))
    row = {
        "participant": person.id,
        "source": person.source,
        "group": person.group,
        "status": person.status,
        "sessions": sum(score.session.finished for score in scores),
        "accuracy": accuracies[-1] if accuracies else None,
        "li": learning_index(accuracies[0], accuracies[-1]) if len(accuracies) > 1 else None,
        "next": upcoming.stage,
        "last_seen": last_seen and last_seen.isoformat(),
        "due": due and due.isoformat(),
        "note": "; ".join(notes),
    }
    if earnings := pay.earnings(person, accuracies):
        return row | earnings._asdict() | {"currency": pay.currency}
    return row


def owed_to(space: Workspace, person: Person) -> float:
    """Return what a person has earned, and has not been paid."""
    return float(_row(space, soundness.check(person)).get("owed", 0))


def _read_row(space: Workspace, label: str) -> dict[str, Any]:
    """Read a person's files and return their row. If the files are damaged, the row says that they are set aside."""
    found = space.register.study(lambda person: _row(space, person), label)
    if isinstance(found, SetAside):
        note = hidden(space, found.why, found.person.group_names if found.person else ())
        found = found.row | {"sessions": 0, "note": note}
    return dict(jsonable(found | {"group": None} if space.settings.blind else found))


def _everyones_rows(space: Workspace) -> list[dict[str, Any]]:
    """Return everyone's rows, from the cache where a person's files have not changed."""
    cache = StatusCache(space, _COLUMNS)
    rows = []
    for label in space.register.ids():
        stamp = cache.stamp(label)
        rows.append(cache.get(stamp) or _read_row(space, label))
        if rows[-1]["status"] != "set aside":  # the cause may be temporary, such as a locked file
            cache.put(stamp, rows[-1])
    cache.save()
    return rows


def _rows(space: Workspace, label: str | None) -> list[dict[str, Any]]:
    return [_read_row(space, space.register.find(label))] if label else _everyones_rows(space)


def people_status(space: Workspace, label: str | None) -> pd.DataFrame:
    """Return a row for each person, or for one."""
    return pd.DataFrame(_rows(space, label), columns=list(_COLUMNS))


def those_due(space: Workspace, label: str | None, today: date) -> pd.DataFrame:
    """Return a row for each person who has a session left or is set aside, with the most urgent first."""
    states = ["set aside", *get_args(calendar.State)]
    rows = []
    for row in _rows(space, label):
        if row["status"] == "set aside":
            rows.append(row | {"state": "set aside"})
        elif row.get("next"):
            due = date.fromisoformat(row["due"]) if row["due"] else None
            state = calendar.state_of(due, today, lost_after_days=space.settings.enrolment.lost_after_days)
            rows.append(row | {"state": state, "days_late": (today - due).days if due and due < today else None})
    rows.sort(key=lambda row: (states.index(row["state"]), row.get("due") or ""))
    return pd.DataFrame(rows, columns=_DUE_COLUMNS).astype({"days_late": "Int64"})


def _details_of(entry: dict[str, Any], *, blind: bool) -> str:
    """Write a log entry's fields as one line of a person's history."""
    parts = []
    for key, value in entry.items():
        if key in ("details", "screening"):
            parts.append(_details_of(value, blind=blind))
        elif key not in _NOT_IN_HISTORY and value is not None and not (blind and key in _NOT_IF_BLIND):
            parts.append(f"{key} {round(value, 3) if isinstance(value, float) else value}")
    return ", ".join(filter(None, parts))


def history(space: Workspace, label: str) -> pd.DataFrame:
    """Return one person's sessions and logged events, in order of time."""
    person = space.register.person(label)
    readable = replace(person, sessions=person.readable_sessions)
    scores = {score.session.number: score for score in score_sessions(readable, space.settings.outlier_threshold)[0]}
    lines = map(line_of, person.log)
    rows = [(line.get("at") or "", line["event"], _details_of(line, blind=space.settings.blind)) for line in lines]
    for session in person.readable_sessions:
        parts = [session.stage]
        if score := scores.get(session.number):
            parts.append(f"{len(score.correct)} answered")
            if score.scored.any():
                parts.append(f"accuracy {score.tally().accuracy:.3f}")
            if not session.finished:
                parts.append("unfinished")
        else:
            parts.append("excluded")
        rows.append((session.header.at, f"session {session.number}", ", ".join(parts)))
    return pd.DataFrame(sorted(rows, key=lambda row: row[0]), columns=["at", "event", "details"])


def runs_status(space: Workspace) -> pd.DataFrame:
    """Return the `study`, `variant`, `run`, `state` and `error` of each run of a network or a model."""
    rows = []
    for study in RUN_FOLDERS:
        root = space.folder / study
        faults = runs.read_runs(root).set_aside
        for folder, state, error in run_status(run_folders(root)).itertuples(index=False):
            if folder in faults:
                state, error = "set aside", faults[folder]
            variant, _, run = folder.relative_to(root).as_posix().partition("/")
            rows.append((study, variant, run, state, error))
    return pd.DataFrame(rows, columns=["study", "variant", "run", "state", "error"])
