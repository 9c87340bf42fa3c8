"""Whether a person's records are whole and their own. One whose records are not is set aside, and the others go on."""

from collections.abc import Iterator
from pathlib import Path

from vplab_core.errors import Damaged
from vplab_core.provenance import derive_seed

from vplab_participants import bids
from vplab_participants.journals import journal
from vplab_participants.journals.entries import Decided, ImportedSessions, RunHeader
from vplab_participants.journals.records import JOURNAL, LOG, Person, Session

_RESTORE = "Restore it with `vplab merge STUDY BACKUP`"


def expected_sessions(person: Person) -> set[int]:
    """Return the numbers of the sessions that there must be: by the numbering, the log and the derived tables."""
    numbers = {session.number for session in person.sessions}
    numbers |= {number for entry in person.events(Decided) for number in entry.sessions}
    if not person.erased:
        numbers |= bids.derived_sessions(person)
    if imports := person.events(ImportedSessions):
        numbers |= set(imports[-1].sessions)
    return numbers if person.enrolment.source == "imported" else set(range(1, max(numbers, default=0) + 1))


def is_own(person: Person, session: Session) -> bool:
    """Tell whether a session was recorded for this enrolment, under this number."""
    header, seed = session.header, person.enrolment.seed
    if header.enrolment not in (None, person.origin):
        return False
    if isinstance(header, RunHeader):
        return seed is not None and header.schedule.seed == derive_seed(seed, session.number)
    return person.enrolment.source == "imported"


def _session_faults(person: Person, session: Session) -> Iterator[str]:
    header, path = session.header, session.folder / JOURNAL
    remedy = f"or set it aside with `vplab exclude STUDY {person.id} --session {session.number} --reason TEXT`"
    if not is_own(person, session):
        yield f"{path} belongs to another enrolment, or to another number. Move its folder out of the study, {remedy}."
    elif isinstance(header, RunHeader) and header.group not in (None, *person.group_names):
        yield f"{path} was run in the group '{header.group}', not in '{person.group}'. Amend the group, {remedy}."
    elif header.source != person.source:
        yield (
            f"{path} has {header.source} data beside {person.source} data. Move its folder out of the study, {remedy}."
        )
    entries = session.entries  # reading them is the check of their checksums
    copies = (
        other for folder in person.folder.glob(f"{session.folder.name}*") for other in folder.glob("journal*.jsonl")
    )
    for copy in (copy for copy in copies if copy != path and not _another_number(copy.parent, session)):
        if journal.extends(copy, path) and len(journal.read_rest(copy)) > len(entries):
            yield f"{copy} has more than {path}, as after a conflict of syncing. Put it in that file's place."
        elif not journal.extends(path, copy):
            yield (
                f"{copy} differs from {path}, as after a conflict of syncing. Keep the right one there, "
                "and move the other away."
            )


def _another_number(folder: Path, session: Session) -> bool:
    return folder.name[len(session.folder.name) :][:1].isdecimal()


def _log_faults(person: Person) -> Iterator[str]:
    for copy in (path for path in person.folder.glob("log*.jsonl") if path.name != LOG):
        other = Person.read(person.folder, copy.name)
        if other.origin != person.origin or (
            not person.erased and other.entries_by_order().keys() - person.entries_by_order().keys()
        ):
            yield (
                f"{copy} has entries that {LOG} lacks, as after a conflict of syncing. Copy the study, "
                "put that file in "
                f"the place of {LOG} in the copy, remove it here, and `vplab merge` the copy."
            )


def _faults(person: Person) -> Iterator[str]:
    yield from _log_faults(person)
    if person.erased:
        if left := person.leftovers():
            yield f"{left[0]} is still there. Finish the erasure with `vplab withdraw STUDY {person.id} --erase`."
        return
    present = {session.number for session in person.sessions}
    for number in sorted(expected_sessions(person) - present - set(person.exclusions)):
        yield (
            f"{person.folder / f'ses-{number:02d}' / JOURNAL} is missing. {_RESTORE}, or go on without it: "
            f"`vplab exclude STUDY {person.id} --session {number} --reason TEXT`."
        )
    for session in person.kept_sessions:
        yield from _session_faults(person, session)


def check_session(person: Person, number: int) -> None:
    """Refuse a session that could not count."""
    if not (found := [session for session in person.sessions if session.number == number]):
        raise Damaged(f"Session {number} of '{person.id}' is missing. {_RESTORE} first.")
    for session in person.kept_sessions:
        if session in found or session.header.source != person.source:
            for fault in _session_faults(person, session):
                raise Damaged(fault)


def check(person: Person) -> Person:
    """Return a person whose records are sound, and refuse any other with the first fault and its remedy."""
    for fault in _faults(person):
        raise Damaged(fault)
    return person
