"""Checking that a person's records are sound, which means that they are complete and belong to that person.

A person whose records are not sound is set aside, and the work goes on with the others.
"""

from collections.abc import Iterator
from pathlib import Path

from vplab_core.errors import Damaged
from vplab_core.provenance import derive_seed

from vplab_participants import bids, index
from vplab_participants.journals import erased, journal
from vplab_participants.journals.entries import pooled_with
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.log import Decided, Excluded, ImportedSessions
from vplab_participants.journals.records import JOURNAL, LOG, Person, StoredSession

_RESTORE = "Restore it with `vplab merge STUDY BACKUP`"


def _known_finished(person: Person) -> set[int]:
    """Return the numbers of the sessions that the log or participants.tsv shows to have been finished."""
    decided = {number for entry in person.events(Decided) for number in entry.sessions}
    return (decided | {index.last_finished(person)}) - {0}


def expected_sessions(person: Person) -> set[int]:
    """Return the numbers of the sessions that must exist, judging by the numbering, the log and the derived tables."""
    numbers = {session.number for session in person.sessions}
    numbers |= _known_finished(person)
    if not person.erased:
        numbers |= bids.derived_sessions(person)
    if imports := person.events(ImportedSessions):
        numbers |= set(imports[-1].sessions)
    if person.enrolment.source == "imported":  # imported sessions may be numbered with gaps
        return numbers
    return set(range(1, max(numbers, default=0) + 1))


def is_own(person: Person, session: StoredSession) -> bool:
    """Tell whether a session was recorded for this enrolment, under this number."""
    header = session.header
    if header.enrolment not in (None, person.origin):
        return False
    if isinstance(header, RunHeader):
        seed = person.enrolment.seed
        return seed is not None and header.schedule.seed == derive_seed(seed, session.number)
    return person.enrolment.source == "imported"


def _sign_of_loss(person: Person, session: StoredSession) -> str | None:
    """Return the evidence that a journal has lost lines, or None. A session that merely crashed leaves no such sign."""
    # Before lines count as lost, the journal is read afresh, because a sitting may have ended in the meantime.
    if (table := bids.fuller_table(session)) and bids.fuller_table(StoredSession(session.folder)):
        return f"{table} has more trials, and is kept"
    if session.finished:
        return None
    if session.header.source == "imported":
        return "an import leaves no session unfinished"
    if any(person.folder.glob(f"replaced-*/{session.folder.name}")):  # the replaced one may have been finished
        return None
    if session.number in _known_finished(person) and not StoredSession(session.folder).finished:
        return f"the log or {index.NAME} says that this session was finished"
    was_excluded = any(entry.session == session.number for entry in person.events(Excluded))
    if session.number < person.sessions[-1].number and not was_excluded:
        return "it is unfinished, and a later session follows"
    return None


def _has_another_source(person: Person, session: StoredSession) -> bool:
    return person.source is None or pooled_with(session.header.source) != pooled_with(person.source)


def _session_faults(person: Person, session: StoredSession) -> Iterator[str]:
    """Yield a message for each fault of a session, with its remedy."""
    header = session.header
    path = session.folder / JOURNAL
    or_exclude = f"or set it aside with `vplab exclude STUDY {person.id} --session {session.number} --reason TEXT`"
    move_out = f"Move its folder out of the study, {or_exclude}."
    if not is_own(person, session):
        yield f"{path} belongs to another enrolment, or to another number. {move_out}"
    elif isinstance(header, RunHeader) and header.group not in (None, *person.group_names):
        yield f"{path} was run in the group '{header.group}', not in '{person.group}'. Amend the group, {or_exclude}."
    elif _has_another_source(person, session):
        yield f"{path} has {header.source} data beside {person.source} data. {move_out}"
    entries = session.entries  # reading them is the check of their checksums
    for copy in _copies_of_journal(session):
        if journal.extends(copy, path) and len(journal.read_rest(copy)) > len(entries):
            yield f"{copy} has more than {path}, as after a conflict of syncing. Put it in that file's place."
        elif not journal.extends(path, copy):
            yield (
                f"{copy} differs from {path}, as after a conflict of syncing. "
                "Keep the right one there, and move the other away."
            )
    if sign := _sign_of_loss(person, session):
        yield f"{path} has lost lines: {sign}. {_RESTORE}, {or_exclude}."


def _copies_of_journal(session: StoredSession) -> Iterator[Path]:
    """Yield the copies that a syncing program has left beside a journal, or in a folder such as `ses-01 (2)`."""
    for folder in session.folder.parent.glob(f"{session.folder.name}*"):
        suffix = folder.name[len(session.folder.name) :]
        if suffix[:1].isdecimal():  # ses-100 is no copy of ses-10
            continue
        for path in folder.glob("journal*.jsonl"):
            if path != session.folder / JOURNAL:
                yield path


def _adds_to_log(copy: Person, person: Person) -> bool:
    """Tell whether a stray copy of a log holds anything that the person's own log lacks."""
    if copy.origin != person.origin:
        return True
    return not person.erased and bool(copy.entries_by_order().keys() - person.entries_by_order().keys())


def _truncated_log_faults(person: Person) -> Iterator[str]:
    if sign := index.sign_of_loss(person):
        yield (
            f"{person.folder / LOG} has lost lines: {sign}. {_RESTORE}. "
            "If there is no backup, delete their row of that table, and give the lost commands again."
        )


def _log_faults(person: Person) -> Iterator[str]:
    for path in person.folder.glob("log*.jsonl"):
        if path.name != LOG and _adds_to_log(Person.read(person.folder, path.name), person):
            yield (
                f"{path} has entries that {LOG} lacks, as after a conflict of syncing. Copy the study. In the copy, "
                f"put that file in the place of {LOG}, and delete {index.NAME}. Remove that file here, "
                "and `vplab merge` the copy."
            )
    yield from _truncated_log_faults(person)


def _faults(person: Person) -> Iterator[str]:
    """Yield a message for each fault of a person's records, with its remedy."""
    yield from _log_faults(person)
    if person.erased:
        finish = f"Finish the erasure with `vplab withdraw STUDY {person.id} --erase`."
        if left := person.leftovers():
            yield f"{left[0]} is still there. {finish}"
        if erased.may_name(person):
            yield f"{person.folder / LOG} may still name them. {finish}"
        return
    present = {session.number for session in person.sessions}
    for number in sorted(expected_sessions(person) - present - set(person.exclusions)):
        path = StoredSession.numbered(person.folder, number).folder / JOURNAL
        yield (
            f"{path} is missing. {_RESTORE}, or go on without it: "
            f"`vplab exclude STUDY {person.id} --session {number} --reason TEXT`."
        )
    for session in person.kept_sessions:
        yield from _session_faults(person, session)


def check_log(person: Person) -> Person:
    """Return the person if their log is safe to append to, and refuse them if it has lost its last lines."""
    _refuse_first(_truncated_log_faults(person))
    return person


def check_session(person: Person, number: int) -> None:
    """Refuse a session that is missing or faulty. This is checked before its exclusion is undone."""
    if number not in {session.number for session in person.sessions}:
        raise Damaged(f"Session {number} of '{person.id}' is missing. {_RESTORE} first.")
    for session in person.kept_sessions:
        if session.number == number or _has_another_source(person, session):
            _refuse_first(_session_faults(person, session))


def check(person: Person) -> Person:
    """Return a person whose records are sound, and refuse any other with the first fault and its remedy."""
    _refuse_first(_faults(person))
    return person


def _refuse_first(faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise Damaged(fault)
