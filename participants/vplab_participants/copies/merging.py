"""Planning to merge the people of another copy into a study. Nothing is written here."""

import fnmatch
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vplab_core import limits
from vplab_core.errors import Damaged, UserError, choose
from vplab_core.settings import Settings, Texts

from vplab_participants.copies.joining import Conflict, Diverged, FolderChanges, plan_changes
from vplab_participants.journals import erased, soundness
from vplab_participants.journals.records import JOURNAL, LOG, Person
from vplab_participants.register import Register, check_id


class MergeOptions(Settings):
    """The options of `vplab merge`. They name people by their IDs in the other copy."""

    rename: dict[str, str] = {}
    """Give a person of the other copy a new ID, as OLD=NEW. Use it if two people have the same ID."""
    keep: Texts = ()
    """The ID of a person whose session was run in both copies. This study's version counts, and the other is stored
    beside it."""
    skip: Texts = ()
    """The ID of a person in the other copy to leave out. It may be a pattern, such as sim*."""
    dry_run: bool = False
    """Show what would change, and write nothing."""


class Arrival(NamedTuple):
    """One person of the other copy, with the changes that would bring them into this study."""

    source: Person
    label: str
    """Their ID in this study."""
    is_new: bool
    changes: FolderChanges


def _check_result(changes: FolderChanges, folder: Path) -> None:
    """Try the changes on a scratch copy, and refuse them if the result is not sound.

    Two sound copies can contradict each other, as when one has a session and the other a change of group.
    """
    with tempfile.TemporaryDirectory() as scratch:
        joined = Path(scratch, "sourcedata", folder.name)
        files = {path.relative_to(folder): path for path in (folder / LOG, *folder.rglob(JOURNAL))}
        files |= {name: path for name, path in changes.copies.items() if name.name == JOURNAL}
        for name, path in files.items():
            if path.exists() and name not in changes.removals:
                (joined / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, joined / name)
        if changes.log:
            (joined / LOG).write_bytes(changes.log)
        try:
            soundness.check(Person.read(joined))
        except Damaged as error:
            fault = str(error).replace(str(joined), str(folder))
            raise Conflict(f"Joined, the two copies would not be sound: {fault}") from None


def _arrival(register: Register, source: Person, label: str, *, keep_held: bool) -> Arrival:
    folder = register.folder(label)
    changes = plan_changes(source, folder, keep_held=keep_held)
    is_new = not folder.exists()
    if changes and not is_new and not changes.erase and not source.erased:
        _check_result(changes, folder)
    return Arrival(source=source, label=label, is_new=is_new, changes=changes)


def _refuse_erased_namesake(source: Person, present: Sequence[Person]) -> None:
    """Refuse a newcomer who has the same ID as someone here, if just one of the two is erased.

    They may be one person who was enrolled twice, and whose data should then be erased in both copies.
    """
    for held in present:
        gone, person = (held, source) if held.erased else (source, held)
        if gone.erased and erased.is_namesake(person, of=gone):
            raise Conflict(
                f"{person.folder} has the ID of a person who was erased in {gone.folder.parents[2]}. If it is the same "
                f"person, erase this one too, with `vplab withdraw STUDY {person.id} --erase`, and merge again. "
                "Otherwise two people share one ID."
            )


def _remedy(conflict: Conflict, name: str, *, is_in_both: bool) -> str:
    if isinstance(conflict, Diverged):
        return (
            f"With --keep {name}, this study's counts and the other is stored beside it. "
            "For the reverse, merge the other way."
        )
    if is_in_both:
        return "Mend that in the copy where it is wrong."
    return f"Give the other's a new ID with --rename {name}=NEW."


def plan_people(register: Register, other: Register, options: MergeOptions) -> list[Arrival]:
    """Return the people whose records a merge would change. They are matched by their enrolment, whatever their IDs."""
    for old, new in options.rename.items():
        choose(f"person in {other.root} called", old, other.ids())
        check_id(new)
    present = list(register.people())
    by_origin = {person.origin: person.id for person in present}
    spellings = {label.casefold(): label for label in register.ids()}
    arrivals: dict[str, Arrival] = {}
    refusals = []
    for name in other.ids():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.skip):
            continue
        leave_out = f"To go on without them, add --skip {name}."
        try:
            source = other.read(name)
            if not source.erased:
                soundness.check(source)
            if source.origin not in by_origin and name not in options.rename:
                _refuse_erased_namesake(source, present)
            label = options.rename.get(name, erased.label_after(source) if source.erased else name)
            label = by_origin.get(source.origin) or spellings.get(label.casefold(), label)
            if label.casefold() in arrivals:
                raise Conflict(f"Two people of {other.root} would have the ID '{label}'.")
            arrivals[label.casefold()] = _arrival(register, source, label, keep_held=name in options.keep)
        except Conflict as error:
            remedy = _remedy(error, name, is_in_both=source.origin in by_origin)
            refusals.append(f"{error} {remedy} {leave_out}")
        except Damaged as error:
            refusals.append(f"{error} {leave_out}")
    if refusals:
        raise UserError("\n".join(["Nothing was merged.", *refusals]))
    count = len(spellings.keys() | arrivals.keys())
    limits.check_count(f"People in {register.root}", count, limits.PEOPLE, "Keep the studies apart.")
    return [arrival for arrival in arrivals.values() if arrival.changes]
