"""Writing the BIDS tables and their sidecars.

All are derived from the journals. A table that has more trials than its journal is never overwritten.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vplab_core.errors import Damaged
from vplab_core.provenance import versions
from vplab_core.storage.files import write_atomic
from vplab_core.storage.tables import write_table

from vplab_participants import index
from vplab_participants.columns import Column, columns_of, described_columns, scripted_columns, values_by_column
from vplab_participants.journals.entries import AttemptRow, Reported
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import JOURNAL, Person, StoredSession
from vplab_participants.upgrade.records import FORMER_BIDS_TASK

DESCRIPTION = "dataset_description.json"
TASK = "learning"
"""The BIDS task label, which covers a whole session. The column `task` tells a session's tasks apart."""
_OWN_TASKS = (TASK, FORMER_BIDS_TASK)
_README = """Behavioural data on perceptual learning, written by vplab.

The tables are derived from the journals under sourcedata, and edits to them are lost when they are written again.
The column `source` tells real people (booth, online, imported) from rehearsals and from simulated people, whose effects
are planted.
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
    """Write a derived file, and return a warning if that fails.

    A table that is open in Excel, or a full disk, must never stop a session.
    """
    try:
        write(path)
    except OSError as error:
        return [f"{path} could not be updated ({error.strerror}). No data is lost: close it, and run `vplab report`."]
    return []


def _missing_descriptions(root: Path, name: str) -> dict[str, str]:
    """Return the texts of the dataset's description and README, by file name, if those files do not exist yet.

    They are never rewritten, because labs add their authors and licence to them.
    """
    made_by = [{"Name": "vplab", "Version": versions().get("vplab", "unknown")}]
    description = {"Name": name, "BIDSVersion": "1.11.0", "GeneratedBy": made_by}
    texts = {DESCRIPTION: json.dumps(description, indent=2), "README": _README}
    return {file: text for file, text in texts.items() if not (root / file).exists()}


def write_dataset(root: Path, name: str, *, labels: Iterable[str], people: Iterable[Person]) -> list[str]:
    """Write participants.tsv and the sidecars, and return any warnings."""
    texts = _missing_descriptions(root, name)
    texts["participants.json"] = json.dumps(_describe(index.PERSON_COLUMNS), indent=2)
    warnings = []
    for label in _OWN_TASKS:
        sidecar = f"task-{label}_beh.json"
        if any(root.glob(f"sub-*/ses-*/beh/*_task-{label}_beh.tsv")):
            texts[sidecar] = json.dumps({"TaskName": label, **_describe(described_columns())}, indent=2)
        else:  # BIDS forbids a sidecar with no table
            warnings += _try_writing(root / sidecar, partial(Path.unlink, missing_ok=True))
    warnings += _try_writing(root / index.NAME, partial(index.write, labels=labels, people=people))
    for file, text in texts.items():
        warnings += _try_writing(root / file, partial(_write_text, text=text))
    return warnings


def _write_text(path: Path, text: str) -> None:
    write_atomic(path, text, sync=False)


def _derived_from(session_folder: Path) -> Path:
    """Turn `sourcedata/sub-X/ses-N` into `sub-X/ses-N`."""
    return session_folder.parents[2] / session_folder.parent.name / session_folder.name


def table_path(session_folder: Path, task: str = TASK) -> Path:
    """Return where the table of a session belongs, given the folder of its journal."""
    name = f"{session_folder.parent.name}_{session_folder.name}_task-{task}_beh.tsv"
    return _derived_from(session_folder) / "beh" / name


def tables_of(folder: Path) -> list[Path]:
    """Return the tables that vplab derived from the journal in a session's folder. A lab's own files are left out."""
    return [path for task in _OWN_TASKS if (path := table_path(folder, task)).exists()]


def derived_sessions(person: Person) -> set[int]:
    """Return the numbers of a person's sessions that have a table."""
    tables = (person.folder.parents[1] / person.folder.name).glob("ses-*/beh/*_beh.tsv")
    numbers = [table.parents[1].name[len("ses-") :] for table in tables if is_derived(table)]
    return {int(number) for number in numbers if number.isdecimal()}


def is_derived(path: Path) -> bool:
    """Tell whether vplab derives and rewrites this file of the dataset. Every other file counts as the lab's own."""
    return path.name in (index.NAME, "participants.json") or path.stem.endswith(
        tuple(f"task-{task}_beh" for task in _OWN_TASKS)
    )


def is_stale(session: StoredSession) -> bool:
    """Tell whether a session's table lacks attempts or columns.

    Lines are counted, because a file's modification time does not survive copying.
    """
    journal = (session.folder / JOURNAL).read_bytes()
    table = table_path(session.folder)
    n_rows = journal.count(b'{"event":"attempt"') + journal.count(b'{"event":"threshold"')
    if not n_rows:
        return False
    if tables_of(session.folder) != [table]:
        return True
    content = table.read_bytes()
    heading = "\t".join(columns_of(session.header)) + "\n"
    return content.count(b"\n") != n_rows + 1 or not content.startswith(heading.encode())


def fuller_table(session: StoredSession) -> Path | None:
    """Return a session's table if it has more trials than the journal, and otherwise None.

    Only rows that name the session's source are counted, so that a row which a user has added is not taken for a trial.
    """
    n_rows = len(session.events(AttemptRow) or session.events(Reported))
    source = session.header.source.encode()
    for table in tables_of(session.folder):
        if sum(source in row for row in table.read_bytes().split(b"\n")[1:]) > n_rows:
            return table
    return None


def derive_again(person: Person) -> list[str]:
    """Write a person's stale tables, and return any warnings."""
    warnings: list[str] = []
    if person.erased:
        return warnings
    for session in person.sessions:
        with suppress(Damaged):  # damage is reported when the person's records are checked
            if is_stale(session):
                warnings += write_session(session)
    return warnings


def trial_rows(session: StoredSession) -> list[dict[str, Any]]:
    """Return a row for each attempt, or for each imported threshold."""
    shared = {"stage": session.stage, "source": session.header.source}
    attempts = [values_by_column(attempt) | shared for attempt in session.events(AttemptRow)]
    return attempts or [vars(reported) | shared for reported in session.events(Reported)]


def write_session(session: StoredSession) -> list[str]:
    """Write a session's table, and return any warnings."""
    if not (rows := trial_rows(session)):
        return []

    def replace_tables(path: Path) -> None:
        if fuller_table(session):  # it may be the last copy of those trials
            return
        write_table(path, columns_of(session.header), rows)
        if isinstance(session.header, RunHeader) and (own := scripted_columns(session.header.course)):
            _write_text(path.with_suffix(".json"), json.dumps(_describe(own), indent=2))
        table_path(session.folder, FORMER_BIDS_TASK).unlink(missing_ok=True)

    return _try_writing(table_path(session.folder), replace_tables)
