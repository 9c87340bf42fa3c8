"""A verified copy of people's records in another folder. It only ever gains, but for an erasure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from vplab_core.errors import UserError
from vplab_core.storage.files import checksum, copy_verified, failure_of, write_atomic

from vplab_participants import bids
from vplab_participants.copies.joining import Conflict, Join, plan_join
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
    """Yield the files that a lab has added to the dataset, which cannot be derived again."""
    for path in folder.glob(pattern):
        if path.is_file() and not bids.is_derived(path) and not path.name.startswith("."):
            yield path


def _failures(steps: Iterable[Callable[[], object]]) -> list[str]:
    """Take every step, and return why those that failed did so."""
    return [failure for step in steps if (failure := failure_of(step))]


def _copy_files_of_the_lab(folder: Path, copy: Path, *, pattern: str) -> list[str]:
    paths = list(_files_of_the_lab(folder, pattern))
    return _failures(partial(copy_file, path, copy / path.relative_to(folder)) for path in paths)


def back_up_dataset(register: Register, backup: Register, name: str) -> list[str]:
    """Copy the dataset's own files, and derive its index from the people that the backup holds. Return what failed."""
    faults = _copy_files_of_the_lab(register.root, backup.root, pattern="*")
    return faults + backup.write_index(name)


def back_up(register: Register, people: Sequence[Person], backup: Register) -> list[str]:
    """Bring the backup of some people up to date, as far as that is possible. Return what is not."""
    labels = {person.origin: person.id for person in backup.people()}
    faults = []
    for person in people:
        folder = backup.folder(labels.get(person.origin, person.id))  # a merge may have given them another ID
        id_is_anothers = person.origin not in labels and person.id in labels.values() and person.enrolment.token
        if person.erased and (id_is_anothers or not folder.exists()):
            continue  # the backup has nothing of theirs to erase
        try:
            faults += _back_up_one(person, register=register, backup=backup, folder=folder)
        except Conflict as error:
            faults.append(f"{error} It was not touched. Merge the two copies, or give each its own backup_folder.")
        except UserError as error:
            faults.append(f"{error} The backup of {person.id} was not touched.")
    return faults


def _apply(join: Join, folder: Path) -> list[str]:
    """Make a join's changes file by file, the log last. Return what failed."""
    steps = [partial(copy_verified, source, folder / name) for name, source in join.copies.items()]
    steps += [partial(Path.unlink, folder / name) for name in join.removals]
    if join.log:
        steps.append(partial(write_atomic, folder / LOG, join.log))
    return _failures(steps)


def _back_up_one(person: Person, *, register: Register, backup: Register, folder: Path) -> list[str]:
    if not person.erased:
        soundness.check(person)
    join = plan_join(person, folder)
    faults = _apply(join, folder)
    if not (folder / LOG).exists():
        return faults
    copy = Person.read(folder)
    if copy.erased:
        faults += backup.delete_data(copy)
        if not person.erased:
            faults.append(
                f"{person.id} is erased there, and not here. "
                f"Erase them here too: `vplab withdraw STUDY {person.id} --erase`."
            )
        return faults
    faults += _copy_files_of_the_lab(register.root / person.folder.name, backup.root / folder.name, pattern="**/*")
    return faults + bids.derive_again(copy, [*join.journals, *join.removed_journals])
