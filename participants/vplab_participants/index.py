"""Reading and writing participants.tsv, which has a row for each person.

A row also notes the person's last finished session and last log entry, so that a file that loses its end is noticed.
"""

import csv
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vplab_core.provenance import fingerprint
from vplab_core.storage.files import SCRATCH
from vplab_core.storage.tables import write_table
from vplab_course.groups import describe_row

from vplab_participants.columns import COLUMNS, REFERENCE_DEG, Column
from vplab_participants.journals import journal
from vplab_participants.journals.log import Excluded, Withdrawn
from vplab_participants.journals.records import JOURNAL, Person

NAME = "participants.tsv"
PERSON_COLUMNS = {
    "source": COLUMNS["source"],
    "source_id": Column("An imported person's ID in the original file."),
    "group": Column("The training group."),
    "status": Column("enrolled, excluded or withdrawn."),
    "reference_deg": REFERENCE_DEG,
    "eye": Column("Whose gaze is judged: both, left or right."),
    "age": Column("Age at enrolment. BIDS caps it at 89.", "year"),
    "sex": Column("female, male or other."),
    "handedness": Column("left, right or ambidextrous."),
    "normal_vision": Column("Vision is normal or corrected to normal."),
    "no_disease": Column("No neurological or psychiatric disease."),
    "consent": Column("Written informed consent was given."),
    "counterbalance": Column("The values of their row of the counterbalancing."),
    "last_finished": Column("The number of the last session that vplab ran to its end."),
    "last_entry": Column("Identifies the last entry of their log."),
}
OLDEST_AGE = 89  # BIDS caps ages, because a very high one could identify someone
_ENTRY_ID = re.compile(r"(?P<origin>[0-9a-f]{8})-[0-9a-f]{8}")
_Row = Mapping[str, Any]


def _entry_ids(person: Person) -> list[str]:
    """Return an ID for each entry of a log. It is the same in every copy, and begins with the person's origin."""
    later = [(order, entry.event) for (order, _), entry in person.entries_by_order().items()]
    origin = person.origin
    return [f"{origin[:8]}-{fingerprint([origin, entry])[:8]}" for entry in [person.enrolment.event, *later]]


def _is_theirs(row: _Row, person: Person) -> bool:
    """Tell whether a row belongs to this enrolment, and not to an earlier person who had the same ID."""
    last = _ENTRY_ID.fullmatch(row.get("last_entry") or "")
    return last is not None and person.origin.startswith(last["origin"])


def _finished_in(row: _Row, person: Person) -> int:
    """Return the number of the last session that a row records the person to have finished, or 0."""
    number = row.get("last_finished") or ""
    is_number = re.fullmatch("[0-9]{1,3}", number)
    return int(number) if is_number and _is_theirs(row, person) and not person.erased else 0


def _finished_now(person: Person) -> int:
    """Return the number of the last session that vplab ran to its end, according to the journals, or 0."""
    if person.source == "imported":
        return 0
    for session in reversed(person.sessions):
        with suppress(OSError):
            if any(line.get("event") == "finished" for line in journal.read_last(session.folder / JOURNAL)):
                return session.number
    return 0


def _row(person: Person, held: _Row) -> _Row:
    """Return a person's new row. If their log has lost its last lines, the row that the table holds is kept instead."""
    if _knows_more(held, person):
        return held
    enrolment = person.enrolment
    details = person.details
    return details.plain() | {
        "participant_id": f"sub-{person.id}",
        "source": person.source,
        "source_id": None if person.erased else enrolment.source_id,
        "group": person.group,
        "status": person.status,
        "reference_deg": enrolment.reference_deg,
        "age": None if details.age is None else min(details.age, OLDEST_AGE),
        "counterbalance": describe_row(person.counterbalance),
        "last_finished": None if person.erased else max(_finished_in(held, person), _finished_now(person)) or None,
        "last_entry": _entry_ids(person)[-1],
    }


def read(path: Path) -> dict[str, _Row]:
    """Return the rows by ID. If the file is missing or cannot be read as a table, there are none."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.DictReader(file, delimiter="\t")
            return {str(row.get("participant_id")).removeprefix("sub-"): row for row in rows}
    except (OSError, csv.Error):
        return {}


@functools.lru_cache(maxsize=2)
def _read_once(path: Path, _version: tuple[int, ...]) -> dict[str, _Row]:
    """Read the table through a cache. `_version` is only part of the key, so that a changed file is read again."""
    return read(path)


def _knows_more(row: _Row, person: Person) -> bool:
    """Tell whether a row records a log entry that the person's log lacks."""
    if person.erased:
        return False
    if _ENTRY_ID.fullmatch(last := row.get("last_entry") or ""):
        return _is_theirs(row, person) and last not in _entry_ids(person)
    # An older table has no `last_entry`, so only its `status` can reveal a lost entry.
    exits = [*person.events(Withdrawn), *(entry for entry in person.events(Excluded) if entry.session is None)]
    return row.get("status") in {"excluded", "withdrawn"} - {entry.event for entry in exits}


def _held_row(person: Person) -> _Row:
    path = person.folder.parents[1] / NAME
    if not path.exists():
        return {}
    stat = path.stat()
    return _read_once(path, (stat.st_ino, stat.st_mtime_ns, stat.st_size)).get(person.id, {})


def last_finished(person: Person) -> int:
    """Return the number of the last session that the table records a person to have finished, or 0."""
    return _finished_in(_held_row(person), person)


def sign_of_loss(person: Person) -> str | None:
    """Return the table's evidence that a person's log has lost entries, or None if it has none."""
    row = _held_row(person)
    # The log is read again, because another program may have added to both since.
    if not (_knows_more(row, person) and _knows_more(row, Person.read(person.folder))):
        return None
    return f"{person.folder.parents[1] / NAME} knows of a later entry, and has them as {row.get('status')}"


def write(path: Path, *, labels: Iterable[str], people: Iterable[Person]) -> None:
    """Write a row for each person. One whose log is truncated or cannot be read keeps the row that they have."""
    held = read(path)
    rows = held | {person.id: _row(person, held.get(person.id, {})) for person in people}
    write_table(path, ["participant_id", *PERSON_COLUMNS], [rows[label] for label in labels if label in rows])


def forget_departed(path: Path, *, present: Callable[[], list[str]]) -> None:
    """Drop the rows of excluded or withdrawn people whose folders are gone, if those rows have no `last_entry`.

    Such a row would be mistaken for that of a newcomer with the same ID.
    """
    rows = read(path)
    old = [label for label, row in rows.items() if not _ENTRY_ID.fullmatch(row.get("last_entry") or "")]
    left = {label for label in old if rows[label].get("status") in ("excluded", "withdrawn")}
    if left and (gone := left - set(present())):
        write(path, labels=[label for label in rows if label not in gone], people=[])


def remnants(root: Path) -> list[Path]:
    """Return the earlier versions of the table that a crash or a backup has left."""
    return [*root.glob(SCRATCH + NAME), *root.glob(f"{NAME}.*.replaced")]
