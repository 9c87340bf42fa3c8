"""Between stored lines and typed records. This is the only place that knows how the formats differ.

Format 1 holds what the short form can say. It is still written for that, so that an older vplab opens it, and is
upgraded on reading. Format 2 holds a course in the long form, a log with counterbalancing or a corrected group,
and an import with thresholds, tasks, conditions or a pre-test.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from vplab_core.storage.files import damaged
from vplab_course.forms.design import Condition
from vplab_course.forms.form import Plan
from vplab_course.forms.protocol import ShortProtocol, expand
from vplab_course.procedures import procedure_class
from vplab_course.schedule import Schedule, Slot
from vplab_course.stages import Course
from vplab_course.trial import Phase

from vplab_participants.journals.entries import (
    AttemptRow,
    Began,
    Details,
    Enrolled,
    Event,
    Header,
    ImportHeader,
    JournalEntry,
    LogEntry,
    Record,
    Regrouped,
    RunHeader,
)
from vplab_participants.journals.journal import Line, to_bytes

_SLOT_1 = ("trial", "kind", "block", "offset_deg", "condition", "red_left", "praised")
_STIMULUS_1 = ("offset_deg", "reference_deg", *Condition.model_fields, "reference_phase_deg")
_ONSETS_1 = {f"{phase}_onset": phase for phase in Phase}
_NEW_IN_2 = {
    Began: {"calibrated", "task_instructions", "own_code"},
    AttemptRow: {
        "task",
        "condition",
        "track",
        "level",
        "level_asked",
        "answer",
        "stimulus",
        "stimulus_s",
        "clipped",
        "feedback",
        "response_clock",
        "onsets",
    },
}


@functools.cache
def _log_reader() -> TypeAdapter[LogEntry]:
    return TypeAdapter(Annotated[LogEntry, Field(discriminator="event")])


@functools.cache
def _journal_reader() -> TypeAdapter[JournalEntry]:
    return TypeAdapter(Annotated[JournalEntry, Field(discriminator="event")])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file, if a line has the right checksum and is still no record."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        detail = " ".join(str(error).split())[:200]
        raise damaged(path, f"a line is not a record of vplab's ({detail})") from error


def _dump(record: Record, leaving_out: set[str] | None = None) -> Line:
    return {"event": record.event} | record.model_dump(mode="json", exclude_unset=True, exclude=leaving_out)


def log_format(log: Sequence[LogEntry]) -> int:
    """Return the format of a log. Format 1's readers would pass over the counterbalancing, and a corrected group."""
    is_counterbalanced = isinstance(log[0], Enrolled) and log[0].counterbalance
    return 2 if is_counterbalanced or any(isinstance(entry, Regrouped) for entry in log) else 1


def log_bytes(log: Sequence[LogEntry]) -> bytes:
    """Return the content of a log's file."""
    return to_bytes(log_format(log), log_line(log[0]), map(log_line, log[1:]))


def log_line(entry: LogEntry) -> Line:
    """Return the line for an entry of a log."""
    line = _dump(entry)
    if isinstance(entry, Enrolled) and line.pop("details", None) is not None:
        line |= entry.details.plain()
    return line


def log_entry(line: Line) -> LogEntry:
    """Read a line of a log."""
    if line["event"] == "enrolled":
        line = line | {"details": {key: line[key] for key in Details.model_fields if key in line}}
    return _log_reader().validate_python(line)


def session_format(header: Header) -> int:
    """Return the format of a journal."""
    if isinstance(header, ImportHeader):
        return header.format
    return 2 if header.plan.short is None else 1


def header_line(header: Header) -> Line:
    """Return a journal's first line."""
    if isinstance(header, ImportHeader):
        return {"source": header.source} | header.model_dump(exclude_defaults=True)
    schedule = header.schedule
    short = header.plan.short
    line = {
        "source": header.source,
        "stage": header.stage,
        "at": header.at,
        "seed": schedule.seed,
        "reference_deg": header.reference_deg,
        "versions": header.versions,
        "enrolment": header.enrolment,
    }
    if short is None:
        return line | {
            "group": header.group,
            "course": header.plan.course.plain(),
            "procedures": [procedure.plain() for procedure in schedule.procedures],
            "schedule_columns": Slot._fields,
            "schedule": schedule.slots,
        }
    conditions = short.design.conditions(short.design.groups[0], header.stage)
    return line | {
        "protocol": short.plain(),
        "conditions": [condition.plain() for condition in conditions],
        "schedule_columns": _SLOT_1,
        "schedule": [_slot_row_1(slot) for slot in schedule.slots],
    }


