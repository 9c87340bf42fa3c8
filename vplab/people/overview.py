"""Wiring for `status`: where each person and each sweep stands."""

from dataclasses import replace
from typing import Any

import pandas as pd
from vplab_core.storage import runs
from vplab_course.groups import describe_row
from vplab_course.indices import learning_index
from vplab_course.stages import Course
from vplab_experiment.devices import edfs
from vplab_model.status import run_folders, run_status
from vplab_participants.journals.formats import log_line
from vplab_participants.journals.records import Person
from vplab_participants.progression import next_session
from vplab_participants.register import SetAside
from vplab_participants.scoring import score_sessions, training_accuracies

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
    "hours",
    "bonus",
    "pay",
    "currency",
    "note",
)


def _unbegun(space: Workspace, person: Person) -> Course | None:
    """Return a course like the one that a person would begin, unless their group is gone from study.toml."""
    courses = {describe_row(e.row): e.course for e in space.settings.examples if e.group == person.group}
    return courses.get(describe_row(person.counterbalance), next(iter(courses.values()), None))


def _row(space: Workspace, person: Person) -> dict[str, Any]:
    pay, upcoming = space.settings.pay, next_session(person, _unbegun(space, person))
    scores = score_sessions(person, space.settings.outlier_threshold)[0]
    accuracies = training_accuracies(person, scores)
    notes = [upcoming.why] * (upcoming.why != "imported")
    if upcoming.stage and person.source in (None, "booth") and person.details.unmet:
        notes.append("eligibility or consent not recorded")
    if person.source != "imported" and not person.exit and all(g.name != person.group for g in space.settings.groups):
        notes.append("study.toml lacks this group: if it was renamed, use `vplab amend --group`")
    if left := sum(len(edfs.pending(session)) for session in person.readable_sessions):
        notes.append(f"{left} EDFs to fetch")
    row = {
        "participant": person.id,
        "source": person.source,
        "group": person.group,
        "status": person.status,
        "sessions": sum(score.session.finished for score in scores),
        "accuracy": accuracies[-1] if accuracies else None,
        "li": learning_index(accuracies[0], accuracies[-1]) if len(accuracies) > 1 else None,
        "next": upcoming.stage,
        "note": "; ".join(notes),
    }
    if earnings := pay.earnings(person, accuracies):
        return row | earnings._asdict() | {"currency": pay.currency}
    return row


def people_status(space: Workspace, label: str | None) -> pd.DataFrame:
    """Return a row for each person, or for one."""
    labels = [space.register.find(label)] if label else space.register.ids()
    found = (space.register.study(lambda person: _row(space, person), label) for label in labels)
    return pd.DataFrame(
        [each.row | {"sessions": 0} if isinstance(each, SetAside) else each for each in found], columns=_COLUMNS
    )


def history(space: Workspace, label: str) -> pd.DataFrame:
    """Return one person's sessions and logged events, in order of time."""
    person = space.register.person(label)
    readable = replace(person, sessions=person.readable_sessions)
    scores = {s.session.number: s for s in score_sessions(readable, space.settings.outlier_threshold)[0]}
    rows = []
    for entry in map(log_line, person.log):
        shown = {
            key: value
            for key, value in entry.items()
            if key not in ("format", "event", "at", "id", "seed", "tallies", "token", "order", "last_session")
        }
        text = ", ".join(
            f"{key} {round(v, 3) if isinstance(v, float) else v}" for key, v in shown.items() if v is not None
        )
        rows.append((entry.get("at") or "", entry["event"], text))
    for session in person.readable_sessions:
        text = "excluded"
        if score := scores.get(session.number):
            text = f"{len(score.correct)} answered" + f", accuracy {score.tally().accuracy:.3f}" * bool(
                score.scored.any()
            )
            text += ", unfinished" * (not session.finished)
        rows.append((session.header.at, f"session {session.number}", f"{session.stage}, {text}"))
    return pd.DataFrame(sorted(rows, key=lambda row: row[0]), columns=["at", "event", "details"])


def runs_status(space: Workspace) -> pd.DataFrame:
    """Return the `study`, `variant`, `run`, `state` and `error` of each network run."""
    status = run_status(folder for name in RUN_FOLDERS for folder in run_folders(space.folder / name))
    faults = {f: why for name in RUN_FOLDERS for f, why in runs.read_runs(space.folder / name).set_aside.items()}
    why = status["folder"].map(faults)
    status = status.assign(
        state=status["state"].mask(why.notna(), "set aside"), error=status["error"].mask(why.notna(), why)
    )
    parts = [folder.relative_to(space.folder).parts for folder in status["folder"]]
    places = pd.DataFrame(
        [(p[0], "/".join(p[1:2]), "/".join(p[2:])) for p in parts], columns=["study", "variant", "run"]
    )
    return places.join(status[["state", "error"]])
