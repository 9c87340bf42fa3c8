"""The BIDS files. All are derived from the journals, and can be written again at any time."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vplab_core.errors import Damaged
from vplab_core.provenance import versions
from vplab_core.storage.files import write_atomic
from vplab_core.storage.tables import write_table
from vplab_course.groups import describe_row

from vplab_participants.columns import COLUMNS, REFERENCE_DEG, Column, columns_of, described_columns, values_by_column
from vplab_participants.journals.entries import AttemptRow, Reported
from vplab_participants.journals.records import JOURNAL, Person, Session
from vplab_participants.upgrade.records import FORMER_BIDS_TASK

_TASK = "learning"
"""BIDS's name for a whole session. The column `task` tells a session's tasks apart."""
_OWN_TASKS = (_TASK, FORMER_BIDS_TASK)
_OLDEST_AGE = 89  # BIDS caps ages, lest they identify someone
_PERSON_COLUMNS = {
    "source": COLUMNS["source"],
    "source_id": Column("An imported person's ID in the original file."),
    "group": Column("The training group."),
    "status": Column("enrolled, excluded or withdrawn."),
    "reason": Column("Why they were excluded or withdrew."),
    "reference_deg": REFERENCE_DEG,
    "eye": Column("Whose gaze is judged: both, left or right."),
    "age": Column("Age at enrolment. BIDS caps it at 89.", "year"),
    "sex": Column("female, male or other."),
    "handedness": Column("left, right or ambidextrous."),
    "normal_vision": Column("Vision is normal or corrected to normal."),
    "no_disease": Column("No neurological or psychiatric disease."),
    "consent": Column("Written informed consent was given."),
    "counterbalance": Column("The values of their row of the counterbalancing."),
}
_README = """Behavioural data on perceptual learning, written by vplab.

The tables are derived from the journals under sourcedata, and edits to them are lost when they are written again.
The column `source` tells real people (booth, imported) from rehearsals and simulated people, whose effects are planted.
"""


def _describe(columns: dict[str, Column]) -> dict[str, Any]:
    """Return a sidecar's entries."""
    entries = {}
    for name, column in columns.items():
        entries[name] = {"Description": column.description}
        if column.unit:
            entries[name]["Units"] = column.unit
    return entries


def _try_writing(path: Path, write: Callable[[Path], None]) -> list[str]:
    """Write a derived file. One that is open in Excel, or a full disk, must never stop a session."""
    try:
        write(path)
    except OSError as error:
        return [f"{path} could not be updated ({error.strerror}). No data is lost: close it, and run `vplab report`."]
    return []


def _person_row(person: Person) -> dict[str, Any]:
    enrolment = person.enrolment
    details = person.details
    return details.plain() | {
        "participant_id": f"sub-{person.id}",
        "source": person.source,
        "source_id": enrolment.source_id,
        "group": person.group,
        "status": person.status,
        "reason": person.exit.reason if person.exit else None,
        "reference_deg": enrolment.reference_deg,
        "age": None if details.age is None else min(details.age, _OLDEST_AGE),
        "counterbalance": describe_row(person.counterbalance),
    }


def _missing_introductions(root: Path, name: str) -> dict[str, str]:
    """Return the texts of the description and the README, unless they exist: labs add their authors and licence."""
    made_by = [{"Name": "vplab", "Version": versions().get("vplab", "unknown")}]
    description = {"Name": name, "BIDSVersion": "1.10.0", "GeneratedBy": made_by}
    texts = {"dataset_description.json": json.dumps(description, indent=2), "README": _README}
    return {file: text for file, text in texts.items() if not (root / file).exists()}


