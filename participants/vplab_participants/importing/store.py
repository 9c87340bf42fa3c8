"""Dividing imported trials into people and sessions, and storing them: all or nothing, and nothing twice."""

import calendar
import re
import shutil
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.files import natural_key
from vplab_core.provenance import fingerprint, timestamp, versions
from vplab_course.forms.form import Form
from vplab_course.groups import Group

from vplab_participants import bids
from vplab_participants.entries import AttemptRow, Enrolled, Finished, ImportHeader
from vplab_participants.importing.roles import ImportOptions
from vplab_participants.importing.trials import read_trials
from vplab_participants.records import Person, Session
from vplab_participants.register import Register


@dataclass
class _NewSession:
    label: str
    """The session's value in the file, or else the file's name."""
    from_column: bool
    trials: pd.DataFrame
    number: int = 0

    def digest(self) -> str:
        """Identify the trials, whatever the file's format, row order and last digits."""
        rows = zip(*(self.trials[name] for name in ("stage", "outcome", "level", "response_time")), strict=True)
        return fingerprint(sorted(f"{stage} {outcome} {level:.6g} {time:.6g}" for stage, outcome, level, time in rows))


@dataclass
class _NewPerson:
    source_id: str
    label: str
    group: str | None
    known: Person | None
    sessions: list[_NewSession] = field(default_factory=list)

    def stored(self) -> dict[int, ImportHeader]:
        """Return the sessions that were imported before, by number."""
        sessions = self.known.sessions if self.known else []
        return {session.number: session.header for session in sessions if isinstance(session.header, ImportHeader)}


def import_files(
    register: Register, paths: Sequence[Path], options: ImportOptions, design: Form[Group]
) -> tuple[pd.DataFrame, list[str]]:
    """Import trial tables. Return a row for each session added, and sentences on what was understood."""
    if not paths:
        raise UserError("Name at least one file to import.")
    paths = list({path.resolve(): path for path in paths}.values())
    tables, notes, total = [], [], 0
    for path in paths:
        table, understood = read_trials(path, options, design, alone=len(paths) == 1)
        tables.append(table)
        notes += understood
        total += len(table)
        limits.check_count("Trials in one import", total, limits.TABLE_ROWS, "Import fewer files at a time.")
    trials = pd.concat(tables, ignore_index=True)
    if unknown := set(trials["group"]) - {"", *(group.name for group in design.groups)}:
        notes.append(f"Groups that study.toml lacks, and that have no factors: {', '.join(sorted(unknown)[:20])}.")
    if not register.root.exists():  # so that a refusal leaves not even a lock file behind
        _plan(register, trials, options, [])
    with register.adding():
        people = _plan(register, trials, options, notes)
        notes += _store(register, people)
    rows = [
        (p.label, p.source_id, p.group, s.number, s.label, s.trials["stage"].iloc[0], len(s.trials), _unanswered(s))
        for p in people
        for s in p.sessions
    ]
    columns = ["participant", "source_id", "group", "session", "source_session", "stage", "n_trials", "n_unanswered"]
    return pd.DataFrame(rows, columns=columns), list(dict.fromkeys(notes))


def _unanswered(session: _NewSession) -> int:
    return int((session.trials["outcome"] == "no_response").sum())


def _place(trials: pd.DataFrame) -> str:
    return f"{trials['file'].iloc[0]}, line {trials['line'].iloc[0]}"


def _plan(register: Register, trials: pd.DataFrame, options: ImportOptions, notes: list[str]) -> list[_NewPerson]:
    present = list(register.people())
    known = {person.enrolment.source_id: person for person in present if person.source == "imported"}
    taken = {person.id.casefold() for person in present}
    count = len(present) + len(set(trials["participant"]) - known.keys())
    limits.check_count("People", count, limits.PEOPLE, "Check --column participant=NAME.")
    people = []
    for source_id, own in trials.groupby("participant", sort=False):
        earlier = known.get(source_id)
        if earlier and earlier.erased:
            notes.append(f"'{source_id}' withdrew and was erased, so their trials are not imported.")
            continue
        groups = (set(own["group"]) | {earlier.group or "" if earlier else ""}) - {""}
        if len(groups) > 1 or (earlier and groups and not earlier.group):
            raise UserError(
                f"{_place(own)}: '{source_id}' is given more than one group. Give each person their own ID."
            )
        label = earlier.id if earlier else _free_label(source_id, taken, notes)
        person = _NewPerson(source_id, label, groups.pop() if groups else None, earlier)
        person.sessions = _numbered(person, _new_sessions(person, own, options, notes))
        people.append(person)
    return people


def _free_label(source_id: str, taken: set[str], notes: list[str]) -> str:
    letters = re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", source_id.removeprefix("sub-")))[:28] or "p"
    label, number = letters, 1
    while label.casefold() in taken:
        number += 1
        label = f"{letters}x{number}"
    if number > 1:
        notes.append(f"'{source_id}' resembles another ID, and is stored as a different person, '{label}'.")
    taken.add(label.casefold())
    return label


