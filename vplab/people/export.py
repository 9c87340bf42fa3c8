"""The command `vplab export`, which writes a copy of the data that can be shared."""

import shutil
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import tomlkit
from vplab_core.errors import UserError, counted, listed
from vplab_core.provenance import versions
from vplab_core.settings import read_toml
from vplab_core.storage.files import patiently
from vplab_core.storage.records import FORMAT, write_record
from vplab_course.design import Design
from vplab_participants import absent, bids
from vplab_participants.absent import Absent
from vplab_participants.journals import erased, soundness
from vplab_participants.journals.records import Person, new_token
from vplab_participants.register import EXPORT_MARK, Register
from vplab_participants.sharing.physio import write_gaze
from vplab_participants.sharing.records import copy_of
from vplab_participants.upgrade.study import upgraded_study

from vplab.workspace import Workspace

_NOT_REAL_SOURCES = ("simulated", "rehearsal")
_SHARED_KEYS = {*Design.model_fields, "name", "blind", "enrolment", "analysis"}
_BIDSIGNORE = "study.toml\nreport\ncache\n"
_README = """Behavioural data on perceptual learning, exported by vplab.

Each session has a table with a row for each attempt at a trial. The JSON files describe its columns. Where gaze was
tracked, each sitting of a session is a run, with a recording for each eye and the onsets of the scenes.

The dataset holds no typed text, calendar date or outside ID. Ages above 89 are given as 89. Sessions that were excluded
are left out. People who withdrew, or who have no consent on record, are only counted.

study.toml is the design, and sourcedata has the journals from which the tables are derived. To make the report again,
install vplab and run `vplab report` on this folder.
"""


def _withheld_as(person: Person, *, imported_consent: bool) -> Absent | None:
    """Return how a real person is counted if their data cannot be shared, or None if it can."""
    consent = person.details.consent
    if consent is None and person.source == "imported":
        consent = imported_consent
    only_counted = partial(Absent, source=person.source, group=person.group)
    if person.status == "withdrawn":
        return only_counted(status="withdrawn")
    if not person.kept_sessions:
        return only_counted(status="no session")
    return None if consent else only_counted(status="data not shared")


def _labels(people: Sequence[Person]) -> dict[str, str]:
    """Keep the IDs if all are plainly codes, such as p07. Otherwise number everyone, in the same order."""
    if all(erased.label_after(person) == person.id for person in people):
        return {person.id: person.id for person in people}
    return {person.id: f"{number:03d}" for number, person in enumerate(people, 1)}


def _write_design(space: Workspace, folder: Path) -> None:
    """Write study.toml without its comments, its seed, and the tables that are about the lab and not the design."""
    path = space.folder / "study.toml"
    values = {key: value for key, value in upgraded_study(*read_toml(path), path).items() if key in _SHARED_KEYS}
    values["enrolment"] = {key: value for key, value in values.get("enrolment", {}).items() if key != "consent_version"}
    (folder / "study.toml").write_text(tomlkit.dumps({"format": FORMAT} | values), "utf-8")


def _write(space: Workspace, folder: Path, labels: dict[str, str], counts: Sequence[Absent]) -> None:
    """Write the dataset to a folder. `labels` has each shared person's new ID, and `counts` those only counted."""
    register, source = Register(folder), space.register
    write_record(folder / EXPORT_MARK, {"versions": versions()})
    (folder / "README").write_text(_README, "utf-8")
    (folder / ".bidsignore").write_text(_BIDSIGNORE, "utf-8")
    _write_design(space, folder)
    failures = []
    # One person is read at a time, so that memory does not grow.
    for rank, label in enumerate(sorted(labels, key=lambda label: source.read(label).began), 1):
        person = soundness.check(source.read(label))
        copy = copy_of(person, register, label=labels[label], rank=rank)
        for session, copied in zip(person.kept_sessions, copy.sessions, strict=True):
            failures += bids.write_session(copied)
            write_gaze(session, beside=copied)
    for each in counts:
        absent.count(folder, each)
    if failures := failures + register.write_index(space.settings.name):
        raise UserError(f"Nothing was exported, for a file could not be written. Check the free space. {failures[0]}")


def _check_destination(space: Workspace, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} holds something already. Name a folder that is new or empty.")
    if folder.resolve().is_relative_to(space.register.root.resolve()):
        raise UserError(f"{folder} lies within the study's own data. Name a folder outside {space.register.root}.")


def export(space: Workspace, folder: Path, *, imported_consent: bool) -> pd.DataFrame:
    """Write the dataset to a scratch folder, and rename that once it is complete. Return each person's shared ID."""
    _check_destination(space, folder)
    register = space.register
    real = [person for person in map(register.read, register.ids()) if person.source not in _NOT_REAL_SOURCES]
    reasons = {person.id: _withheld_as(person, imported_consent=imported_consent) for person in real}
    labels = _labels([person for person in real if reasons[person.id] is None])
    unconsenting = [label for label, why in reasons.items() if why and why.status == "data not shared"]
    remedy = "Record it with `vplab amend STUDY ID --consent`, or for all imported people add --imported-consent."
    if not labels:
        why = f"No consent is on record for {listed(unconsenting)}. {remedy}"
        raise UserError(why if unconsenting else "No real person has a session, so there is nothing to share.")
    withheld = [why for why in reasons.values() if why]
    scratch = folder.with_name(f".{folder.name}-{new_token()}")
    try:
        _write(space, scratch, labels, [*absent.read_all(register.root), *withheld])
        if folder.exists():
            folder.rmdir()
        patiently(partial(scratch.rename, folder))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    space.say(f"Exported {counted(len(labels), 'person', 'people')} to {folder}.")
    if withheld:
        counts = Counter(each.status for each in withheld)
        space.say(f"Only counted: {', '.join(f'{count} ({status})' for status, count in counts.items())}.")
    if unconsenting:
        space.say(f"No consent is on record for {listed(unconsenting)}, so its report differs from yours. {remedy}")
    space.say(f"Add the authors and a licence to {bids.DESCRIPTION}, and read its study.toml before you share it.")
    return pd.DataFrame(list(labels.items()), columns=["participant", "shared_as"])
