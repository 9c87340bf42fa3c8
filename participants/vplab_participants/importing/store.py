"""Storing an import: all or nothing, and nothing twice."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, choose
from vplab_core.provenance import timestamp
from vplab_core.storage.files import write_atomic
from vplab_course.forms.form import Form
from vplab_course.groups import Group
from vplab_course.task import Measure

from vplab_participants import bids
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.plan import Addition, Planner
from vplab_participants.importing.rows import FileRows, read_rows
from vplab_participants.importing.sessions import unanswered
from vplab_participants.journals.entries import Enrolled, Finished, ImportedSessions, Regrouped
from vplab_participants.journals.records import JOURNAL, LOG, Person, Session
from vplab_participants.register import Register

_COLUMNS = (
    *("participant", "source_id", "group", "session", "source_session", "stage"),
    *("n_trials", "n_unanswered", "n_thresholds"),
)


def _read_files(paths: Sequence[Path], options: ImportOptions, design: Form[Group]) -> dict[str, FileRows]:
    if not paths:
        raise UserError("Name at least one file to import.")
    if options.measure:
        choose("measure", options.measure, get_args(Measure))
    paths = list({path.resolve(): path for path in paths}.values())
    files, total = {}, 0
    for path in paths:
        files[str(path)] = read_rows(path, options, design, alone=len(paths) == 1)
        total += len(files[str(path)].rows)
        limits.check_count("Trials in one import", total, limits.TABLE_ROWS, "Import fewer files at a time.")
    return files


def import_files(
    register: Register, paths: Sequence[Path], options: ImportOptions, design: Form[Group]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Import tables. Return a row for each session added, sentences on what was understood, and who changed."""
    files = _read_files(paths, options, design)
    notes = [note for file in files.values() for note in file.notes]
    notes += [f"Caution: {caution}" for file in files.values() for caution in file.cautions]
    additions = None
    if not register.root.exists():  # so that a refusal leaves not even a lock file behind
        planner = Planner(files, options, design, present=[], taken=[])
        additions = planner.plan()
    with register.adding(), ExitStack() as undo:
        if additions is None or register.ids():
            planner = Planner(files, options, design, present=list(register.people()), taken=register.ids())
            additions = planner.plan()
        notes += planner.notes
        for addition in additions:
            notes += _store(register, addition, undo)
        undo.pop_all()
    rows, changed = [], [each.label for each in additions if each.new or each.known]
    for each in additions:
        for session in each.new:
            counts = len(session.trials), unanswered(session), len(session.entries) - len(session.trials)
            rows.append(
                (each.label, each.source_id, each.group, session.number, session.label, session.header.stage, *counts)
            )
    return pd.DataFrame(rows, columns=_COLUMNS), list(dict.fromkeys(notes)), changed


def _will_create(folders: Sequence[Path], undo: ExitStack) -> None:
    for folder in folders:
        if not folder.exists():
            undo.callback(shutil.rmtree, folder, ignore_errors=True)


def _will_change(path: Path, undo: ExitStack) -> None:
    if path.exists():
        undo.callback(write_atomic, path, path.read_bytes())
    else:
        undo.callback(path.unlink, missing_ok=True)


def _set_aside(person: Person, addition: Addition, undo: ExitStack) -> list[str]:
    """Copy all that is about to change into a folder of its own, and then remove what nothing will overwrite."""
    sessions = [Session(person.folder / f"ses-{old.number:02d}") for old in addition.replaced]
    paths = [session.folder / JOURNAL for session in sessions]
    if not paths:
        return []
    folder = person.folder / f"replaced-{len(list(person.folder.glob('replaced-*'))) + 1}"
    _will_create([folder], undo)
    for path in paths:
        write_atomic(folder / path.relative_to(person.folder), path.read_bytes())
        _will_change(path, undo)
    for session in sessions:
        _will_change(bids.table_path(session), undo)
        bids.table_path(session).unlink(missing_ok=True)
        if session.number not in {new.number for new in addition.new}:
            (session.folder / JOURNAL).unlink()
    return [f"What was replaced of '{addition.source_id}' is kept in {folder}."]


def _store(register: Register, addition: Addition, undo: ExitStack) -> list[str]:
    folder, notes = register.folder(addition.label), []
    if person := addition.known:
        _will_change(folder / LOG, undo)
        notes += _set_aside(person, addition, undo)
        if addition.group != person.group:
            person.add(Regrouped(group=addition.group))
    elif addition.new:
        _will_create([folder, register.root / folder.name], undo)
        enrolled = Enrolled(
            at=timestamp(), id=addition.label, source="imported", source_id=addition.source_id, group=addition.group
        )
        person = Person.create(folder, enrolled)
    if person is None or not addition.new:
        return notes
    for new in addition.new:
        session = Session(folder / f"ses-{new.number:02d}")
        _will_create([session.folder, bids.derived_folder(session)], undo)
        session.create(new.header.model_copy(update={"enrolment": person.origin}), [*new.entries, Finished()])
        undo.callback(bids.table_path(session).unlink, missing_ok=True)
        notes += bids.write_session(session)
    earlier = {number for entry in person.events(ImportedSessions)[-1:] for number in entry.sessions}
    numbers = earlier - {old.number for old in addition.replaced} | {s.number for s in Person.sessions_in(folder)}
    person.add(ImportedSessions(sessions=sorted(numbers)))
    return notes
