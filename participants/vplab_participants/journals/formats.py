"""Converting between the stored lines of logs and journals, and typed records."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter
from vplab_core.storage.records import damaged
from vplab_course.procedures import procedure_class
from vplab_course.schedule import PlannedTrial, Schedule
from vplab_course.stages import Course

from vplab_participants.journals.entries import Event, JournalEntry, Record
from vplab_participants.journals.headers import Header, ImportHeader, RunHeader
from vplab_participants.journals.journal import Line, to_bytes
from vplab_participants.journals.log import FREE_TEXT, Details, Enrolled, LogEntry
from vplab_participants.upgrade.records import upgraded_entries, upgraded_header


@functools.cache
def _log_reader() -> TypeAdapter[LogEntry]:
    return TypeAdapter(Annotated[LogEntry, Field(discriminator="event")])


@functools.cache
def _journal_reader() -> TypeAdapter[JournalEntry]:
    return TypeAdapter(Annotated[JournalEntry, Field(discriminator="event")])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report the file as damaged if a line that is read in this block has the right checksum but is no valid record."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        detail = " ".join(str(error).split())[:200]
        raise damaged(path, f"a line is not a record of vplab's ({detail})") from error


def line_of(record: Record) -> Line:
    """Return the line for an entry of a log or of a journal."""
    line = {"event": record.event} | record.model_dump(mode="json", exclude_unset=True)
    if isinstance(record, Enrolled) and line.pop("details", None) is not None:
        line |= record.details.model_dump(
            mode="json", exclude={name for name in FREE_TEXT if not getattr(record.details, name)}
        )
    return line


def log_bytes(log: Sequence[LogEntry]) -> bytes:
    """Return the content of a log's file."""
    return to_bytes(line_of(log[0]), map(line_of, log[1:]))


def log_entry(line: Line) -> LogEntry:
    """Read a line of a log."""
    if line["event"] == "enrolled":
        line = line | {"details": {key: line[key] for key in Details.model_fields if key in line}}
    return _log_reader().validate_python(line)


def _header_line(header: Header) -> Line:
    if isinstance(header, ImportHeader):
        return {"source": header.source} | header.model_dump(exclude_defaults=True)
    schedule = header.schedule
    return {
        "source": header.source,
        "stage": header.stage,
        "at": header.at,
        "seed": schedule.seed,
        "reference_deg": header.reference_deg,
        "versions": header.versions,
        "enrolment": header.enrolment,
        "group": header.group,
        "course": header.course.plain(),
        "procedures": [procedure.plain() for procedure in schedule.procedures],
        "schedule_columns": PlannedTrial._fields,
        "schedule": schedule.trials,
        "thresholds": header.thresholds,
    }


def journal_bytes(header: Header, entries: Iterable[Event]) -> bytes:
    """Return the content of a session's journal."""
    return to_bytes(_header_line(header), map(line_of, entries))


def header_of(line: Line) -> Header:
    """Read a journal's first line."""
    line = upgraded_header(line)
    if line["source"] == "imported":
        return ImportHeader.model_validate(line)
    course = Course.model_validate(line["course"])
    stage = course.stage(line["stage"])
    thresholds = line.get("thresholds", {})
    schedule = Schedule(
        stage=stage,
        tasks=[task.with_earlier(thresholds.get(task.label, ())) for task in course.tasks_of(stage)],
        procedures=[procedure_class(data["kind"]).model_validate(data) for data in line["procedures"]],
        seed=line["seed"],
        trials=[PlannedTrial(*row) for row in line["schedule"]],
    )
    return RunHeader(
        source=line["source"],
        at=line["at"],
        versions=line["versions"],
        reference_deg=line["reference_deg"],
        course=course,
        schedule=schedule,
        enrolment=line.get("enrolment"),
        group=line.get("group"),
        thresholds=thresholds,
    )


def entries_of(lines: Iterable[Line], header: Header) -> list[Event]:
    """Read a journal's later lines."""
    read = _journal_reader().validator.validate_python
    return [read(line) for line in upgraded_entries(lines, header)]