def write_dataset(root: Path, name: str, people: Iterable[Person]) -> list[str]:
    """Write participants.tsv and the sidecars, and return any warnings."""
    rows = [_person_row(person) for person in people]
    texts = _missing_introductions(root, name)
    texts["participants.json"] = json.dumps(_describe(_PERSON_COLUMNS), indent=2)
    warnings = []
    for label in _OWN_TASKS:
        sidecar = f"task-{label}_beh.json"
        if any(root.glob(f"sub-*/ses-*/beh/*_task-{label}_beh.tsv")):
            texts[sidecar] = json.dumps({"TaskName": label, **_describe(described_columns())}, indent=2)
        else:  # BIDS forbids a sidecar with no table
            warnings += _try_writing(root / sidecar, partial(Path.unlink, missing_ok=True))
    header = ["participant_id", *_PERSON_COLUMNS]
    warnings += _try_writing(root / "participants.tsv", lambda path: write_table(path, header, rows))
    for file, text in texts.items():
        warnings += _try_writing(root / file, partial(_write_text, text=text))
    return warnings


def _write_text(path: Path, text: str) -> None:
    write_atomic(path, text, sync=False)


def _derived_from(session_folder: Path) -> Path:
    """Turn `sourcedata/sub-X/ses-N` into `sub-X/ses-N`."""
    return session_folder.parents[2] / session_folder.parent.name / session_folder.name


def _table_path(session_folder: Path, task: str = _TASK) -> Path:
    name = f"{session_folder.parent.name}_{session_folder.name}_task-{task}_beh.tsv"
    return _derived_from(session_folder) / "beh" / name


def tables_of(folder: Path) -> list[Path]:
    """Return the tables that were derived from the journal in a session's folder, and none of a lab's own."""
    return [path for task in _OWN_TASKS if (path := _table_path(folder, task)).exists()]


def derived_sessions(person: Person) -> set[int]:
    """Return the numbers of a person's sessions that have a table."""
    tables = (person.folder.parents[1] / person.folder.name).glob("ses-*/beh/*_beh.tsv")
    numbers = [table.parents[1].name[len("ses-") :] for table in tables if is_derived(table)]
    return {int(number) for number in numbers if number.isdecimal()}


def is_derived(path: Path) -> bool:
    """Tell whether vplab writes a file of the dataset again and again. A lab's own files are all others."""
    return path.name in ("participants.tsv", "participants.json") or path.stem.endswith(
        tuple(f"task-{task}_beh" for task in _OWN_TASKS)
    )


def is_stale(session: Session) -> bool:
    """Tell whether a session's table lacks attempts or columns. Lines are counted, for times do not survive a copy."""
    journal = (session.folder / JOURNAL).read_bytes()
    table = _table_path(session.folder)
    n_rows = journal.count(b'{"event":"attempt"') + journal.count(b'{"event":"threshold"')
    if not n_rows:
        return False
    if tables_of(session.folder) != [table]:
        return True
    content = table.read_bytes()
    heading = "\t".join(columns_of(session.header)) + "\n"
    return content.count(b"\n") != n_rows + 1 or not content.startswith(heading.encode())


def derive_again(person: Person, changed: Sequence[Path] = ()) -> list[str]:
    """Write a person's stale tables, and those of the journals that `changed`. Return any warnings."""
    warnings = []
    for journal in changed:
        for table in tables_of(person.folder / journal.parent):
            warnings += _try_writing(table, Path.unlink)
    if person.erased:
        return warnings
    for session in person.sessions:
        with suppress(Damaged):  # which is said where it matters
            if is_stale(session):
                warnings += write_session(session)
    return warnings


def trial_rows(session: Session) -> list[dict[str, Any]]:
    """Return a row for each attempt, or for each imported threshold."""
    shared = {"stage": session.stage, "source": session.header.source}
    attempts = [values_by_column(attempt) | shared for attempt in session.events(AttemptRow)]
    return attempts or [vars(reported) | shared for reported in session.events(Reported)]


def write_session(session: Session) -> list[str]:
    """Write a session's table, and return any warnings."""
    if not (rows := trial_rows(session)):
        return []

    def replace_tables(path: Path) -> None:
        write_table(path, columns_of(session.header), rows)
        _table_path(session.folder, FORMER_BIDS_TASK).unlink(missing_ok=True)

    return _try_writing(_table_path(session.folder), replace_tables)