def _new_sessions(
    person: _NewPerson, trials: pd.DataFrame, options: ImportOptions, notes: list[str]
) -> list[_NewSession]:
    stored = {header.source_session: header.digest for header in person.stored().values()}
    labels = trials["session"].str.casefold().str.replace(r"^0+(?=\d)", "", regex=True)
    count = f"{_place(trials)}: sessions of '{person.source_id}'"
    limits.check_count(count, labels.nunique(), limits.PERSON_SESSIONS, "Check --column session=NAME.")
    whole_files = trials["file"] + "\n" + trials["stage"]
    # A stored file is known again under any name. Within one import, only equal times show that a file is a copy.
    digests = set(stored.values())
    sessions: list[_NewSession] = []
    for key, part in trials.groupby(labels.where(labels != "", whole_files), sort=False):
        from_column, files = part["session"].iloc[0] != "", part["file"].unique()
        session = _NewSession(key if from_column else Path(files[0]).stem, from_column, part)
        where = f"{_place(part)}: session '{session.label}' of '{person.source_id}'"
        limits.check_count(f"{where}, trials", len(part), limits.SESSION_TRIALS, "Check --column session=NAME.")
        if part["stage"].nunique() > 1:
            raise UserError(f"{where} has several stages. Give each stage its own session.")
        if len(files) > 1 and not options.join_files:
            raise UserError(
                f"{where} is also in {files[1]}. If they are parts of one session, add --join-files. "
                "If each file is a session, add --column session="
            )
        digest = session.digest()
        if stored.get(session.label) == digest or (not from_column and digest in digests):
            notes.append("Sessions that the study holds already were passed over.")
        elif session.label in stored and (
            from_column or part["file"].iloc[0] not in {s.trials["file"].iloc[0] for s in sessions}
        ):
            raise UserError(f"{where} was imported before with other trials. Give the new one another number or name.")
        else:
            stored[session.label] = digest
            digests |= {digest} if part["response_time"].notna().any() else set()
            sessions.append(session)
    return sessions


def _sortable(label: str) -> str:
    """Spell PsychoPy's month names as numbers, so that its dates sort."""
    months = {name.casefold(): str(number) for number, name in enumerate(calendar.month_abbr)}
    return re.sub(r"(?<=\d{4}_)[a-z]{3}(?=_\d)", lambda match: months.get(match[0], match[0]), label.casefold())


def _numbered(person: _NewPerson, sessions: list[_NewSession]) -> list[_NewSession]:
    """Put sessions in the order in which they were run. LI depends on it, so a doubtful order is refused."""
    earlier = {number: header.source_session for number, header in person.stored().items()}
    labels = [*earlier.values(), *(session.label for session in sessions)]
    if not sessions:
        return sessions
    if all(re.fullmatch(r"[1-9][0-9]{0,2}", label) for label in labels) and len(set(labels)) == len(labels):
        for session in sessions:
            session.number = int(session.label)
        if not earlier.keys() & {session.number for session in sessions}:
            return sorted(sessions, key=lambda session: session.number)
    alike = len({re.sub(r"\d+", "0", _sortable(label)) for label in labels}) == 1
    day_first = any(
        re.search(r"(?<!\d)\d{1,2}[./-]\d{1,2}[./-]\d{2,4}", label) and not re.search(r"\d{4}\D\d\d\D\d\d", label)
        for label in labels
    )
    where = f"{_place(sessions[0].trials)}: the order of the sessions of '{person.source_id}' ({', '.join(labels[:8])})"
    if alike and not day_first:
        sessions = sorted(sessions, key=lambda session: natural_key(_sortable(session.label)))
        if any(natural_key(_sortable(label)) > natural_key(_sortable(sessions[0].label)) for label in earlier.values()):
            raise UserError(
                f"{where} would change, for a later one is stored already. Import them together in a new study."
            )
    elif len(labels) > 1 and sessions[0].from_column:
        raise UserError(f"{where} is not clear. Number them, as in --map session:{labels[0]}=1.")
    for number, session in enumerate(sessions, max(earlier, default=0) + 1):
        session.number = number
    return sessions


def _store(register: Register, people: list[_NewPerson]) -> list[str]:
    warnings = []
    with ExitStack() as undo:
        for person in people:
            folder = register.folder(person.label)
            if person.known is None:
                for path in (folder, register.root / folder.name):
                    if not path.exists():
                        undo.callback(shutil.rmtree, path, ignore_errors=True)
                enrolled = Enrolled(
                    at=timestamp(), id=person.label, source="imported", source_id=person.source_id, group=person.group
                )
                Person.create(folder, enrolled)
            for new in person.sessions:
                session = Session(folder / f"ses-{new.number:02d}")
                for path in (session.folder, bids.derived_folder(session)):
                    if not path.exists():
                        undo.callback(shutil.rmtree, path, ignore_errors=True)
                _write_journal(session, new)
                warnings += bids.write_session(session)
        undo.pop_all()
    return warnings


def _write_journal(session: Session, new: _NewSession) -> None:
    header = ImportHeader(
        stage=new.trials["stage"].iloc[0],
        source_session=new.label,
        files=[Path(file).name for file in new.trials["file"].unique()],
        digest=new.digest(),
        at=timestamp(),
        versions=versions(),
    )
    values = new.trials[["outcome", "response", "level", "response_time"]].astype(object)
    rows = values.where(values.notna(), None).to_dict("records")
    attempts = [
        AttemptRow(trial=number, attempt=1, kind="main", block=1, task=header.stage, **row)
        for number, row in enumerate(rows, 1)
    ]
    session.create(header, [*attempts, Finished()])
