"""A person and their sessions, as read from the journals under `sourcedata`."""

import functools
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Literal, TypeVar, get_args

from vplab_core.errors import Damaged
from vplab_core.provenance import fingerprint, timestamp
from vplab_core.storage.files import write_atomic
from vplab_core.system.memory import collector_paused
from vplab_course.attempts import SessionState
from vplab_course.groups import Row
from vplab_course.stages import TRAINING, Course, Stage

from vplab_participants.journals import formats, journal
from vplab_participants.journals.entries import AttemptRow, Began, Event, Finished, PracticeRepeated, Record, Source
from vplab_participants.journals.headers import Header, ImportHeader, Place, RunHeader
from vplab_participants.journals.log import (
    LEFT,
    Amended,
    Details,
    Enrolled,
    Excluded,
    LogEntry,
    Regrouped,
    Restored,
    Withdrawn,
)

LOG = "log.jsonl"
JOURNAL = "journal.jsonl"
_MOST_STAGE_SESSIONS = 100
Kind = TypeVar("Kind", bound=Record)


def new_token() -> str:
    """Draw a random token, such as the one that tells an enrolment from every other."""
    return secrets.token_hex(8)


def data_files(folder: Path) -> list[Path]:
    """Return every file of the person in this folder except their log. Their derived BIDS files are included."""
    derived = folder.parents[1] / folder.name
    paths = [*folder.rglob("*"), *derived.rglob("*")]
    return [path for path in paths if not path.is_dir() and path != folder / LOG]


def _imported_stages(headers: Sequence[ImportHeader]) -> list[Stage]:
    """Return the stages that imported sessions imply: pre-tests, then training, then tests."""
    by_place: dict[Place, dict[str, Stage]] = {place: {} for place in get_args(Place)}
    session_counts = Counter(header.stage for header in headers)
    for header in headers:
        count = 1 if header.only_first_counts else session_counts[header.stage]
        kind: Literal["training", "test"] = "training" if header.place == "training" else "test"
        stage = Stage(name=header.stage, kind=kind, tasks=(header.stage,), sessions=min(count, _MOST_STAGE_SESSIONS))
        by_place[header.place][header.stage] = stage
    if not by_place["training"]:  # a placeholder stands for the training that was not imported
        tasks = () if by_place["pretest"] else (TRAINING,)
        by_place["training"][TRAINING] = Stage(name=TRAINING, kind="training", tasks=tasks)
    return [stage for stages in by_place.values() for stage in stages.values()]


class StoredSession:
    """One session. The journal's first line is its `header`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name.removeprefix("ses-"))

    @classmethod
    def numbered(cls, person_folder: Path, number: int) -> "StoredSession":
        """Return the session with this number in a person's folder, whether or not it exists yet."""
        return cls(person_folder / f"ses-{number:02d}")

    def create(self, header: Header, entries: Iterable[Event] = ()) -> None:
        """Write the journal in one step."""
        write_atomic(self.folder / JOURNAL, formats.journal_bytes(header, entries))

    @functools.cached_property
    def header(self) -> Header:
        """What was fixed before the first trial."""
        with formats.reading(self.folder / JOURNAL):
            return formats.header_of(journal.read_first(self.folder / JOURNAL))

    @functools.cached_property
    def entries(self) -> list[Event]:
        """Attempts and events, in order."""
        header = self.header
        with formats.reading(self.folder / JOURNAL), collector_paused():
            return formats.entries_of(journal.read_rest(self.folder / JOURNAL), header)

    def events(self, kind: type[Kind]) -> list[Kind]:
        """Return the entries of one kind."""
        return [entry for entry in self.entries if type(entry) is kind]

    def replay(self) -> SessionState:
        """Play back the journal of a session that vplab ran, and return the state of its trial queue and its tracks."""
        assert isinstance(self.header, RunHeader)
        state = SessionState(self.header.schedule)
        for entry in self.entries:
            if isinstance(entry, AttemptRow):
                state.record(entry.trial, entry.outcome, entry.level or 0.0)
            elif isinstance(entry, PracticeRepeated):
                state.repeat_practice()
        return state

    @property
    def stage(self) -> str:
        """The stage's name."""
        return self.header.stage

    @property
    def finished(self) -> bool:
        """Whether it was run to its end."""
        return any(type(entry) is Finished for entry in reversed(self.entries))

    @property
    def day(self) -> date | None:
        """The date of the session's last sitting. An imported session has none."""
        times = [sitting.at for sitting in self.events(Began) if sitting.at]
        return datetime.fromisoformat(times[-1]).date() if times else None

    @property
    def seconds(self) -> float:
        """The time spent on it, summed over its sittings."""
        ends = {entry.sitting: entry.time_s for entry in self.entries if entry.time_s is not None}
        return float(sum(ends.values()))


