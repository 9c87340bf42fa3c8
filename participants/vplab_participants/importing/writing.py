"""Writing a planned import into a study, all or nothing."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from vplab_core.provenance import timestamp
from vplab_core.storage.files import write_atomic

from vplab_participants import bids
from vplab_participants.importing.plan import Addition
from vplab_participants.journals.entries import Enrolled, Finished, ImportedSessions, Regrouped
from vplab_participants.journals.records import JOURNAL, LOG, Person, Session
from vplab_participants.register import Register


class _Undo(ExitStack):
    """Is told of each change before it is made, and takes all of them back on leaving, the last first."""

    def will_create(self, *folders: Path) -> None:
        for folder in folders:
            if not folder.exists():
                self.callback(shutil.rmtree, folder, ignore_errors=True)

    def will_change(self, path: Path) -> None:
        if path.exists():
            self.callback(write_atomic, path, path.read_bytes())
        else:
            self.callback(path.unlink, missing_ok=True)

    def keep_changes(self) -> None:
        self.pop_all()


def write_additions(register: Register, additions: Sequence[Addition]) -> list[str]:
    """Store each person's part, and return what to tell the user. The caller holds the register's lock."""
    notes = []
    with _Undo() as undo:
        for addition in additions:
            if addition.known:
                notes += _update_person(addition.known, addition, undo)
            elif addition.new:
                person = _enroll(register, addition, undo)
                notes += _write_sessions(person, addition, undo)
        undo.keep_changes()
    return notes


def _enroll(register: Register, addition: Addition, undo: _Undo) -> Person:
    folder = register.folder(addition.label)
    derived_folder = register.root / folder.name
    undo.will_create(folder, derived_folder)
    enrolled = Enrolled(
        at=timestamp(), id=addition.label, source="imported", source_id=addition.source_id, group=addition.group
    )
    return Person.create(folder, enrolled)


def _update_person(person: Person, addition: Addition, undo: _Undo) -> list[str]:
    """Bring up to date someone who was imported before."""
    notes = []
    undo.will_change(person.folder / LOG)
    if addition.replaced:
        archive = _archive_replaced(person, addition, undo)
        notes.append(f"What was replaced of '{addition.source_id}' is kept in {archive}.")
    if addition.group != person.group:
        person.add(Regrouped(group=addition.group))
    if addition.new:
        notes += _write_sessions(person, addition, undo)
    return notes


def _archive_replaced(person: Person, addition: Addition, undo: _Undo) -> Path:
    """Copy the replaced journals into a new folder, which is returned. Then remove what nothing will overwrite."""
    sessions = [Session.numbered(person.folder, old.number) for old in addition.replaced]
    n_archives = len(list(person.folder.glob("replaced-*")))
    archive = person.folder / f"replaced-{n_archives + 1}"
    undo.will_create(archive)
    for session in sessions:
        journal = session.folder / JOURNAL
        write_atomic(archive / session.folder.name / JOURNAL, journal.read_bytes())
        undo.will_change(journal)
    overwritten = {new.number for new in addition.new}
    for session in sessions:
        table = bids.table_path(session)
        undo.will_change(table)
        table.unlink(missing_ok=True)
        if session.number not in overwritten:
            (session.folder / JOURNAL).unlink()
    return archive


def _write_sessions(person: Person, addition: Addition, undo: _Undo) -> list[str]:
    """Write each new session's journal and table, and return any warnings."""
    warnings = []
    for new in addition.new:
        session = Session.numbered(person.folder, new.number)
        undo.will_create(session.folder, bids.derived_folder(session))
        header = new.header.model_copy(update={"enrolment": person.origin})
        session.create(header, [*new.entries, Finished()])
        undo.callback(bids.table_path(session).unlink, missing_ok=True)
        warnings += bids.write_session(session)
    _log_session_numbers(person, addition)
    return warnings


def _log_session_numbers(person: Person, addition: Addition) -> None:
    """Log which sessions there must be. One that was lost before this import is still among them."""
    earlier_imports = person.events(ImportedSessions)
    expected = set(earlier_imports[-1].sessions) if earlier_imports else set()
    replaced = {old.number for old in addition.replaced}
    present = {session.number for session in Person.sessions_in(person.folder)}
    person.add(ImportedSessions(sessions=sorted((expected - replaced) | present)))
