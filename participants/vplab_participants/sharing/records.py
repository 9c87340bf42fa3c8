"""Copying a person's records without what could identify them: typed text, dates, outside IDs and file names.

A line that may hold any of those is rebuilt from a list of the fields that are safe, so a new field stays out until it
is added to that list.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vplab_core.provenance import derive_seed

from vplab_participants.index import OLDEST_AGE
from vplab_participants.journals.entries import (
    AttemptRow,
    Began,
    Calibrated,
    Event,
    Finished,
    PracticeRepeated,
    Quit,
    Record,
    Reminded,
    Reported,
    ScoreShown,
)
from vplab_participants.journals.headers import Header, ImportHeader
from vplab_participants.journals.log import (
    CRITERIA,
    Decided,
    Details,
    Enrolled,
    Excluded,
    ImportedSessions,
    LogEntry,
    Overruled,
)
from vplab_participants.journals.records import Kind, Person, StoredSession
from vplab_participants.journals.soundness import expected_sessions
from vplab_participants.register import Register

WITHHELD = "not shared"
"""The text that replaces a reason that someone typed."""
_DETAIL_FIELDS = {*CRITERIA, "sex", "handedness", "eye"}
_SITTING_FIELDS = {
    "sitting", "time_s", "refresh_hz", "eye", "versions", "gaze", "calibrated", "blind", "pupil", "browser",
}  # fmt: skip
_IMPORT_FIELDS = {
    "stage", "place", "versions", "trained", "measure", "choices", "yes_no", "reciprocal", "conditions_are_noise",
    "only_first_counts",
}  # fmt: skip
_ANONYMOUS_ENTRIES = (AttemptRow, Reported, Reminded, ScoreShown, PracticeRepeated, Quit, Finished)


def _only(record: Kind, fields: set[str], **values: Any) -> Kind:
    """Return a copy of a record that has only `fields`, and the `values` that are given here."""
    return type(record)(**record.model_dump(include=fields, exclude_unset=True) | values)


def _undated(record: Kind, **values: Any) -> Kind:
    """Return a copy of a record without its date, its order and the name of its gaze file."""
    return _only(record, set(type(record).model_fields) - {*Record.model_fields, "order", "gaze_file"}, **values)


def _rig(rig: dict[str, Any]) -> dict[str, Any]:
    """Keep what a methods section needs of a rig. The rest has folders, addresses and the calibration's date."""
    luminance = {key: value for key, value in rig["luminance"].items() if key not in ("measured", "gamma_table")}
    return {"screen": rig["screen"], "luminance": luminance, "tracker": {"rate_hz": rig["tracker"]["rate_hz"]}}


def _entries(session: StoredSession, day: int | None) -> Iterator[Event]:
    for entry in session.entries:
        if isinstance(entry, Began):
            rig, override = entry.rig and _rig(entry.rig), entry.override and WITHHELD
            yield _only(entry, _SITTING_FIELDS, day=day, rig=rig, override=override)
        elif isinstance(entry, Calibrated):
            yield _undated(entry, message="", warning=None)
        elif isinstance(entry, _ANONYMOUS_ENTRIES):
            yield _undated(entry)


def _header(session: StoredSession, copy: Person) -> Header:
    header = session.header
    if isinstance(header, ImportHeader):
        kept = header.model_dump(include=_IMPORT_FIELDS)
        return ImportHeader(**kept, source_session=str(session.number), files=[], at="", enrolment=copy.origin)
    schedule = replace(header.schedule, seed=derive_seed(copy.seed_and_reference[0], session.number))
    course = header.course.without_instructions()
    return replace(header, at="", enrolment=copy.origin, group=copy.group, course=course, schedule=schedule)


def _enrolment(person: Person, label: str, rank: int) -> Enrolled:
    details = person.details
    seed = person.enrolment.seed
    if seed is not None and label != person.id:  # the seed was derived from their former ID, and could reveal it
        seed = derive_seed(label)
    return _only(
        person.enrolment,
        {"source", "reference_deg", "assignment"},
        id=label,
        order=rank,
        seed=seed,
        group=person.group,
        counterbalance=person.counterbalance,
        details=Details(
            **details.model_dump(include=_DETAIL_FIELDS) | {"consent": True},
            age=details.age and min(details.age, OLDEST_AGE),
        ),
    )


def _log(person: Person) -> Iterator[LogEntry]:
    if person.source == "imported":
        yield ImportedSessions(sessions=sorted(expected_sessions(person)))
    for entry in person.log:
        if isinstance(entry, Decided):
            yield _undated(entry)
        elif isinstance(entry, Overruled):
            yield Overruled(stage=entry.stage, planned=(entry.planned[0], "", entry.planned[2]), reason=WITHHELD)
    for number in person.exclusions:
        yield Excluded(session=number, reason=WITHHELD, last_session=max(expected_sessions(person)))


def copy_of(person: Person, register: Register, *, label: str, rank: int) -> Person:
    """Write a de-identified copy of a person who has consented into another register, under the ID `label`.

    Their excluded sessions are not copied. `rank` is their place in the order in which people began.
    """
    copy = Person.create(register.folder(label), _enrolment(person, label, rank), *_log(person))
    days = person.days
    for session in person.kept_sessions:
        entries = _entries(session, days[session.number])
        StoredSession.numbered(copy.folder, session.number).create(_header(session, copy), entries)
    return register.read(label)