@dataclass
class Person:
    """One person's records. The log's first line is their enrolment, and each further line is a later event."""

    folder: Path
    log: list[LogEntry]
    sessions: list[StoredSession]
    """All of the person's sessions, including the excluded ones."""

    @classmethod
    def create(cls, folder: Path, enrolled: Enrolled, *later: LogEntry) -> "Person":
        """Write the log in one step."""
        enrolled = enrolled.model_copy(update={"token": enrolled.token or new_token()})
        write_atomic(folder / LOG, formats.log_bytes([enrolled, *later]))
        return cls.read(folder)

    @staticmethod
    def sessions_in(folder: Path) -> list[StoredSession]:
        """Find the sessions in a person's folder."""
        sessions = []
        for path in folder.glob(f"ses-*/{JOURNAL}"):
            digits = path.parent.name.removeprefix("ses-")
            if digits.isdecimal() and digits == f"{int(digits):02d}":  # not a copy, such as `ses-01 (2)` or `ses-1`
                sessions.append(StoredSession(path.parent))
        return sorted(sessions, key=lambda session: session.number)

    @classmethod
    def read(cls, folder: Path, name: str = LOG) -> "Person":
        """Read the log, and find the sessions."""
        path = folder / name
        if not path.exists():
            raise Damaged(
                f"{path} is missing. Restore it with `vplab merge STUDY BACKUP`, or move that folder out of the study."
            )
        lines = [journal.read_first(path), *journal.read_rest(path)]
        with formats.reading(path):
            log = [formats.log_entry(line) for line in lines]
            if not isinstance(log[0], Enrolled):
                raise ValueError("the first is no enrolment")
            if len(log) == 1 and log[0].at is None and log[0].seed is None:  # an erased log, truncated
                log.append(Withdrawn(reason=LEFT, erased=True))
        return cls(folder, log, cls.sessions_in(folder))

    def events(self, kind: type[Kind]) -> list[Kind]:
        """Return the log's entries of one kind."""
        return [entry for entry in self.log if isinstance(entry, kind)]

    @property
    def enrolment(self) -> Enrolled:
        """The log's first line."""
        return self.events(Enrolled)[0]

    @property
    def id(self) -> str:
        """The person's ID, which is their subject label in BIDS."""
        return self.enrolment.id

    @property
    def group(self) -> str | None:
        """The group's name. Imported people may have none."""
        return self._assignment.group

    @property
    def counterbalance(self) -> Row:
        """Their row of the counterbalancing."""
        return self._assignment.counterbalance

    @property
    def _assignment(self) -> Enrolled | Regrouped:
        corrections = self.events(Regrouped)
        return corrections[-1] if corrections else self.enrolment

    @property
    def group_names(self) -> list[str | None]:
        """Every name that the person's present group has had."""
        names = [self.enrolment.group]
        for entry in self.events(Regrouped):
            names = [*names, entry.group] if entry.renamed else [entry.group]
        return names

    @property
    def origin(self) -> str:
        """A key that all copies of this enrolment share, and that no other has.

        It is the enrolment's token. An older enrolment has none, so its key is a hash of its IDs, time, seed and group.
        """
        enrolment = self.enrolment
        return enrolment.token or fingerprint(
            [enrolment.id, enrolment.at, enrolment.seed, enrolment.source_id, enrolment.group]
        )

    def digest(self, kind: Literal["id", "source_id"], name: str) -> str:
        """Hash one of the person's IDs, ignoring its case."""
        return fingerprint([self.origin, kind, name.casefold()])

    def was_called(self, label: str) -> bool:
        """Tell whether this is their ID, or was before they were erased."""
        return label.casefold() == self.id.casefold() or self.digest("id", label) in self.enrolment.digests

    def was_imported_as(self, source_id: str) -> bool:
        """Tell whether this was their ID in the files that were imported. An erased person is still recognised."""
        if source_id == self.enrolment.source_id:
            return True
        return bool(digests := self.enrolment.digests) and self.digest("source_id", source_id) in digests

    def entries_by_order(self) -> dict[tuple[int, str], LogEntry]:
        """Return the log's entries after the enrolment, under keys that sort them and are the same in every copy.

        An entry's order is its time in milliseconds. If a clock was set back, it is just after the previous entry's.
        """
        entries = {}
        order = 0
        for entry in self.log[1:]:
            time_ms = round(1000 * datetime.fromisoformat(entry.at).timestamp()) if entry.at else 0
            order = entry.order or max(time_ms, order + 1)
            entries[order, entry.model_dump_json(exclude={"order"})] = entry.model_copy(update={"order": order})
        return entries

    @property
    def seed_and_reference(self) -> tuple[int, float]:
        """The seed and the reference orientation of a person who can be run."""
        seed, reference_deg = self.enrolment.seed, self.enrolment.reference_deg
        assert seed is not None
        assert reference_deg is not None
        return seed, reference_deg

    @property
    def details(self) -> Details:
        """What was recorded at enrolment, with later amendments."""
        details = self.enrolment.details
        for entry in self.events(Amended):
            details = details.amended(entry.details)
        return details

    @property
    def kept_sessions(self) -> list[StoredSession]:
        """The sessions that were not excluded."""
        excluded = self.exclusions
        return [session for session in self.sessions if session.number not in excluded]

    @property
    def days(self) -> dict[int, int | None]:
        """The days from the first kept session to each kept session, by its number.

        A shared dataset has no dates, and stores these counts instead.
        """
        first = next(filter(None, (session.day for session in self.kept_sessions)), None)
        days = {}
        for session in self.kept_sessions:
            stored = next((sitting.day for sitting in session.events(Began)), None)
            days[session.number] = (session.day - first).days if session.day and first else stored
        return days

    @property
    def began(self) -> float:
        """A key that sorts people by the time of their first kept session."""
        at = self.kept_sessions[0].header.at
        return datetime.fromisoformat(at).timestamp() if at else self.enrolment.order or 0

    @property
    def readable_sessions(self) -> list[StoredSession]:
        """The sessions whose journals can be read, including the excluded ones."""
        readable = []
        for session in self.sessions:
            with suppress(Damaged):
                _ = session.entries
                readable.append(session)
        return readable

    @property
    def exclusions(self) -> dict[int | None, Excluded]:
        """The exclusions that have not been undone, by session number. The key None stands for the whole person."""
        standing = {}
        for entry in self.log:
            if isinstance(entry, Excluded):
                standing[entry.session] = entry
            elif isinstance(entry, Restored):
                standing.pop(entry.session, None)
        return standing

    @property
    def unfinished(self) -> StoredSession | None:
        """The session that `run` would resume."""
        kept = self.kept_sessions
        return kept[-1] if kept and not kept[-1].finished else None

    @property
    def source(self) -> Source | None:
        """Where the person's data comes from. It is None until either their enrolment or a session has decided it."""
        if self.enrolment.source:
            return self.enrolment.source
        for session in self.kept_sessions:
            with suppress(Damaged):
                return session.header.source
        return None

    @property
    def course(self) -> Course | None:
        """The course that the person began, with any stage that was added later.

        It is None before their first session, and for an imported person.
        """
        kept = self.kept_sessions
        header = kept[-1].header if kept else None
        return header.course if isinstance(header, RunHeader) else None

    @property
    def stages(self) -> list[Stage]:
        """The stages of the person's course, without those that they skip."""
        return [stage for stage in self.all_stages if stage.tasks]

    @property
    def all_stages(self) -> list[Stage]:
        """The stages of the person's course, including those that they skip."""
        if course := self.course:
            return list(course.stages)
        return _imported_stages(self.imports)

    @property
    def imports(self) -> list[ImportHeader]:
        """The headers of the imported sessions that were not excluded."""
        return [session.header for session in self.kept_sessions if isinstance(session.header, ImportHeader)]

    @property
    def exit(self) -> Excluded | Withdrawn | None:
        """The entry by which they were excluded or withdrew, if any."""
        withdrawals = self.events(Withdrawn)
        return withdrawals[-1] if withdrawals else self.exclusions.get(None)

    @property
    def status(self) -> str:
        """The person's status, which is `enrolled`, `excluded` or `withdrawn`."""
        return (self.exit or self.enrolment).event

    @property
    def erased(self) -> bool:
        """Whether their data was deleted."""
        return any(entry.erased for entry in self.events(Withdrawn))

    def leftovers(self) -> list[Path]:
        """Return the files that an erasure removes."""
        return data_files(self.folder)

    def add(self, entry: LogEntry) -> None:
        """Append an event to the log, with the time. The caller holds the person's lock."""
        entry = entry.model_copy(update={"at": timestamp()})
        with closing(journal.Appender(self.folder / LOG)) as log:
            log.append(formats.line_of(entry))
        self.log.append(entry)