def _slot_row_1(slot: Slot) -> tuple[object, ...]:
    """Return a slot in the columns `_SLOT_1`, where the offset's sign gives the right answer."""
    offset_deg = slot.level if slot.more else 0 - (slot.level or 0.0)  # a minus sign would store zero as -0.0
    return (slot.trial, slot.kind, slot.block, offset_deg, slot.variant, slot.red_left, slot.praised)


def _slot_of_row_1(row: Sequence[Any]) -> Slot:
    trial, kind, block, offset_deg, condition, red_left, praised = row
    return Slot(
        trial=trial,
        kind=kind,
        block=block,
        task=0,
        track=_track_1(kind),
        variant=condition,
        level=abs(offset_deg),
        more=offset_deg > 0,
        red_left=red_left,
        praised=praised,
    )


def _plan_of(line: Line) -> Plan:
    if line["format"] == 1:
        short = ShortProtocol.model_validate(line["protocol"])
        return Plan(expand(short, line["reference_deg"]), short)
    return Plan(Course.model_validate(line["course"]), None)


def _schedule_of(line: Line, course: Course) -> Schedule:
    stage = course.stage(line["stage"])
    tasks = course.tasks_of(stage)
    if line["format"] == 1:
        procedures = [task.procedure for task in tasks]
        slots = [_slot_of_row_1(row) for row in line["schedule"]]
    else:
        procedures = [procedure_class(data["kind"]).model_validate(data) for data in line["procedures"]]
        slots = [Slot(*row) for row in line["schedule"]]
    return Schedule(stage=stage, tasks=tasks, procedures=procedures, seed=line["seed"], slots=slots)


def header_of(line: Line) -> Header:
    """Read a journal's first line."""
    if line["source"] == "imported":
        return ImportHeader.model_validate(line)
    plan = _plan_of(line)
    group_of_plan = plan.short.design.groups[0].name if plan.short else None
    return RunHeader(
        source=line["source"],
        at=line["at"],
        versions=line["versions"],
        reference_deg=line["reference_deg"],
        plan=plan,
        schedule=_schedule_of(line, plan.course),
        enrolment=line.get("enrolment"),
        group=line.get("group") or group_of_plan,
    )


def _track_1(kind: str) -> int | None:
    return 1 if kind == "main" else None


def journal_line(entry: Event, header: Header) -> Line:
    """Return the line for an entry of a journal, in that journal's format."""
    if session_format(header) == 2:
        return _dump(entry)
    if isinstance(header, ImportHeader):
        return _dump(entry, leaving_out={"task", "condition"})
    line = _dump(entry, leaving_out=_NEW_IN_2.get(type(entry)))
    if isinstance(entry, AttemptRow):
        line |= {key: entry.stimulus[key] for key in _STIMULUS_1}
        line |= {f"{phase}_onset": onset for phase, onset in entry.onsets.items()}
    return line


def _upgrade_1(line: Line, header: Header) -> None:
    """Add to a line what format 1 leaves unsaid. A session's one task has the name of its stage."""
    if line["event"] == "attempt":
        line["task"] = header.stage
        line.setdefault("track", _track_1(line["kind"]))
        if isinstance(header, RunHeader):
            line["level"] = line["level_asked"] = abs(line["offset_deg"])
            line["stimulus"] = {key: line[key] for key in _STIMULUS_1}
            line["onsets"] = {phase: line[key] for key, phase in _ONSETS_1.items() if key in line}
    elif line["event"] == "sitting" and line.get("rig"):
        line["calibrated"] = bool(line["rig"]["luminance"]["grey"])


def journal_entry(line: Line, header: Header) -> JournalEntry:
    """Read a later line of a journal. One in format 1 is upgraded in place."""
    if session_format(header) == 1:
        _upgrade_1(line, header)
    entry: JournalEntry = _journal_reader().validator.validate_python(line)
    return entry
