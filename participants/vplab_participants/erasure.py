"""Deleting the data of a person whose log says that they are erased. Every step can safely be repeated."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vplab_core.errors import Damaged
from vplab_core.storage.files import failures_of, remove_files, write_atomic

from vplab_participants import index
from vplab_participants.journals import erased
from vplab_participants.journals.records import LOG, Person, data_files
from vplab_participants.register import Register


class Erasure(NamedTuple):
    """The result of trying to delete a person's data."""

    person: Person
    """What remains of the person's records, under the ID that they have now."""
    left: list[str]
    """What could not be deleted, and why."""


def _copies(register: Register, person: Person) -> Iterator[Person]:
    """Yield the person, and each duplicate of their folder."""
    for label in register.ids():
        with suppress(Damaged):
            copy = Person.read(register.folder(label))
            if copy.origin == person.origin:
                yield copy


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for empty in sorted((inner for folder in folders for inner in folder.glob("**/")), reverse=True):
        with suppress(OSError):
            empty.rmdir()


def _write_log(folder: Path, log: bytes) -> list[str]:
    """Write a log unless the folder has it already, and return the reason if that fails."""
    path = folder / LOG
    if path.exists() and path.read_bytes() == log:
        return []
    return failures_of([partial(write_atomic, path, log)])


def delete_data(register: Register, person: Person) -> Erasure:
    """Delete a person's files, and then move their log to an anonymous ID. The caller holds their lock."""
    copies = list(_copies(register, person))
    label = erased.label_after(person)
    home = register.folder(label)
    folders = {home, *(copy.folder for copy in copies)}
    left = _write_log(person.folder, erased.log_after(copies, person.id))
    left += remove_files([*(path for folder in folders for path in data_files(folder)), *index.remnants(register.root)])
    left = left or _write_log(home, erased.log_after(copies, label))
    if left:  # they keep their ID, so that the same command finds those files again
        return Erasure(register.read(person.id), left)
    _remove_if_empty([*folders, *(register.root / folder.name for folder in folders)])
    left = remove_files(folder / LOG for folder in folders - {home})
    _remove_if_empty(folders)
    return Erasure(register.read(label), left)


def delete_namesakes(register: Register, person: Person) -> list[str]:
    """Delete the locks and empty folders that bear an erased person's former ID.

    Return a message for each thing with that ID that remains.
    """
    in_use = {other.id for other in register.people()}
    left = []
    for path in [*register.root.glob("sub-*"), *register.root.glob("sourcedata/sub-*"), *register.locks.glob("sub-*")]:
        label = re.split(r"[^A-Za-z0-9]", path.name)[1]
        if label in in_use or not person.was_called(label):
            continue
        if path.parent == register.locks:
            left += remove_files([path])
            continue
        _remove_if_empty([path])
        if path.exists():
            left.append(f"{path} has their ID. Delete it if it is theirs, or else move it out of the study.")
    return left
