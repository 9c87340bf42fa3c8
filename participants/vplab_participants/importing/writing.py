"""Writing a planned import into a study. All of it is stored or none, even if the program is killed."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack

from vplab_core.provenance import timestamp
from vplab_core.storage import staging

from vplab_participants import bids
from vplab_participants.importing.plan import Addition
from vplab_participants.journals import formats
from vplab_participants.journals.entries import Finished
from vplab_participants.journals.log import Enrolled, ImportedSessions, Regrouped
from vplab_participants.journals.records import JOURNAL, LOG, Person, StoredSession, new_token
from vplab_participants.register import Register


def write_additions(register: Register, additions: Sequence[Addition]) -> list[str]:
    """Store the changes to each person's records, and return notes for the user.

    The caller holds the register's lock.
    """
    changing = [
        each for each in additions if each.new or each.replaced or (each.known and each.group != each.known.group)
    ]
    notes = []
    with ExitStack() as locks:
        with staging.changing(register.root.parent) as changes:
            for addition in changing:
                if addition.known:
                    locks.enter_context(register.locking(addition.label))
                person = register.read(addition.label) if addition.known else _newcomer(register, addition)
                if addition.replaced:
                    notes.append(_stage_archive(changes, person, addition))
                _stage_records(changes, person, addition)
        for addition in changing:
            notes += bids.derive_again(register.read(addition.label))
    return notes


def _newcomer(register: Register, addition: Addition) -> Person:
    enrolled = Enrolled(
        at=timestamp(),
        id=addition.label,
        token=new_token(),
        source="imported",
        source_id=addition.source_id,
        group=addition.group,
    )
    return Person(register.folder(addition.label), log=[enrolled], sessions=[])


def _stage_archive(changes: staging.StagedChanges, person: Person, addition: Addition) -> str:
    """Stage a copy of the replaced journals in a new folder, and return a note that says where they are.

    Their tables are removed, and so is each journal that no new one overwrites.
    """
    numbers = itertools.count(len(list(person.folder.glob("replaced-*"))) + 1)
    archive = next(path for number in numbers if not (path := person.folder / f"replaced-{number}").exists())
    overwritten = {new.number for new in addition.new}
    for old in addition.replaced:
        folder = StoredSession.numbered(person.folder, old.number).folder
        changes.copy(folder / JOURNAL, archive / folder.name / JOURNAL)
        for table in bids.tables_of(folder):
            changes.remove(table)
        if old.number not in overwritten:
            changes.remove(folder / JOURNAL)
    return f"What was replaced of '{addition.source_id}' is kept in {archive}."


def _stage_records(changes: staging.StagedChanges, person: Person, addition: Addition) -> None:
    """Stage a person's new journals and their updated log.

    The log lists every session that must exist, including any that was lost before this import, so that the loss is
    still noticed.
    """
    log = list(person.log)
    if addition.group != person.group:
        log.append(Regrouped(at=timestamp(), group=addition.group))
    for new in addition.new:
        header = new.header.model_copy(update={"enrolment": person.origin})
        journal = StoredSession.numbered(person.folder, new.number).folder / JOURNAL
        changes.write(journal, formats.journal_bytes(header, [*new.entries, Finished()]))
    if addition.new:
        earlier_imports = person.events(ImportedSessions)
        numbers = {session.number for session in person.sessions}
        numbers |= set(earlier_imports[-1].sessions if earlier_imports else ())
        numbers -= {old.number for old in addition.replaced}
        log.append(ImportedSessions(at=timestamp(), sessions=sorted(numbers | {new.number for new in addition.new})))
    changes.write(person.folder / LOG, formats.log_bytes(log))
