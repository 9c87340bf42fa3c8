"""A verified copy of people's records in another folder. It only ever gains, but for an erasure."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from vplab_core.errors import UserError
from vplab_core.storage.files import checksum, copy_verified, failure_of, write_atomic

from vplab_participants import bids
from vplab_participants.copies.joining import Conflict, plan_join
from vplab_participants.journals import soundness
from vplab_participants.journals.records import LOG, Person
from vplab_participants.register import Register


def copy_file(source: Path, copy: Path) -> None:
    """Make a copy match, and keep what it held before."""
    if copy.exists():
        if (old := checksum(copy)) == checksum(source):
            return
        copy_verified(copy, copy.with_name(f"{copy.name}.{old[:8]}.replaced"))
    copy_verified(source, copy)


def _files_of_the_lab(folder: Path, pattern: str) -> Iterator[Path]:
    return (
        path for path in folder.glob(pattern) if path.is_file() and not bids.is_derived(path) and path.name[0] != "."
    )


def back_up_dataset(register: Register, backup: Register, name: str) -> list[str]:
    """Copy the dataset's own files, and derive its index from the people that the backup holds. Return what failed."""
    steps = [partial(copy_file, path, backup.root / path.name) for path in _files_of_the_lab(register.root, "*")]
    return [*filter(None, map(failure_of, steps)), *backup.write_index(name)]


def back_up(register: Register, people: Sequence[Person], backup: Register) -> list[str]:
    """Bring the backup of some people up to date, as far as that is possible. Return what is not."""
    labels, faults = {person.origin: person.id for person in backup.people()}, []
    for person in people:
        folder = backup.folder(labels.get(person.origin, person.id))  # a merge may have given them another ID
        is_anothers = person.origin not in labels and person.id in labels.values() and person.enrolment.token
        if person.erased and (is_anothers or not folder.exists()):
            continue
        try:
            faults += _back_up_one(register, person, backup, folder)
        except Conflict as error:
            faults.append(f"{error} It was not touched. Merge the two copies, or give each its own backup_folder.")
        except UserError as error:
            faults.append(f"{error} The backup of {person.id} was not touched.")
    return faults


def _back_up_one(register: Register, person: Person, backup: Register, folder: Path) -> list[str]:
    join = plan_join(person if person.erased else soundness.check(person), folder)
    steps = [partial(copy_verified, source, folder / name) for name, source in join.copies.items()]
    steps += [partial(Path.unlink, folder / name) for name in join.removals]
    steps += [partial(write_atomic, folder / LOG, join.log)] if join.log else []
    faults = list(filter(None, map(failure_of, steps)))
    if not (folder / LOG).exists():
        return faults
    copy = Person.read(folder)
    if copy.erased:
        stale = (
            f"{person.id} is erased there, and not here. Erase them here too: "
            f"`vplab withdraw STUDY {person.id} --erase`."
        )
        return faults + backup.delete_data(copy) + ([] if person.erased else [stale])
    derived, its_copy = register.root / person.folder.name, backup.root / folder.name
    steps = [
        partial(copy_file, path, its_copy / path.relative_to(derived)) for path in _files_of_the_lab(derived, "**/*")
    ]
    return [
        *faults,
        *filter(None, map(failure_of, steps)),
        *bids.derive_again(copy, [*join.journals, *join.removed_journals]),
    ]
