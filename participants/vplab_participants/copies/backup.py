"""The backup, which is a verified copy of people's records in another folder. Only an erasure takes data from it."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from vplab_core.errors import UserError
from vplab_core.storage.files import checksum, copy_verified, failures_of, write_atomic

from vplab_participants import absent, bids, erasure
from vplab_participants.copies.joining import Conflict, FolderChanges, plan_changes
from vplab_participants.journals import erased, soundness
from vplab_participants.journals.records import LOG, Person
from vplab_participants.register import Register


def copy_file(source: Path, copy: Path) -> None:
    """Bring the copy of a file up to date. Its earlier content is kept beside it, in a `.replaced` file."""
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


def _copy_files_of_the_lab(folder: Path, copy: Path, *, pattern: str) -> list[str]:
    paths = list(_files_of_the_lab(folder, pattern))
    return failures_of(partial(copy_file, path, copy / path.relative_to(folder)) for path in paths)


def back_up_dataset(register: Register, backup: Register, name: str) -> list[str]:
    """Copy the dataset's own files, and derive its index from the people that the backup holds. Return what failed."""
    faults = _copy_files_of_the_lab(register.root, backup.root, pattern="*")
    counted = absent.lacking(register.root, in_copy=backup.root)
    faults += failures_of(partial(copy_verified, path, place) for path, place in counted.items())
    return faults + backup.write_index(name)


def erasures_due(register: Register, backup: Register) -> list[Person]:
    """Return the erased people whose data is still in the backup, as when its drive was unplugged at the time."""
    gone = {person.origin: person for person in register.people() if person.erased}
    held = (copy for copy in backup.people() if copy.origin in gone)
    return [gone[copy.origin] for copy in held if not copy.erased or erased.may_name(copy) or copy.leftovers()]


def _namesakes(person: Person, held: Sequence[Person]) -> Iterator[str]:
    """Yield a warning for each other enrolment in the backup that has an erased person's name. None is changed."""
    for other in held:
        is_a_name = erased.label_after(other) != other.id
        if is_a_name and other.origin != person.origin and erased.is_namesake(other, of=person):
            command = f"vplab withdraw {other.folder.parents[2]} {other.id} --erase"
            yield f"{other.folder} is a second enrolment under their name. If it is theirs, run `{command}`."


def back_up(register: Register, people: Sequence[Person], backup: Register) -> list[str]:
    """Bring the backup of some people up to date, as far as possible, and return a message for each failure."""
    held = list(backup.people())
    labels = {person.origin: person.id for person in held}
    faults = [fault for person in people if person.erased for fault in _namesakes(person, held)]
    for person in people:
        folder = backup.folder(labels.get(person.origin, person.id))  # a merge may have given them another ID
        id_is_taken = person.origin not in labels and person.id in labels.values() and person.enrolment.token
        if person.erased and (id_is_taken or not folder.exists()):
            faults += erasure.delete_namesakes(backup, person)  # no log there is known to be theirs
            continue
        try:
            faults += _back_up_one(person, register=register, backup=backup, folder=folder)
        except Conflict as error:
            faults.append(f"{error} It was not touched. Merge the two copies, or give each its own backup_folder.")
        except UserError as error:
            faults.append(f"{error} The backup of {person.id} was not touched.")
    return faults


def _apply(changes: FolderChanges, folder: Path) -> list[str]:
    """Make the changes to a folder file by file, with the log last. Return what failed."""
    tables = [table for name in changes.replaced for table in bids.tables_of(folder / name)]
    steps = [partial(Path.unlink, table) for table in tables]
    steps += [partial(copy_verified, source, folder / name) for name, source in changes.copies.items()]
    steps += [partial(Path.unlink, folder / name) for name in changes.removals]
    if changes.log:
        steps.append(partial(write_atomic, folder / LOG, changes.log))
    return failures_of(steps)


def _back_up_one(person: Person, *, register: Register, backup: Register, folder: Path) -> list[str]:
    if not person.erased:
        soundness.check(person)
    changes = plan_changes(person, folder)
    faults = _apply(changes, folder)
    if not (folder / LOG).exists():
        return faults
    copy = Person.read(folder)
    if copy.erased:
        copy, left = erasure.delete_data(backup, copy)
        faults += left or erasure.delete_namesakes(backup, copy)
        if not person.erased:
            faults.append(
                f"{person.id} is erased there, and not here. "
                f"Erase them here too: `vplab withdraw STUDY {person.id} --erase`."
            )
        return faults
    faults += _copy_files_of_the_lab(register.root / person.folder.name, backup.root / folder.name, pattern="**/*")
    return faults + bids.derive_again(copy)
