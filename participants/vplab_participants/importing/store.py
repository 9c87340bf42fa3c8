"""An import from start to finish: read the files, plan what they add, and write it. Nothing is stored twice."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_course.design import Design

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.plan import Addition, ImportPlan, Planner
from vplab_participants.importing.rows import FileRows, read_rows
from vplab_participants.importing.writing import write_additions
from vplab_participants.register import Register


class ImportResult(NamedTuple):
    """What an import did."""

    added: pd.DataFrame
    """A row for each new session."""
    notes: list[str]
    """Sentences that tell the user how the files were understood."""
    changed: list[str]
    """The IDs of the people whose records may have changed."""


class _AddedSession(NamedTuple):
    """A row of `ImportResult.added`."""

    participant: str
    source_id: str
    group: str | None
    session: int
    source_session: str
    stage: str
    n_trials: int
    n_unanswered: int
    n_thresholds: int


def import_files(register: Register, paths: Sequence[Path], options: ImportOptions, design: Design) -> ImportResult:
    """Import tables of trials or of thresholds. If anything is refused or fails, the study stays as it was."""
    files = _read_files(paths, options, design)

    def make_plan() -> ImportPlan:
        people = list(register.people())
        return Planner(files=files, options=options, design=design, present=people, taken=register.ids()).plan()

    # Taking the lock creates the register's folder. Where there is none yet, any refusal has to come before that.
    plan = None if register.root.exists() else make_plan()
    with register.adding():
        if plan is None or register.ids():  # another program may have added someone meanwhile
            plan = make_plan()
        writing_notes = write_additions(register, plan.additions)
    notes = [note for file in files.values() for note in file.notes]
    notes += [f"Caution: {caution}" for file in files.values() for caution in file.cautions]
    return ImportResult(
        added=_added_sessions(plan.additions),
        notes=list(dict.fromkeys([*notes, *plan.notes, *writing_notes])),
        changed=[addition.label for addition in plan.additions if addition.new or addition.known],
    )


def _read_files(paths: Sequence[Path], options: ImportOptions, design: Design) -> dict[str, FileRows]:
    """Read each file once, however often it is named."""
    if not paths:
        raise UserError("Name at least one file to import.")
    distinct = {path.resolve(): path for path in paths}
    files = {}
    n_rows = 0
    for path in distinct.values():
        file = read_rows(path, options, design, alone=len(distinct) == 1)
        n_rows += len(file.rows)
        limits.check_count("Trials in one import", n_rows, limits.TABLE_ROWS, "Import fewer files at a time.")
        files[str(path)] = file
    return files


def _added_sessions(additions: Sequence[Addition]) -> pd.DataFrame:
    rows = [
        _AddedSession(
            participant=addition.label,
            source_id=addition.source_id,
            group=addition.group,
            session=session.number,
            source_session=session.label,
            stage=session.header.stage,
            n_trials=len(session.trials),
            n_unanswered=session.n_unanswered,
            n_thresholds=len(session.entries) - len(session.trials),
        )
        for addition in additions
        for session in addition.new
    ]
    return pd.DataFrame(rows, columns=list(_AddedSession._fields))
